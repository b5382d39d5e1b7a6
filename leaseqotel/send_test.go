package leaseqotel_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/leaseqotel"
)

type outgoing = leaseq.Outgoing[string]

func TestSendRecordsAProducerSpanAndCarriesItsContext(t *testing.T) {
	r := newMemoryRig(t)
	ctx := r.request("acme")
	sent := r.send(ctx, "m", leaseq.WithAttributes(map[string]string{"own": "1"}))

	span := r.span("send mail")
	equal(t, span.SpanKind, trace.SpanKindProducer)
	equal(t, span.Parent.SpanID(), spanID(ctx))
	equal(t, asMap(span.Attributes), map[string]string{
		"messaging.system.name": "leaseq", "messaging.destination.name": "mail", "messaging.operation.name": "send",
		"messaging.operation.type": "send", "messaging.message.id": sent.ID.String(),
	})
	equal(t, r.receive().Attributes, map[string]string{"own": "1", "traceparent": traceparent(span.SpanContext), "baggage": "tenant=acme"})
	equal(t, r.series("messaging.client.sent.messages"), series{"send": 1})
}

func TestADuplicateSendIsMarked(t *testing.T) {
	r := newMemoryRig(t)
	first := r.send(t.Context(), "m", leaseq.WithDedupKey("k"))
	r.send(t.Context(), "m", leaseq.WithDedupKey("k"))
	equal(t, brief(t, r.spans("send mail", 2)[1].Attributes), "true "+first.ID.String()+" send send")
}

func TestAFailedSendRecordsItsErrorTypeOnce(t *testing.T) {
	r := newMemoryRig(t)
	_, err := r.Send(t.Context(), "m", leaseq.WithPriority(99))
	fails(t, err, leaseq.ErrInvalidArgument)
	_, err = r.SendBatch(t.Context(), []outgoing{{}, {Options: []leaseq.SendOption{leaseq.WithPriority(99)}}})
	fails(t, err, leaseq.ErrInvalidArgument)

	for _, span := range append(r.spans("send mail", 2), r.spans("create mail", 2)...) {
		equal(t, span.Status.Code, codes.Error)
		equal(t, value(span.Attributes, "error.type"), "invalid_argument")
		equal(t, value(span.Attributes, "messaging.message.id"), "")
	}
	equal(t, r.series("messaging.client.sent.messages"), series{"invalid_argument send": 3})
	equal(t, r.series("messaging.client.operation.duration"), series{"invalid_argument send send": 2})
}

func TestSendBatchGivesEachMessageItsOwnContext(t *testing.T) {
	r := newMemoryRig(t)
	ctx := r.request("acme")
	sent, err := r.SendBatch(ctx, []outgoing{{Body: "a"}, {Body: "b"}})
	ok(t, err)

	send, creates := r.span("send mail"), r.spans("create mail", 2)
	slices.Reverse(creates) // they end last to first
	equal(t, send.SpanKind, trace.SpanKindClient)
	equal(t, value(send.Attributes, "messaging.batch.message_count"), "2")
	equal(t, linkedIDs(send), idsOf(creates...))
	for i, create := range creates {
		equal(t, create.SpanKind, trace.SpanKindProducer)
		equal(t, create.Parent.SpanID(), spanID(ctx))
		equal(t, brief(t, create.Attributes), sent[i].ID.String()+" create create")
		equal(t, r.receive().Attributes["traceparent"], traceparent(create.SpanContext))
	}
	equal(t, r.series("messaging.client.sent.messages"), series{"send": 2})
}

// refusesSecond stores the first message of a batch and refuses the second, as the hosted service can.
type refusesSecond struct{ *leaseq.Queue[string] }

func (q refusesSecond) SendBatch(ctx context.Context, msgs []outgoing) ([]leaseq.Sent, error) {
	sent, err := q.Send(ctx, msgs[0].Body, msgs[0].Options...)
	return []leaseq.Sent{sent, {}}, &leaseq.BatchError{Errs: []error{err, leaseq.ErrInvalidArgument}}
}

func TestABatchThatFailsInPartIsNotSentAgain(t *testing.T) {
	q := newQueue[string](t, leaseq.Config{})
	r := newRig[string](t, refusesSecond{q}, leaseqotel.Config{})
	_, err := r.SendBatch(t.Context(), []outgoing{{}, {}})
	fails(t, err, leaseq.ErrInvalidArgument)
	equal(t, q.Stats().Active, 1)
	equal(t, r.series("messaging.client.sent.messages"), series{"send": 1, "invalid_argument send": 1})
}

// senders are the ways to send a message with a context. inner is the rig's own queue.
var senders = map[string]func(ctx context.Context, r *rig[string], inner leaseq.Interface[string], opts []leaseq.SendOption) error{
	"Send": func(ctx context.Context, r *rig[string], _ leaseq.Interface[string], opts []leaseq.SendOption) error {
		_, err := r.Send(ctx, "m", opts...)
		return err
	},
	"SendBatch": func(ctx context.Context, r *rig[string], _ leaseq.Interface[string], opts []leaseq.SendOption) error {
		msgs := []outgoing{{Body: "m", Options: opts}}
		_, err := r.SendBatch(ctx, msgs)
		equal(r.t, len(msgs[0].Options), len(opts))
		return err
	},
	"Inject": func(ctx context.Context, r *rig[string], inner leaseq.Interface[string], opts []leaseq.SendOption) error {
		_, err := inner.Send(ctx, "m", r.Inject(ctx, opts...)...)
		return err
	},
}

