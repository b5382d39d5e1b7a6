package leaseqotel_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/jobs"
	"github.com/leaseq/leaseq/leaseqotel"
	"github.com/leaseq/leaseq/worker"
)

var errDown = errors.New("the service is down")

func succeed(context.Context, message) error { return nil }

func TestEachAttemptIsASpan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newMemoryRig(t)
		id := r.send(t.Context(), "m").ID.String()
		results := []error{errDown, fmt.Errorf("wait: %w", worker.Snooze(time.Second)), nil}
		r.work(quiet, func(context.Context, message) (err error) {
			time.Sleep(time.Minute) // long enough for the lease to be extended
			err, results = results[0], results[1:]
			return err
		})

		send, spans := r.span("send mail"), r.spans("process mail", 3)
		equal(t, len(r.exporter.GetSpans()), 4)
		for i, want := range []string{"_OTHER 1 failed", "2 snoozed", "2 succeeded"} {
			equal(t, brief(t, spans[i].Attributes), want+" "+id+" process process")
			equal(t, spans[i].SpanKind, trace.SpanKindConsumer)
			equal(t, spans[i].Parent.SpanID(), send.SpanContext.SpanID())
			equal(t, linkedIDs(spans[i]), idsOf(send))
		}
		equal(t, spans[0].Status, sdktrace.Status{Code: codes.Error, Description: errDown.Error()})
		equal(t, spans[1].Status, sdktrace.Status{})
		want := series{"_OTHER failed process": 1, "snoozed process": 1, "succeeded process": 1}
		equal(t, r.series("messaging.process.duration"), want)
		equal(t, r.series("leaseq.processed.messages"), want)
		equal(t, r.series("messaging.client.consumed.messages"), series{"receive": 3})
		equal(t, r.collect()["messaging.process.duration"].Data.(metricdata.Histogram[float64]).DataPoints[0].Sum, 60)
	})
}

func TestTheParentAndLinksOfAnAttempt(t *testing.T) {
	for _, c := range []struct {
		newTrace, fromSender bool
		parent               string
		links                []string
	}{
		{false, true, "sender", []string{"sender", "caller"}},
		{false, false, "caller", nil},
		{true, true, "none", []string{"sender", "caller"}},
		{true, false, "none", []string{"caller"}},
	} {
		r := newRig(t, newQueue[string](t, leaseq.Config{}), leaseqotel.Config{NewTrace: c.newTrace})
		sender, caller := r.request("acme"), r.request("other")
		m := message{Attributes: map[string]string{"traceparent": "malformed"}}
		if c.fromSender {
			m.Attributes["traceparent"] = traceparent(trace.SpanContextFromContext(sender))
		}
		ok(t, r.Middleware(succeed)(caller, m))

		names := map[trace.SpanID]string{spanID(sender): "sender", spanID(caller): "caller", {}: "none"}
		span := r.span("process mail")
		var links []string
		for _, id := range linkedIDs(span) {
			links = append(links, names[id])
		}
		equal(t, names[span.Parent.SpanID()], c.parent)
		equal(t, links, c.links)
	}
}

type namedError struct{ name string }

func (e *namedError) Error() string     { return e.name }
func (e *namedError) ErrorType() string { return e.name }

func explode(context.Context, message) error { panic("boom") }

func TestHowAHandlerFailsIsItsErrorType(t *testing.T) {
	untilDone := func(ctx context.Context, _ message) error {
		<-ctx.Done()
		return ctx.Err()
	}
	returns := func(err error) worker.Handler[string] { return func(context.Context, message) error { return err } }
	for _, c := range []struct {
		name, errorType string
		timeout         time.Duration
		handle          worker.Handler[string]
		lastError       string // its beginning
	}{
		{"a panic", "panic", 0, explode, "panic: boom"},
		{"Goexit", "goexit", 0, func(context.Context, message) error { runtime.Goexit(); return nil }, "the handler called runtime.Goexit"},
		{"an error that panics", "panic", 0, returns((*namedError)(nil)), "panic: runtime error"},
		{"an error that names its type", "quota", 0, returns(worker.Permanent(&namedError{"quota"})), "quota"},
		{"the worker's timeout", "timeout", time.Second, untilDone, "worker: handler timed out"},
		{"a policy's timeout", "timeout", 0, worker.WithPolicy(worker.Policy{Timeout: time.Second}, untilDone), "worker: handler timed out"},
		{"a shutdown", "shutdown", 0, untilDone, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, newQueue[string](t, leaseq.Config{MaxDequeueCount: 1}), leaseqotel.Config{})
				id := r.send(t.Context(), "m").ID
				r.work(worker.Config{Logger: quiet.Logger, Timeout: c.timeout}, c.handle)

				span := r.span("process mail")
				equal(t, span.Status.Code, codes.Error)
				equal(t, value(span.Attributes, "error.type"), c.errorType)
				equal(t, r.series("messaging.process.duration"), series{c.errorType + " failed process": 1})
				m, err := r.Get(t.Context(), id)
				ok(t, err)
				equal(t, m.LastError[:min(len(m.LastError), len(c.lastError))], c.lastError)
			})
		})
	}
}

