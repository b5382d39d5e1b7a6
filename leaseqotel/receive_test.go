package leaseqotel_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/leaseqotel"
	"github.com/leaseq/leaseq/worker"
)

// shortPolls ends each receive after a second, as the hosted service's limit does after 30.
type shortPolls struct{ leaseq.Interface[string] }

func (q shortPolls) Receive(ctx context.Context, _ ...leaseq.ReceiveOption) (leaseq.Delivery[string], error) {
	return q.Interface.Receive(ctx, leaseq.WithWait(time.Second))
}

func TestAnIdleWorkerRecordsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig[string](t, shortPolls{newQueue[string](t, leaseq.Config{})}, leaseqotel.Config{})
		ctx, cancel := context.WithTimeout(r.request("acme"), time.Minute+time.Millisecond)
		defer cancel()
		ok(t, worker.Run(ctx, r.Queue, r.Middleware(succeed), quiet))
		equal(t, len(r.exporter.GetSpans())+len(r.collect()), 0)
	})
}

func TestAReceiveInsideASpanLinksToTheSenders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newMemoryRig(t)
		first := r.send(t.Context(), "a", leaseq.WithDelay(time.Second))
		r.send(t.Context(), "b", leaseq.WithDelay(time.Second))
		r.send(t.Context(), "c", leaseq.WithDelay(time.Second))
		ctx := r.request("acme")
		_, err := r.Receive(ctx, leaseq.WithWait(time.Minute))
		ok(t, err)
		_, err = r.ReceiveBatch(ctx, 16)
		ok(t, err)

		sends, receives := r.spans("send mail", 3), r.spans("receive mail", 2)
		equal(t, receives[0].SpanKind, trace.SpanKindClient)
		equal(t, receives[0].Parent.SpanID(), spanID(ctx))
		equal(t, receives[0].EndTime.Sub(receives[0].StartTime), time.Second)
		equal(t, brief(t, receives[0].Attributes), "1 "+first.ID.String()+" receive receive")
		equal(t, linkedIDs(receives[0]), idsOf(sends[0]))
		equal(t, brief(t, receives[1].Attributes), "2 receive receive")
		equal(t, linkedIDs(receives[1]), idsOf(sends[1:]...))
		equal(t, r.series("messaging.client.consumed.messages"), series{"receive": 3})
	})
}

func TestMeetingASuspectIsNotAFailure(t *testing.T) {
	r := newRig(t, newQueue[string](t, leaseq.Config{MaxDequeueCount: 2}), leaseqotel.Config{})
	r.send(t.Context(), "m")
	_, err := r.ChangeVisibility(t.Context(), r.receive().Receipt, 0)
	ok(t, err)
	before := r.series("messaging.client.operation.duration")
	_, err = r.Receive(t.Context(), leaseq.RefuseSuspects())
	fails(t, err, leaseq.ErrSuspect)
	equal(t, r.series("messaging.client.operation.duration"), before)
}

func TestAFailedReceiveIsRecorded(t *testing.T) {
	q := newQueue[string](t, leaseq.Config{})
	r := newRig(t, q, leaseqotel.Config{})
	ok(t, q.Close())
	_, err := r.Receive(r.request("acme"))
	fails(t, err, leaseq.ErrClosed)
	equal(t, r.span("receive mail").Status.Code, codes.Error)
	equal(t, r.series("messaging.client.operation.duration"), series{"closed receive receive": 1})
	equal(t, r.series("messaging.client.consumed.messages"), series{})
}

func TestCallsWithAReceiptAreTracedOnlyInsideASpan(t *testing.T) {
	for want, call := range map[string]func(context.Context, *rig[string], leaseq.Receipt) error{
		"delete settle": func(ctx context.Context, r *rig[string], x leaseq.Receipt) error { return r.Delete(ctx, x) },
		"1 delete settle": func(ctx context.Context, r *rig[string], x leaseq.Receipt) error {
			return r.DeleteBatch(ctx, []leaseq.Receipt{x})
		},
		"release settle":     func(ctx context.Context, r *rig[string], x leaseq.Receipt) error { return r.Release(ctx, x) },
		"retry settle":       func(ctx context.Context, r *rig[string], x leaseq.Receipt) error { return r.Retry(ctx, x, 0, "") },
		"snooze settle":      func(ctx context.Context, r *rig[string], x leaseq.Receipt) error { return r.Snooze(ctx, x, 0) },
		"dead_letter settle": func(ctx context.Context, r *rig[string], x leaseq.Receipt) error { return r.DeadLetter(ctx, x, "") },
		"change_visibility": func(ctx context.Context, r *rig[string], x leaseq.Receipt) error {
			_, err := r.ChangeVisibility(ctx, x, time.Minute)
			return err
		},
	} {
		t.Run(want, func(t *testing.T) {
			r := newMemoryRig(t)
			r.send(t.Context(), "m")
			r.exporter.Reset()
			receipt := r.receive().Receipt
			ok(t, call(t.Context(), r, receipt))
			fails(t, call(r.request("acme"), r, receipt), leaseq.ErrStaleReceipt)

			labels := strings.TrimPrefix(want, "1 ")
			span := r.span(strings.Fields(labels)[0] + " mail")
			equal(t, len(r.exporter.GetSpans()), 1)
			equal(t, span.SpanKind, trace.SpanKindClient)
			equal(t, brief(t, span.Attributes), "stale_receipt "+want)
			equal(t, r.series("messaging.client.operation.duration"),
				series{"send send": 1, "receive receive": 1, labels: 1, "stale_receipt " + labels: 1})
		})
	}
}

// talkative has errors that quote bodies and receipts. Two messages in each batch cannot be decoded.
type talkative struct{ leaseq.Interface[string] }

func (q talkative) ReceiveBatch(ctx context.Context, n int, opts ...leaseq.ReceiveOption) ([]leaseq.Delivery[string], error) {
	ds, _ := q.Interface.ReceiveBatch(ctx, n, opts...)
	bad := &leaseq.DecodeError{Raw: "secret", Err: errors.New("cannot read secret")}
	return ds, fmt.Errorf("receive: %w", errors.Join(bad, bad))
}

func (talkative) Delete(_ context.Context, r leaseq.Receipt) error {
	return fmt.Errorf("cannot delete %v", r)
}

func TestBodiesReceiptsAndKeysAreNeverRecorded(t *testing.T) {
	r := newRig[string](t, talkative{newQueue[string](t, leaseq.Config{})}, leaseqotel.Config{})
	ctx := r.request("secret")
	r.send(ctx, "secret", leaseq.WithGroup("secret"), leaseq.WithDedupKey("secret"), leaseq.WithAttributes(map[string]string{"secret": "secret"}))
	ds, _ := r.ReceiveBatch(ctx, 16)
	ok(t, r.Middleware(succeed)(ctx, ds[0].Message))
	equal(t, r.Delete(ctx, ds[0].Receipt) != nil, true)
	equal(t, r.series("messaging.client.consumed.messages"), series{"receive": 1, "decode receive": 2})

	spans, err := json.Marshal(r.exporter.GetSpans())
	ok(t, err)
	metrics, err := json.Marshal(r.collect())
	ok(t, err)
	recorded := string(spans) + string(metrics)
	equal(t, strings.Contains(recorded, ds[0].ID.String()), true)
	equal(t, strings.Contains(recorded, "secret"), false)
	equal(t, strings.Contains(recorded, ds[0].Receipt.String()), false)
}
