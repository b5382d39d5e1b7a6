package postgres_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/cron"
	"github.com/leaseq/leaseq/internal/pgtest"
	"github.com/leaseq/leaseq/jobs"
	"github.com/leaseq/leaseq/postgres"
	"github.com/leaseq/leaseq/worker"
)

var quiet = slog.New(slog.DiscardHandler)

// start calls run in the background. The result, which also runs as a cleanup, stops it and checks its error.
func start(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	result := inBackground(t, func() error { return run(ctx) })
	stop = sync.OnceFunc(func() { cancel(); check(t, result()) })
	t.Cleanup(stop)
	return stop
}

func TestCronReplicasSendEachTickOnce(t *testing.T) {
	t.Parallel()
	schema := pgtest.Schema(t)
	var stops []func()
	for range 3 {
		q := open(t, newClient(t, schema, nil), leaseq.Config{})
		stops = append(stops, start(t, func(ctx context.Context) error {
			return cron.Run(ctx, q, cron.Entry[string]{Name: "poll", Spec: "@every 1s"})
		}))
	}
	q := open(t, newClient(t, schema, nil), leaseq.Config{})
	var last time.Time
	for _, stop := range stops { // a replica goes after each tick
		d, err := q.Receive(t.Context(), leaseq.WithWait(patience))
		check(t, err)
		check(t, q.Delete(t.Context(), d.Receipt)) // which frees the key, so only the marker prevents a repeat
		_, at, _ := cron.Tick(d.Message)
		if !at.After(last) || d.FirstDequeueTime.Before(at) {
			t.Fatalf("the tick for %v came at %v, after the one for %v", at, d.FirstDequeueTime, last)
		}
		last = at
		stop()
	}
}

func TestJobsFromTransactions(t *testing.T) {
	t.Parallel()
	ctx, pool := t.Context(), pgtest.Pool(t)
	q, err := postgres.Open(ctx, newClient(t, pgtest.Schema(t), nil), "jobs", codec.JSON[jobs.Job](), leaseq.Config{MaxDequeueCount: 5})
	check(t, err)
	slow := jobs.Kind[int]{Name: "slow", Timeout: time.Millisecond, MaxAttempts: 2, Backoff: func(int) time.Duration { return 0 }}
	sendTx := func(job jobs.Job, outcome error) (sent leaseq.Sent) {
		wantErr(t, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) (err error) {
			sent, err = q.SendTx(ctx, tx, job)
			return errors.Join(err, outcome)
		}), outcome)
		return sent
	}
	sendTx(slow.MustJob(1), errors.New("roll back"))
	timedOut, unknown := sendTx(slow.MustJob(2), nil), sendTx(jobs.Job{Kind: "from the next release"}, nil)

	var mux jobs.Mux
	slow.Handle(&mux, func(ctx context.Context, _ leaseq.Message[int]) error { <-ctx.Done(); return ctx.Err() })
	stop := start(t, func(ctx context.Context) error {
		return worker.Run(ctx, q, mux.Work, worker.Config{Concurrency: 4, Logger: quiet, Backoff: func(int) time.Duration { return time.Hour }})
	})
	waitUntil(t, "one job is Dead and one put off", func() bool {
		stats, err := q.Counts(ctx)
		return err == nil && stats.Dead == 1 && stats.Retrying == 1 && stats.Active+stats.Inactive == 0
	})
	stop()
	m, err := q.Get(ctx, timedOut.ID)
	check(t, err)
	wantEqual(t, m.DequeueCount, 2)
	wantEqual(t, m.DeadReason, "worker: handler timed out after 1ms: context deadline exceeded")
	m, err = q.Get(ctx, unknown.ID)
	check(t, err)
	wantEqual(t, m.State, leaseq.Delayed)
}

func TestRunBatchFailsOnlyWhatItNames(t *testing.T) {
	t.Parallel()
	const size = 40 // more than one receive gives
	producer, q := replicas(t, leaseq.Config{}, nil)
	bad := mustSend(t, producer, "bad")
	for range size {
		mustSend(t, producer, "good")
	}
	stop := start(t, func(ctx context.Context) error {
		return worker.RunBatch(ctx, q, func(_ context.Context, _ []leaseq.Message[string]) error {
			errs := make([]error, size)
			errs[0] = worker.Permanent(nil)
			return &leaseq.BatchError{Errs: errs} // fails them all, unless there are size
		}, worker.BatchConfig{Config: worker.Config{Logger: quiet}, Size: size, Wait: time.Hour})
	})
	waitUntil(t, "the last message waits for a second batch", func() bool {
		stats := countsOf(t, producer)
		return stats.Dead == 1 && stats.Inactive == 1 && stats.Active+stats.Delayed == 0
	})
	stop()
	m, err := producer.Get(t.Context(), bad.ID)
	check(t, err)
	wantEqual(t, m.State, leaseq.Dead)
	wantEqual(t, take(t, producer, "good").DequeueCount, 1) // the stop used no attempt
}
