package postgres_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math"
	"testing"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/internal/pgtest"
	"github.com/leaseq/leaseq/postgres"
	"github.com/leaseq/leaseq/worker"
)

func TestAFieldThatCannotBeHonouredIsRefused(t *testing.T) {
	client := newClient(t, pgtest.Schema(t), nil)
	for field, cfg := range map[string]leaseq.Config{"Clock": {Clock: clock.NewMock()}, "OnEvent": {OnEvent: func(leaseq.Event) {}}, "Retention": {Retention: -1}} {
		wantErr(t, errOf(postgres.Open(t.Context(), client, "jobs", codec.String(), cfg)), leaseq.ErrInvalidArgument, field)
	}
	q := open(t, client, leaseq.Config{})
	check(t, q.Reconfigure(t.Context(), q.Config()))
}

func TestReplicasShareTheSettingsThatTheyLastSet(t *testing.T) {
	var log bytes.Buffer
	schema := pgtest.Schema(t)
	a := open(t, newClient(t, schema, nil), leaseq.Config{MaxDequeueCount: 5, DedupWindow: time.Hour, VisibilityTimeout: time.Minute})
	client := connect(t, pgtest.Pool(t), postgres.Config{Schema: schema, Logger: slog.New(slog.NewTextHandler(&log, nil))}, nil)
	b := open(t, client, leaseq.Config{MaxDequeueCount: 1})
	wantEqual(t, bytes.Contains(log.Bytes(), []byte("replaced the queue's stored settings")), true)
	wantEqual(t, b.Config().DedupWindow, time.Hour)
	wantEqual(t, b.Config().VisibilityTimeout, 30*time.Second)

	mustSend(t, a, "m")
	wantEqual(t, a.Config().MaxDequeueCount, 1)
	check(t, a.Retry(t.Context(), take(t, a, "m").Receipt, 0, "down"))
	wantEqual(t, countsOf(t, b).Dead, 1)

	check(t, b.Reconfigure(t.Context(), leaseq.Config{}))
	countsOf(t, a)
	wantEqual(t, a.Config().DedupWindow, 0)
}

func TestQueuesOfOneSchemaAreSeparate(t *testing.T) {
	client := newClient(t, pgtest.Schema(t), nil)
	a := open(t, client, leaseq.Config{})
	b, err := postgres.Open(t.Context(), client, "Jobs", codec.String(), leaseq.Config{})
	check(t, err)
	opts := []leaseq.SendOption{leaseq.WithGroup("g"), leaseq.WithDedupKey("k")}
	mustSend(t, a, "a", opts...)
	mustSend(t, b, "b", opts...)
	d := take(t, a, "a")
	wantErr(t, b.Delete(t.Context(), d.Receipt), leaseq.ErrStaleReceipt)
	wantErr(t, b.Release(t.Context(), d.Receipt), leaseq.ErrStaleReceipt)
	wantErr(t, b.Cancel(t.Context(), d.ID), leaseq.ErrNotFound)
	check(t, a.Purge(t.Context()))
	take(t, b, "b")
}

func TestCatchingUpInStepsGivesTheSameResultAsAllAtOnce(t *testing.T) {
	const n = 2500
	clock := newClock(t)
	q, _ := replicas(t, leaseq.Config{Retention: time.Hour, Limits: leaseq.Limits{BatchSize: n}}, clock)
	fill(t, q, n, func(int) []leaseq.SendOption { return nil })
	check(t, errOf(q.ReceiveBatch(t.Context(), n)))
	fill(t, q, n, func(int) []leaseq.SendOption { return []leaseq.SendOption{leaseq.WithDelay(time.Minute)} })
	mustSend(t, q, "urgent, and due last", leaseq.WithDelay(2*time.Minute), leaseq.WithPriority(1), leaseq.WithDedupKey("k"))
	clock.Add(2 * time.Minute)
	take(t, q, "urgent, and due last")
	wantEqual(t, countsOf(t, q).Active, 2*n)

	clock.Add(time.Hour)
	wantEqual(t, mustSend(t, q, "its key has expired", leaseq.WithDedupKey("k")).Duplicate, false)
	wantEqual(t, countsOf(t, q).Totals, leaseq.Totals{Sent: 2*n + 2, Received: n + 1, Lapsed: n + 1, Expired: 2*n + 1})
}

func TestExtremeTimesWork(t *testing.T) {
	q, _ := replicas(t, leaseq.Config{Retention: math.MaxInt64, DedupWindow: math.MaxInt64, MaxDequeueCount: math.MaxInt, MaxMessages: math.MaxInt}, nil)
	id := mustSend(t, q, "m", leaseq.WithDeliveryTime(time.Time{}.AddDate(-9000, 0, 0)), leaseq.WithDedupKey("k")).ID
	check(t, q.Retry(t.Context(), take(t, q, "m").Receipt, math.MaxInt64, "down"))
	page, _, err := q.List(t.Context(), leaseq.Delayed, "", math.MaxInt)
	check(t, err)
	wantEqual(t, len(page), 1)
	check(t, q.Reschedule(t.Context(), id, time.Time{}))
	check(t, q.Delete(t.Context(), take(t, q, "m").Receipt))
	wantEqual(t, mustSend(t, q, "m", leaseq.WithDedupKey("k")).Duplicate, true)
}

func TestListPagesThroughTimesThatAFloatCannotHold(t *testing.T) {
	const n = 8
	clock := newClock(t)
	q, _ := replicas(t, leaseq.Config{}, clock)
	for range n {
		clock.Add(time.Microsecond)
		mustSend(t, q, "m")
		check(t, q.Retry(t.Context(), take(t, q, "m").Receipt, math.MaxInt64, "down"))
	}
	seen, cursor := map[leaseq.ID]bool{}, ""
	for range n {
		page, next, err := q.List(t.Context(), leaseq.Delayed, cursor, 1)
		check(t, err)
		seen[page[0].ID], cursor = true, next
	}
	wantEqual(t, len(seen), n)
	wantEqual(t, cursor, "")
}

func TestABodyThatCannotBeReadComesWithItsLease(t *testing.T) {
	client := newClient(t, pgtest.Schema(t), nil)
	texts := open(t, client, leaseq.Config{})
	numbers, err := postgres.Open(t.Context(), client, "jobs", codec.JSON[int](), leaseq.Config{})
	check(t, err)
	mustSend(t, texts, "not a number")
	mustSend(t, texts, "7")
	got, err := numbers.ReceiveBatch(t.Context(), 2)
	var unreadable *leaseq.DecodeError
	if !errors.As(err, &unreadable) || unreadable.Raw != "not a number" || len(got) != 1 || got[0].Body != 7 {
		t.Fatalf("got %v and %v", got, err)
	}
	check(t, numbers.Delete(t.Context(), unreadable.Lease.Receipt))
}

func TestHandlersThatHoldEveryConnectionOfThePoolDoNotStopTheQueue(t *testing.T) {
	pool := pgtest.Pool(t)
	q := open(t, connect(t, pool, postgres.Config{Schema: pgtest.Schema(t)}, nil), leaseq.Config{})
	for range pool.Config().MaxConns {
		conn, err := pool.Acquire(t.Context())
		check(t, err)
		defer conn.Release()
	}
	mustSend(t, q, "m")
	ctx, stop := context.WithCancel(t.Context())
	check(t, worker.Run(ctx, q, func(context.Context, leaseq.Message[string]) error { stop(); return nil }, worker.Config{}))
	wantEqual(t, countsOf(t, q).Totals.Deleted, 1)
}
