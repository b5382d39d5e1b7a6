package leaseqotel

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/leaseq/leaseq"
)

// countsTimeout keeps a slow database from holding up a collection. The Prometheus exporter sets no deadline of its own.
const countsTimeout = 5 * time.Second

// countInstruments report a queue's [leaseq.Stats].
type countInstruments struct {
	messages, blocked, retrying, receivers, senders, paused metric.Int64ObservableGauge
	oldestActive                                            metric.Float64ObservableGauge
	events                                                  metric.Int64ObservableCounter
}

// registerCounts has the meter call counts once in each collection.
func registerCounts(meter metric.Meter, queueName string, counts func(context.Context) (leaseq.Stats, error)) (metric.Registration, error) {
	c, err := newCountInstruments(meter)
	if err != nil {
		return nil, err
	}
	// The callback returns no error, because the SDK would then drop the whole export, with the program's other metrics.
	return meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, countsTimeout)
		defer cancel()
		if stats, err := counts(ctx); err == nil {
			c.observe(o, queueName, &stats)
		} else if !errors.Is(err, leaseq.ErrClosed) && !errors.Is(err, errors.ErrUnsupported) {
			otel.Handle(fmt.Errorf("leaseqotel: read the counts of queue %q: %w", queueName, err))
		}
		return nil
	}, c.messages, c.blocked, c.retrying, c.receivers, c.senders, c.paused, c.oldestActive, c.events)
}

func newCountInstruments(meter metric.Meter) (*countInstruments, error) {
	var errs []error
	gauge := func(name, unit, description string) metric.Int64ObservableGauge {
		g, err := meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return g
	}
	oldestActive, errOldest := meter.Float64ObservableGauge("leaseq.queue.oldest_active.age",
		metric.WithUnit("s"), metric.WithDescription("The longest that any active message has been due."))
	events, errEvents := meter.Int64ObservableCounter("leaseq.queue.events",
		metric.WithUnit("{event}"), metric.WithDescription("Number of things that have happened to the queue's messages, by event."))
	c := &countInstruments{
		messages:     gauge("leaseq.queue.messages", "{message}", "Number of messages in the queue, by state."),
		blocked:      gauge("leaseq.queue.blocked", "{message}", "Number of delayed messages that are behind another of their group."),
		retrying:     gauge("leaseq.queue.retrying", "{message}", "Number of delayed messages that are waiting for their next attempt."),
		receivers:    gauge("leaseq.queue.waiting_receivers", "{receiver}", "Number of receivers that are waiting for a message."),
		senders:      gauge("leaseq.queue.waiting_senders", "{sender}", "Number of senders that are waiting for room."),
		paused:       gauge("leaseq.queue.paused", "", "1 if the queue is paused, and otherwise 0."),
		oldestActive: oldestActive,
		events:       events,
	}
	return c, errors.Join(append(errs, errOldest, errEvents)...)
}

func (c *countInstruments) observe(o metric.Observer, queueName string, s *leaseq.Stats) {
	with := func(attrs ...attribute.KeyValue) metric.ObserveOption {
		return metric.WithAttributes(appendQueue(attrs, queueName)...)
	}
	for state, n := range map[string]int{"active": s.Active, "inactive": s.Inactive, "delayed": s.Delayed, "dead": s.Dead} {
		o.ObserveInt64(c.messages, int64(n), with(stateKey.String(state)))
	}
	t := &s.Totals
	for event, n := range map[string]uint64{
		"sent": t.Sent, "duplicate": t.Duplicates, "received": t.Received, "lapsed": t.Lapsed,
		"released": t.Released, "deleted": t.Deleted, "dead_lettered": t.DeadLettered, "redriven": t.Redriven,
		"removed": t.Removed, "expired": t.Expired, "retried": t.Retried, "snoozed": t.Snoozed,
	} {
		o.ObserveInt64(c.events, int64(n), with(eventKey.String(event)))
	}
	var paused int64
	if s.Paused {
		paused = 1
	}
	queue := with()
	o.ObserveInt64(c.blocked, int64(s.Blocked), queue)
	o.ObserveInt64(c.retrying, int64(s.Retrying), queue)
	o.ObserveInt64(c.receivers, int64(s.Waiting), queue)
	o.ObserveInt64(c.senders, int64(s.WaitingSenders), queue)
	o.ObserveInt64(c.paused, paused, queue)
	o.ObserveFloat64(c.oldestActive, s.OldestActive.Seconds(), queue)
}
