package jobs_test

// These examples are the code of docs/jobs.md.

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/jobs"
	"github.com/leaseq/leaseq/worker"
)

type Email struct{ To string }
type Invoice struct{ Number int }

var (
	emailJob   = jobs.Kind[Email]{Name: "email"}
	invoiceJob = jobs.Kind[Invoice]{Name: "invoice", Timeout: time.Minute, MaxAttempts: 3}
)

func sendEmail(_ context.Context, e Email) error {
	fmt.Println("email to", e.To)
	return nil
}

func renderInvoice(_ context.Context, i Invoice) error {
	fmt.Println("invoice", i.Number)
	return nil
}

// memoryQueue returns an empty queue of jobs.
func memoryQueue() *leaseq.Queue[jobs.Job] {
	q, err := leaseq.New[jobs.Job](leaseq.Config{})
	if err != nil {
		log.Fatal(err)
	}
	return q
}

// runUntilEmpty runs a worker until only Dead jobs are left.
func runUntilEmpty(q *leaseq.Queue[jobs.Job], handle worker.Handler[jobs.Job]) {
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		_ = q.WaitEmpty(ctx)
	}()
	if err := worker.Run(ctx, q, handle, worker.Config{Logger: slog.New(slog.DiscardHandler)}); err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx, q := context.Background(), memoryQueue()
	defer q.Close()

	_, err := emailJob.Send(ctx, q, Email{To: "sales@example.com"})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := invoiceJob.Send(ctx, q, Invoice{Number: 17}); err != nil {
		log.Fatal(err)
	}

	var mux jobs.Mux
	emailJob.Handle(&mux, func(ctx context.Context, m leaseq.Message[Email]) error {
		return sendEmail(ctx, m.Body)
	})
	invoiceJob.Handle(&mux, func(ctx context.Context, m leaseq.Message[Invoice]) error {
		return renderInvoice(ctx, m.Body)
	})
	runUntilEmpty(q, mux.Work)
	// Output:
	// email to sales@example.com
	// invoice 17
}

// A kind has its own timeout, attempts and backoff.
func ExampleKind() {
	q := memoryQueue()
	defer q.Close()

	ping := jobs.Kind[string]{
		Name:        "ping",
		Timeout:     time.Millisecond,
		MaxAttempts: 3,
		Backoff:     func(attempt int) time.Duration { return time.Duration(attempt) * time.Millisecond },
	}
	var mux jobs.Mux
	ping.Handle(&mux, func(ctx context.Context, _ leaseq.Message[string]) error {
		<-ctx.Done() // no reply comes
		return ctx.Err()
	})
	if _, err := ping.Send(context.Background(), q, "example.com"); err != nil {
		log.Fatal(err)
	}
	runUntilEmpty(q, mux.Work)

	for m := range q.Messages(leaseq.Dead) {
		fmt.Printf("attempt %d: %s\n", m.DequeueCount, m.DeadReason)
	}
	// Output: attempt 3: worker: handler timed out after 1ms: context deadline exceeded
}

// Both jobs are stored, or neither is.
func ExampleKind_Job() {
	q := memoryQueue()
	defer q.Close()

	bill := func(ctx context.Context, tenant string, i Invoice, e Email) error {
		render, err1 := invoiceJob.Job(i)
		notify, err2 := emailJob.Job(e)
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		inOrder := []leaseq.SendOption{leaseq.WithGroup(tenant)}
		_, err := q.SendBatch(ctx, []leaseq.Outgoing[jobs.Job]{{Body: render, Options: inOrder}, {Body: notify, Options: inOrder}})
		return err
	}
	if err := bill(context.Background(), "tenant-1", Invoice{Number: 17}, Email{To: "billing@example.com"}); err != nil {
		log.Fatal(err)
	}

	runUntilEmpty(q, func(_ context.Context, m leaseq.Message[jobs.Job]) error {
		fmt.Printf("%s %s\n", m.Body.Kind, m.Body.Args)
		return nil
	})
	// Output:
	// invoice {"Number":17}
	// email {"To":"billing@example.com"}
}

func logged(logger *slog.Logger, next worker.Handler[jobs.Job]) worker.Handler[jobs.Job] {
	return func(ctx context.Context, m leaseq.Message[jobs.Job]) error {
		err := next(ctx, m)
		logger.InfoContext(ctx, "job ran", "kind", m.Body.Kind, "failed", err != nil && !worker.IsSnooze(err))
		return err
	}
}

func Example_middleware() {
	q := memoryQueue()
	defer q.Close()
	withoutTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: withoutTime}))

	var mux jobs.Mux
	emailJob.Handle(&mux, func(_ context.Context, m leaseq.Message[Email]) error {
		if m.Body.To == "" {
			return worker.Permanent(errors.New("no address"))
		}
		return nil
	})
	for _, e := range []Email{{To: "sales@example.com"}, {}} {
		if _, err := emailJob.Send(context.Background(), q, e); err != nil {
			log.Fatal(err)
		}
	}
	runUntilEmpty(q, logged(logger, mux.Work))
	// Output:
	// level=INFO msg="job ran" kind=email failed=false
	// level=INFO msg="job ran" kind=email failed=true
}
