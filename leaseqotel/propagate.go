package leaseqotel

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/leaseq/leaseq"
)

// Inject returns opts and, after them, an option that carries the trace context and baggage of ctx.
// It is for a send that does not go through q, such as one in a database transaction. Pass all of that
// send's options, so that the attributes stay within the queue's limits. It records no span or metric.
func (q *Queue[T]) Inject(ctx context.Context, opts ...leaseq.SendOption) []leaseq.SendOption {
	own := attributesOf(opts)
	if q.spanContextIn(own).IsValid() {
		return opts
	}
	return q.inject(ctx, opts, own)
}

// The limits of a queue that does not report its own. They are those of the hosted service.
const (
	defaultAttributes     = 50
	defaultAttributeName  = 256
	defaultAttributeValue = 4096
)

// inject adds to opts what fits of the context. own is the attributes that opts set, and none of them is replaced.
func (q *Queue[T]) inject(ctx context.Context, opts []leaseq.SendOption, own map[string]string) []leaseq.SendOption {
	fields := propagation.MapCarrier{}
	q.propagator.Inject(ctx, fields)
	if len(fields) == 0 {
		return opts
	}
	limits := q.Config().Limits // read each time, since a live queue can be reconfigured
	maps.DeleteFunc(fields, func(name, value string) bool {
		_, taken := own[name]
		return taken || !isPortable(name, value) ||
			len(name) > cmp.Or(limits.AttributeName, defaultAttributeName) ||
			len(value) > cmp.Or(limits.AttributeValue, defaultAttributeValue)
	})
	if room := max(0, cmp.Or(limits.Attributes, defaultAttributes)-len(own)); len(fields) > room {
		for _, name := range slices.SortedFunc(maps.Keys(fields), byImportance)[room:] {
			delete(fields, name)
		}
	}
	if len(fields) == 0 {
		return opts
	}
	return append(slices.Clip(opts), leaseq.WithAttributes(fields))
}

// byImportance puts the fields that identify the span before those that only add to it.
func byImportance(a, b string) int {
	extras := []string{"tracestate", "baggage"}
	return cmp.Or(cmp.Compare(slices.Index(extras, a), slices.Index(extras, b)), cmp.Compare(a, b))
}

// isPortable reports whether every back end takes an attribute. The hosted service
// allows only these characters in a name, and its XML cannot carry every value.
func isPortable(name, value string) bool {
	badInName := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("_-.", r)
	}
	badInValue := func(r rune) bool { return r < ' ' || r > '~' }
	return name != "" && !strings.ContainsFunc(name, badInName) && !strings.ContainsFunc(value, badInValue)
}

// attributesOf returns the attributes that opts set. The map may be the caller's own.
func attributesOf(opts []leaseq.SendOption) map[string]string {
	var settings leaseq.SendSettings
	settings.Apply(opts...)
	return settings.Attributes
}

// extract returns ctx with the trace context and baggage that are in a message's attributes.
func (q *Queue[T]) extract(ctx context.Context, attributes map[string]string) context.Context {
	if len(attributes) == 0 {
		return ctx
	}
	return q.propagator.Extract(ctx, propagation.MapCarrier(attributes))
}

// spanContextIn returns the span context in a message's attributes. It is not valid if they have none.
func (q *Queue[T]) spanContextIn(attributes map[string]string) trace.SpanContext {
	return trace.SpanContextFromContext(q.extract(context.Background(), attributes))
}
