package leaseqotel

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/semconv/v1.45.0/messagingconv"
	"go.opentelemetry.io/otel/trace"

	"github.com/leaseq/leaseq"
)

// An operation is one kind of call, in the terms of the conventions.
type operation struct {
	name string
	typ  messagingconv.OperationTypeAttr // "" if none fits
}

var (
	opCreate           = operation{"create", messagingconv.OperationTypeCreate}
	opSend             = operation{"send", messagingconv.OperationTypeSend}
	opReceive          = operation{"receive", messagingconv.OperationTypeReceive}
	opProcess          = operation{"process", messagingconv.OperationTypeProcess}
	opDelete           = operation{"delete", messagingconv.OperationTypeSettle}
	opRelease          = operation{"release", messagingconv.OperationTypeSettle}
	opRetry            = operation{"retry", messagingconv.OperationTypeSettle}
	opSnooze           = operation{"snooze", messagingconv.OperationTypeSettle}
	opDeadLetter       = operation{"dead_letter", messagingconv.OperationTypeSettle}
	opChangeVisibility = operation{name: "change_visibility"}
)

// startSpan starts the span of an operation. It passes all attributes at the start, so that a sampler sees them.
func (q *Queue[T]) startSpan(ctx context.Context, op operation, kind trace.SpanKind, more []attribute.KeyValue, opts ...trace.SpanStartOption) (context.Context, trace.Span) {
	attrs := appendQueue(make([]attribute.KeyValue, 0, 4+len(more)), q.name)
	attrs = append(attrs, semconv.MessagingOperationName(op.name))
	attrs = appendIfSet(attrs, semconv.MessagingOperationTypeKey, op.typ)
	all := append(make([]trace.SpanStartOption, 0, 2+len(opts)), trace.WithSpanKind(kind), trace.WithAttributes(append(attrs, more...)...))
	return q.tracer.Start(ctx, op.name+" "+q.name, append(all, opts...)...)
}

// noSpan ignores every call.
var noSpan = trace.SpanFromContext(context.Background())

// isTraced reports whether ctx has a span. Receives and calls with a receipt get a span only then. Otherwise
// each receive, extension and delete of a worker would be a trace of its own, with nothing else in it.
func isTraced(ctx context.Context) bool { return trace.SpanContextFromContext(ctx).IsValid() }

// markFailed gives a span the status of a failure, unless errorType is "".
func markFailed(span trace.Span, errorType, description string) {
	if errorType != "" {
		span.SetAttributes(semconv.ErrorTypeKey.String(errorType))
		span.SetStatus(codes.Error, description)
	}
}

// describe returns the attributes of a message that has been received.
func (q *Queue[T]) describe(m *leaseq.Message[T]) []attribute.KeyValue {
	attrs := append(make([]attribute.KeyValue, 0, 3), semconv.MessagingMessageID(m.ID.String()), attemptKey.Int(m.DequeueCount))
	return appendIfSet(attrs, jobKindKey, q.jobKind(&m.Body))
}

// linkToSender returns a link that describes m. If m has no trace context, the link has only its attributes.
func (q *Queue[T]) linkToSender(m *leaseq.Message[T]) trace.Link {
	return trace.Link{SpanContext: q.spanContextIn(m.Attributes), Attributes: q.describe(m)}
}

func describeBatch(size int) []attribute.KeyValue {
	return []attribute.KeyValue{semconv.MessagingBatchMessageCount(size)}
}