func TestAHandlerThatLosesItsMessageSaysWhy(t *testing.T) {
	for errorType, takeAway := range map[string]func(context.Context, *rig[string], leaseq.ID) error{
		"message_cancelled": func(ctx context.Context, r *rig[string], id leaseq.ID) error { return r.Cancel(ctx, id) },
		"lease_lost":        func(ctx context.Context, r *rig[string], _ leaseq.ID) error { return r.Purge(ctx) },
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newMemoryRig(t)
			r.send(t.Context(), "m")
			r.work(quiet, func(ctx context.Context, m message) error {
				fails(t, takeAway(ctx, r, m.ID), nil)
				<-ctx.Done()
				return ctx.Err()
			})
			equal(t, r.series("leaseq.processed.messages"), series{errorType + " failed process": 1})
		})
	}
}

func TestAPanicKeepsItsStack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, newQueue[string](t, leaseq.Config{MaxDequeueCount: 1}), leaseqotel.Config{})
		r.send(t.Context(), "m")
		var log bytes.Buffer
		r.work(worker.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, explode)

		events := r.span("process mail").Events
		equal(t, len(events), 1)
		equal(t, events[0].Name+" "+value(events[0].Attributes, "exception.message"), "exception panic: boom")
		equal(t, strings.Contains(value(events[0].Attributes, "exception.stacktrace"), ".explode("), true)
		equal(t, strings.Contains(log.String(), ".explode("), true)
	})
}

func TestAnErrorsTextIsCutToValidUTF8(t *testing.T) {
	r := newMemoryRig(t)
	long := errors.New("\xff" + strings.Repeat("é", 5000))
	fails(t, r.Middleware(func(context.Context, message) error { return long })(t.Context(), message{}), long)
	equal(t, r.span("process mail").Status.Description, strings.Repeat("é", 2047))
}

func TestAFollowUpJoinsTheTraceAndDoesNotWaitForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, newQueue[string](t, leaseq.Config{MaxMessages: 1}), leaseqotel.Config{})
		r.send(r.request("acme"), "first")
		r.work(quiet, func(ctx context.Context, m message) (err error) {
			if equal(t, m.Attributes["baggage"], "tenant=acme"); m.Body == "first" {
				_, err = r.Send(ctx, "second")
			}
			return err
		})
		equal(t, r.spans("send mail", 2)[1].Parent.SpanID(), r.spans("process mail", 2)[0].SpanContext.SpanID())
	})
}

func TestABatchHasOneSpanAndAResultForEachMessage(t *testing.T) {
	batch := func(errs ...error) error { return &leaseq.BatchError{Errs: errs} }
	allFail := series{"_OTHER failed process": 3}
	for _, c := range []struct {
		name     string
		handle   func([]message) error
		whole    string
		want     series
		failures int
	}{
		{"nil", func([]message) error { return nil }, "succeeded", series{"succeeded process": 3}, 0},
		{"an error", func([]message) error { return errDown }, "_OTHER failed", allFail, 3},
		{"a panic", func([]message) error { panic("boom") }, "panic failed", series{"panic failed process": 3}, 3},
		{"no entry fails", func([]message) error { return batch(nil, nil, nil) }, "succeeded", series{"succeeded process": 3}, 0},
		{"a snooze", func([]message) error { return batch(nil, worker.Snooze(2*time.Hour), nil) }, "snoozed",
			series{"succeeded process": 2, "snoozed process": 1}, 0},
		{"one of each", func([]message) error {
			return fmt.Errorf("insert: %w", batch(worker.Snooze(2*time.Hour), errDown, nil))
		}, "_OTHER failed",
			series{"succeeded process": 1, "snoozed process": 1, "_OTHER failed process": 1}, 1},
		{"too few entries", func([]message) error { return batch(nil, nil) }, "_OTHER failed", allFail, 3},
		{"joined errors", func([]message) error { return errors.Join(errDown, batch(nil, nil, nil)) }, "_OTHER failed", allFail, 3},
		{"a reordered slice", func(ms []message) error { slices.Reverse(ms); return batch(nil, nil, errDown) }, "_OTHER failed", allFail, 3},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				q := newQueue[string](t, leaseq.Config{MaxDequeueCount: 1})
				r := newRig(t, q, leaseqotel.Config{})
				r.send(t.Context(), "a")
				r.send(t.Context(), "b")
				untraced, err := q.Send(t.Context(), "c")
				ok(t, err)
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				handle := r.BatchMiddleware(func(_ context.Context, ms []message) error { return c.handle(ms) })
				ok(t, worker.RunBatch(ctx, r.Queue, handle, worker.BatchConfig{Config: quiet}))

				span := r.span("process mail")
				equal(t, span.SpanKind, trace.SpanKindConsumer)
				equal(t, span.Parent.IsValid(), false)
				equal(t, linkedIDs(span), append(idsOf(r.spans("send mail", 2)...), trace.SpanID{}))
				equal(t, value(span.Links[2].Attributes, "messaging.message.id"), untraced.ID.String())
				equal(t, value(span.Attributes, "messaging.batch.message_count"), "3")
				equal(t, value(span.Attributes, "leaseq.batch.failed_count"), strconv.Itoa(c.failures))
				equal(t, span.Status.Code == codes.Error, c.failures > 0)
				equal(t, r.series("messaging.process.duration"), series{c.whole + " process": 1})
				equal(t, r.series("leaseq.processed.messages"), c.want)
				equal(t, q.Stats().Dead, c.failures) // the worker has read the result in the same way
			})
		})
	}
}

