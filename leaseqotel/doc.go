// Package leaseqotel adds OpenTelemetry traces and metrics to any leaseq queue.
//
// [Wrap] a queue, send through the result, and put [Queue.Middleware] around the handler. The sender's
// trace context and baggage then reach the handler in the message's attributes. Spans and metrics
// follow version 1.45.0 of the messaging semantic conventions.
//
// The defaults are the global providers and the global propagator. That propagator
// carries nothing until the program has called otel.SetTextMapPropagator.
//
// Bodies, receipts, keys, groups and the sender's attributes are never recorded.
// The text of a handler's error or panic is, as it is in the worker's log.
package leaseqotel
