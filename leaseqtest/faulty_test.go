package leaseqtest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/worker"
)

// faultyWith returns a queue that holds bodies, and its faulty wrapper.
func faultyWith(t *testing.T, faults Faults, bodies ...string) (*leaseq.Queue[string], *Faulty[string]) {
	t.Helper()
	t.Parallel()
	q, _ := New[string](t, leaseq.Config{})
	for _, body := range bodies {
		noError(t, errOf(q.Send(t.Context(), body)))
	}
	return q, NewFaulty(t, q, faults)
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("the error is %v, want %v", err, want)
	}
}

func TestADuplicateComesBackAfterItsDeleteWithTheSameID(t *testing.T) {
	q, f := faultyWith(t, Faults{Duplicate: 1}, "a", "b")
	first, err := f.Receive(t.Context())
	noError(t, err)
	noError(t, f.Delete(t.Context(), first.Receipt))
	ds, err := f.ReceiveBatch(t.Context(), 2)
	noError(t, err)
	if ds[0].ID != first.ID {
		t.Errorf("received %v, want %v again", ds[0].ID, first.ID)
	}

	var partial *leaseq.BatchError
	err = f.DeleteBatch(t.Context(), []leaseq.Receipt{ds[0].Receipt, first.Receipt})
	if !errors.As(err, &partial) || partial.Errs[0] != nil || partial.Errs[1] == nil {
		t.Errorf("DeleteBatch gave %v, want only the used receipt refused", err)
	}
	noError(t, f.DeleteBatch(t.Context(), []leaseq.Receipt{ds[1].Receipt}))
	AssertBodies(t, q, leaseq.Active, "a", "b")
}

func TestNoFaultDeliversADelayedMessageEarly(t *testing.T) {
	q, f := faultyWith(t, Faults{Duplicate: 1, LeaseLoss: 1})
	sent, err := f.Send(t.Context(), "m", leaseq.WithDelay(time.Hour))
	noError(t, err)
	moved, err := f.ChangeVisibility(t.Context(), sent.Receipt, time.Minute)
	noError(t, err)
	noError(t, f.Delete(t.Context(), moved.Receipt))
	AssertCounts(t, q, Counts{})
}

func TestReorderSkipsTheFirstMessageWithoutUsingItsAttempt(t *testing.T) {
	_, f := faultyWith(t, Faults{Reorder: 1}, "a", "b", "c", "d")
	d, err := f.Receive(t.Context())
	noError(t, err)
	ds, err := f.ReceiveBatch(t.Context(), 3)
	noError(t, err)
	var got []string
	for _, d := range append([]delivery{d}, ds...) {
		got = append(got, fmt.Sprint(d.Body, d.DequeueCount))
	}
	if want := []string{"b1", "c1", "d1", "a1"}; !slices.Equal(got, want) {
		t.Errorf("received %v, want %v", got, want)
	}
}

func TestAShortBatchIsNeverEmptyAndDoesNotHideAnInvalidSize(t *testing.T) {
	_, f := faultyWith(t, Faults{ShortBatch: 1}, "a", "b", "c")
	ms, err := f.PeekBatch(t.Context(), 2)
	noError(t, err)
	ds, err := f.ReceiveBatch(t.Context(), 2)
	noError(t, err)
	if len(ms) != 1 || len(ds) != 1 {
		t.Errorf("peeked %d and received %d, want 1 each", len(ms), len(ds))
	}
	wantError(t, errOf(f.ReceiveBatch(t.Context(), 17)), leaseq.ErrInvalidArgument)
}

func TestALostLeaseLeavesAStaleReceiptAndAnActiveMessage(t *testing.T) {
	q, f := faultyWith(t, Faults{LeaseLoss: 1}, "m")
	d, err := f.Receive(t.Context())
	noError(t, err)
	wantError(t, f.Delete(t.Context(), d.Receipt), leaseq.ErrStaleReceipt)
	AssertBodies(t, q, leaseq.Active, "m")
}

func TestAnErrorBeforeHasNoEffect(t *testing.T) {
	q, f := faultyWith(t, Faults{ErrorBefore: 1}, "old")
	wantError(t, errOf(f.Send(t.Context(), "new")), ErrInjected)
	wantError(t, errOf(f.Receive(t.Context())), ErrInjected)
	wantError(t, errOf(f.Peek(t.Context())), ErrInjected)
	AssertBodies(t, q, leaseq.Active, "old")
}

func TestAnErrorAfterHasItsEffect(t *testing.T) {
	q, f := faultyWith(t, Faults{ErrorAfter: 1}, "old")
	wantError(t, errOf(f.SendBatch(t.Context(), numbered(1))), ErrInjected)
	wantError(t, errOf(f.Receive(t.Context())), ErrInjected)
	AssertBodies(t, q, leaseq.Inactive, "old")
	AssertBodies(t, q, leaseq.Active, "message 0")
}

