package main

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/durable"
	"github.com/leaseq/leaseq/mnsclient"
	"github.com/leaseq/leaseq/mnsserver"
	"github.com/leaseq/leaseq/postgres"
)

// A backEnd is a kind of queue together with the route that calls take to it. Slower back ends
// get less work.
type backEnd struct {
	name                    string
	calls                   int // how many times each operation is timed
	maxDepth, maxGoroutines int
	remote                  bool // calls go over HTTP
}

var (
	inMemory   = backEnd{"memory", 100_000, 10_000_000, 10_000, false}
	onDisk     = backEnd{"durable", 500, 1_000_000, 10_000, false}
	overHTTP   = backEnd{"server", 500, 1_000_000, 1_000, true}
	viaClient  = backEnd{"client", 500, 1_000_000, 1_000, true}
	inDatabase = backEnd{"postgres", 500, 1_000_000, 1_000, false}

	memoryOnly    = []backEnd{inMemory}
	localBackEnds = []backEnd{inMemory, onDisk}
	exceptClient  = []backEnd{inMemory, onDisk, overHTTP} // the client uses the server's queue, so it would measure the same work
	allBackEnds   = []backEnd{inMemory, onDisk, overHTTP, viaClient}
)

const postgresVariable = "LEASEQ_POSTGRES_URL"

// workQueues returns the back ends that have a workQueue. PostgreSQL is one if the environment names a server.
func workQueues() []backEnd {
	if os.Getenv(postgresVariable) == "" {
		return localBackEnds
	}
	return []backEnd{inMemory, onDisk, inDatabase}
}

// setupBatchSize is the size of the batches that prepare a case.
const setupBatchSize = 10_000

const queueName = "bench"

func (r *run) file() string { return filepath.Join(r.dir, "queue.db") }

// open returns a queue on the run's back end, or fails the run. If T is string and the queue is in
// this process, it also returns the underlying Queue, which can be filled and inspected directly.
func open[T any](r *run, bodies codec.Codec[T], cfg leaseq.Config) (leaseq.Interface[T], *leaseq.Queue[string]) {
	cfg.VisibilityTimeout = leaseTime
	cfg.Limits = leaseq.Limits{BatchSize: setupBatchSize, BatchBytes: setupBatchSize * len(payload)}
	if r.backEnd.remote {
		return serve(r, bodies, cfg)
	}
	if r.backEnd == inDatabase {
		return openInNewSchema(r, bodies, cfg), nil
	}
	q, err := leaseq.New[T](cfg)
	if r.backEnd == onDisk {
		q, err = durable.Open(r.file(), bodies, cfg)
	}
	if err != nil {
		r.fail(err)
		return nil, nil
	}
	r.cleanUps = append(r.cleanUps, q.Close)
	direct, _ := any(q).(*leaseq.Queue[string])
	return q, direct
}

func openInNewSchema[T any](r *run, bodies codec.Codec[T], cfg leaseq.Config) leaseq.Interface[T] {
	pool, err := pgxpool.New(r.ctx, os.Getenv(postgresVariable))
	if !r.check(err) {
		return nil
	}
	schema := "leaseq_latency_" + strings.ToLower(rand.Text())
	r.cleanUps = append(r.cleanUps, func() error {
		defer pool.Close()
		_, err := pool.Exec(context.WithoutCancel(r.ctx), "DROP SCHEMA IF EXISTS "+schema+" CASCADE")
		return err
	})
	client, err := postgres.New(r.ctx, pool, postgres.Config{Schema: schema})
	if !r.check(err) {
		return nil
	}
	r.cleanUps = append(r.cleanUps, client.Close)
	q, err := postgres.Open(r.ctx, client, queueName, bodies, cfg)
	if !r.check(err) {
		return nil
	}
	return q
}

func serve[T any](r *run, bodies codec.Codec[T], cfg leaseq.Config) (leaseq.Interface[T], *leaseq.Queue[string]) {
	access := mnsserver.Config{Clock: cfg.Clock, Unsigned: r.backEnd == overHTTP}
	if !access.Unsigned {
		access.Keys = map[string]string{"id": "secret"}
	}
	server, err := mnsserver.New(access)
	if !r.check(err) {
		return nil, nil
	}
	r.cleanUps = append(r.cleanUps, server.Close)
	direct, err := server.CreateQueue(queueName, mnsserver.Attributes{})
	if !r.check(err) {
		return nil, nil
	}
	if cfg.Retention == 0 {
		cfg.Retention = direct.Config().Retention // a server's queue always has one
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if !r.check(errors.Join(err, direct.Reconfigure(cfg))) {
		return nil, nil
	}
	ctx, stop := context.WithCancel(r.ctx)
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx, listener) }()
	r.cleanUps = append(r.cleanUps, func() error { stop(); return <-served })

	endpoint := "http://" + listener.Addr().String()
	if r.backEnd == overHTTP {
		transport := &http.Transport{MaxIdleConnsPerHost: r.backEnd.maxGoroutines}
		r.cleanUps = append(r.cleanUps, func() error { transport.CloseIdleConnections(); return nil })
		return any(plainHTTP{transport, endpoint + "/queues/" + queueName + "/messages"}).(leaseq.Interface[T]), direct
	}
	client, err := mnsclient.New(mnsclient.Config{Endpoint: endpoint, AccessKeyID: "id", AccessKeySecret: "secret"})
	if !r.check(err) {
		return nil, nil
	}
	r.cleanUps = append(r.cleanUps, func() error { client.CloseIdleConnections(); return nil })
	r.client = client
	return mnsclient.NewQueue(client, queueName, bodies), direct
}
