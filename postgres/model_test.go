package postgres_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"pgregory.net/rapid"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/internal/model"
	"github.com/leaseq/leaseq/internal/pgtest"
	"github.com/leaseq/leaseq/postgres"
)

func init() { model.SetDefaults("50") }

// Each history has a new queue in the same schema, so it also shows that the earlier queues do not get in its way.
func TestAQueueAgreesWithTheModelAcrossClients(t *testing.T) {
	schema, pool, clock := pgtest.Schema(t), pgtest.Pool(t), newClock(t)
	histories := 0
	rapid.Check(t, func(history *rapid.T) {
		histories++
		name := "queue-" + strconv.Itoa(histories)
		model.RunShared(history, model.Shared{Clock: clock, Open: func(cfg leaseq.Config) (model.Client, error) {
			c := connect(t, pool, postgres.Config{Schema: schema}, clock)
			q, err := postgres.Open(t.Context(), c, name, codec.String(), cfg)
			return modelClient{q, c, pool}, err
		}})
	})
}

type modelClient struct {
	*queue

	client *postgres.Client
	pool   *pgxpool.Pool
}

func (c modelClient) Close() error { return c.client.Close() }

func (c modelClient) SendInTransaction(ctx context.Context, commit bool, body string, opts ...leaseq.SendOption) (leaseq.Sent, error) {
	tx, err := c.pool.Begin(ctx)
	if err != nil {
		return leaseq.Sent{}, err
	}
	end := tx.Rollback
	if commit {
		end = tx.Commit // even after ErrFull, which must leave the transaction usable and store nothing
	}
	sent, err := c.SendTx(ctx, tx, body, opts...)
	if err := end(ctx); err != nil {
		return sent, err
	}
	return sent, err
}

// Random histories seldom get here: the holder is still stored as blocked, so its row has no expiry to go by.
func TestSendTxSeesThatABlockedKeyHolderHasHadItsTurnAndExpired(t *testing.T) {
	ctx, clock := t.Context(), newClock(t)
	c := newClient(t, pgtest.Schema(t), clock)
	q := modelClient{open(t, c, leaseq.Config{Retention: time.Second}), c, pgtest.Pool(t)}
	check(t, errOf(q.Send(ctx, "head", leaseq.WithGroup("g"))))
	check(t, errOf(q.Send(ctx, "holder", leaseq.WithGroup("g"), leaseq.WithDedupKey("k"))))
	clock.Add(time.Hour)
	if sent, err := q.SendInTransaction(ctx, true, "new", leaseq.WithDedupKey("k")); sent.Duplicate || err != nil {
		t.Fatalf("SendTx gave %+v and %v, want a new message", sent, err)
	}
}
