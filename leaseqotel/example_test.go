package leaseqotel_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/leaseqotel"
	"github.com/leaseq/leaseq/worker"
)

func Example() {
	exporter := tracetest.NewInMemoryExporter()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter)))
	otel.SetTextMapPropagator(propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{}))

	queue := must(leaseq.New[string](leaseq.Config{}))
	defer queue.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	sendMail := func(context.Context, leaseq.Message[string]) error {
		stop()
		return nil
	}

	q, err := leaseqotel.Wrap(queue, "emails", leaseqotel.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer q.Unregister()

	if _, err := q.Send(ctx, "ada@example.com"); err != nil {
		log.Print(err)
	}
	err = worker.Run(ctx, q, q.Middleware(sendMail), worker.Config{})
	if err != nil {
		log.Print(err)
	}

	spans := exporter.GetSpans()
	for _, span := range spans {
		fmt.Println(span.SpanKind, span.Name)
	}
	fmt.Println("one trace:", spans[0].SpanContext.TraceID() == spans[1].SpanContext.TraceID())
	// Output:
	// producer send emails
	// consumer process emails
	// one trace: true
}

func Example_prometheus() {
	queue := must(leaseq.New[string](leaseq.Config{}))
	defer queue.Close()
	mux := http.NewServeMux()

	registry := prometheus.NewRegistry()
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		log.Fatal(err)
	}
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter))
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	q, err := leaseqotel.Wrap(queue, "emails", leaseqotel.Config{MeterProvider: meters})
	if err != nil {
		log.Fatal(err)
	}
	defer q.Unregister()

	// Send three messages, and handle one.
	ctx := context.Background()
	must(q.SendBatch(ctx, []leaseq.Outgoing[string]{{Body: "a"}, {Body: "b"}, {Body: "c"}}))
	handle := q.Middleware(func(context.Context, leaseq.Message[string]) error { return nil })
	if d := must(q.Receive(ctx)); handle(ctx, d.Message) == nil {
		if err := q.Delete(ctx, d.Receipt); err != nil {
			log.Print(err)
		}
	}

	server := httptest.NewServer(mux)
	defer server.Close()
	reply, err := server.Client().Get(server.URL + "/metrics")
	if err != nil {
		log.Fatal(err)
	}
	defer reply.Body.Close()
	for line := range strings.Lines(string(must(io.ReadAll(reply.Body)))) {
		switch name, _, _ := strings.Cut(line, "{"); name {
		case "leaseq_queue_messages", "messaging_client_sent_messages_total", "messaging_process_duration_seconds_count":
			fmt.Print(line)
		}
	}
	// Output:
	// leaseq_queue_messages{leaseq_message_state="active",messaging_destination_name="emails",messaging_system_name="leaseq"} 2
	// leaseq_queue_messages{leaseq_message_state="dead",messaging_destination_name="emails",messaging_system_name="leaseq"} 0
	// leaseq_queue_messages{leaseq_message_state="delayed",messaging_destination_name="emails",messaging_system_name="leaseq"} 0
	// leaseq_queue_messages{leaseq_message_state="inactive",messaging_destination_name="emails",messaging_system_name="leaseq"} 0
	// messaging_client_sent_messages_total{messaging_destination_name="emails",messaging_operation_name="send",messaging_system_name="leaseq"} 3
	// messaging_process_duration_seconds_count{leaseq_outcome="succeeded",messaging_destination_name="emails",messaging_operation_name="process",messaging_system_name="leaseq"} 1
}

func ExampleQueue_BatchMiddleware() {
	queue := must(leaseq.New[string](leaseq.Config{}))
	defer queue.Close()
	exporter := tracetest.NewInMemoryExporter()
	q := must(leaseqotel.Wrap(queue, "rows", leaseqotel.Config{
		TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter)), Propagator: propagation.TraceContext{},
	}))
	defer q.Unregister()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	must(q.Send(ctx, "a"))
	must(q.Send(ctx, "b"))
	insertRows := func(context.Context, []leaseq.Message[string]) error {
		stop()
		return nil
	}

	err := worker.RunBatch(ctx, q, q.BatchMiddleware(insertRows), worker.BatchConfig{Size: 100})
	if err != nil {
		log.Print(err)
	}
	span := exporter.GetSpans()[2]
	fmt.Println(span.Name, "has", len(span.Links), "links")
	// Output: process rows has 2 links
}

func ExampleQueue_Inject() {
	queue := must(leaseq.New[string](leaseq.Config{}))
	defer queue.Close()
	q := must(leaseqotel.Wrap(queue, "emails", leaseqotel.Config{Propagator: propagation.TraceContext{}}))
	defer q.Unregister()
	ctx, span := sdktrace.NewTracerProvider().Tracer("shop").Start(context.Background(), "checkout")
	defer span.End()

	opts := q.Inject(ctx, leaseq.WithGroup("ada"))
	_, err := queue.Send(ctx, "ada@example.com", opts...) // or any other call that takes SendOptions
	if err != nil {
		log.Print(err)
	}
	m := must(queue.Peek(ctx))
	fmt.Println(m.Group, strings.Contains(m.Attributes["traceparent"], span.SpanContext().SpanID().String()))
	// Output: ada true
}

func must[V any](v V, err error) V {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
