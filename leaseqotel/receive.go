package leaseqotel

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/leaseq/leaseq"
)

// Receive implements [leaseq.Interface]. It records metrics, and a span if ctx has one.
// A receive that finds no message, or that ends with ctx, records nothing.
func (q *Queue[T]) Receive(ctx context.Context, opts ...leaseq.ReceiveOption) (leaseq.Delivery[T], error) {
	start := time.Now()
	d, err := q.inner.Receive(ctx, opts...)
	var ds []leaseq.Delivery[T]
	if err == nil {
		ds = []leaseq.Delivery[T]{d}
	}
	q.recordReceive(ctx, start, ds, err, false)
	return d, err
}

// ReceiveBatch implements [leaseq.Interface], and records what [Queue.Receive] does.
func (q *Queue[T]) ReceiveBatch(ctx context.Context, n int, opts ...leaseq.ReceiveOption) ([]leaseq.Delivery[T], error) {
	start := time.Now()
	ds, err := q.inner.ReceiveBatch(ctx, n, opts...)
	q.recordReceive(ctx, start, ds, err, true)
	return ds, err
}

// recordReceive records a receive after it has returned, since only then is it known whether it was idle.
func (q *Queue[T]) recordReceive(ctx context.Context, start time.Time, ds []leaseq.Delivery[T], err error, isBatch bool) {
	if len(ds) == 0 && isIdle(ctx, err) {
		return
	}
	errorType := q.errorType(err)
	q.metrics.recordCall(ctx, opReceive, start, errorType)
	for i := range ds {
		q.metrics.countConsumed(ctx, q.jobKind(&ds[i].Body), "")
	}
	for range countUndecodable(err) {
		q.metrics.countConsumed(ctx, "", typeDecode)
	}
	if !isTraced(ctx) {
		return
	}
	var attrs []attribute.KeyValue
	if isBatch {
		attrs = describeBatch(len(ds))
	} else if len(ds) == 1 {
		attrs = q.describe(&ds[0].Message)
	}
	links := make([]trace.Link, len(ds))
	for i := range ds {
		links[i] = q.linkToSender(&ds[i].Message)
	}
	_, span := q.startSpan(ctx, opReceive, trace.SpanKindClient, attrs, trace.WithTimestamp(start), trace.WithLinks(links...))
	markFailed(span, errorType, "")
	span.End()
}

// isIdle reports whether a receive's error only means that it had no message to hand over.
func isIdle(ctx context.Context, err error) bool {
	return errors.Is(err, leaseq.ErrEmpty) || errors.Is(err, leaseq.ErrSuspect) ||
		ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx)))
}

// countUndecodable returns the number of DecodeErrors in err. Each is a message that was leased.
func countUndecodable(err error) (n int) {
	switch err := err.(type) { //nolint:errorlint // errors.As would find only the first
	case *leaseq.DecodeError:
		return 1
	case interface{ Unwrap() error }:
		return countUndecodable(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, err := range err.Unwrap() {
			n += countUndecodable(err)
		}
	}
	return n
}