func TestNewTraceTakesABatchOutOfItsCallersTrace(t *testing.T) {
	r := newRig(t, newQueue[string](t, leaseq.Config{}), leaseqotel.Config{NewTrace: true})
	caller := r.request("acme")
	var inside trace.SpanID
	ok(t, r.BatchMiddleware(func(ctx context.Context, _ []message) error {
		inside = spanID(ctx)
		return nil
	})(caller, nil))
	span := r.span("process mail")
	equal(t, span.SpanContext.SpanID(), inside)
	equal(t, span.Parent.IsValid(), false)
	equal(t, linkedIDs(span), []trace.SpanID{spanID(caller)})
}

func TestKindsOfJobAreToldApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, newQueue[jobs.Job](t, leaseq.Config{}), leaseqotel.Config{})
		email, pdf := jobs.Kind[string]{Name: "email"}, jobs.Kind[string]{Name: "pdf", MaxAttempts: 2}
		var mux jobs.Mux
		email.Handle(&mux, succeed)
		pdf.Handle(&mux, func(context.Context, message) error { return errDown })
		_, err := email.Send(t.Context(), r.Queue, "a")
		ok(t, err)
		_, err = r.SendBatch(t.Context(), []leaseq.Outgoing[jobs.Job]{{Body: pdf.MustJob("b")}})
		ok(t, err)
		r.work(quiet, mux.Work)

		equal(t, value(r.spans("send mail", 2)[0].Attributes, "leaseq.job.kind"), "email")
		equal(t, value(r.span("create mail").Attributes, "leaseq.job.kind"), "pdf")
		equal(t, value(r.spans("process mail", 3)[0].Attributes, "leaseq.job.kind"), "email")
		equal(t, r.series("messaging.client.sent.messages"), series{"email send": 1, "pdf send": 1})
		equal(t, r.series("messaging.client.consumed.messages"), series{"email receive": 1, "pdf receive": 2})
		equal(t, r.series("messaging.process.duration"), series{"email succeeded process": 1, "_OTHER pdf failed process": 2})
	})
}

func TestTheNumberOfTimeSeriesIsBounded(t *testing.T) {
	r := newRig(t, newQueue[jobs.Job](t, leaseq.Config{}), leaseqotel.Config{})
	for _, kind := range []string{"", "\xff", strings.Repeat("k", 129)} {
		r.send(t.Context(), jobs.Job{Kind: kind})
	}
	equal(t, r.series("messaging.client.sent.messages"), series{"_OTHER send": 3})

	var group sync.WaitGroup
	for i := range 300 {
		group.Go(func() {
			_, _ = r.Send(t.Context(), jobs.Job{Kind: strconv.Itoa(i)})
			_ = r.Middleware(func(context.Context, leaseq.Message[jobs.Job]) error {
				return &namedError{strconv.Itoa(i)}
			})(t.Context(), leaseq.Message[jobs.Job]{})
		})
	}
	group.Wait()
	sent := r.series("messaging.client.sent.messages")
	equal(t, len(sent), 100+1)
	equal(t, sent["_OTHER send"], 3+200)
	equal(t, len(r.series("messaging.process.duration")), 20+1)
}
