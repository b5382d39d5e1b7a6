package worker_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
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
	q := backlog(b)
	ctx, stop := context.WithCancel(b.Context())
	go func() {
		defer stop()
		_ = q.Drain(ctx) // the totals are checked below
	}()
	b.ReportAllocs()
	b.ResetTimer()
	if err := worker.Run(ctx, wrap(q), handle, worker.Config{Concurrency: concurrency}); err != nil {
		b.Fatal(err)
	}
	wantAllDeleted(b, q)
}

// BenchmarkBareLoop is the floor for BenchmarkRun: goroutines that only receive and delete.
func BenchmarkBareLoop(b *testing.B) {
	for _, n := range []int{1, 16} {
		b.Run(fmt.Sprint("goroutines=", n), func(b *testing.B) {
			q := backlog(b)
			ctx := b.Context()
			var loops sync.WaitGroup
			b.ResetTimer()
			for range n {
				loops.Go(func() {
					for {
						d, err := q.Receive(ctx, leaseq.WithWait(0))
						if err != nil || q.Delete(ctx, d.Receipt) != nil {
							return
						}
					}
				})
			}
			loops.Wait()
			wantAllDeleted(b, q)
		})
	}
}

func backlog(b *testing.B) *leaseq.Queue[string] {
	q, err := leaseq.New[string](leaseq.Config{})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = q.Close() })
	body := strings.Repeat("x", 64)
	for range b.N {
		if _, err := q.Send(b.Context(), body); err != nil {
			b.Fatal(err)
		}
	}
	return q
}

func wantAllDeleted(b *testing.B, q *leaseq.Queue[string]) {
	if got := q.Stats().Totals; got.Received != uint64(b.N) || got.Deleted != uint64(b.N) {
		b.Fatalf("totals are %+v for %d messages", got, b.N)
	}
}
