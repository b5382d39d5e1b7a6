package model

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/leaseq/leaseq"
)

// Subject is the kind of queue under test.
type Subject struct {
	// Open returns a queue. Within one Run, a durable subject opens the same one again.
	Open    func(cfg leaseq.Config) (*leaseq.Queue[string], error)
	Durable bool
	// Sequential leaves out calls that block, and Close.
	Sequential bool
	// Check, if set, inspects the queue's insides after each step.
	Check func(q *leaseq.Queue[string]) error
	// Then, if set, is given the queue after the last step, still inside the bubble.
	// The steps are then checked less closely, to save time.
	Then func(t *rapid.T, q *leaseq.Queue[string])
}

// Run takes a queue and the specification through the same random steps, in a
// synctest bubble, and compares them after each. Call it inside rapid.Check.
func Run(t *rapid.T, subject Subject) {
	rapid.SyncTest(t, func(t *rapid.T) {
		m := &machine{subject: subject, issued: map[string]bool{}}
		t.Cleanup(m.stop)
		m.now, m.cfg, m.steppable = time.Now(), m.drawConfig(t), rapid.Bool().Draw(t, "a steppable wall clock")
		m.open(t)
		t.Repeat(m.actions())
		if subject.Then != nil {
			subject.Then(t, m.queue)
		}
	})
}

// machine holds the queue and its specification side by side.
type machine struct {
	spec

	subject    Subject
	queue      *leaseq.Queue[string]
	started    []*call    // not yet seen to return
	sent       []*message // all there have been
	leases     []*lease   // all there have been
	issued     map[string]bool
	bodies     int
	listened   bool          // OnEvent is set, for the whole run
	dropped    atomic.Uint64 // events for a message that has gone
	steppable  bool
	wallOffset atomic.Int64 // how far the wall clock is ahead of the monotonic one, in nanoseconds
}

func (m *machine) open(t *rapid.T) {
	cfg := m.cfg
	if m.steppable {
		cfg.Clock = newSteppedClock(&m.wallOffset)
	}
	q, err := m.subject.Open(cfg)
	if err != nil {
		t.Fatalf("open: %v", err)
	}
	m.queue = q
}

// onWall returns what the wall clock shows at t.
func (m *machine) onWall(t time.Time) time.Time { return t.Add(time.Duration(m.wallOffset.Load())) }

func (m *machine) stop() {
	for _, c := range m.started {
		c.cancel()
	}
	if m.queue != nil {
		_ = m.queue.Close()
	}
}

// start makes a call that may block, on a goroutine of its own.
func (m *machine) start(c *call, run func(context.Context) result) {
	var ctx context.Context
	ctx, c.cancel = context.WithCancel(context.Background())
	c.got = make(chan result, 1)
	m.started = append(m.started, c)
	m.begin(c)
	go func() {
		r := run(ctx)
		r.at = time.Now()
		c.got <- r
	}()
	synctest.Wait()
}

// check runs after every step. It looks at blocked calls before it calls the queue,
// since any call would make up for a wake-up that was missed.
func (m *machine) check(t *rapid.T) {
	m.settle()
	m.collect(t)
	if m.subject.Then != nil {
		return // the history only sets the scene
	}
	if got, want := m.queue.Stats(), m.stats(); got != want {
		t.Fatalf("Stats:\n got %+v\nwant %+v", got, want)
	}
	synctest.Wait() // for the events of any catching up that Stats did
	if got, want := m.dropped.Load(), m.totals.Deleted+m.totals.Removed+m.totals.Expired; m.listened && got != want {
		t.Fatalf("OnEvent heard of %d messages going, want %d", got, want)
	}
	for state := leaseq.Active; state <= leaseq.Dead; state++ {
		m.sameListing(t, slices.Collect(m.queue.Messages(state)), m.in(state))
	}
	if m.subject.Check != nil {
		if err := m.subject.Check(m.queue); err != nil {
			t.Fatalf("invariant: %v", err)
		}
	}
}

// collect compares the calls that have returned with those that should have.
// Sends go first, because they tell the IDs.
func (m *machine) collect(t *rapid.T) {
	synctest.Wait()
	finished := slices.DeleteFunc(slices.Clone(m.started), func(c *call) bool { return c.want == nil && len(c.got) == 0 })
	slices.SortStableFunc(finished, func(a, b *call) int { return int(a.kind - b.kind) })
	for _, c := range finished {
		if len(c.got) == 0 {
			t.Fatalf("a call is still blocked, want %+v", *c.want)
		}
		got := <-c.got
		if c.want == nil {
			t.Fatalf("a call that should be blocked returned %+v", got)
		}
		c.cancel()
		m.compare(t, got, c.want)
	}
	m.started = slices.DeleteFunc(m.started, func(c *call) bool { return c.want != nil })
}

func (m *machine) compare(t *rapid.T, got result, want *outcome) {
	sameError(t, got.err, want.err)
	if !got.at.Equal(want.at) || len(got.sent)+len(got.deliveries) != len(want.entries) {
		t.Fatalf("a call returned %+v, want %+v", got, *want)
	}
	for i, sent := range got.sent {
		w := want.entries[i]
		if !w.duplicate {
			m.requireFresh(t, sent.ID.String())
			w.message.ID = sent.ID
			m.sent = append(m.sent, w.message)
		}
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
