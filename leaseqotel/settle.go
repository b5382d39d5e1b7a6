package leaseqotel

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/leaseq/leaseq"
)

// Delete implements [leaseq.Interface]. Like every call that takes a receipt, it records its duration, and a span if ctx has one.
func (q *Queue[T]) Delete(ctx context.Context, r leaseq.Receipt) error {
	return q.settle(ctx, opDelete, nil, func(ctx context.Context) error { return q.inner.Delete(ctx, r) })
}

// DeleteBatch implements [leaseq.Interface].
func (q *Queue[T]) DeleteBatch(ctx context.Context, rs []leaseq.Receipt) error {
	return q.settle(ctx, opDelete, describeBatch(len(rs)), func(ctx context.Context) error { return q.inner.DeleteBatch(ctx, rs) })
}

// ChangeVisibility implements [leaseq.Interface].
func (q *Queue[T]) ChangeVisibility(ctx context.Context, r leaseq.Receipt, d time.Duration) (lease leaseq.Lease, err error) {
	err = q.settle(ctx, opChangeVisibility, nil, func(ctx context.Context) (err error) {
		lease, err = q.inner.ChangeVisibility(ctx, r, d)
		return err
	})
	return lease, err
}

// Release implements [leaseq.Releaser].
func (q *Queue[T]) Release(ctx context.Context, r leaseq.Receipt) error {
	return forward(q, "Release", func(inner leaseq.Releaser) error {
		return q.settle(ctx, opRelease, nil, func(ctx context.Context) error { return inner.Release(ctx, r) })
	})
}

// Retry implements [leaseq.Retrier].
func (q *Queue[T]) Retry(ctx context.Context, r leaseq.Receipt, d time.Duration, reason string) error {
	return forward(q, "Retry", func(inner leaseq.Retrier) error {
		return q.settle(ctx, opRetry, nil, func(ctx context.Context) error { return inner.Retry(ctx, r, d, reason) })
	})
}

// Snooze implements [leaseq.Retrier].
func (q *Queue[T]) Snooze(ctx context.Context, r leaseq.Receipt, d time.Duration) error {
	return forward(q, "Snooze", func(inner leaseq.Retrier) error {
		return q.settle(ctx, opSnooze, nil, func(ctx context.Context) error { return inner.Snooze(ctx, r, d) })
	})
}

// DeadLetter implements [leaseq.DeadLetterer].
func (q *Queue[T]) DeadLetter(ctx context.Context, r leaseq.Receipt, reason string) error {
	return forward(q, "DeadLetter", func(inner leaseq.DeadLetterer) error {
		return q.settle(ctx, opDeadLetter, nil, func(ctx context.Context) error { return inner.DeadLetter(ctx, r, reason) })
	})
}

// settle makes and records a call that takes a receipt.
func (q *Queue[T]) settle(ctx context.Context, op operation, attrs []attribute.KeyValue, call func(context.Context) error) error {
	start, span := time.Now(), noSpan
	if isTraced(ctx) {
		ctx, span = q.startSpan(ctx, op, trace.SpanKindClient, attrs)
		defer span.End()
	}
	err := call(ctx)
	errorType := q.errorType(err)
	markFailed(span, errorType, "")
	q.metrics.recordCall(ctx, op, start, errorType)
	return err
}
