package worker_test

// These examples, with those of example_test.go, are the code of docs/work-queue.md.

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/worker"
)

// exampleQueue returns a queue that holds bodies, and a context that ends once only Dead messages are left.
func exampleQueue(cfg leaseq.Config, bodies ...string) (context.Context, *leaseq.Queue[string]) {
	q, err := leaseq.New[string](cfg)
	if err != nil {
		log.Fatal(err)
	}
	for _, body := range bodies {
		if _, err := q.Send(context.Background(), body); err != nil {
			log.Fatal(err)
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		_ = q.WaitEmpty(ctx)
	}()
	return ctx, q
}

func ExampleConfig_timeout() {
	ctx, q := exampleQueue(leaseq.Config{MaxDequeueCount: 1}, "report")
	defer q.Close()

	err := worker.Run(ctx, q, func(ctx context.Context, _ leaseq.Message[string]) error {
		<-ctx.Done() // a call that gets no reply
		return ctx.Err()
	}, worker.Config{Timeout: 10 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		log.Fatal(err)
	}
	for m := range q.Messages(leaseq.Dead) {
		fmt.Println(m.LastError)
	}
	// Output: worker: handler timed out after 10ms: context deadline exceeded
}

func ExampleConfig_limiter() {
	ctx, q := exampleQueue(leaseq.Config{}, "a", "b", "c")
	defer q.Close()

	start := time.Now()
	cfg := worker.Config{Concurrency: 8, Limiter: rate.NewLimiter(10, 1)} // golang.org/x/time/rate: 10 starts a second
	if err := worker.Run(ctx, q, func(context.Context, leaseq.Message[string]) error { return nil }, cfg); err != nil {
		log.Fatal(err)
	}
	fmt.Println("three jobs took at least 0.2 s:", time.Since(start) >= 200*time.Millisecond)
	// Output: three jobs took at least 0.2 s: true
}

// One bad row fails the whole statement, so the handler then tries the rows one by one.
func ExampleRunBatch() {
	ctx, q := exampleQueue(leaseq.Config{}, "a", "", "c")
	defer q.Close()
	insert := func(_ context.Context, ms ...leaseq.Message[string]) error {
		if slices.ContainsFunc(ms, func(m leaseq.Message[string]) bool { return m.Body == "" }) {
			fmt.Println("refused a statement of", len(ms))
			return worker.Permanent(errors.New("empty row"))
		}
		for _, m := range ms {
			fmt.Println("inserted", m.Body)
		}
		return nil
	}

	err := worker.RunBatch(ctx, q, func(ctx context.Context, ms []leaseq.Message[string]) error {
		if insert(ctx, ms...) == nil { // one statement for all the rows
			return nil
		}
		errs := make([]error, len(ms)) // find the rows that are at fault
		for i, m := range ms {
			errs[i] = insert(ctx, m)
		}
		return &leaseq.BatchError{Errs: errs} // only the entries that are not nil fail
	}, worker.BatchConfig{Size: 3, Wait: time.Second, Config: worker.Config{Logger: slog.New(slog.DiscardHandler)}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("dead:", q.Stats().Dead)
	// Output:
	// refused a statement of 3
	// inserted a
	// refused a statement of 1
	// inserted c
	// dead: 1
}

// The worker stops once the jobs, and the jobs that they send, are done.
func ExampleRun_untilEmpty() {
	q, err := leaseq.New[string](leaseq.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer q.Close()
	links := map[string][]string{"/": {"/docs"}, "/docs": {"/docs/jobs"}}
	crawl := func(ctx context.Context, m leaseq.Message[string]) error {
		fmt.Println(m.Body)
		for _, link := range links[m.Body] {
			if _, err := q.Send(ctx, link); err != nil {
				return err
			}
		}
		return nil
	}
	if _, err := q.Send(context.Background(), "/"); err != nil {
		log.Fatal(err)
	}

	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		_ = q.WaitEmpty(ctx) // it fails only if ctx ends or the queue stops working, and Run then returns too
	}()
	err = worker.Run(ctx, q, crawl, worker.Config{Concurrency: 8})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// /
	// /docs
	// /docs/jobs
}
