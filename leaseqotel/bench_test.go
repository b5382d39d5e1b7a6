package leaseqotel_test

import (
	"context"
	"testing"

	metricnoop "go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/leaseqotel"
)

// BenchmarkMessage sends, receives, handles and deletes one message in memory.
// The SDK has no exporter, so the cost of exporting is not included.
func BenchmarkMessage(b *testing.B) {
	b.Run("Unwrapped", func(b *testing.B) { cycle(b, newQueue[string](b, leaseq.Config{}), succeed) })

	sdk := func(sampler sdktrace.Sampler) leaseqotel.Config {
		return leaseqotel.Config{
			TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSampler(sampler)),
			MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader())),
		}
	}
	for _, c := range []struct {
		name string
		cfg  leaseqotel.Config
	}{
		{"NoOp", leaseqotel.Config{TracerProvider: tracenoop.NewTracerProvider(), MeterProvider: metricnoop.NewMeterProvider()}},
		{"SDKNotSampled", sdk(sdktrace.NeverSample())},
		{"SDKSampled", sdk(sdktrace.AlwaysSample())},
	} {
		b.Run(c.name, func(b *testing.B) {
			c.cfg.Propagator = w3c
			q, err := leaseqotel.Wrap(newQueue[string](b, leaseq.Config{}), "mail", c.cfg)
			ok(b, err)
			defer q.Unregister()
			cycle(b, q, q.Middleware(succeed))
		})
	}
}

func cycle(b *testing.B, q leaseq.Interface[string], handle func(context.Context, message) error) {
	b.ReportAllocs()
	ctx := b.Context()
	for b.Loop() {
		if _, err := q.Send(ctx, "m"); err != nil {
			b.Fatal(err)
		}
		d, err := q.Receive(ctx)
		if err == nil {
			err = handle(ctx, d.Message)
		}
		if err == nil {
			err = q.Delete(ctx, d.Receipt)
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}
