package model

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"pgregory.net/rapid"

	"github.com/leaseq/leaseq"
)

// Queue is the methods that every kind of queue has.
type Queue interface {
	leaseq.Interface[string]
	leaseq.Releaser
	leaseq.Retrier
	leaseq.DeadLetterer
	leaseq.DeleteReceiver[string]
	leaseq.Admin[string]
	Drain(ctx context.Context) error
	WaitEmpty(ctx context.Context) error
}

// A driver does the things that differ between an embedded queue and a shared one.
type driver interface {
	// open sets the machine's queue.
	open(t *rapid.T)
	// close ends the use of the queue.
	close() error
	// forget drops from the specification whatever does not survive a close.
	forget()
	// reconfigure gives the queue the machine's Config.
	reconfigure() error
	// launch makes the call c, which has begun in the specification. Its result goes to c.got.
	launch(c *call, run func(context.Context) result)
	// wait returns when every call has either returned or blocked.
	wait()
	// sleep lets d go by on the queue's clock.
	sleep(d time.Duration)
	// inspect compares the queue's contents with the specification, between two steps.
	inspect(t *rapid.T)
}

// machine holds the queue and its specification side by side.
type machine struct {
	spec
	durations

	driver     driver
	sequential bool // no send or receive blocks
	durable    bool // a reopened queue has its messages
	queue      Queue
	started    []*call    // not yet seen to return
	sent       []*message // all there have been
	leases     []*lease   // all there have been
	issued     map[string]bool
	bodies     int
	wallOffset atomic.Int64 // how far the wall clock is ahead of the monotonic one, in nanoseconds
}

// run takes random steps, from among the actions. The queue's clock shows now, and counts in ticks.
func (m *machine) run(t *rapid.T, now time.Time, tick time.Duration, actions map[string]func(*rapid.T)) {
	t.Cleanup(m.stop)
	m.now, m.durations, m.issued = now, newDurations(tick), map[string]bool{}
	m.cfg = m.drawConfig(t)
	m.driver.open(t)
	t.Repeat(actions)
}

// onWall returns what the wall clock shows at t.
func (m *machine) onWall(t time.Time) time.Time { return t.Add(time.Duration(m.wallOffset.Load())) }

func (m *machine) stop() {
	for _, c := range m.started {
		c.cancel()
	}
	if m.queue != nil {
		_ = m.driver.close()
	}
}

// start makes a call that may block.
func (m *machine) start(c *call, run func(context.Context) result) {
	c.got = make(chan result, 1)
	m.started = append(m.started, c)
	m.begin(c)
	m.driver.launch(c, run)
}

// check runs after every step. It looks at blocked calls before it calls the queue,
// since any call would make up for a wake-up that was missed.
func (m *machine) check(t *rapid.T) {
	m.settle()
	m.collect(t)
	m.driver.inspect(t)
}

func (m *machine) sameStats(t *rapid.T, got leaseq.Stats) {
	t.Helper()
	if want := m.stats(); got != want {
		t.Fatalf("Stats:\n got %+v\nwant %+v", got, want)
	}
}

// collect compares the calls that have returned with those that should have.
// It first learns the IDs of new messages, since any of the calls may return them.
func (m *machine) collect(t *rapid.T) {
	m.driver.wait()
	finished := slices.DeleteFunc(slices.Clone(m.started), func(c *call) bool { return c.want == nil && len(c.got) == 0 })
	results := make([]result, len(finished))
	for i, c := range finished {
		if len(c.got) == 0 {
			t.Fatalf("a call is still blocked, want %+v", *c.want)
		}
		if results[i] = <-c.got; c.want == nil {
			t.Fatalf("a call that should be blocked returned %+v", results[i])
		}
		c.cancel()
		m.learnIDs(t, results[i], c.want)
	}
	for i, c := range finished {
		m.compare(t, results[i], c.want)
	}
	m.started = slices.DeleteFunc(m.started, func(c *call) bool { return c.want != nil })
}

