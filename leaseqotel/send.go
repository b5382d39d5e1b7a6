package leaseqotel

import (
	"context"
	"errors"
	"time"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/leaseq/leaseq"
)

// Send sends a message that carries the context of a new "send" span, as far as that fits within the
// queue's limits. If the caller's attributes hold a trace context already, the span links to it instead.
func (q *Queue[T]) Send(ctx context.Context, body T, opts ...leaseq.SendOption) (leaseq.Sent, error) {
	start, jobKind, own := time.Now(), q.jobKind(&body), attributesOf(opts)
	attrs := appendIfSet(nil, jobKindKey, jobKind)
	var span trace.Span
	traced := opts
	if given := q.spanContextIn(own); given.IsValid() {
		ctx, span = q.startSpan(ctx, opSend, trace.SpanKindClient, attrs, trace.WithLinks(trace.Link{SpanContext: given}))
	} else {
		ctx, span = q.startSpan(ctx, opSend, trace.SpanKindProducer, attrs)
		traced = q.inject(ctx, opts, own)
	}
	defer span.End()

	sent, err := q.inner.Send(ctx, body, traced...)
	if len(traced) > len(opts) && isRefusal(err) {
		sent, err = q.inner.Send(ctx, body, opts...)
	}
	errorType := q.errorType(err)
	q.recordSent(ctx, span, jobKind, sent, errorType)
	q.metrics.recordCall(ctx, opSend, start, errorType)
	return sent, err
}

// SendBatch gives each message the context of a "create" span of its own, and links one "send" span to them all.
// A message whose attributes hold a trace context already keeps that.
func (q *Queue[T]) SendBatch(ctx context.Context, msgs []leaseq.Outgoing[T]) ([]leaseq.Sent, error) {
	traced, spans, links := make([]leaseq.Outgoing[T], len(msgs)), make([]trace.Span, len(msgs)), make([]trace.Link, len(msgs))
	injected := false
	for i := range msgs {
		traced[i] = msgs[i]
		spans[i], links[i].SpanContext = q.create(ctx, &traced[i])
		defer spans[i].End() // it lasts until the message's ID is known
		injected = injected || len(traced[i].Options) > len(msgs[i].Options)
	}
	start := time.Now()
	ctx, span := q.startSpan(ctx, opSend, trace.SpanKindClient, describeBatch(len(msgs)), trace.WithLinks(links...))
	defer span.End()

	sent, err := q.inner.SendBatch(ctx, traced)
	if injected && isRefusal(err) {
		sent, err = q.inner.SendBatch(ctx, msgs)
	}
	errorType, errs := q.errorType(err), entryErrors(err, len(msgs))
	for i := range msgs {
		entry, entryType := leaseq.Sent{}, errorType
		if i < len(sent) {
			entry = sent[i]
		}
		if errs != nil {
			entryType = q.errorType(errs[i])
		}
		q.recordSent(ctx, spans[i], q.jobKind(&msgs[i].Body), entry, entryType)
	}
	markFailed(span, errorType, "")
	q.metrics.recordCall(ctx, opSend, start, errorType)
	return sent, err
}

// create starts the span for one message of a batch, and adds its context to m. It returns the context that m then carries.
func (q *Queue[T]) create(ctx context.Context, m *leaseq.Outgoing[T]) (trace.Span, trace.SpanContext) {
	own := attributesOf(m.Options)
	if given := q.spanContextIn(own); given.IsValid() {
		return noSpan, given
	}
	ctx, span := q.startSpan(ctx, opCreate, trace.SpanKindProducer, appendIfSet(nil, jobKindKey, q.jobKind(&m.Body)))
	m.Options = q.inject(ctx, m.Options, own)
	return span, span.SpanContext()
}

// isRefusal reports whether a send has stored nothing, and may work without the trace context. inject keeps to
// the limits that it knows, but a queue can have others, or be reconfigured between the check and the send.
func isRefusal(err error) bool {
	return errors.Is(err, leaseq.ErrInvalidArgument) && !errors.As(err, new(*leaseq.BatchError))
}

// recordSent records the result of sending one message.
func (q *Queue[T]) recordSent(ctx context.Context, span trace.Span, jobKind string, sent leaseq.Sent, errorType string) {
	q.metrics.countSent(ctx, jobKind, errorType)
	markFailed(span, errorType, "")
	if errorType == "" && span.IsRecording() {
		span.SetAttributes(semconv.MessagingMessageID(sent.ID.String()))
		if sent.Duplicate {
			span.SetAttributes(duplicateKey.Bool(true))
		}
	}
}
