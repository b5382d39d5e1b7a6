package leaseqtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/limits"
)

// Faulty is a [leaseq.Interface] that injects the faults of a remote service, but
// never drops a message. It forwards [leaseq.Configured], [leaseq.Releaser],
// [leaseq.Retrier] and [leaseq.DeadLetterer], and is safe for concurrent use.
//
// The same seed and the same calls give the same trace. The nth call of a method
// always gets the same faults, but the scheduler decides which of several concurrent callers makes it.
//
// Duplicate and Reorder put a message back with Release. If the queue has none
// they use ChangeVisibility, which adds to the message's DequeueCount.
type Faulty[T any] struct {
	inner    leaseq.Interface[T]
	injector *injector

	// received holds the receipts of deliveries. The receipt of a delayed Send
	// is not among them: deleting with it must not deliver the message early.
	received sync.Map
}

// NewFaulty wraps q. If the test fails, it logs the seed and the last faults.
func NewFaulty[T any](t testing.TB, q leaseq.Interface[T], faults Faults) *Faulty[T] {
	t.Helper()
	rates, err := faults.rates()
	if err != nil {
		t.Fatalf("leaseqtest.NewFaulty: %v", err)
	}
	f := &Faulty[T]{inner: q, injector: &injector{seed: faults.Seed, rates: rates, calls: map[string]int{}}}
	t.Cleanup(func() {
		if trace := f.Trace(); t.Failed() {
			t.Logf("leaseqtest: seed %d injected %d faults, ending with %v", faults.Seed, len(trace), trace[max(0, len(trace)-shownMessages):])
		}
	})
	return f
}

// Trace returns the faults injected so far, oldest first.
func (q *Faulty[T]) Trace() []Fault { return q.injector.snapshot() }

// Send implements [leaseq.Interface].
func (q *Faulty[T]) Send(ctx context.Context, body T, opts ...leaseq.SendOption) (leaseq.Sent, error) {
	return intercept(q.injector, "Send", func(draw) (leaseq.Sent, error) { return q.inner.Send(ctx, body, opts...) })
}

// SendBatch implements [leaseq.Interface].
func (q *Faulty[T]) SendBatch(ctx context.Context, msgs []leaseq.Outgoing[T]) ([]leaseq.Sent, error) {
	return intercept(q.injector, "SendBatch", func(draw) ([]leaseq.Sent, error) { return q.inner.SendBatch(ctx, msgs) })
}

// Receive implements [leaseq.Interface].
func (q *Faulty[T]) Receive(ctx context.Context, opts ...leaseq.ReceiveOption) (leaseq.Delivery[T], error) {
	return intercept(q.injector, "Receive", func(f draw) (leaseq.Delivery[T], error) {
		d, err := q.inner.Receive(ctx, opts...)
		if err != nil {
			return d, err
		}
		return q.injectAfterReceive(ctx, f, []leaseq.Delivery[T]{d}, opts)[0], nil
	})
}

// ReceiveBatch implements [leaseq.Interface].
func (q *Faulty[T]) ReceiveBatch(ctx context.Context, n int, opts ...leaseq.ReceiveOption) ([]leaseq.Delivery[T], error) {
	return intercept(q.injector, "ReceiveBatch", func(f draw) ([]leaseq.Delivery[T], error) {
		ds, err := q.inner.ReceiveBatch(ctx, q.shorten(f, n), opts...)
		if err != nil {
			return ds, err
		}
		return q.injectAfterReceive(ctx, f, ds, opts), nil
	})
}

// Peek implements [leaseq.Interface].
func (q *Faulty[T]) Peek(ctx context.Context) (leaseq.Message[T], error) {
	return intercept(q.injector, "Peek", func(draw) (leaseq.Message[T], error) { return q.inner.Peek(ctx) })
}

// PeekBatch implements [leaseq.Interface].
func (q *Faulty[T]) PeekBatch(ctx context.Context, n int) ([]leaseq.Message[T], error) {
	return intercept(q.injector, "PeekBatch", func(f draw) ([]leaseq.Message[T], error) {
		return q.inner.PeekBatch(ctx, q.shorten(f, n))
	})
}

// Delete implements [leaseq.Interface].
func (q *Faulty[T]) Delete(ctx context.Context, r leaseq.Receipt) error {
	return interceptVoid(q.injector, "Delete", func(f draw) error {
		if q.duplicate(ctx, f, r) {
			return nil
		}
		return q.inner.Delete(ctx, r)
	})
}

// DeleteBatch implements [leaseq.Interface].
func (q *Faulty[T]) DeleteBatch(ctx context.Context, rs []leaseq.Receipt) error {
	return interceptVoid(q.injector, "DeleteBatch", func(f draw) error {
		duplicated := make([]bool, len(rs))
		for i, r := range rs {
			duplicated[i] = q.withinLimit(len(rs)) && q.duplicate(ctx, f, r)
		}
		err := q.inner.DeleteBatch(ctx, rs)
		var partial *leaseq.BatchError
		if !errors.As(err, &partial) {
			return err
		}
		// The receipts of the duplicates are stale by now, which the caller must not see.
		errs := slices.Clone(partial.Errs)
		for i := range errs {
			if duplicated[i] {
				errs[i] = nil
			}
		}
		if errors.Join(errs...) == nil {
			return nil
		}
		return &leaseq.BatchError{Errs: errs}
	})
}