func TestOneSeedGivesOneTraceAndTheDefaultsGiveEveryFault(t *testing.T) {
	history := func(seed uint64) (trace []Fault, bodies []string) {
		q, _ := New[string](t, leaseq.Config{})
		f := NewFaulty(t, q, Faults{Seed: seed})
		for range 200 {
			_, _ = f.SendBatch(t.Context(), numbered(3))
			ds, _ := f.ReceiveBatch(t.Context(), 3, leaseq.WithWait(0))
			for _, d := range ds {
				bodies = append(bodies, d.Body)
				_ = f.Delete(t.Context(), d.Receipt)
			}
		}
		return f.Trace(), bodies
	}
	trace, bodies := history(1)
	if again, same := history(1); !slices.Equal(trace, again) || !slices.Equal(bodies, same) {
		t.Errorf("one seed gave\n%v\nand\n%v", trace, again)
	}
	if other, _ := history(2); slices.Equal(trace, other) {
		t.Error("two seeds gave one trace")
	}
	for _, kind := range []FaultKind{Duplicate, Reorder, ShortBatch, LeaseLoss, ErrorBefore, ErrorAfter} {
		if !slices.ContainsFunc(trace, func(f Fault) bool { return f.Kind == kind }) {
			t.Errorf("no %s in %v", kind, trace)
		}
	}
}

func TestFaultyForwardsTheOptionalInterfaces(t *testing.T) {
	q, f := faultyWith(t, Faults{ShortBatch: 1}, "a", "b")
	ds, err := q.ReceiveBatch(t.Context(), 2)
	noError(t, err)

	without := NewFaulty(t, flawed{Interface: q}, Faults{ErrorBefore: 1})
	wantError(t, without.Release(t.Context(), ds[0].Receipt), errors.ErrUnsupported)
	wantError(t, without.DeadLetter(t.Context(), ds[0].Receipt, ""), errors.ErrUnsupported)
	wantError(t, without.Retry(t.Context(), ds[0].Receipt, 0, ""), errors.ErrUnsupported)
	wantError(t, without.Snooze(t.Context(), ds[0].Receipt, 0), errors.ErrUnsupported)
	if without.Config().Clock != nil || f.Config().Clock != q.Config().Clock {
		t.Error("Config is not the inner queue's")
	}

	noError(t, f.Release(t.Context(), ds[0].Receipt))
	noError(t, f.DeadLetter(t.Context(), ds[1].Receipt, ""))
	AssertCounts(t, q, Counts{Active: 1, Dead: 1})
}

func TestFaultyForwardsRetryAndSnooze(t *testing.T) {
	for name, c := range map[string]struct {
		faults Faults
		err    error
		want   Counts
	}{
		"with no fault":       {Faults{ShortBatch: 1}, nil, Counts{Delayed: 2}},
		"with an ErrorBefore": {Faults{ErrorBefore: 1}, ErrInjected, Counts{Inactive: 2}},
		"with an ErrorAfter":  {Faults{ErrorAfter: 1}, ErrInjected, Counts{Delayed: 2}},
	} {
		t.Run(name, func(t *testing.T) {
			q, f := faultyWith(t, c.faults, "retried", "snoozed")
			ds, err := q.ReceiveBatch(t.Context(), 2)
			noError(t, err)
			wantError(t, f.Retry(t.Context(), ds[0].Receipt, time.Minute, "down"), c.err)
			wantError(t, f.Snooze(t.Context(), ds[1].Receipt, time.Hour), c.err)
			AssertCounts(t, q, c.want)

			want := map[string]string{"retried": `1 "down" 1m0s`, "snoozed": `0 "" 1h0m0s`}
			for m := range q.Messages(leaseq.Delayed) {
				got := fmt.Sprintf("%d %q %v", m.DequeueCount, m.LastError, m.VisibleTime.Sub(m.EnqueueTime))
				equal(t, "the attempts, error and delay of "+m.Body, got, want[m.Body])
			}
		})
	}
}

func TestABadRateFailsTheTest(t *testing.T) {
	q, _ := New[string](t, leaseq.Config{})
	for _, rate := range []float64{-0.1, 5, math.NaN()} {
		wantFailure(t, func(t testing.TB) { NewFaulty(t, q, Faults{Reorder: rate}) }, fmt.Sprint("Faults.Reorder is ", rate))
	}
}

func TestAFailedTestLogsItsSeedAndFaults(t *testing.T) {
	q, _ := New[string](t, leaseq.Config{})
	wantFailure(t, func(t testing.TB) {
		noError(t, errOf(NewFaulty(t, q, Faults{Seed: 7, ErrorBefore: 1}).Send(t.Context(), "m")))
	}, "seed 7", "[ErrorBefore on Send #1]")
}

func TestAWorkerHandlesEveryMessageThroughTheFaults(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			const n = 200
			q, err := leaseq.New[int](leaseq.Config{})
			noError(t, err)
			defer q.Close()
			for i := range n {
				noError(t, errOf(q.Send(t.Context(), i)))
			}
			var inner leaseq.Interface[int] = q
			if seed%2 == 1 {
				inner = struct{ leaseq.Interface[int] }{q} // without the optional interfaces
			}

			ctx, stop := context.WithTimeout(t.Context(), 24*time.Hour)
			go func() {
				defer stop()
				_ = q.Drain(ctx)
			}()
			var handled sync.Map
			noError(t, worker.Run(ctx, NewFaulty(t, inner, Faults{Seed: seed}), func(ctx context.Context, m leaseq.Message[int]) error {
				select {
				case <-time.After(time.Duration(m.Body%50) * time.Second): // many outlast a lease
					handled.Store(m.Body, nil)
					return nil
				case <-ctx.Done():
					return ctx.Err()
				}
			}, worker.Config{Concurrency: 8, Logger: slog.New(slog.DiscardHandler)}))

			AssertCounts(t, q, Counts{})
			for i := range n {
				if _, ok := handled.Load(i); !ok {
					t.Errorf("message %d was deleted unhandled", i)
				}
			}
			if q.Stats().Totals.Received == n {
				t.Error("no fault caused a redelivery")
			}
		})
	}
}
