package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/admin"
	"github.com/leaseq/leaseq/worker"
)

type email struct {
	To       string `json:"to"`
	Template string `json:"template"`
	Order    int    `json:"order"`
}

type webhook struct {
	URL   string `json:"url"`
	Event string `json:"event"`
	Order int    `json:"order"`
}

// A trade is one queue's traffic.
type trade[T any] struct {
	name     string
	rate     float64       // messages a second, on average
	workTime time.Duration // for each, on average
	workers  int           // 0 pauses the queue
	next     func(order int) (T, []leaseq.SendOption)
	fail     func(leaseq.Message[T]) error
}

// runShop goes on until ctx ends.
func runShop(ctx context.Context, dashboard *admin.Handler) error {
	shop, ctx := errgroup.WithContext(ctx)
	shop.Go(func() error { return emails.run(ctx, dashboard) })
	shop.Go(func() error { return webhooks.run(ctx, dashboard) })
	shop.Go(func() error { return thumbnails.run(ctx, dashboard) })
	shop.Go(func() error { return exports.run(ctx, dashboard) })
	if err := shop.Wait(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

var emails = trade[email]{
	name: "emails", rate: 24, workTime: 150 * time.Millisecond, workers: 5,
	next: func(order int) (email, []leaseq.SendOption) {
		to := fmt.Sprintf("customer%d@example.com", order%997)
		if order%12 == 0 {
			return email{to, "review-request", order}, []leaseq.SendOption{leaseq.WithDelay(10 * time.Minute), leaseq.WithPriority(12)}
		}
		return email{to, "receipt", order}, []leaseq.SendOption{leaseq.WithDedupKey(fmt.Sprint("receipt-", order))}
	},
	fail: func(leaseq.Message[email]) error {
		if rand.N(25) == 0 {
			return errors.New("smtp: 421 too many connections, try again later")
		}
		return nil
	},
}

var webhooks = trade[webhook]{
	name: "webhooks", rate: 8, workTime: 300 * time.Millisecond, workers: 8,
	next: func(order int) (webhook, []leaseq.SendOption) {
		store := fmt.Sprint("store-", order%20)
		return webhook{"https://" + store + ".example/hooks", "order.paid", order},
			[]leaseq.SendOption{leaseq.WithGroup(store), leaseq.WithAttributes(map[string]string{"api-version": "2", "region": "eu"})}
	},
	fail: func(m leaseq.Message[webhook]) error {
		switch {
		case m.Body.Order%53 == 0:
			return fmt.Errorf("POST %s: 503 Service Unavailable", m.Body.URL)
		case m.Body.Order%71 == 0:
			return worker.Permanent(fmt.Errorf("order %d has no billing address", m.Body.Order))
		case rand.N(12) == 0:
			return context.DeadlineExceeded
		}
		return nil
	},
}

var thumbnails = trade[[]byte]{
	name: "thumbnails", rate: 5, workTime: 550 * time.Millisecond, workers: 3,
	next: func(order int) ([]byte, []leaseq.SendOption) {
		return fmt.Appendf([]byte("\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR"), "photo %d", order), nil
	},
}

var exports = trade[string]{
	name: "exports", rate: 0.2,
	next: func(order int) (string, []leaseq.SendOption) {
		return fmt.Sprintf("orders up to %d, as CSV", order), nil
	},
}

func (t trade[T]) run(ctx context.Context, dashboard *admin.Handler) error {
	q, err := leaseq.New[T](leaseq.Config{MaxDequeueCount: 3, Retention: time.Hour})
	if err != nil {
		return err
	}
	defer q.Close()
	admin.Add(dashboard, t.name, q)
	if t.workers == 0 {
		if err := q.Pause(ctx); err != nil {
			return err
		}
	}
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return t.keepSending(ctx, q) })
	both.Go(func() error {
		return worker.Run(ctx, q, t.handle, worker.Config{
			Concurrency: max(t.workers, 1), Logger: slog.New(slog.DiscardHandler),
			Backoff: func(attempt int) time.Duration { return time.Duration(attempt) * 4 * time.Second },
		})
	})
	return both.Wait()
}

// keepSending begins with a burst, so that there is something to see, and then sends in slow waves.
func (t trade[T]) keepSending(ctx context.Context, q *leaseq.Queue[T]) error {
	const firstOrder = 10_000
	for order, start := firstOrder, time.Now(); ; order++ {
		body, opts := t.next(order)
		if _, err := q.Send(ctx, body, opts...); err != nil {
			return err
		}
		if rate := t.rate * (1 + 0.6*math.Sin(time.Since(start).Seconds()/15+t.rate)); order > firstOrder+int(10*t.rate) {
			sleep(ctx, time.Duration(float64(time.Second)/rate))
		}
	}
}

func (t trade[T]) handle(ctx context.Context, m leaseq.Message[T]) error {
	if sleep(ctx, rand.N(2*t.workTime+1)); t.fail == nil {
		return nil
	}
	return t.fail(m)
}

// sleep waits for d, or until ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
