package durable

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/storage"
)

const bulk = 10_000 // messages in each batch that fills or drains a queue

var (
	smallBody  = strings.Repeat("x", 64)
	bulkConfig = leaseq.Config{Limits: leaseq.Limits{BatchSize: bulk, BatchBytes: 1 << 30}}
)

func send(ctx context.Context, q *queue, body string) { must(q.Send(ctx, body)) }

func cycle(ctx context.Context, q *queue, body string) {
	send(ctx, q, body)
	check(q.Delete(ctx, must(q.Receive(ctx)).Receipt))
}

func fillQueue(ctx context.Context, q *queue, n int) {
	for range n / bulk {
		must(q.SendBatch(ctx, batchOf(bulk, smallBody)))
	}
}

func drain(ctx context.Context, q *queue) {
	for q.Stats().Active > 0 {
		check(q.DeleteBatch(ctx, receiptsOf(must(q.ReceiveBatch(ctx, bulk)))))
	}
}

// measure shares b.N steps, of perStep messages each, among callers. prepare may be nil.
func measure(b *testing.B, callers, perStep int, prepare, step func(*queue)) {
	commits := 0
	q := must(openHooked(newPath(b), bulkConfig, func(_ *storage.ChangeSet, commit func() error) error {
		commits++
		return commit()
	}))
	defer q.Close()
	if prepare != nil {
		prepare(q)
	}
	commits = 0
	var begun atomic.Int64
	var wg sync.WaitGroup
	b.ResetTimer()
	for range callers {
		wg.Go(func() {
			for begun.Add(1) <= int64(b.N) {
				step(q)
			}
		})
	}
	wg.Wait()
	b.StopTimer()
	b.ReportMetric(float64(b.N*perStep)/b.Elapsed().Seconds(), "msgs/s")
	b.ReportMetric(float64(b.N*perStep)/float64(commits), "msgs/commit")
}

func benchmarkCallers(b *testing.B, step func(context.Context, *queue, string)) {
	for _, c := range []struct{ callers, size int }{{1, 64}, {4, 64}, {64, 64}, {1, 4 << 10}, {1, 64 << 10}, {64, 64 << 10}} {
		b.Run(fmt.Sprintf("callers=%d/bytes=%d", c.callers, c.size), func(b *testing.B) {
			body := strings.Repeat("x", c.size)
			measure(b, c.callers, 1, nil, func(q *queue) { step(b.Context(), q, body) })
		})
	}
}

func BenchmarkSend(b *testing.B)  { benchmarkCallers(b, send) }
func BenchmarkCycle(b *testing.B) { benchmarkCallers(b, cycle) }

func BenchmarkBatchesOf16(b *testing.B) {
	ctx, batch := b.Context(), batchOf(16, smallBody)
	b.Run("send", func(b *testing.B) {
		measure(b, 1, 16, nil, func(q *queue) { must(q.SendBatch(ctx, batch)) })
	})
	b.Run("cycle", func(b *testing.B) {
		measure(b, 1, 16, nil, func(q *queue) {
			must(q.SendBatch(ctx, batch))
			check(q.DeleteBatch(ctx, receiptsOf(must(q.ReceiveBatch(ctx, 16)))))
		})
	})
}

func BenchmarkCycleWithAMillion(b *testing.B) {
	ctx := b.Context()
	step := func(q *queue) { cycle(ctx, q, smallBody) }
	for _, callers := range []int{1, 64} {
		b.Run(fmt.Sprintf("stored/callers=%d", callers), func(b *testing.B) {
			measure(b, callers, 1, func(q *queue) { fillQueue(ctx, q, 1e6) }, step)
		})
	}
	b.Run("drained/callers=1", func(b *testing.B) {
		measure(b, 1, 1, func(q *queue) { fillQueue(ctx, q, 1e6); drain(ctx, q) }, step)
	})
}

// fillKeyed sends messages with dedup keys, groups, attributes and scattered delays.
func fillKeyed(ctx context.Context, q *queue, n int) {
	for first := 0; first < n; first += bulk {
		batch := batchOf(bulk, smallBody)
		for i := range batch {
			key := strconv.Itoa(first + i)
			batch[i].Options = []leaseq.SendOption{
				leaseq.WithDedupKey(key), leaseq.WithGroup(strconv.Itoa((first + i) / 4)), leaseq.WithAttributes(map[string]string{"trace": key}),
				leaseq.WithDelay(time.Hour + time.Duration((first+i)*7919%3600)*time.Second),
			}
		}
		must(q.SendBatch(ctx, batch))
	}
}

