package main

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/postgres"
	"github.com/leaseq/leaseq/worker"
)

func postgresPeer(replicas int) *peer {
	return &peer{
		name: leaseqName,
		note: "Package postgres and worker.Run. A handler gets its next message only when its last one is deleted and that is committed. " +
			"Each client opens up to 5 connections of its own, and uses its pool of 16 only for callers' transactions.",
		open: openPostgres(connectLeaseq, replicas),
	}
}

// bulkSize is the number of messages in each call that stores a backlog.
const bulkSize = 1000

type leaseqClient struct {
	bodies
	client *postgres.Client
	q      *postgres.Queue[string]
}

func connectLeaseq(pool *pgxpool.Pool, schema string, b bodies) (client, error) {
	c, err := postgres.New(background, pool, postgres.Config{Schema: schema})
	if err != nil {
		return nil, err
	}
	cfg := leaseqConfig
	cfg.Limits = leaseq.Limits{BatchSize: bulkSize, BatchBytes: bulkSize * bodySize}
	q, err := postgres.Open(background, c, "compare", codec.String(), cfg)
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return &leaseqClient{b, c, q}, nil
}

func (l *leaseqClient) send(number int) error { return l.sendWith(number) }

func (l *leaseqClient) sendWith(number int, opts ...leaseq.SendOption) error {
	_, err := l.q.Send(background, l.body(number), opts...)
	return err
}

func (l *leaseqClient) sendTx(tx pgx.Tx, number int) error {
	_, err := l.q.SendTx(background, tx, l.body(number))
	return err
}

func (l *leaseqClient) sendInBulk(from, to int) error {
	return l.sendInBulkWith(from, to, func(int) []leaseq.SendOption { return nil })
}

func (l *leaseqClient) sendInBulkWith(from, to int, options func(number int) []leaseq.SendOption) error {
	for first := from; first < to; first += bulkSize {
		batch := make([]leaseq.Outgoing[string], min(bulkSize, to-first))
		for i := range batch {
			batch[i] = leaseq.Outgoing[string]{Body: l.body(first + i), Options: options(first + i)}
		}
		if _, err := l.q.SendBatch(background, batch); err != nil {
			return err
		}
	}
	return nil
}

func (l *leaseqClient) work(ctx context.Context, handlers int, handle func(int) error) error {
	return worker.Run(ctx, l.q, func(_ context.Context, msg leaseq.Message[string]) error {
		return handle(numberOf(msg.Body))
	}, worker.Config{Concurrency: handlers, Logger: slog.New(troubleLog{slog.NewTextHandler(os.Stderr, nil)})})
}

// flush moves the messages of committed transactions into the queue, which any call does first.
func (l *leaseqClient) flush() error {
	_, err := l.q.Counts(background)
	return err
}

func (l *leaseqClient) remaining() (int, error) {
	stats, err := l.q.Counts(background)
	return stats.Active + stats.Inactive + stats.Retrying, err
}

func (l *leaseqClient) close() error { return l.client.Close() }

// troubleLog leaves out the records of handlers that failed on purpose.
type troubleLog struct{ slog.Handler }

func (t troubleLog) Handle(ctx context.Context, record slog.Record) error {
	for attr := range record.Attrs {
		if err, ok := attr.Value.Any().(error); ok && errors.Is(err, errOnPurpose) {
			return nil
		}
	}
	return t.Handler.Handle(ctx, record)
}
