package leaseqotel

import (
	"fmt"
	"unicode/utf8"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/leaseq/leaseq"
)

// Config tunes [Wrap]. The zero Config works.
type Config struct {
	// TracerProvider records the spans. Default: the global one.
	TracerProvider trace.TracerProvider

	// MeterProvider records the metrics. Default: the global one.
	MeterProvider metric.MeterProvider

	// Propagator writes a context into a message's attributes, and reads it back. Default: the global one.
	Propagator propagation.TextMapPropagator

	// NewTrace starts a trace for each attempt, with a link to the sender's span. Set it if messages wait
	// for hours, or if jobs send their own next run. Default: an attempt is a child of the sender's span.
	NewTrace bool

	// SkipCounts leaves out the metrics that come from [leaseq.Admin.Counts]. Set it in all but one
	// of the processes that share a queue. Default: each collection of metrics calls Counts once.
	SkipCounts bool
}

// Queue is a [leaseq.Interface] that records spans and metrics. It is safe for concurrent use.
//
// It forwards [leaseq.Configured], [leaseq.Releaser], [leaseq.Retrier], [leaseq.DeadLetterer], [leaseq.Admin],
// Drain and WaitEmpty. If the inner queue lacks one of these methods, it returns [errors.ErrUnsupported].
type Queue[T any] struct {
	inner      leaseq.Interface[T]
	name       string
	newTrace   bool
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
	metrics    *metrics
	counts     metric.Registration // nil if the counts are not reported

	jobKinds, errorTypes boundedSet
}

// scopeName is the instrumentation scope of the spans and metrics.
const scopeName = "github.com/leaseq/leaseq/leaseqotel"

// Wrap instruments q. The name identifies the queue in spans and metrics, so take it from a small, fixed set.
// If q is a [leaseq.Admin], its counts are reported until [Queue.Unregister].
func Wrap[T any](q leaseq.Interface[T], name string, cfg Config) (*Queue[T], error) {
	if q == nil {
		return nil, fmt.Errorf("leaseqotel: %w: the queue is nil", leaseq.ErrInvalidArgument)
	}
	if name == "" || !utf8.ValidString(name) {
		return nil, fmt.Errorf("leaseqotel: %w: the name is %q; it must be UTF-8 and not empty", leaseq.ErrInvalidArgument, name)
	}
	cfg.setDefaults()
	w := &Queue[T]{
		inner: q, name: name, newTrace: cfg.NewTrace, propagator: cfg.Propagator,
		tracer:     cfg.TracerProvider.Tracer(scopeName, trace.WithSchemaURL(semconv.SchemaURL)),
		jobKinds:   boundedSet{limit: maxJobKinds},
		errorTypes: boundedSet{limit: maxErrorTypes},
	}
	meter := cfg.MeterProvider.Meter(scopeName, metric.WithSchemaURL(semconv.SchemaURL))
	var err error
	if w.metrics, err = newMetrics(meter, name); err != nil {
		return nil, fmt.Errorf("leaseqotel: create the metrics: %w", err)
	}
	if admin, ok := q.(leaseq.Admin[T]); ok && !cfg.SkipCounts {
		if w.counts, err = registerCounts(meter, name, admin.Counts); err != nil {
			return nil, fmt.Errorf("leaseqotel: register the counts: %w", err)
		}
	}
	return w, nil
}

func (c *Config) setDefaults() {
	if c.TracerProvider == nil {
		c.TracerProvider = otel.GetTracerProvider()
	}
	if c.MeterProvider == nil {
		c.MeterProvider = otel.GetMeterProvider()
	}
	if c.Propagator == nil {
		c.Propagator = otel.GetTextMapPropagator()
	}
}

// Unregister stops reporting the queue's counts. Until then, the meter provider keeps the queue
// in memory. It does not close the queue, and all other methods go on working. It is idempotent.
func (q *Queue[T]) Unregister() {
	if q.counts == nil {
		return
	}
	if err := q.counts.Unregister(); err != nil {
		otel.Handle(err)
	}
}
