package leaseqotel_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/durable"
	"github.com/leaseq/leaseq/leaseqotel"
	"github.com/leaseq/leaseq/leaseqtest"
	"github.com/leaseq/leaseq/worker"
)

// hideContext removes the trace context from results, for the rules that compare all of a message's attributes.
type hideContext struct{ *leaseqotel.Queue[string] }

func (q hideContext) Receive(ctx context.Context, opts ...leaseq.ReceiveOption) (leaseq.Delivery[string], error) {
	d, err := q.Queue.Receive(ctx, opts...)
	delete(d.Attributes, "traceparent")
	return d, err
}

func (q hideContext) Get(ctx context.Context, id leaseq.ID) (message, error) {
	m, err := q.Queue.Get(ctx, id)
	delete(m.Attributes, "traceparent")
	return m, err
}

func TestConformance(t *testing.T) {
	for name, wrap := range map[string]func(*testing.T, leaseq.Interface[string]) leaseq.Interface[string]{
		"without a propagator": func(t *testing.T, q leaseq.Interface[string]) leaseq.Interface[string] {
			return newRig(t, q, leaseqotel.Config{Propagator: propagation.NewCompositeTextMapPropagator()}).Queue
		},
		"with a propagator": func(t *testing.T, q leaseq.Interface[string]) leaseq.Interface[string] {
			return hideContext{newRig(t, q, leaseqotel.Config{}).Queue}
		},
	} {
		open := func(t *testing.T, cfg leaseq.Config) leaseqtest.Subject {
			t.Parallel()
			q, mock := leaseqtest.New[string](t, cfg)
			return leaseqtest.Subject{Queue: wrap(t, q), Advance: mock.Add}
		}
		t.Run("Interface "+name, func(t *testing.T) {
			leaseqtest.Conformance(t, func(t *testing.T) leaseqtest.Subject { return open(t, leaseq.Config{}) })
		})
		t.Run("WorkQueue "+name, func(t *testing.T) { leaseqtest.WorkQueueConformance(t, open) })
	}
}

func TestContextReachesTheHandlerOnEveryBackEnd(t *testing.T) {
	for name, open := range map[string]func(*testing.T) leaseq.Interface[string]{
		"memory": func(t *testing.T) leaseq.Interface[string] { return newQueue[string](t, leaseq.Config{}) },
		"durable": func(t *testing.T) leaseq.Interface[string] {
			q, err := durable.Open(filepath.Join(t.TempDir(), "mail.db"), codec.String(), leaseq.Config{})
			ok(t, err)
			t.Cleanup(func() { ok(t, q.Close()) })
			return q
		},
		"hosted": func(t *testing.T) leaseq.Interface[string] { return newHostedQueue(t) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, open(t), leaseqotel.Config{})
			r.send(r.request("acme"), "m")
			ctx, stop := context.WithTimeout(t.Context(), time.Minute)
			defer stop()
			var handlerCtx context.Context
			ok(t, worker.Run(ctx, r.Queue, r.Middleware(func(ctx context.Context, _ message) error {
				handlerCtx = ctx
				stop()
				return nil
			}), quiet))

			process := r.span("process mail")
			equal(t, process.Parent.SpanID(), r.span("send mail").SpanContext.SpanID())
			equal(t, spanID(handlerCtx), process.SpanContext.SpanID())
			equal(t, baggage.FromContext(handlerCtx).String(), "tenant=acme")
			equal(t, r.series("messaging.client.operation.duration"), series{"send send": 1, "receive receive": 1, "delete settle": 1})
		})
	}
}

func TestConfigIsForwarded(t *testing.T) {
	q := newQueue[string](t, leaseq.Config{MaxDequeueCount: 3, Clock: clock.NewMock()})
	equal(t, newRig(t, q, leaseqotel.Config{}).Config(), q.Config())
	equal(t, newRig[string](t, bare{q}, leaseqotel.Config{}).Config(), leaseq.Config{})
}

func TestAMissingFeatureIsUnsupportedAndRecordsNothing(t *testing.T) {
	r := newRig[string](t, bare{newQueue[string](t, leaseq.Config{})}, leaseqotel.Config{})
	ctx, id, receipt := r.request("acme"), leaseq.ID{}, leaseq.Receipt{}
	_, errCounts := r.Counts(ctx)
	_, errGet := r.Get(ctx, id)
	_, _, errList := r.List(ctx, leaseq.Dead, "", 1)
	_, errRedriveAll := r.RedriveAll(ctx)
	for method, err := range map[string]error{
		"Counts": errCounts, "Get": errGet, "List": errList, "RedriveAll": errRedriveAll,
		"Release": r.Release(ctx, receipt), "Retry": r.Retry(ctx, receipt, 0, ""), "Snooze": r.Snooze(ctx, receipt, 0),
		"DeadLetter": r.DeadLetter(ctx, receipt, ""), "Remove": r.Remove(ctx, id), "Cancel": r.Cancel(ctx, id),
		"Reschedule": r.Reschedule(ctx, id, time.Time{}), "Redrive": r.Redrive(ctx, id), "Purge": r.Purge(ctx),
		"Pause": r.Pause(ctx), "Resume": r.Resume(ctx), "Drain": r.Drain(ctx), "WaitEmpty": r.WaitEmpty(ctx),
	} {
		fails(t, err, errors.ErrUnsupported)
		equal(t, strings.Contains(fmt.Sprint(err), "has no "+method+":"), true)
	}
	equal(t, len(r.exporter.GetSpans())+len(r.collect()), 0)
}

func TestBadArgumentsAreRefused(t *testing.T) {
	_, err := leaseqotel.Wrap[string](nil, "mail", leaseqotel.Config{})
	fails(t, err, leaseq.ErrInvalidArgument)
	r := newMemoryRig(t)
	for _, name := range []string{"", "\xff"} {
		_, err = leaseqotel.Wrap(r.Queue, name, leaseqotel.Config{})
		fails(t, err, leaseq.ErrInvalidArgument)
	}
	fails(t, worker.Run(t.Context(), r.Queue, r.Middleware(nil), quiet), leaseq.ErrInvalidArgument)
	fails(t, worker.RunBatch(t.Context(), r.Queue, r.BatchMiddleware(nil), worker.BatchConfig{}), leaseq.ErrInvalidArgument)
}

func TestInstrumentsFollowTheConventions(t *testing.T) {
	r := newMemoryRig(t)
	r.send(t.Context(), "m")
	ok(t, r.Middleware(succeed)(t.Context(), r.receive().Message))
	metrics := r.collect()
	for _, name := range []string{"messaging.client.sent.messages", "messaging.client.consumed.messages"} {
		equal(t, metrics[name].Unit, "{message}")
		equal(t, metrics[name].Data.(metricdata.Sum[int64]).IsMonotonic, true)
	}
	for _, name := range []string{"messaging.client.operation.duration", "messaging.process.duration"} {
		equal(t, metrics[name].Unit, "s")
		equal(t, metrics[name].Data.(metricdata.Histogram[float64]).DataPoints[0].Bounds,
			[]float64{0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10})
	}
	equal(t, r.span("send mail").InstrumentationScope.SchemaURL, "https://opentelemetry.io/schemas/1.45.0")
}
