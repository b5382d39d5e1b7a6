package main

import (
	"context"
	"errors"
	"log"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/postgres"
	"github.com/leaseq/leaseq/worker"
)

// A confirmation is the job of confirming one order.
type confirmation struct {
	OrderID int
}

// A replica is one copy of the shop. It takes orders and works on the shared queue.
type replica struct {
	name   string
	pool   *pgxpool.Pool
	client *postgres.Client
	queue  *postgres.Queue[confirmation]
	out    *log.Logger
}

func openReplica(ctx context.Context, name string, pool *pgxpool.Pool, schema string, out *log.Logger) (*replica, error) {
	client, err := postgres.New(ctx, pool, postgres.Config{Schema: schema}) // The first replica creates the queue's tables.
	if err != nil {
		return nil, err
	}
	queue, err := postgres.Open(ctx, client, "confirmations", codec.JSON[confirmation](), leaseq.Config{})
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	return &replica{name, pool, client, queue, out}, nil
}

var errDeclined = errors.New("the card was declined")

// placeOrder stores an order and its job, or neither.
func (r *replica) placeOrder(ctx context.Context, id int, item string) error {
	return pgx.BeginFunc(ctx, r.pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "INSERT INTO orders (id, item) VALUES ($1, $2)", id, item); err != nil {
			return err
		}
		if _, err := r.queue.SendTx(ctx, tx, confirmation{OrderID: id}); err != nil {
			return err
		}
		if item == "piano" {
			return errDeclined // An error rolls back the order and the send.
		}
		return nil
	})
}

// work confirms orders, one at a time, until ctx ends.
func (r *replica) work(ctx context.Context) error {
	return worker.Run(ctx, r.queue, r.confirm, worker.Config{})
}

// confirm is idempotent, because a job runs again if its replica crashes.
func (r *replica) confirm(ctx context.Context, m leaseq.Message[confirmation]) error {
	time.Sleep(100 * time.Millisecond) // Stands for slow work, during which the other replica takes the next job.
	_, err := r.pool.Exec(ctx, "UPDATE orders SET confirmed_by = $1 WHERE id = $2 AND confirmed_by IS NULL", r.name, m.Body.OrderID)
	if err == nil {
		r.out.Printf("order %d confirmed by replica %s", m.Body.OrderID, r.name)
	}
	return err
}
