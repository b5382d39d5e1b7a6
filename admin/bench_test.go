package admin_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/admin"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/durable"
)

const batchSize = 1000

var largeBatches = leaseq.Config{VisibilityTimeout: time.Hour, MaxDequeueCount: 2, Limits: leaseq.Limits{BatchSize: batchSize, BatchBytes: 1 << 20}}

// crowd adds n messages to each state, and returns the ID of a dead one.
func crowd(b *testing.B, q *leaseq.Queue[string], n int) (id leaseq.ID) {
	add := func(opts ...leaseq.SendOption) {
		batch := slices.Repeat([]leaseq.Outgoing[string]{{Body: `{"to":"customer@example.com","template":"receipt","order":12345}`, Options: opts}}, min(n, batchSize))
		for range n / len(batch) {
			check(b, errOf(q.SendBatch(b.Context(), batch)))
		}
	}
	for _, settle := range []func(leaseq.Receipt, string) error{
		func(leaseq.Receipt, string) error { return nil },
		func(r leaseq.Receipt, reason string) error { return q.Retry(b.Context(), r, 2*time.Hour, reason) }, // behind all the scheduled ones
		func(r leaseq.Receipt, reason string) error { return q.DeadLetter(b.Context(), r, reason) },
	} {
		add()
		for left := n; left > 0; left -= batchSize {
			batch, err := q.ReceiveBatch(b.Context(), batchSize)
			check(b, err)
			var settling sync.WaitGroup
			for _, d := range batch {
				id = d.ID
				settling.Go(func() {
					if err := settle(d.Receipt, "no answer for order "+d.ID.String()); err != nil {
						b.Error(err)
					}
				})
			}
			settling.Wait()
		}
	}
	add()
	add(leaseq.WithDelay(time.Hour))
	add(leaseq.WithGroup("g"))
	return id
}

// timePages reports the longest request beside the mean.
func timePages(b *testing.B, s site, targets ...string) {
	for _, target := range targets {
		b.Run("/"+target[:min(len(target), 32)], func(b *testing.B) {
			var longest time.Duration
			for b.Loop() {
				start := time.Now()
				site{s.Handler, b}.text(target)
				longest = max(longest, time.Since(start))
			}
			b.ReportMetric(longest.Seconds()*1000, "longest-ms")
		})
	}
}

func BenchmarkPagesOfALargeQueue(b *testing.B) {
	for _, backEnd := range []string{"memory", "file"} {
		b.Run(backEnd, func(b *testing.B) {
			s, q := newSite(b, admin.Config{}), newQueue[string](b, largeBatches)
			if backEnd == "file" {
				var err error
				q, err = durable.Open(filepath.Join(b.TempDir(), "jobs.db"), codec.String(), largeBatches)
				check(b, err)
				defer q.Close()
			}
			admin.Add(s.Handler, "jobs", q)
			id := crowd(b, q, 200_000)
			timePages(b, s, "", "queue?state=ready", "queue?state=running", "queue?state=scheduled", "queue?state=retrying", "queue?state=blocked", "queue?state=dead",
				"details?id="+id.String(), "metrics")
		})
	}
}

func BenchmarkPagesOfLargeBodies(b *testing.B) {
	q, err := durable.Open(filepath.Join(b.TempDir(), "jobs.db"), codec.String(), leaseq.Config{Limits: leaseq.Limits{BodySize: 1 << 20}})
	check(b, err)
	defer q.Close()
	for range 250 {
		check(b, q.DeadLetter(b.Context(), lease(b, q, strings.Repeat("x", 1<<20)).Receipt, "too large"))
	}
	s := newSite(b, admin.Config{})
	admin.Add(s.Handler, "jobs", q)
	timePages(b, s, "queue?state=ready", "queue?state=dead")
}

func BenchmarkPagesOfManyQueues(b *testing.B) {
	s := newSite(b, admin.Config{})
	var id leaseq.ID
	for i := range 1000 {
		q := newQueue[string](b, largeBatches)
		id = crowd(b, q, 10)
		admin.Add(s.Handler, fmt.Sprintf("queue-%03d", i), q)
	}
	s.FillHistories()
	timePages(b, s, "", "queue?queue=queue-500", "details?id="+id.String(), "api/queues", "metrics")
}

// BenchmarkCycleBesideAnOpenDashboard refreshes a queue's page, as often as a browser does.
func BenchmarkCycleBesideAnOpenDashboard(b *testing.B) {
	s, q := newSite(b, admin.Config{}), newQueue[string](b, largeBatches)
	admin.Add(s.Handler, "jobs", q)
	crowd(b, q, 200_000)
	for _, isOpen := range []bool{false, true} {
		b.Run(fmt.Sprint("open=", isOpen), func(b *testing.B) {
			ctx, stop := context.WithCancel(b.Context())
			var browser sync.WaitGroup
			defer browser.Wait()
			defer stop()
			browser.Go(func() {
				for isOpen && ctx.Err() == nil {
					s.text("queue?state=dead")
					select {
					case <-time.After(3 * time.Second):
					case <-ctx.Done():
					}
				}
			})
			for b.Loop() {
				check(b, q.Delete(ctx, lease(b, q, "m").Receipt))
			}
		})
	}
}
