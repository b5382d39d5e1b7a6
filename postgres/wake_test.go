package postgres_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/pgtest"
	"github.com/leaseq/leaseq/postgres"
)

// The clock stands still in these tests unless they move it, so nothing is found by polling.

func TestAnotherProcessWakesABlockedReceive(t *testing.T) {
	for name, act := range map[string]func(*testing.T, *queue, *testClock, func() func() error) error{
		"by a send": func(t *testing.T, q *queue, _ *testClock, block func() func() error) error {
			woken := block()
			mustSend(t, q, "m")
			return woken()
		},
		"by a delay that it sets": func(t *testing.T, q *queue, clock *testClock, block func() func() error) error {
			woken := block()
			mustSend(t, q, "m", leaseq.WithDelay(time.Second))
			clock.Add(time.Second)
			return woken()
		},
		"by a lease that it shortens and lets lapse": func(t *testing.T, q *queue, clock *testClock, block func() func() error) error {
			mustSend(t, q, "m")
			d, woken := take(t, q, "m"), block()
			check(t, errOf(q.ChangeVisibility(t.Context(), d.Receipt, time.Second)))
			clock.Add(time.Second)
			return woken()
		},
		"by finishing the head of a group": func(t *testing.T, q *queue, _ *testClock, block func() func() error) error {
			mustSend(t, q, "head", leaseq.WithGroup("g"))
			mustSend(t, q, "m", leaseq.WithGroup("g"))
			d, woken := take(t, q, "head"), block()
			check(t, q.Delete(t.Context(), d.Receipt))
			return woken()
		},
		"by Resume": func(t *testing.T, q *queue, _ *testClock, block func() func() error) error {
			check(t, q.Pause(t.Context()))
			mustSend(t, q, "m")
			woken := block()
			check(t, q.Resume(t.Context()))
			return woken()
		},
	} {
		t.Run(name, func(t *testing.T) {
			clock := newClock(t)
			a, b := replicas(t, leaseq.Config{}, clock)
			check(t, act(t, a, clock, func() func() error { return blockReceive(t, b, "m") }))
		})
	}
}

func TestAnotherProcessWakesABlockedSendAndWaitEmpty(t *testing.T) {
	a, b := replicas(t, leaseq.Config{MaxMessages: 1}, newClock(t))
	mustSend(t, a, "first")
	sent := inBackground(t, func() error { return errOf(b.Send(t.Context(), "second")) })
	waitUntil(t, "the Send is parked", b.IsAsleep)
	check(t, a.Delete(t.Context(), take(t, a, "first").Receipt))
	check(t, sent())

	emptied := inBackground(t, func() error { return b.WaitEmpty(t.Context()) })
	waitUntil(t, "WaitEmpty is parked", b.IsAsleep)
	check(t, a.Delete(t.Context(), take(t, a, "second").Receipt))
	check(t, emptied())
}

// A queryCounter counts the queries of a pool, and of the clients that copy its settings.
type queryCounter struct{ atomic.Int64 }

func (c *queryCounter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	c.Add(1)
	return ctx
}

func (*queryCounter) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func poolWith(t *testing.T, url string, adjust func(*pgx.ConnConfig)) *pgxpool.Pool {
	t.Helper()
	cfg, err := pgxpool.ParseConfig(url)
	check(t, err)
	adjust(cfg.ConnConfig)
	pool, err := pgxpool.NewWithConfig(t.Context(), cfg)
	check(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func TestABlockedReceiveAsksTwiceAMinuteOrAsOftenAsItIsToldToPoll(t *testing.T) {
	for interval, want := range map[time.Duration]int64{0: 2, 5 * time.Second: 12} {
		var queries queryCounter
		clock, schema := newClock(t), pgtest.Schema(t)
		pool := poolWith(t, pgtest.URL(t), func(c *pgx.ConnConfig) { c.Tracer = &queries })
		q := open(t, connect(t, pool, postgres.Config{Schema: schema, PollInterval: interval}, clock), leaseq.Config{})
		woken := blockReceive(t, q, "m")
		before := queries.Load()
		for range 12 {
			clock.Add(5 * time.Second)
			waitUntil(t, "the Receive is parked again", q.IsAsleep)
		}
		if got := queries.Load() - before; got > want+1 || got < want/2 { // the mock's timers run on goroutines of their own
			t.Errorf("with PollInterval %v it made %d queries in a minute, want %d", interval, got, want)
		}
		mustSend(t, open(t, newClient(t, schema, clock), leaseq.Config{}), "m")
		clock.Add(interval)
		check(t, woken())
	}
}

func TestCloseEndsBlockedCallsAndRefusesLaterOnes(t *testing.T) {
	client := newClient(t, pgtest.Schema(t), nil)
	q := open(t, client, leaseq.Config{})
	woken := blockReceive(t, q, "")
	check(t, client.Close())
	wantErr(t, woken(), leaseq.ErrClosed)
	wantErr(t, errOf(q.Send(t.Context(), "m")), leaseq.ErrClosed)
	wantErr(t, errOf(q.SendTx(t.Context(), beginTx(t), "m")), leaseq.ErrClosed)
	wantErr(t, errOf(q.Counts(t.Context())), leaseq.ErrClosed)
}

func TestASenderGoesOnWhenTheOneAheadOfItGivesUp(t *testing.T) {
	q, _ := replicas(t, leaseq.Config{MaxMessages: 3}, newClock(t))
	mustSend(t, q, "stored")
	awaitSenders := func(n int) {
		waitUntil(t, "the senders wait", func() bool { return countsOf(t, q).WaitingSenders == n })
		waitUntil(t, "the queue is asleep", q.IsAsleep)
	}
	ctx, giveUp := context.WithCancel(t.Context())
	large := inBackground(t, func() error { return errOf(q.SendBatch(ctx, make([]leaseq.Outgoing[string], 3))) })
	awaitSenders(1)
	small := inBackground(t, func() error { return errOf(q.Send(t.Context(), "small")) })
	awaitSenders(2)
	giveUp()
	wantErr(t, large(), context.Canceled)
	check(t, small())
}
