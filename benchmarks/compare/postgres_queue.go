package main

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"
)

const (
	poolSize     = 16
	schemaPrefix = "leaseq_compare_"
)

// A client adapts one peer's client for PostgreSQL. It stands for one process.
type client interface {
	send(number int) error
	sendTx(tx pgx.Tx, number int) error
	// sendInBulk is the peer's fastest way to make a backlog. It is never timed.
	sendInBulk(from, to int) error
	// work runs the peer's worker. It returns when ctx has ended and the handled messages are settled.
	work(ctx context.Context, handlers int, handle func(number int) error) error
	flush() error
	remaining() (int, error)
	close() error
}

// A connector makes a client. The schema exists, and is empty for the first client.
type connector func(pool *pgxpool.Pool, schema string, b bodies) (client, error)

// A replica is a client and its pool.
type replica struct {
	client
	pool *pgxpool.Pool
}

// sendInTransaction sends a message in a transaction that does nothing else.
func (r replica) sendInTransaction(number int) error {
	return pgx.BeginFunc(background, r.pool, func(tx pgx.Tx) error { return r.sendTx(tx, number) })
}

// A postgresQueue is one peer's queue in a new schema, and the replicas that share it.
type postgresQueue struct {
	replicas []replica
	schema   string
	admin    *pgxpool.Pool // for the harness's own statements
}

// openPostgres returns a peer's open function, for a queue with the given number of replicas.
func openPostgres(connect connector, replicas int) func(setup) (queue, error) {
	return func(s setup) (queue, error) {
		admin, err := newPool(s.server)
		if err != nil {
			return nil, err
		}
		q := &postgresQueue{schema: schemaPrefix + strings.ToLower(rand.Text()[:16]), admin: admin}
		_, err = admin.Exec(background, "CREATE SCHEMA "+q.schema)
		for err == nil && len(q.replicas) < replicas {
			err = q.addReplica(connect, s)
		}
		if err != nil {
			return nil, errors.Join(err, q.close())
		}
		return q, nil
	}
}

func newPool(url string) (*pgxpool.Pool, error) {
	cfg, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	cfg.MaxConns = poolSize
	return pgxpool.NewWithConfig(background, cfg)
}

func (q *postgresQueue) addReplica(connect connector, s setup) error {
	pool, err := newPool(s.server)
	if err != nil {
		return err
	}
	c, err := connect(pool, q.schema, s.bodies)
	if err != nil {
		pool.Close()
		return err
	}
	q.replicas = append(q.replicas, replica{c, pool})
	return nil
}

func (q *postgresQueue) send(number int) error { return q.replicas[0].send(number) }
func (q *postgresQueue) flush() error          { return q.replicas[0].flush() }

// remaining fails at once if a message is left. The workers have stopped, so none will go later.
func (q *postgresQueue) remaining() (int, error) {
	n, err := q.replicas[0].remaining()
	if err == nil && n > 0 {
		err = leftOver(n)
	}
	return n, err
}

// River gives out messages only through its worker, so no workload calls consume.
func (q *postgresQueue) consume() (int, error) { return 0, errors.ErrUnsupported }

// runHandlers runs that many handlers in each replica.
func (q *postgresQueue) runHandlers(ctx context.Context, handlers int, handle func(int)) error {
	workers, ctx := errgroup.WithContext(ctx)
	for _, r := range q.replicas {
		workers.Go(func() error {
			return r.work(ctx, handlers, func(number int) error {
				handle(number)
				return nil
			})
		})
	}
	return workers.Wait()
}

func (q *postgresQueue) close() error {
	defer q.admin.Close()
	var errs []error
	for _, r := range q.replicas {
		errs = append(errs, r.close())
		r.pool.Close()
	}
	_, err := q.admin.Exec(background, "DROP SCHEMA IF EXISTS "+q.schema+" CASCADE")
	return errors.Join(append(errs, err)...)
}
