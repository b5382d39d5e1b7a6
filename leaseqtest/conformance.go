package leaseqtest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
)

// A Subject is a queue for [Conformance] or [WorkQueueConformance] to test.
type Subject struct {
	// Queue is empty. Apart from what a work-queue rule asks for, it has the default settings:
	// no delay, no polling wait, a visibility timeout of 30 s and the default limits.
	Queue leaseq.Interface[string]

	// Advance moves the queue's clock forward. It is a mock's Add, or [time.Sleep] for real time.
	Advance func(time.Duration)

	// Slack is how early or late a timed change, such as the end of a lease, may be seen.
	// In real time it must cover several round trips to the queue; 1 s suits a remote service.
	// The default, 0, suits a mock clock, and checks times to the millisecond.
	Slack time.Duration

	// BestEffortOrder skips the rule of [Conformance] on priority and send order.
	BestEffortOrder bool
}

// Conformance tests that a queue keeps the contract of [leaseq.Interface]. Each rule is
// a subtest that is named for what it requires, and calls open for a new [Subject].
// To run the rules in parallel, open calls t.Parallel.
//
// The rules stay within what the hosted service documents. They use durations in whole
// seconds and timestamps in milliseconds, let a visibility of 0 last 1 s, and expect no
// receipts from SendBatch. The rules for groups, dedup keys, coalesce keys, [leaseq.Releaser]
// and [leaseq.DeadLetterer] are skipped if the queue lacks the method or returns
// [errors.ErrUnsupported]. A queue on a mock clock must report it through [leaseq.Configured].
func Conformance(t *testing.T, open func(t *testing.T) Subject) {
	t.Helper()
	for _, r := range contract {
		t.Run(r.name, func(t *testing.T) { r.check(newTrial(t, open(t))) })
	}
}

// A trial is one run of one rule. Its methods stop the test at the first unexpected result.
type trial struct {
	testing.TB
	Subject
	ctx    context.Context
	cancel context.CancelFunc

	// span is the length of the rule's leases and delays. It is a whole number
	// of seconds, and half of it is longer than the slack.
	span time.Duration
}

type delivery = leaseq.Delivery[string]

func newTrial(t testing.TB, s Subject) *trial {
	t.Helper()
	if s.Queue == nil || s.Advance == nil || s.Slack < 0 {
		t.Fatal("leaseqtest: a Subject needs a Queue, an Advance and a Slack of 0 or more")
	}
	span := 2*time.Second + 4*(s.Slack+time.Second-1).Truncate(time.Second)
	ctx, cancel := context.WithTimeout(t.Context(), 3*waitLimit+5*span)
	t.Cleanup(cancel)
	return &trial{TB: t, Subject: s, ctx: ctx, cancel: cancel, span: span}
}

func (t *trial) ok(what string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}

func (t *trial) fails(what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("%s: the error is %v, want %v", what, err, want)
	}
}

func equal[V comparable](t testing.TB, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %s, want %s", what, quote(got), quote(want))
	}
}

// tolerance is the slack, but at least the resolution of the hosted service's timestamps.
func (t *trial) tolerance() time.Duration { return max(t.Slack, time.Millisecond) }

