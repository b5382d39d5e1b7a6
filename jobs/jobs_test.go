package jobs_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/jobs"
	"github.com/leaseq/leaseq/worker"
)

type (
	queue = leaseq.Queue[jobs.Job]
	email struct{ To string }
)

var errBoom = errors.New("boom")

func inBubble(t *testing.T, cfg leaseq.Config, test func(*testing.T, *queue)) {
	synctest.Test(t, func(t *testing.T) {
		q, err := leaseq.New[jobs.Job](cfg)
		if err != nil {
			t.Fatal(err)
		}
		defer q.Close()
		test(t, q)
	})
}

// work runs a worker for d.
func work(t *testing.T, q *queue, handle worker.Handler[jobs.Job], d time.Duration) {
	t.Helper()
	ctx, stop := context.WithTimeout(t.Context(), d)
	defer stop()
	if err := worker.Run(ctx, q, handle, worker.Config{Concurrency: 4, Logger: slog.New(slog.DiscardHandler)}); err != nil {
		t.Fatal(err)
	}
}

func send[A any](t testing.TB, q *queue, k jobs.Kind[A], args A) leaseq.ID {
	t.Helper()
	sent, err := k.Send(t.Context(), q, args)
	if err != nil {
		t.Fatal(err)
	}
	return sent.ID
}

func want(t *testing.T, q *queue, id leaseq.ID, state leaseq.State, attempts int, lastError string) {
	t.Helper()
	m, err := q.Get(t.Context(), id)
	if err != nil || m.State != state || m.DequeueCount != attempts || !strings.Contains(m.LastError, lastError) {
		t.Fatalf("the job is %v after %d attempts, with %q (error %v); want %v after %d, with %q",
			m.State, m.DequeueCount, m.LastError, err, state, attempts, lastError)
	}
}

func TestEachJobReachesTheHandlerOfItsKindWithItsArguments(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		var mux jobs.Mux
		var gotEmail email
		var gotNumber int
		mail, count := jobs.Kind[email]{Name: "mail"}, jobs.Kind[int]{Name: "count"}
		mail.Handle(&mux, func(_ context.Context, m leaseq.Message[email]) error { gotEmail = m.Body; return nil })
		count.Handle(&mux, func(_ context.Context, m leaseq.Message[int]) error { gotNumber = m.Body; return nil })
		send(t, q, mail, email{"a@example.com"})
		if _, err := q.SendBatch(t.Context(), []leaseq.Outgoing[jobs.Job]{{Body: count.MustJob(7)}}); err != nil {
			t.Fatal(err)
		}
		work(t, q, mux.Work, time.Second)
		if gotEmail.To != "a@example.com" || gotNumber != 7 || q.Stats().Totals.Deleted != 2 {
			t.Fatalf("the handlers got %v and %v; the queue has %+v", gotEmail, gotNumber, q.Stats())
		}
	})
}

func TestAHandlerSeesEveryFieldOfTheMessage(t *testing.T) {
	id, _ := leaseq.ParseID("id")
	now := time.Now()
	sent := leaseq.Message[jobs.Job]{
		ID: id, Body: jobs.Job{Kind: "k"}, State: leaseq.Inactive, Priority: 1, DequeueCount: 2, EnqueueTime: now, FirstDequeueTime: now.Add(1),
		Attributes: map[string]string{"a": "b"}, Group: "g", DedupKey: "d", CoalesceKey: "c", LastError: "e",
		Blocked: true, Retrying: true, VisibleTime: now.Add(2), DeadReason: "r", DecodeError: &leaseq.DecodeError{},
	}
	var mux jobs.Mux
	var got leaseq.Message[int]
	jobs.Kind[int]{Name: "k"}.Handle(&mux, func(_ context.Context, m leaseq.Message[int]) error { got = m; return nil })
	if err := mux.Work(t.Context(), sent); err != nil {
		t.Fatal(err)
	}
	for _, f := range reflect.VisibleFields(reflect.TypeOf(sent)) {
		a, b := reflect.ValueOf(sent).FieldByIndex(f.Index), reflect.ValueOf(got).FieldByIndex(f.Index)
		if f.Name != "Body" && (a.IsZero() || !reflect.DeepEqual(a.Interface(), b.Interface())) {
			t.Errorf("%s was sent as %v, and arrived as %v", f.Name, a, b)
		}
	}
}