func numbered(n int) map[string]string {
	m := map[string]string{}
	for i := range n {
		m[strconv.Itoa(i)] = "v"
	}
	return m
}

// fixedFields is a propagator that also injects the given fields.
type fixedFields struct {
	propagation.TraceContext
	fields map[string]string
}

func (p fixedFields) Inject(ctx context.Context, c propagation.TextMapCarrier) {
	for name, value := range p.fields {
		c.Set(name, value)
	}
	p.TraceContext.Inject(ctx, c)
}

func TestASendCarriesWhatFitsAndLeavesTheCallersValuesAlone(t *testing.T) {
	usual := map[string]string{"baggage": "a=b", "tracestate": "c=d"}
	for _, c := range []struct {
		name        string
		limits      leaseq.Limits
		hosted      bool
		own, fields map[string]string
		want        string // the names that are added
	}{
		{name: "room for all", own: numbered(47), fields: usual, want: "baggage traceparent tracestate"},
		{name: "room for two", own: numbered(48), fields: usual, want: "traceparent tracestate"},
		{name: "room for one", own: numbered(49), fields: usual, want: "traceparent"},
		{name: "no room", own: numbered(50), fields: usual},
		{name: "a low limit", limits: leaseq.Limits{Attributes: 2}, own: numbered(1), fields: usual, want: "traceparent"},
		{name: "a high limit", limits: leaseq.Limits{Attributes: 61}, own: numbered(60), want: "traceparent"},
		{name: "short names", limits: leaseq.Limits{AttributeName: 7}, fields: usual, want: "baggage"},
		{name: "short values", limits: leaseq.Limits{AttributeValue: 3}, fields: usual, want: "baggage tracestate"},
		{name: "a name that is taken", own: map[string]string{"baggage": "2 suitcases"}, fields: usual, want: "traceparent tracestate"},
		{name: "hosted, with room for one", hosted: true, own: numbered(49), fields: usual, want: "traceparent"},
		{name: "hosted, with fields that it refuses", hosted: true, want: "Fits_1.a-z traceparent", fields: map[string]string{
			"Fits_1.a-z": strings.Repeat("v", 4096), "long": strings.Repeat("v", 4097), strings.Repeat("n", 257): "v",
			"a:b": "v", "": "v", "control": "\x00", "binary": "\xff",
		}},
	} {
		for method, send := range senders {
			t.Run(c.name+"/"+method, func(t *testing.T) {
				var inner leaseq.Interface[string] = newQueue[string](t, leaseq.Config{Limits: c.limits})
				if c.hosted {
					inner = newHostedQueue(t)
				}
				r := newRig(t, inner, leaseqotel.Config{Propagator: fixedFields{fields: c.fields}})
				own := maps.Clone(c.own)
				opts := []leaseq.SendOption{leaseq.WithAttributes(own), {}}
				ok(t, send(r.request("acme"), r, inner, opts[:1]))
				equal(t, own, c.own)
				equal(t, opts[1], leaseq.SendOption{})

				got := r.receive().Attributes
				for name, value := range c.own {
					equal(t, got[name], value)
					delete(got, name)
				}
				equal(t, strings.Join(slices.Sorted(maps.Keys(got)), " "), c.want)
			})
		}
	}
}

func TestASendThatHiddenLimitsRefuseGoesWithoutTheContext(t *testing.T) {
	for _, method := range []string{"Send", "SendBatch"} {
		q := newQueue[string](t, leaseq.Config{Limits: leaseq.Limits{Attributes: 1}})
		r := newRig[string](t, bare{q}, leaseqotel.Config{})
		ok(t, senders[method](t.Context(), r, q, []leaseq.SendOption{leaseq.WithAttributes(numbered(1))}))
		equal(t, r.receive().Attributes, numbered(1))
		equal(t, q.Stats().Totals.Sent, 1)
		equal(t, r.series("messaging.client.sent.messages"), series{"send": 1})
	}
}

func TestTheCallersOwnTraceContextIsKept(t *testing.T) {
	for method, send := range senders {
		t.Run(method, func(t *testing.T) {
			q := newQueue[string](t, leaseq.Config{})
			r := newRig(t, q, leaseqotel.Config{})
			earlier := trace.SpanContextFromContext(r.request("earlier"))
			own := map[string]string{"traceparent": traceparent(earlier)}
			ok(t, send(r.request("acme"), r, q, []leaseq.SendOption{leaseq.WithAttributes(own)}))

			equal(t, r.receive().Attributes, own)
			r.spans("create mail", 0)
			if method != "Inject" {
				equal(t, r.span("send mail").SpanKind, trace.SpanKindClient)
				equal(t, linkedIDs(r.span("send mail")), []trace.SpanID{earlier.SpanID()})
			}
		})
	}
}

func TestASpanThatIsNotSampledIsStillCarried(t *testing.T) {
	r := newMemoryRig(t)
	id := trace.TraceID{1}
	r.send(trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(trace.SpanContextConfig{TraceID: id, SpanID: trace.SpanID{1}})), "m")
	ok(t, r.Middleware(func(ctx context.Context, _ message) error {
		equal(t, trace.SpanContextFromContext(ctx).TraceID(), id)
		return nil
	})(t.Context(), r.receive().Message))
	equal(t, fmt.Sprint(r.exporter.GetSpans()), "[]")
	equal(t, r.series("leaseq.processed.messages"), series{"succeeded process": 1})
}
