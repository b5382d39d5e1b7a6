package postgres_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/pgtest"
	"github.com/leaseq/leaseq/worker"
)

var smallBody = strings.Repeat("x", 64)

// shapes are the options of the i-th message, for each kind of traffic.
var shapes = []struct {
	name    string
	options func(i int) []leaseq.SendOption
}{
	{"plain", func(int) []leaseq.SendOption { return nil }},
	{"dedup", func(i int) []leaseq.SendOption { return []leaseq.SendOption{leaseq.WithDedupKey(strconv.Itoa(i))} }},
	{"groups", func(i int) []leaseq.SendOption { return []leaseq.SendOption{leaseq.WithGroup(strconv.Itoa(i % 1000))} }},
}

func benchQueue(b *testing.B) *queue {
	return open(b, newClient(b, pgtest.Schema(b), nil), leaseq.Config{Limits: leaseq.Limits{BatchSize: 1000}})
}

// shareOut makes b.N calls from a number of goroutines.
func shareOut(b *testing.B, callers int, call func(i int) error) {
	var next atomic.Int64
	var running sync.WaitGroup
	b.ResetTimer()
	for range callers {
		running.Go(func() {
			for i := int(next.Add(1)); i <= b.N; i = int(next.Add(1)) {
				if err := call(i); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	running.Wait()
}

func fill(tb testing.TB, q *queue, n int, options func(i int) []leaseq.SendOption) {
	tb.Helper()
	all := make([]leaseq.Outgoing[string], n)
	for i := range all {
		all[i] = leaseq.Outgoing[string]{Body: smallBody, Options: options(i)}
	}
	for batch := range slices.Chunk(all, 1000) {
		check(tb, errOf(q.SendBatch(tb.Context(), batch)))
	}
}

func BenchmarkSend(b *testing.B) {
	for _, callers := range []int{1, 64} {
		for _, shape := range shapes {
			b.Run(fmt.Sprintf("callers=%d/%s", callers, shape.name), func(b *testing.B) {
				q := benchQueue(b)
				shareOut(b, callers, func(i int) error { return errOf(q.Send(b.Context(), smallBody, shape.options(i)...)) })
			})
		}
	}
}

func BenchmarkSendTx(b *testing.B) {
	q, pool := benchQueue(b), pgtest.Pool(b)
	shareOut(b, 1, func(int) error {
		return pgx.BeginFunc(b.Context(), pool, func(tx pgx.Tx) error { return errOf(q.SendTx(b.Context(), tx, smallBody)) })
	})
}

// BenchmarkCycle times a send, a receive and a delete by one caller.
func BenchmarkCycle(b *testing.B) {
	for _, size := range []int{64, 64 << 10} {
		b.Run(fmt.Sprint("bytes=", size), func(b *testing.B) {
			q, body := benchQueue(b), strings.Repeat("x", size)
			for b.Loop() {
				check(b, errOf(q.Send(b.Context(), body)))
				d, err := q.Receive(b.Context())
				check(b, err)
				check(b, q.Delete(b.Context(), d.Receipt))
			}
		})
	}
}

// BenchmarkBacklog times a backlog's way through an empty handler.
func BenchmarkBacklog(b *testing.B) {
	for _, handlers := range []int{1, 100, 2000} {
		for _, shape := range shapes {
			b.Run(fmt.Sprintf("handlers=%d/%s", handlers, shape.name), func(b *testing.B) {
				q := benchQueue(b)
				fill(b, q, b.N, shape.options)
				ctx, stop := context.WithCancel(b.Context())
				go func() {
					defer stop()
					_ = q.WaitEmpty(ctx) // the total is checked below
				}()
				b.ResetTimer()
				check(b, worker.Run(ctx, q, func(context.Context, leaseq.Message[string]) error { return nil }, worker.Config{Concurrency: handlers}))
				if stats, err := q.Counts(b.Context()); err != nil || stats.Totals.Deleted != uint64(b.N) {
					b.Fatalf("of %d messages, the counts are %+v, with the error %v", b.N, stats, err)
				}
			})
		}
	}
}

// BenchmarkMassChanges times the calls that touch every message. The times are for each message.
func BenchmarkMassChanges(b *testing.B) {
	const step = time.Minute
	leaseAll := func(b *testing.B, q *queue) {
		for left := b.N; left > 0; left -= 1000 {
			check(b, errOf(q.ReceiveBatch(b.Context(), 1000)))
		}
	}
	count := func(b *testing.B, q *queue) { check(b, errOf(q.Counts(b.Context()))) }
	for _, c := range []struct {
		name          string
		cfg           leaseq.Config
		before, timed func(*testing.B, *queue)
		catchUpFirst  bool
	}{
		{name: "counts", timed: count},
		{name: "fall due", cfg: leaseq.Config{Delay: step}, timed: count},
		{name: "expire", cfg: leaseq.Config{Retention: step}, timed: count},
		{name: "lapse", before: leaseAll, timed: count},
		{name: "purge", timed: func(b *testing.B, q *queue) { check(b, q.Purge(b.Context())) }},
		{name: "redrive", cfg: leaseq.Config{MaxDequeueCount: 1}, before: leaseAll, catchUpFirst: true,
			timed: func(b *testing.B, q *queue) { check(b, errOf(q.RedriveAll(b.Context()))) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			clock := newClock(b)
			c.cfg.Limits.BatchSize = 1000
			q := open(b, newClient(b, pgtest.Schema(b), clock), c.cfg)
			if fill(b, q, b.N, shapes[0].options); c.before != nil {
				c.before(b, q)
			}
			if clock.Add(step); c.catchUpFirst {
				count(b, q)
			}
			b.ResetTimer()
			c.timed(b, q)
		})
	}
}