// learnIDs also checks how and when the call ended.
func (m *machine) learnIDs(t *rapid.T, got result, want *outcome) {
	sameError(t, got.err, want.err)
	if !got.at.Equal(want.at) || len(got.sent)+len(got.deliveries) != len(want.entries) {
		t.Fatalf("a call returned %+v, want %+v", got, *want)
	}
	for i, sent := range got.sent {
		if w := want.entries[i]; !w.duplicate {
			m.requireFresh(t, sent.ID.String())
			w.message.ID = sent.ID
			m.sent = append(m.sent, w.message)
		}
	}
}

func (m *machine) compare(t *rapid.T, got result, want *outcome) {
	for i, sent := range got.sent {
		w := want.entries[i]
		if sent.ID != w.message.ID || sent.Duplicate != w.duplicate || sent.Receipt.IsZero() != (w.lease == nil) {
			t.Fatalf("Sent is %+v, want %+v", sent, w)
		}
		if w.lease != nil {
			m.learn(t, w.lease, leaseq.Lease{Receipt: sent.Receipt, NextVisibleTime: m.onWall(w.lease.NextVisibleTime)})
		}
	}
	for i, d := range got.deliveries {
		w := want.entries[i]
		w.then.ID = w.message.ID
		m.sameMessage(t, d.Message, w.then)
		m.learn(t, w.lease, d.Lease)
	}
}

func (m *machine) learn(t *rapid.T, l *lease, got leaseq.Lease) {
	if !got.NextVisibleTime.Equal(m.onWall(l.NextVisibleTime)) {
		t.Fatalf("NextVisibleTime is %v, want %v", got.NextVisibleTime, l.NextVisibleTime)
	}
	m.requireFresh(t, got.Receipt.String())
	l.Receipt = got.Receipt
	m.leases = append(m.leases, l)
}

func (m *machine) requireFresh(t *rapid.T, text string) {
	if text == "" || m.issued[text] {
		t.Fatalf("the ID or receipt %q is not new", text)
	}
	m.issued[text] = true
}

func sameError(t *rapid.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) || errors.Is(got, leaseq.ErrCancelled) != errors.Is(want, leaseq.ErrCancelled) {
		t.Fatalf("the error is %v, want %v", got, want)
	}
}

// sameListing compares what Messages, List or Get gave with the messages that they should have.
func (m *machine) sameListing(t *rapid.T, got []leaseq.Message[string], want []*message) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%d messages are listed, want %d", len(got), len(want))
	}
	for i, w := range want {
		listed := w.Message
		listed.Blocked, listed.Retrying = w.blocked, w.State == leaseq.Delayed && w.retrying && !w.blocked
		if w.State == leaseq.Inactive || w.State == leaseq.Delayed && w.visible.After(m.now) {
			listed.VisibleTime = m.onWall(w.visible)
		} else if w.State == leaseq.Delayed && !got[i].VisibleTime.After(m.onWall(m.now)) {
			listed.VisibleTime = got[i].VisibleTime // it is blocked, and any time in the past will do
		}
		m.sameMessage(t, got[i], listed)
	}
}

func (m *machine) sameMessage(t *rapid.T, got, want leaseq.Message[string]) {
	t.Helper()
	want.EnqueueTime, want.FirstDequeueTime = m.onWall(want.EnqueueTime), m.onWall(want.FirstDequeueTime)
	for _, m := range []*leaseq.Message[string]{&got, &want} {
		m.EnqueueTime, m.FirstDequeueTime, m.VisibleTime = m.EnqueueTime.UTC(), m.FirstDequeueTime.UTC(), m.VisibleTime.UTC()
		if strings.Contains(m.DeadReason, lapsedDeadReason) {
			m.DeadReason = lapsedDeadReason
		}
		if strings.Contains(m.LastError, lapsedError) {
			m.LastError = lapsedError
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("message:\n got %+v\nwant %+v", got, want)
	}
}
