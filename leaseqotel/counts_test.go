package leaseqotel_test

import (
	"context"
	"errors"
	"log"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/leaseqotel"
)

// stubCounts is a queue with a Counts of the test's choice.
type stubCounts struct {
	*leaseq.Queue[string]
	counts func(context.Context) (leaseq.Stats, error)
}

func (q stubCounts) Counts(ctx context.Context) (leaseq.Stats, error) { return q.counts(ctx) }

func newCountsRig(t *testing.T, counts func(context.Context) (leaseq.Stats, error)) *rig[string] {
	return newRig[string](t, stubCounts{newQueue[string](t, leaseq.Config{}), counts}, leaseqotel.Config{})
}

func TestEveryCountIsReportedFromOneCall(t *testing.T) {
	calls := 0
	r := newCountsRig(t, func(context.Context) (leaseq.Stats, error) {
		calls++
		return leaseq.Stats{
			Active: 2, Inactive: 3, Delayed: 4, Dead: 5, Blocked: 6, Retrying: 7, Waiting: 8, WaitingSenders: 9,
			OldestActive: 1500 * time.Millisecond, Paused: true,
			Totals: leaseq.Totals{
				Sent: 1, Duplicates: 2, Received: 3, Lapsed: 4, Released: 5, Deleted: 6,
				DeadLettered: 7, Redriven: 8, Removed: 9, Expired: 10, Retried: 11, Snoozed: 12,
			},
		}, nil
	})
	r.collect()
	equal(t, calls, 1)
	for name, want := range map[string]series{
		"messages": {"active": 2, "inactive": 3, "delayed": 4, "dead": 5},
		"blocked":  {"": 6}, "retrying": {"": 7}, "waiting_receivers": {"": 8}, "waiting_senders": {"": 9},
		"oldest_active.age": {"": 1.5}, "paused": {"": 1},
		"events": {
			"sent": 1, "duplicate": 2, "received": 3, "lapsed": 4, "released": 5, "deleted": 6,
			"dead_lettered": 7, "redriven": 8, "removed": 9, "expired": 10, "retried": 11, "snoozed": 12,
		},
	} {
		equal(t, r.series("leaseq.queue."+name), want)
	}
}

func TestCountsCanBeTurnedOff(t *testing.T) {
	r := newMemoryRig(t)
	equal(t, r.series("leaseq.queue.paused"), series{"": 0})
	r.Unregister()
	r.Unregister()
	equal(t, r.series("leaseq.queue.paused"), series{})

	r = newRig(t, newQueue[string](t, leaseq.Config{}), leaseqotel.Config{SkipCounts: true})
	equal(t, len(r.collect()), 0)
	r.Unregister()
}

func TestCountsThatFailLeaveTheOtherMetrics(t *testing.T) {
	var handled error
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { handled = err }))
	t.Cleanup(func() { otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Print(err) })) })
	for _, c := range []struct{ err, handled error }{
		{errDown, errDown},
		{nil, context.DeadlineExceeded}, // it hangs
		{leaseq.ErrClosed, nil},
		{errors.ErrUnsupported, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			handled = nil
			r := newCountsRig(t, func(ctx context.Context) (leaseq.Stats, error) {
				if c.err == nil {
					<-ctx.Done()
					return leaseq.Stats{}, ctx.Err()
				}
				return leaseq.Stats{}, c.err
			})
			r.send(t.Context(), "m")
			equal(t, r.series("leaseq.queue.messages"), series{})
			equal(t, r.series("messaging.client.sent.messages"), series{"send": 1})
			fails(t, handled, c.handled)
		})
	}
}
