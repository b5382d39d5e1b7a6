package worker_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/durable"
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
	q := inMemory(b)
	timeBacklog(b, q, func(ctx context.Context) error {
		return worker.Run(ctx, wrap(q), handle, worker.Config{Concurrency: concurrency})
	})
}

// BenchmarkBatches sets RunBatch beside Run, which has size=0. The times are for each message.
func BenchmarkBatches(b *testing.B) {
	for _, backend := range []struct {
		name string
		open func(*testing.B) *leaseq.Queue[string]
	}{{"memory", inMemory}, {"disk", onDisk}} {
		for _, concurrency := range []int{1, 8, 64} {
			for _, cfg := range []worker.BatchConfig{{}, {Size: 16}, {Size: 100}, {Size: 1000}, {Size: 16, ReuseSlice: true}, {Size: 100, ReuseSlice: true}} {
				cfg.Concurrency = concurrency
				b.Run(fmt.Sprintf("%s/concurrency=%d/size=%d/reuse=%t", backend.name, concurrency, cfg.Size, cfg.ReuseSlice), func(b *testing.B) {
					q := backend.open(b)
					timeBacklog(b, q, func(ctx context.Context) error {
						if cfg.Size == 0 {
							return worker.Run(ctx, q, succeed, cfg.Config)
						}
						return worker.RunBatch(ctx, q, succeedAll, cfg)
					})
				})
			}
		}
	}
}

// BenchmarkOptions is BenchmarkRun with one handler, and a setting that never holds it up.
func BenchmarkOptions(b *testing.B) {
	for name, cfg := range map[string]worker.Config{
		"timeout": {Timeout: time.Hour},
		"limiter": {Limiter: rate.NewLimiter(1e9, 1e9)},
	} {
		b.Run(name, func(b *testing.B) {
			q := inMemory(b)
			timeBacklog(b, q, func(ctx context.Context) error { return worker.Run(ctx, q, succeed, cfg) })
		})
	}
}

// timeBacklog fills q, and times run until that has emptied it.
func timeBacklog(b *testing.B, q *leaseq.Queue[string], run func(context.Context) error) {
	fill(b, q)
	ctx, stop := context.WithCancel(b.Context())
	go func() {
		defer stop()
		_ = q.Drain(ctx) // the totals are checked below
	}()
	b.ReportAllocs()
	b.ResetTimer()
	if err := run(ctx); err != nil {
		b.Fatal(err)
	}
	wantAllDeleted(b, q)
}

// BenchmarkBareLoop is the floor for BenchmarkRun: goroutines that only receive and delete.
func BenchmarkBareLoop(b *testing.B) {
	for _, n := range []int{1, 16} {
		b.Run(fmt.Sprint("goroutines=", n), func(b *testing.B) {
			q := inMemory(b)
			fill(b, q)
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

func inMemory(b *testing.B) *leaseq.Queue[string] {
	q, err := leaseq.New[string](leaseq.Config{})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = q.Close() })
	return q
}

func onDisk(b *testing.B) *leaseq.Queue[string] {
	q, err := durable.Open(filepath.Join(b.TempDir(), "queue.db"), codec.String(), leaseq.Config{})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = q.Close() })
	return q
}

func fill(b *testing.B, q *leaseq.Queue[string]) {
	batch := slices.Repeat([]leaseq.Outgoing[string]{{Body: strings.Repeat("x", 64)}}, 16)
	for left := b.N; left > 0; left -= len(batch) {
		if _, err := q.SendBatch(b.Context(), batch[:min(left, len(batch))]); err != nil {
			b.Fatal(err)
		}
	}
}

func wantAllDeleted(b *testing.B, q *leaseq.Queue[string]) {
	if got := q.Stats().Totals; got.Received != uint64(b.N) || got.Deleted != uint64(b.N) {
		b.Fatalf("totals are %+v for %d messages", got, b.N)
	}
}
