package worker_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/worker"
)

// BenchmarkRun times a backlog's way through an empty handler: the Receive, the
// worker's own cost and the Delete. A wrapped queue also pays for call timeouts.
func BenchmarkRun(b *testing.B) {
	direct := func(q leaseq.Interface[string]) leaseq.Interface[string] { return q }
	for _, n := range []int{1, 10, 100, 1000, 10_000} {
		b.Run(fmt.Sprint("concurrency=", n), func(b *testing.B) { benchmarkRun(b, n, direct, succeed) })
	}
	b.Run("wrapped", func(b *testing.B) {
		benchmarkRun(b, 1, func(q leaseq.Interface[string]) leaseq.Interface[string] { return bare{q} }, succeed)
	})

	// Here each handler waits until n are running, so the pool is really that large.
	for _, n := range []int64{100, 10_000} {
		b.Run(fmt.Sprint("blocked=", n), func(b *testing.B) {
			var started atomic.Int64
			waves := make([]chan struct{}, int64(b.N)/n+1)
			for i := range waves {
				waves[i] = make(chan struct{})
			}
			benchmarkRun(b, int(n), direct, func(context.Context, message) error {
				i := started.Add(1)
				if i%n == 0 || i == int64(b.N) {
					close(waves[(i-1)/n])
				}
				<-waves[(i-1)/n]
				return nil
			})
		})
	}
}

func benchmarkRun(b *testing.B, concurrency int, wrap func(leaseq.Interface[string]) leaseq.Interface[string], handle handler) {
	q, err := leaseq.New[string](leaseq.Config{})
	if err != nil {
		b.Fatal(err)
	}
	defer q.Close()
	body := strings.Repeat("x", 64)
	for range b.N {
		if _, err := q.Send(b.Context(), body); err != nil {
			b.Fatal(err)
		}
	}
	ctx, stop := context.WithCancel(b.Context())
	go func() {
		defer stop()
		_ = q.Drain(ctx) // the totals are checked below
	}()
	b.ReportAllocs()
	b.ResetTimer()
	err = worker.Run(ctx, wrap(q), handle, worker.Config{Concurrency: concurrency})
	b.StopTimer()
	if got := q.Stats().Totals; err != nil || got.Received != uint64(b.N) || got.Deleted != uint64(b.N) {
		b.Fatalf("Run gave %v with totals %+v for %d messages", err, got, b.N)
	}
}
