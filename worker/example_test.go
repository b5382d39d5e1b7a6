package worker_test

import (
	"context"
	"errors"
	"expvar"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/worker"
)

func sendMail(context.Context, string) error { return nil }

// A service runs its worker until it is told to stop.
func Example() {
	q, err := leaseq.New[string](leaseq.Config{MaxDequeueCount: 5})
	if err != nil {
		log.Fatal(err)
	}
	defer q.Close()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err = worker.Run(ctx, q, func(ctx context.Context, m leaseq.Message[string]) error {
		return sendMail(ctx, m.Body)
	}, worker.Config{Concurrency: 8})
	if err != nil {
		log.Print(err)
	}
}

func ExampleRun() {
	q, err := leaseq.New[string](leaseq.Config{MaxDequeueCount: 5})
	if err != nil {
		log.Fatal(err)
	}
	defer q.Close()

	ctx := context.Background()
	for _, job := range []string{"easy", "busy", "malformed"} {
		if _, err := q.Send(ctx, job); err != nil {
			log.Fatal(err)
		}
	}
	running, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		_ = q.WaitEmpty(ctx)
	}()

	err = worker.Run(running, q, func(_ context.Context, m leaseq.Message[string]) error {
		switch {
		case m.Body == "malformed":
			return worker.Permanent(errors.New("no such job"))
		case m.Body == "busy" && m.DequeueCount == 1:
			return worker.RetryAfter(10*time.Millisecond, errors.New("rate limited"))
		}
		fmt.Printf("%s: done on attempt %d\n", m.Body, m.DequeueCount)
		return nil
	}, worker.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		log.Fatal(err)
	}

	for m := range q.Messages(leaseq.Dead) {
		fmt.Printf("%s died of %q\n", m.Body, m.DeadReason)
		if err := q.Redrive(ctx, m.ID); err != nil { // or q.Remove
			log.Print(err)
		}
	}
	// Output:
	// easy: done on attempt 1
	// busy: done on attempt 2
	// malformed died of "no such job"
}

// Events become counters and Stats become gauges. The same two hooks feed
// Prometheus or OpenTelemetry.
func Example_metrics() {
	metrics := new(expvar.Map) // publish it with expvar.Publish
	q, err := leaseq.New[string](leaseq.Config{
		OnEvent: func(e leaseq.Event) { metrics.Add(e.Kind.String(), 1) },
	})
	if err != nil {
		log.Fatal(err)
	}
	defer q.Close()
	metrics.Set("backlog", expvar.Func(func() any { return q.Stats().Active }))
	metrics.Set("lag_seconds", expvar.Func(func() any { return q.Stats().OldestActive.Seconds() }))

	if _, err := q.Send(context.Background(), "job"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(metrics.Get("backlog"), metrics.Get(leaseq.EventSent.String()))
	// Output: 1 1
}
