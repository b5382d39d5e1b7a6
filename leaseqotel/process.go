package leaseqotel

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/worker"
)

// Middleware returns a handler that runs handle in a "process" span, with the sender's baggage.
// Each attempt has its own span. The span links to the sender's, and is its child unless [Config.NewTrace] is set.
//
// Errors, panics and runtime.Goexit are recorded, and pass through unchanged. A snooze is not a failure.
func (q *Queue[T]) Middleware(handle worker.Handler[T]) worker.Handler[T] {
	if handle == nil {
		return nil // so that the worker still refuses it
	}
	return func(ctx context.Context, m leaseq.Message[T]) error {
		start, jobKind := time.Now(), q.jobKind(&m.Body)
		ctx, opts := q.continueTrace(ctx, m.Attributes)
		ctx, span := q.startSpan(ctx, opProcess, trace.SpanKindConsumer, q.describe(&m), opts...)
		return observe(span, func() (result, error) {
			err := handle(ctx, m)
			return q.resultOf(ctx, err), err
		}, func(r result) {
			q.metrics.recordProcess(ctx, start, jobKind, r)
			q.metrics.countProcessed(ctx, jobKind, r)
		})
	}
}

// continueTrace returns the context and the options with which to start the span for a message.
func (q *Queue[T]) continueTrace(ctx context.Context, attributes map[string]string) (_ context.Context, opts []trace.SpanStartOption) {
	caller := trace.SpanContextFromContext(ctx)
	ctx = q.extract(ctx, attributes)
	sender := trace.SpanContextFromContext(ctx)
	hasSender := sender.IsValid() && !sender.Equal(caller)
	if hasSender {
		opts = append(opts, trace.WithLinks(trace.Link{SpanContext: sender}))
	}
	if caller.IsValid() && (hasSender || q.newTrace) { // it will not be the parent
		opts = append(opts, trace.WithLinks(trace.Link{SpanContext: caller}))
	}
	if q.newTrace {
		opts = append(opts, trace.WithNewRoot())
	}
	return ctx, opts
}

// BatchMiddleware is [Queue.Middleware] for the handler of [worker.RunBatch]. Each call has one span, with
// a link for each message. The senders' baggage is not passed on, since each message has its own.
func (q *Queue[T]) BatchMiddleware(handle worker.BatchHandler[T]) worker.BatchHandler[T] {
	if handle == nil {
		return nil
	}
	return func(ctx context.Context, ms []leaseq.Message[T]) error {
		start := time.Now()
		// The handler may change its slice, so all that is needed afterwards is read first.
		ids, jobKinds, links := make([]leaseq.ID, len(ms)), make([]string, len(ms)), make([]trace.Link, len(ms), len(ms)+1)
		for i := range ms {
			ids[i], jobKinds[i], links[i] = ms[i].ID, q.jobKind(&ms[i].Body), q.linkToSender(&ms[i])
		}
		var opts []trace.SpanStartOption
		if q.newTrace {
			opts, links = append(opts, trace.WithNewRoot()), append(links, trace.LinkFromContext(ctx))
		}
		ctx, span := q.startSpan(ctx, opProcess, trace.SpanKindConsumer, describeBatch(len(ms)), append(opts, trace.WithLinks(links...))...)

		var entries []result // nil if one result applies to every message
		return observe(span, func() (result, error) {
			err := handle(ctx, ms)
			errs := entryErrors(err, len(ms))
			// The worker does not trust a BatchError about a slice that has been reordered.
			if errs == nil || !slices.EqualFunc(ms, ids, func(m leaseq.Message[T], id leaseq.ID) bool { return m.ID == id }) {
				return q.resultOf(ctx, err), err
			}
			entries = q.resultsOf(ctx, errs)
			return worstOf(entries), err
		}, func(whole result) {
			failures := 0
			for i, jobKind := range jobKinds {
				r := whole
				if entries != nil {
					r = entries[i]
				}
				if r.outcome == failed {
					failures++
				}
				q.metrics.countProcessed(ctx, jobKind, r)
			}
			span.SetAttributes(failedCountKey.Int(failures))
			q.metrics.recordProcess(ctx, start, "", whole)
		})
	}
}