// ChangeVisibility implements [leaseq.Interface].
func (q *Faulty[T]) ChangeVisibility(ctx context.Context, r leaseq.Receipt, d time.Duration) (leaseq.Lease, error) {
	return intercept(q.injector, "ChangeVisibility", func(f draw) (leaseq.Lease, error) {
		lease, err := q.inner.ChangeVisibility(ctx, r, d)
		if err != nil {
			return lease, err
		}
		if _, wasReceived := q.received.LoadAndDelete(r); wasReceived {
			q.grant(ctx, f, lease.Receipt)
		}
		return lease, nil
	})
}

// Config implements [leaseq.Configured]. It is zero if the inner queue has none.
func (q *Faulty[T]) Config() leaseq.Config {
	if inner, ok := q.inner.(leaseq.Configured); ok {
		return inner.Config()
	}
	return leaseq.Config{}
}

// Release implements [leaseq.Releaser], or returns [errors.ErrUnsupported] if the inner queue does not.
func (q *Faulty[T]) Release(ctx context.Context, r leaseq.Receipt) error {
	return interceptOptional(q, "Release", func(inner leaseq.Releaser) error { return inner.Release(ctx, r) })
}

// Retry implements [leaseq.Retrier], or returns [errors.ErrUnsupported] if the inner queue does not.
func (q *Faulty[T]) Retry(ctx context.Context, r leaseq.Receipt, d time.Duration, reason string) error {
	return interceptOptional(q, "Retry", func(inner leaseq.Retrier) error { return inner.Retry(ctx, r, d, reason) })
}

// Snooze implements [leaseq.Retrier], or returns [errors.ErrUnsupported] if the inner queue does not.
func (q *Faulty[T]) Snooze(ctx context.Context, r leaseq.Receipt, d time.Duration) error {
	return interceptOptional(q, "Snooze", func(inner leaseq.Retrier) error { return inner.Snooze(ctx, r, d) })
}

// DeadLetter implements [leaseq.DeadLetterer], or returns [errors.ErrUnsupported] if the inner queue does not.
func (q *Faulty[T]) DeadLetter(ctx context.Context, r leaseq.Receipt, reason string) error {
	return interceptOptional(q, "DeadLetter", func(inner leaseq.DeadLetterer) error { return inner.DeadLetter(ctx, r, reason) })
}

// interceptOptional is interceptVoid for a method of the optional interface I.
func interceptOptional[T, I any](q *Faulty[T], method string, call func(I) error) error {
	inner, ok := q.inner.(I)
	if !ok {
		return fmt.Errorf("leaseqtest: %T has no %s: %w", q.inner, method, errors.ErrUnsupported)
	}
	return interceptVoid(q.injector, method, func(draw) error { return call(inner) })
}

// injectAfterReceive applies the faults of a successful receive.
func (q *Faulty[T]) injectAfterReceive(ctx context.Context, f draw, ds []leaseq.Delivery[T], opts []leaseq.ReceiveOption) []leaseq.Delivery[T] {
	if f.injects(Reorder) {
		first := ds[0]
		if next, err := q.inner.Receive(ctx, append(slices.Clip(opts), leaseq.WithWait(0))...); err == nil {
			_ = q.putBack(ctx, first.Receipt) // if this fails, the message returns when its lease ends
			ds = append(ds[1:], next)
			f.record(Reorder)
		} else if len(ds) > 1 {
			ds = append(ds[1:], first)
			f.record(Reorder)
		}
	}
	for _, d := range ds {
		q.grant(ctx, f, d.Receipt)
	}
	return ds
}

// grant either injects a LeaseLoss, or remembers that the caller holds the receipt r.
func (q *Faulty[T]) grant(ctx context.Context, f draw, r leaseq.Receipt) {
	if f.injects(LeaseLoss) {
		if _, err := q.inner.ChangeVisibility(ctx, r, 0); err == nil {
			f.record(LeaseLoss)
			return
		}
	}
	q.received.Store(r, nil)
}

// duplicate may put back a message that was to be deleted, and reports whether it did.
func (q *Faulty[T]) duplicate(ctx context.Context, f draw, r leaseq.Receipt) bool {
	_, wasReceived := q.received.LoadAndDelete(r)
	if !f.injects(Duplicate) || !wasReceived || q.putBack(ctx, r) != nil {
		return false
	}
	f.record(Duplicate)
	return true
}

func (q *Faulty[T]) putBack(ctx context.Context, r leaseq.Receipt) error {
	if inner, ok := q.inner.(leaseq.Releaser); ok {
		if err := inner.Release(ctx, r); !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	_, err := q.inner.ChangeVisibility(ctx, r, 0)
	return err
}

func (q *Faulty[T]) shorten(f draw, n int) int {
	if n < 2 || !q.withinLimit(n) || !f.injects(ShortBatch) {
		return n
	}
	f.record(ShortBatch)
	return 1 + f.IntN(n-1)
}

// withinLimit reports whether the inner queue accepts a batch of n. A larger batch
// gets no faults, because one could turn the caller's mistake into a success.
func (q *Faulty[T]) withinLimit(n int) bool {
	return n <= cmp.Or(q.Config().Limits.BatchSize, limits.BatchSize)
}
