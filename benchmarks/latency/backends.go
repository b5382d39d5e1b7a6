package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"path/filepath"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/durable"
	"github.com/leaseq/leaseq/mnsclient"
	"github.com/leaseq/leaseq/mnsserver"
)

// A way is a way in to a queue, with as much work as it has time for.
type way struct {
	name              string
	calls             int // of each operation
	depth, goroutines int // the most
	remote            bool
}

var (
	inMemory  = way{"Queue", 100_000, 10_000_000, 10_000, false}
	onDisk    = way{"durable", 500, 1_000_000, 10_000, false}
	overHTTP  = way{"server", 500, 1_000_000, 1_000, true}
	viaClient = way{"client", 500, 1_000_000, 1_000, true}

	memoryOnly = []way{inMemory}
	localWays  = []way{inMemory, onDisk}
	eachStore  = []way{inMemory, onDisk, overHTTP} // the client's store is the server's
	allWays    = []way{inMemory, onDisk, overHTTP, viaClient}
)

// bulk is the size of the batches that set a case up.
const bulk = 10_000

const queueName = "sweep"

func (t *trial) file() string { return filepath.Join(t.dir, "queue.db") }

// open returns a queue through the trial's way, or fails the trial. If T is string
// it also returns the Queue behind it, which can be filled and inspected directly.
func open[T any](t *trial, bodies codec.Codec[T], cfg leaseq.Config) (front leaseq.Interface[T], back *leaseq.Queue[string]) {
	cfg.VisibilityTimeout = leaseTime
	cfg.Limits = leaseq.Limits{BatchSize: bulk, BatchBytes: bulk * len(payload)}
	if t.way.remote {
		return serve(t, bodies, cfg)
	}
	q, err := leaseq.New[T](cfg)
	if t.way == onDisk {
		q, err = durable.Open(t.file(), bodies, cfg)
	}
	if err != nil {
		t.fail(err)
		return nil, nil
	}
	t.cleanUps = append(t.cleanUps, q.Close)
	back, _ = any(q).(*leaseq.Queue[string])
	return q, back
}

func serve[T any](t *trial, bodies codec.Codec[T], cfg leaseq.Config) (leaseq.Interface[T], *leaseq.Queue[string]) {
	access := mnsserver.Config{Clock: cfg.Clock, Unsigned: t.way == overHTTP}
	if !access.Unsigned {
		access.Keys = map[string]string{"id": "secret"}
	}
	server, err := mnsserver.New(access)
	if !t.check(err) {
		return nil, nil
	}
	t.cleanUps = append(t.cleanUps, server.Close)
	back, err := server.CreateQueue(queueName, mnsserver.Attributes{})
	if !t.check(err) {
		return nil, nil
	}
	if cfg.Retention == 0 {
		cfg.Retention = back.Config().Retention // a server's queue always has one
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if !t.check(errors.Join(err, back.Reconfigure(cfg))) {
		return nil, nil
	}
	ctx, stop := context.WithCancel(t.ctx)
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx, listener) }()
	t.cleanUps = append(t.cleanUps, func() error { stop(); return <-served })

	endpoint := "http://" + listener.Addr().String()
	if t.way == overHTTP {
		transport := &http.Transport{MaxIdleConnsPerHost: t.way.goroutines}
		t.cleanUps = append(t.cleanUps, func() error { transport.CloseIdleConnections(); return nil })
		return any(plainHTTP{transport, endpoint + "/queues/" + queueName + "/messages"}).(leaseq.Interface[T]), back
	}
	client, err := mnsclient.New(mnsclient.Config{Endpoint: endpoint, AccessKeyID: "id", AccessKeySecret: "secret"})
	if !t.check(err) {
		return nil, nil
	}
	t.cleanUps = append(t.cleanUps, func() error { client.CloseIdleConnections(); return nil })
	t.client = client
	return mnsclient.NewQueue(client, queueName, bodies), back
}