func TestAKindHasItsOwnAttemptsAndBackoff(t *testing.T) {
	for name, fail := range map[string]func() error{
		"boom":  func() error { return errBoom },
		"panic": func() error { panic("oops") },
	} {
		inBubble(t, leaseq.Config{MaxDequeueCount: 5}, func(t *testing.T, q *queue) {
			var mux jobs.Mux
			var starts []time.Duration
			epoch := time.Now()
			own := jobs.Kind[int]{Name: "own", MaxAttempts: 3, Backoff: func(n int) time.Duration { return time.Duration(n) * time.Hour }}
			own.Handle(&mux, func(context.Context, leaseq.Message[int]) error {
				starts = append(starts, time.Since(epoch))
				return fail()
			})
			generous := jobs.Kind[int]{Name: "generous", MaxAttempts: 10}
			generous.Handle(&mux, func(context.Context, leaseq.Message[int]) error { return fail() })
			a, b := send(t, q, own, 0), send(t, q, generous, 0)
			work(t, q, func(ctx context.Context, m leaseq.Message[jobs.Job]) error {
				return fmt.Errorf("middleware: %w", mux.Work(ctx, m))
			}, 24*time.Hour)
			if !slices.Equal(starts, []time.Duration{0, time.Hour, 3 * time.Hour}) {
				t.Errorf("it ran at %v", starts)
			}
			want(t, q, a, leaseq.Dead, 3, name)
			want(t, q, b, leaseq.Dead, 5, name)
		})
	}
}

func TestAHandlersOwnResultWinsOverItsKindsBackoff(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		var mux jobs.Mux
		results := []error{worker.Snooze(time.Second), worker.Snooze(time.Second), worker.RetryAfter(time.Second, errBoom), nil}
		k := jobs.Kind[int]{Name: "k", MaxAttempts: 2, Backoff: func(int) time.Duration { return time.Hour }}
		k.Handle(&mux, func(context.Context, leaseq.Message[int]) (err error) {
			err, results = results[0], results[1:]
			return err
		})
		send(t, q, k, 0)
		if work(t, q, mux.Work, time.Minute); q.Stats().Totals.Deleted != 1 {
			t.Fatalf("%d results are left; the queue has %+v", len(results), q.Stats())
		}
	})
}

func TestAnAttemptThatCrashedCountsAgainstTheKindsLimit(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		var mux jobs.Mux
		once := jobs.Kind[int]{Name: "once", MaxAttempts: 1}
		once.Handle(&mux, func(context.Context, leaseq.Message[int]) error { return nil })
		id := send(t, q, once, 0)
		if _, err := q.Receive(t.Context()); err != nil {
			t.Fatal(err)
		}
		work(t, q, mux.Work, time.Hour)
		want(t, q, id, leaseq.Dead, 2, "lapsed")
	})
}

func TestAfterACrashEachJobGetsTheLastAttemptOfItsKindAlone(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		var mux jobs.Mux
		var mu sync.Mutex
		starts, epoch := map[int]time.Duration{}, time.Now()
		k := jobs.Kind[int]{Name: "k", MaxAttempts: 2}
		k.Handle(&mux, func(_ context.Context, m leaseq.Message[int]) error {
			mu.Lock()
			starts[m.Body] = time.Since(epoch)
			mu.Unlock()
			time.Sleep(time.Second)
			return nil
		})
		for i := range 4 {
			send(t, q, k, i)
		}
		if _, err := q.ReceiveBatch(t.Context(), 4, leaseq.WithVisibility(time.Second)); err != nil { // they were running at the crash
			t.Fatal(err)
		}
		time.Sleep(time.Second)
		go func() {
			time.Sleep(time.Millisecond)
			send(t, q, k, 4)
			send(t, q, k, 5)
		}()
		work(t, q, mux.Work, time.Minute)
		if got, want := fmt.Sprint(starts), "map[0:1s 1:2s 2:3s 3:4s 4:5s 5:5s]"; got != want {
			t.Fatalf("the jobs started at %s, want %s", got, want)
		}
	})
}