func BenchmarkReopenAMillion(b *testing.B) {
	for _, c := range []struct {
		name string
		fill func(context.Context, *queue, int)
	}{
		{"plain", fillQueue},
		{"keyed", fillKeyed},
		{"leased", func(ctx context.Context, q *queue, n int) {
			for fillQueue(ctx, q, n); q.Stats().Active > 0; {
				must(q.ReceiveBatch(ctx, bulk, leaseq.WithVisibility(time.Hour)))
			}
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			path := newPath(b)
			q := must(Open(path, codec.String(), bulkConfig))
			c.fill(b.Context(), q, 1e6)
			check(q.Close())
			for b.Loop() {
				q := must(Open(path, codec.String(), bulkConfig))
				if s := q.Stats(); s.Active+s.Inactive+s.Delayed != 1e6 {
					b.Fatalf("restored %+v", s)
				}
				check(q.Close())
			}
			b.ReportMetric(float64(must(os.Stat(path)).Size())/1e6, "file-B/msg")
		})
	}
}

// BenchmarkExpiryInOneCommit is the first call after a long time closed.
func BenchmarkExpiryInOneCommit(b *testing.B) {
	for _, n := range []int{1e4, 1e5, 1e6} {
		b.Run(fmt.Sprint("messages=", n), func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				cfg, mock := bulkConfig, clock.NewMock()
				cfg.Clock, cfg.Retention, cfg.DedupWindow = mock, time.Second, 24*time.Hour
				q := must(Open(newPath(b), codec.String(), cfg))
				fillKeyed(b.Context(), q, n)
				mock.Add(3 * time.Hour)
				b.StartTimer()
				if s := q.Stats(); s.Totals.Expired != uint64(n) {
					b.Fatalf("%+v", s)
				}
				check(q.Close())
			}
		})
	}
}

// BenchmarkLongestCall cycles small messages while a backlog of 1 GiB is worked on, and reports the slowest call.
func BenchmarkLongestCall(b *testing.B) {
	const backlog = 16 << 10
	large := batchOf(16, strings.Repeat("x", 64<<10))
	for i := range large {
		large[i].Options = []leaseq.SendOption{leaseq.WithDelay(24 * time.Hour)}
	}
	removeAllBut := func(ctx context.Context, q *queue, sent []leaseq.Sent, oneIn int) {
		for i := 0; i < len(sent); i += 256 {
			var receipts []leaseq.Receipt
			for j, s := range sent[i:][:256] {
				if j%oneIn > 0 {
					receipts = append(receipts, s.Receipt)
				}
			}
			check(q.DeleteBatch(ctx, receipts))
		}
	}
	awaitSize := func(path string, size int64) {
		for must(os.Stat(path)).Size() > size {
			time.Sleep(10 * time.Millisecond)
		}
	}
	for name, work := range map[string]func(ctx context.Context, q *queue, path string, sent []leaseq.Sent){
		"backup": func(ctx context.Context, q *queue, path string, _ []leaseq.Sent) {
			check(Backup(ctx, q, path+".backup"))
		},
		"compact and shrink": func(ctx context.Context, q *queue, path string, sent []leaseq.Sent) {
			removeAllBut(ctx, q, sent, 8)
			awaitSize(path, 300<<20)
		},
		"purge and shrink": func(ctx context.Context, q *queue, path string, _ []leaseq.Sent) {
			check(q.Purge(ctx))
			awaitSize(path, 1<<20)
		},
	} {
		b.Run(name, func(b *testing.B) {
			var longest time.Duration
			for b.Loop() {
				ctx, path := b.Context(), newPath(b)
				q := must(Open(path, codec.String(), bulkConfig))
				var sent []leaseq.Sent
				for range backlog / len(large) {
					sent = append(sent, must(q.SendBatch(ctx, large))...)
				}
				var done atomic.Bool
				go func() {
					defer done.Store(true)
					work(ctx, q, path, sent)
				}()
				timed := func(call func()) {
					start := time.Now()
					call()
					longest = max(longest, time.Since(start))
				}
				for !done.Load() {
					var d leaseq.Delivery[string]
					timed(func() { send(ctx, q, smallBody) })
					timed(func() { d, _ = q.Receive(ctx, noWait) }) // a purge may have taken the message
					timed(func() { _ = q.Delete(ctx, d.Receipt) })
				}
				check(errors.Join(q.Close(), os.RemoveAll(filepath.Dir(path))))
			}
			b.ReportMetric(longest.Seconds()*1000, "longest-ms")
		})
	}
}

// BenchmarkBacklogOf4GiB reports the heap after a backlog of 64 KiB bodies has been sent, and after it has been reopened.
func BenchmarkBacklogOf4GiB(b *testing.B) {
	for b.Loop() {
		path := newPath(b)
		q := must(Open(path, codec.String(), bulkConfig))
		for range 4 << 10 {
			must(q.SendBatch(b.Context(), batchOf(16, strings.Repeat("x", 64<<10))))
		}
		b.ReportMetric(float64(heapInUse())/(1<<20), "sent-heap-MiB")
		check(q.Close())
		start := time.Now()
		q = must(Open(path, codec.String(), bulkConfig))
		b.ReportMetric(time.Since(start).Seconds(), "reopen-s")
		b.ReportMetric(float64(heapInUse())/(1<<20), "reopened-heap-MiB")
		check(errors.Join(q.Close(), os.Remove(path)))
	}
}