func (t *trial) near(what string, got, want time.Time) {
	t.Helper()
	if got.Sub(want).Abs() > t.tolerance() {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func (t *trial) send(body string, opts ...leaseq.SendOption) leaseq.Sent {
	t.Helper()
	sent, err := t.Queue.Send(t.ctx, body, opts...)
	t.ok("Send", err)
	return sent
}

// shortWait is the option for receiving a message that should be there already.
func (t *trial) shortWait() leaseq.ReceiveOption { return leaseq.WithWait(2 * t.Slack) }

// receive leases a message for one span.
func (t *trial) receive() delivery {
	t.Helper()
	d, err := t.Queue.Receive(t.ctx, t.shortWait(), leaseq.WithVisibility(t.span))
	t.ok("Receive", err)
	return d
}

// lease sends a message and receives it.
func (t *trial) lease(body string) delivery {
	t.Helper()
	t.send(body)
	return t.receive()
}

func (t *trial) expectNothing(when string) {
	t.Helper()
	d, err := t.Queue.Receive(t.ctx, leaseq.WithWait(0))
	if err == nil {
		t.Fatalf("%s, Receive gave %s, want %v", when, quote(d.Body), leaseq.ErrEmpty)
	}
	t.fails("Receive "+when, err, leaseq.ErrEmpty)
}

// pass advances the clock by d and the slack, so that whatever was due within d has happened.
func (t *trial) pass(d time.Duration) { t.Advance(d + t.Slack) }

// receiveAfter expects a message to stay hidden for d and no longer, and receives it.
func (t *trial) receiveAfter(d time.Duration) delivery {
	t.Helper()
	t.Advance(d - t.tolerance())
	t.expectNothing("just before the deadline")
	t.pass(t.tolerance())
	return t.receive()
}

func (t *trial) expectRefused(what string, r leaseq.Receipt, want error) {
	t.Helper()
	_, err := t.Queue.ChangeVisibility(t.ctx, r, t.span)
	t.fails("ChangeVisibility with "+what, err, want)
	t.fails("Delete with "+what, t.Queue.Delete(t.ctx, r), want)
}

// now returns the time on the queue's clock. A remote client has no clock in its
// Config, and counts from the real time whatever its server's clock shows.
func (t *trial) now() time.Time {
	if q, ok := t.Queue.(leaseq.Configured); ok && q.Config().Clock != nil {
		return q.Config().Clock.Now()
	}
	return time.Now()
}

// A blockedCall is a call to the queue that runs on another goroutine.
type blockedCall struct {
	method string
	done   chan struct{}
	id     leaseq.ID // of the message that the call sent or received, if any
	err    error
}

// blockCheck is how long, in real time, a call is watched to see that it blocks.
const blockCheck = 10 * time.Millisecond

func (c *blockedCall) endsWithin(d time.Duration) bool {
	select {
	case <-c.done:
		return true
	case <-time.After(d):
		return false
	}
}

// block starts a call, and expects it not to return by itself. The interface cannot
// tell whether the call has reached the queue yet, so a rule must hold either way.
func (t *trial) block(method string, call func() (leaseq.ID, error)) *blockedCall {
	t.Helper()
	c := &blockedCall{method: method, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.id, c.err = call()
	}()
	t.Cleanup(func() { // the call must return before the queue is closed
		t.cancel()
		c.endsWithin(waitLimit)
	})
	if c.endsWithin(blockCheck) {
		t.Fatalf("%s did not block: it returned with the error %v", method, c.err)
	}
	return c
}

func (t *trial) blockReceive(ctx context.Context, opts ...leaseq.ReceiveOption) *blockedCall {
	t.Helper()
	return t.block("Receive", func() (leaseq.ID, error) {
		d, err := t.Queue.Receive(ctx, opts...)
		return d.ID, err
	})
}

// await waits for a blocked call to return, and returns its error.
func (t *trial) await(c *blockedCall) error {
	t.Helper()
	if !c.endsWithin(waitLimit) {
		t.Fatalf("%s is still blocked after %v", c.method, waitLimit)
	}
	return c.err
}

// expectWoken expects a blocked Receive to return the message want.
func (t *trial) expectWoken(c *blockedCall, want leaseq.ID) {
	t.Helper()
	t.ok("the blocked Receive", t.await(c))
	equal(t, "the ID", c.id, want)
}

// needs skips the rule if err says that the queue does not support the method. Any other error fails it.
func (t *trial) needs(method string, err error) {
	t.Helper()
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip("the queue does not support " + method)
	}
	t.ok(method, err)
}

// optional returns the queue as the interface I, or skips the rule if it does not implement that.
func optional[I any](t *trial, method string) I {
	t.Helper()
	q, ok := t.Queue.(I)
	if !ok {
		t.needs(method, errors.ErrUnsupported)
	}
	return q
}
