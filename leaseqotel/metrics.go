package leaseqotel

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/semconv/v1.45.0/messagingconv"
)

// metrics holds the instruments that calls and handlers update.
type metrics struct {
	queueName string

	sent, consumed, processed     metric.Int64Counter
	callDuration, processDuration metric.Float64Histogram

	// Building a set of attributes costs more than recording a value, so each is built once.
	mu   sync.RWMutex
	sets map[labels]metric.MeasurementOption
}

// labels picks one time series of an instrument. Empty fields are left out. Each field has a bounded number of values.
type labels struct {
	operation
	jobKind, errorType string
	outcome            outcome
}

// durationBuckets are the boundaries, in seconds, that the conventions advise. Package
// messagingconv does not set them, and the SDK's own are meant for milliseconds.
var durationBuckets = metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10)

func newMetrics(meter metric.Meter, queueName string) (*metrics, error) {
	sent, errSent := messagingconv.NewClientSentMessages(meter)
	consumed, errConsumed := messagingconv.NewClientConsumedMessages(meter)
	callDuration, errCall := messagingconv.NewClientOperationDuration(meter, durationBuckets)
	processDuration, errProcess := messagingconv.NewProcessDuration(meter, durationBuckets)
	processed, errProcessed := meter.Int64Counter("leaseq.processed.messages",
		metric.WithUnit("{message}"), metric.WithDescription("Number of messages that a handler has finished with, by outcome."))
	return &metrics{
		queueName: queueName, sets: map[labels]metric.MeasurementOption{},
		sent: sent.Inst(), consumed: consumed.Inst(), processed: processed,
		callDuration: callDuration.Inst(), processDuration: processDuration.Inst(),
	}, errors.Join(errSent, errConsumed, errCall, errProcess, errProcessed)
}

// Of the instruments, only callDuration has the operation's type among its conventional attributes.

func (m *metrics) recordCall(ctx context.Context, op operation, start time.Time, errorType string) {
	m.record(ctx, m.callDuration, start, labels{operation: op, errorType: errorType})
}

func (m *metrics) recordProcess(ctx context.Context, start time.Time, jobKind string, r result) {
	m.record(ctx, m.processDuration, start, labels{operation{name: opProcess.name}, jobKind, r.errorType, r.outcome})
}

func (m *metrics) countSent(ctx context.Context, jobKind, errorType string) {
	m.count(ctx, m.sent, labels{operation{name: opSend.name}, jobKind, errorType, ""})
}

func (m *metrics) countConsumed(ctx context.Context, jobKind, errorType string) {
	m.count(ctx, m.consumed, labels{operation{name: opReceive.name}, jobKind, errorType, ""})
}

func (m *metrics) countProcessed(ctx context.Context, jobKind string, r result) {
	m.count(ctx, m.processed, labels{operation{name: opProcess.name}, jobKind, r.errorType, r.outcome})
}

func (m *metrics) record(ctx context.Context, h metric.Float64Histogram, start time.Time, l labels) {
	if h.Enabled(ctx) {
		h.Record(ctx, time.Since(start).Seconds(), m.attributes(l))
	}
}

func (m *metrics) count(ctx context.Context, c metric.Int64Counter, l labels) {
	if c.Enabled(ctx) {
		c.Add(ctx, 1, m.attributes(l))
	}
}

func (m *metrics) attributes(l labels) metric.MeasurementOption {
	m.mu.RLock()
	set, found := m.sets[l]
	m.mu.RUnlock()
	if found {
		return set
	}
	attrs := append(appendQueue(nil, m.queueName), semconv.MessagingOperationName(l.name))
	attrs = appendIfSet(attrs, semconv.MessagingOperationTypeKey, l.typ)
	attrs = appendIfSet(attrs, jobKindKey, l.jobKind)
	attrs = appendIfSet(attrs, semconv.ErrorTypeKey, l.errorType)
	attrs = appendIfSet(attrs, outcomeKey, l.outcome)
	set = metric.WithAttributeSet(attribute.NewSet(attrs...))

	m.mu.Lock()
	defer m.mu.Unlock()
	m.sets[l] = set
	return set
}