func TestAKindsTimeoutFollowsTheQueuesClock(t *testing.T) {
	mock := clock.NewMock()
	inBubble(t, leaseq.Config{Clock: mock, VisibilityTimeout: time.Hour}, func(t *testing.T, q *queue) {
		var mux jobs.Mux
		slow := jobs.Kind[int]{Name: "slow", Timeout: time.Minute, MaxAttempts: 1}
		slow.Handle(&mux, func(ctx context.Context, _ leaseq.Message[int]) error { <-ctx.Done(); return ctx.Err() })
		id := send(t, q, slow, 0)
		go func() {
			time.Sleep(time.Second)
			mock.Add(time.Minute)
		}()
		work(t, q, mux.Work, 2*time.Second)
		want(t, q, id, leaseq.Dead, 1, "timed out after 1m0s")
	})
}

func TestAJobThatThisReleaseCannotRunWaitsForTheNext(t *testing.T) {
	for _, attempts := range []int{0, 1, 3} {
		inBubble(t, leaseq.Config{MaxDequeueCount: attempts}, func(t *testing.T, q *queue) {
			var old, next jobs.Mux
			added, changed := jobs.Kind[email]{Name: "added", MaxAttempts: 1}, jobs.Kind[email]{Name: "changed", MaxAttempts: 1}
			jobs.Kind[string]{Name: "changed", MaxAttempts: 1}.Handle(&old, func(context.Context, leaseq.Message[string]) error { return nil })
			a, b := send(t, q, added, email{}), send(t, q, changed, email{})
			work(t, q, old.Work, time.Hour+time.Millisecond)
			if attempts != 1 {
				want(t, q, a, leaseq.Delayed, 1, `unknown kind "added"`)
				want(t, q, b, leaseq.Delayed, 1, `cannot read the arguments of kind "changed"`)
			}
			if tries := q.Stats().Totals.Received / 2; tries < 55 || tries > 75 {
				t.Errorf("each was tried %d times in an hour, want about once a minute", tries)
			}
			for _, k := range []jobs.Kind[email]{added, changed} {
				k.Handle(&next, func(context.Context, leaseq.Message[email]) error { return nil })
			}
			if work(t, q, next.Work, 61*time.Second); q.Stats().Totals.Deleted != 2 {
				t.Fatalf("the next release left %+v", q.Stats())
			}
		})
	}
}

func TestAJobThatCannotBeBuiltIsAnErrorAndIsNotSent(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		for cause, k := range map[string]jobs.Kind[string]{
			"no Name": {}, "Timeout": {Name: "k", Timeout: -1}, "MaxAttempts": {Name: "k", MaxAttempts: -1}, "UTF-8": {Name: "k"},
		} {
			if _, err := k.Send(t.Context(), q, "\xff"); !errors.Is(err, leaseq.ErrInvalidArgument) || !strings.Contains(err.Error(), cause) {
				t.Errorf("Send returned %v, want an error about %s", err, cause)
			}
		}
		if sent := q.Stats().Totals.Sent; sent != 0 {
			t.Errorf("%d were sent", sent)
		}
	})
}

func TestAMistakeInRegisteringPanics(t *testing.T) {
	handle := func(context.Context, leaseq.Message[int]) error { return nil }
	var mux jobs.Mux
	jobs.Kind[int]{Name: "taken"}.Handle(&mux, handle)
	for cause, register := range map[string]func(){
		"no Name": func() { jobs.Kind[int]{}.Handle(&mux, handle) },
		"is nil":  func() { jobs.Kind[int]{Name: "k"}.Handle(&mux, nil) },
		"already": func() { jobs.Kind[int]{Name: "taken"}.Handle(&mux, handle) },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, cause) {
					t.Errorf("the panic is %s, want one with %q", got, cause)
				}
			}()
			register()
		}()
	}
}

// BenchmarkKind times what a kind adds to a message: building the job, and passing it to its handler.
func BenchmarkKind(b *testing.B) {
	for _, size := range []int{64, 64 << 10} {
		b.Run(fmt.Sprint("bytes=", size), func(b *testing.B) {
			var mux jobs.Mux
			mail, args := jobs.Kind[email]{Name: "mail"}, email{strings.Repeat("x", size)}
			mail.Handle(&mux, func(context.Context, leaseq.Message[email]) error { return nil })
			b.ReportAllocs()
			for b.Loop() {
				if err := mux.Work(b.Context(), leaseq.Message[jobs.Job]{Body: mail.MustJob(args)}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
