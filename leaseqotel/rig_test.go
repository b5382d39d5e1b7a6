package leaseqotel_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/leaseqotel"
	"github.com/leaseq/leaseq/leaseqtest"
	"github.com/leaseq/leaseq/mnsclient"
	"github.com/leaseq/leaseq/worker"
)

type message = leaseq.Message[string]

// w3c has baggage first, so that no test passes only because of the order of injection.
var w3c = propagation.NewCompositeTextMapPropagator(propagation.Baggage{}, propagation.TraceContext{})

// A rig is a queue named "mail", instrumented with the real SDK and its in-memory exporters.
type rig[T any] struct {
	*leaseqotel.Queue[T]
	t        *testing.T
	tracer   trace.Tracer
	exporter *tracetest.InMemoryExporter
	reader   *sdkmetric.ManualReader
}

func newRig[T any](t *testing.T, inner leaseq.Interface[T], cfg leaseqotel.Config) *rig[T] {
	t.Helper()
	r := &rig[T]{t: t, exporter: tracetest.NewInMemoryExporter(), reader: sdkmetric.NewManualReader()}
	cfg.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSyncer(r.exporter))
	cfg.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader))
	if cfg.Propagator == nil {
		cfg.Propagator = w3c
	}
	var err error
	r.Queue, err = leaseqotel.Wrap(inner, "mail", cfg)
	ok(t, err)
	r.tracer = cfg.TracerProvider.Tracer("test")
	return r
}

func newMemoryRig(t *testing.T) *rig[string] {
	t.Helper()
	return newRig(t, newQueue[string](t, leaseq.Config{}), leaseqotel.Config{})
}

func newQueue[T any](t testing.TB, cfg leaseq.Config) *leaseq.Queue[T] {
	t.Helper()
	q, err := leaseq.New[T](cfg)
	ok(t, err)
	t.Cleanup(func() { ok(t, q.Close()) })
	return q
}

// newHostedQueue returns a client of a server on loopback.
func newHostedQueue(t *testing.T) *mnsclient.Queue[string] {
	t.Helper()
	server := leaseqtest.NewServer(t, "mail")
	client, err := mnsclient.New(mnsclient.Config{Endpoint: server.URL, AccessKeyID: server.AccessKeyID, AccessKeySecret: server.AccessKeySecret})
	ok(t, err)
	t.Cleanup(client.CloseIdleConnections)
	return mnsclient.NewQueue(client, "mail", codec.String())
}

// bare hides the optional interfaces of a queue.
type bare struct{ leaseq.Interface[string] }

// request returns a context with a span, and with the baggage tenant=value.
func (r *rig[T]) request(value string) context.Context {
	member, err := baggage.NewMember("tenant", value)
	ok(r.t, err)
	bag, err := baggage.New(member)
	ok(r.t, err)
	ctx, _ := r.tracer.Start(baggage.ContextWithBaggage(r.t.Context(), bag), "request")
	return ctx
}

func (r *rig[T]) send(ctx context.Context, body T, opts ...leaseq.SendOption) leaseq.Sent {
	r.t.Helper()
	sent, err := r.Send(ctx, body, opts...)
	ok(r.t, err)
	return sent
}

func (r *rig[T]) receive() leaseq.Delivery[T] {
	r.t.Helper()
	d, err := r.Receive(r.t.Context(), leaseq.WithWait(0))
	ok(r.t, err)
	return d
}

var quiet = worker.Config{Logger: slog.New(slog.DiscardHandler)}

// work runs a worker for an hour of a synctest bubble's time.
func (r *rig[T]) work(cfg worker.Config, handle worker.Handler[T]) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Hour)
	defer cancel()
	ok(r.t, worker.Run(ctx, r.Queue, r.Middleware(handle), cfg))
}

// spans returns the finished spans with a name, which must number n.
func (r *rig[T]) spans(name string, n int) tracetest.SpanStubs {
	r.t.Helper()
	spans := slices.DeleteFunc(r.exporter.GetSpans(), func(s tracetest.SpanStub) bool { return s.Name != name })
	if len(spans) != n {
		r.t.Fatalf("there are %d spans named %q, want %d", len(spans), name, n)
	}
	return spans
}

func (r *rig[T]) span(name string) tracetest.SpanStub {
	r.t.Helper()
	return r.spans(name, 1)[0]
}

func (r *rig[T]) collect() map[string]metricdata.Metrics {
	r.t.Helper()
	var data metricdata.ResourceMetrics
	ok(r.t, r.reader.Collect(r.t.Context(), &data))
	byName := map[string]metricdata.Metrics{}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			byName[m.Name] = m
		}
	}
	return byName
}

// series maps the brief attributes of each time series to its value, or to a histogram's count.
type series = map[string]float64

func (r *rig[T]) series(name string) series {
	r.t.Helper()
	s := series{}
	switch data := r.collect()[name].Data.(type) {
	case metricdata.Sum[int64]:
		addPoints(r.t, s, data.DataPoints)
	case metricdata.Gauge[int64]:
		addPoints(r.t, s, data.DataPoints)
	case metricdata.Gauge[float64]:
		addPoints(r.t, s, data.DataPoints)
	case metricdata.Histogram[float64]:
		for _, p := range data.DataPoints {
			s[brief(r.t, p.Attributes.ToSlice())] = float64(p.Count)
		}
	}
	return s
}

func addPoints[N int64 | float64](t *testing.T, s series, points []metricdata.DataPoint[N]) {
	for _, p := range points {
		s[brief(t, p.Attributes.ToSlice())] = float64(p.Value)
	}
}

// brief checks the two attributes that everything has, and returns the values of the others, in the order of their keys.
func brief(t *testing.T, attrs []attribute.KeyValue) string {
	t.Helper()
	set := attribute.NewSet(slices.Clone(attrs)...)
	equal(t, value(attrs, "messaging.system.name")+" "+value(attrs, "messaging.destination.name"), "leaseq mail")
	var values []string
	for _, a := range set.ToSlice() {
		if a.Key != "messaging.system.name" && a.Key != "messaging.destination.name" {
			values = append(values, a.Value.String())
		}
	}
	return strings.Join(values, " ")
}

func asMap(attrs []attribute.KeyValue) map[string]string {
	m := map[string]string{}
	for _, a := range attrs {
		m[string(a.Key)] = a.Value.String()
	}
	return m
}

func value(attrs []attribute.KeyValue, key string) string { return asMap(attrs)[key] }

func linkedIDs(s tracetest.SpanStub) (ids []trace.SpanID) {
	for _, l := range s.Links {
		ids = append(ids, l.SpanContext.SpanID())
	}
	return ids
}

func idsOf(spans ...tracetest.SpanStub) (ids []trace.SpanID) {
	for _, s := range spans {
		ids = append(ids, s.SpanContext.SpanID())
	}
	return ids
}

func spanID(ctx context.Context) trace.SpanID { return trace.SpanContextFromContext(ctx).SpanID() }

func traceparent(sc trace.SpanContext) string {
	return fmt.Sprintf("00-%s-%s-%s", sc.TraceID(), sc.SpanID(), sc.TraceFlags())
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fails(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("the error is %v, want %v", err, want)
	}
}

func equal[V any](t testing.TB, got, want V) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
