package leaseqotel

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/leaseq/leaseq"
)

// The methods in this file move no message from a sender to a handler, and record nothing.

type (
	drainer     interface{ Drain(context.Context) error }
	emptyWaiter interface{ WaitEmpty(context.Context) error }
)

var _ interface {
	leaseq.Interface[string]
	leaseq.Configured
	leaseq.Releaser
	leaseq.Retrier
	leaseq.DeadLetterer
	leaseq.Admin[string]
	drainer
	emptyWaiter
} = (*Queue[string])(nil)

// forward passes the inner queue to call as the optional interface I, or returns [errors.ErrUnsupported].
func forward[T, I any](q *Queue[T], method string, call func(I) error) error {
	inner, ok := q.inner.(I)
	if !ok {
		return fmt.Errorf("leaseqotel: %T has no %s: %w", q.inner, method, errors.ErrUnsupported)
	}
	return call(inner)
}

// Peek implements [leaseq.Interface].
func (q *Queue[T]) Peek(ctx context.Context) (leaseq.Message[T], error) { return q.inner.Peek(ctx) }

// PeekBatch implements [leaseq.Interface].
func (q *Queue[T]) PeekBatch(ctx context.Context, n int) ([]leaseq.Message[T], error) {
	return q.inner.PeekBatch(ctx, n)
}

// Config implements [leaseq.Configured]. It is zero if the inner queue has none.
func (q *Queue[T]) Config() leaseq.Config {
	if inner, ok := q.inner.(leaseq.Configured); ok {
		return inner.Config()
	}
	return leaseq.Config{}
}

// Drain is [leaseq.Queue.Drain].
func (q *Queue[T]) Drain(ctx context.Context) error {
	return forward(q, "Drain", func(inner drainer) error { return inner.Drain(ctx) })
}

// WaitEmpty is [leaseq.Queue.WaitEmpty].
func (q *Queue[T]) WaitEmpty(ctx context.Context) error {
	return forward(q, "WaitEmpty", func(inner emptyWaiter) error { return inner.WaitEmpty(ctx) })
}

// Counts implements [leaseq.Admin].
func (q *Queue[T]) Counts(ctx context.Context) (stats leaseq.Stats, err error) {
	err = forward(q, "Counts", func(inner leaseq.Admin[T]) (err error) {
		stats, err = inner.Counts(ctx)
		return err
	})
	return stats, err
}

// Get implements [leaseq.Admin].
func (q *Queue[T]) Get(ctx context.Context, id leaseq.ID) (m leaseq.Message[T], err error) {
	err = forward(q, "Get", func(inner leaseq.Admin[T]) (err error) {
		m, err = inner.Get(ctx, id)
		return err
	})
	return m, err
}

// List implements [leaseq.Admin].
func (q *Queue[T]) List(ctx context.Context, s leaseq.State, cursor string, n int) (page []leaseq.Message[T], next string, err error) {
	err = forward(q, "List", func(inner leaseq.Admin[T]) (err error) {
		page, next, err = inner.List(ctx, s, cursor, n)
		return err
	})
	return page, next, err
}

// RedriveAll implements [leaseq.Admin].
func (q *Queue[T]) RedriveAll(ctx context.Context) (redriven int, err error) {
	err = forward(q, "RedriveAll", func(inner leaseq.Admin[T]) (err error) {
		redriven, err = inner.RedriveAll(ctx)
		return err
	})
	return redriven, err
}

// Remove implements [leaseq.Admin].
func (q *Queue[T]) Remove(ctx context.Context, id leaseq.ID) error {
	return forward(q, "Remove", func(inner leaseq.Admin[T]) error { return inner.Remove(ctx, id) })
}

// Cancel implements [leaseq.Admin].
func (q *Queue[T]) Cancel(ctx context.Context, id leaseq.ID) error {
	return forward(q, "Cancel", func(inner leaseq.Admin[T]) error { return inner.Cancel(ctx, id) })
}

// Redrive implements [leaseq.Admin].
func (q *Queue[T]) Redrive(ctx context.Context, id leaseq.ID) error {
	return forward(q, "Redrive", func(inner leaseq.Admin[T]) error { return inner.Redrive(ctx, id) })
}

// Reschedule implements [leaseq.Admin].
func (q *Queue[T]) Reschedule(ctx context.Context, id leaseq.ID, t time.Time) error {
	return forward(q, "Reschedule", func(inner leaseq.Admin[T]) error { return inner.Reschedule(ctx, id, t) })
}

// Purge implements [leaseq.Admin].
func (q *Queue[T]) Purge(ctx context.Context) error {
	return forward(q, "Purge", func(inner leaseq.Admin[T]) error { return inner.Purge(ctx) })
}

// Pause implements [leaseq.Admin].
func (q *Queue[T]) Pause(ctx context.Context) error {
	return forward(q, "Pause", func(inner leaseq.Admin[T]) error { return inner.Pause(ctx) })
}

// Resume implements [leaseq.Admin].
func (q *Queue[T]) Resume(ctx context.Context) error {
	return forward(q, "Resume", func(inner leaseq.Admin[T]) error { return inner.Resume(ctx) })
}
