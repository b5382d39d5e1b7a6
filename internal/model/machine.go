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
}

// Run takes a queue and the specification through the same random steps, in a
// synctest bubble, and compares them after each. Call it inside rapid.Check.
func Run(t *rapid.T, subject Subject) {
	rapid.SyncTest(t, func(t *rapid.T) {
		m := &machine{subject: subject, issued: map[string]bool{}}
		t.Cleanup(m.stop)
		m.now, m.cfg = time.Now(), m.drawConfig(t)
		m.open(t)
		t.Repeat(m.actions())
	})
}

// machine holds the queue and its specification side by side.
type machine struct {
	spec

	subject  Subject
	queue    *leaseq.Queue[string]
	started  []*call    // not yet seen to return
	sent     []*message // all there have been
	leases   []*lease   // all there have been
	issued   map[string]bool
	bodies   int
	listened bool          // OnEvent is set, for the whole run
	dropped  atomic.Uint64 // events that said so
}

func (m *machine) open(t *rapid.T) {
	q, err := m.subject.Open(m.cfg)
	if err != nil {
		t.Fatalf("open: %v", err)
	}
	m.queue = q
}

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
	if got, want := m.queue.Stats(), m.stats(); got != want {
		t.Fatalf("Stats:\n got %+v\nwant %+v", got, want)
	}
	synctest.Wait() // for the events of any catching up that Stats did
	if got, want := m.dropped.Load(), m.totals.Deleted+m.totals.Removed+m.totals.Expired; m.listened && got != want {
		t.Fatalf("OnEvent heard of %d messages going, want %d", got, want)
	}
	for state := leaseq.Active; state <= leaseq.Dead; state++ {
		got, want := slices.Collect(m.queue.Messages(state)), m.in(state)
		if len(got) != len(want) {
			t.Fatalf("%d messages are listed as %v, want %d", len(got), state, len(want))
		}
		for i, w := range want {
			listed := w.Message
			if state == leaseq.Inactive || state == leaseq.Delayed && w.visible.After(m.now) {
				listed.VisibleTime = w.visible
			} else if state == leaseq.Delayed && !got[i].VisibleTime.After(m.now) {
				listed.VisibleTime = got[i].VisibleTime // blocked, and some time in the past
			}
			sameMessage(t, got[i], listed)
		}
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
			m.learn(t, w.lease, leaseq.Lease{Receipt: sent.Receipt, NextVisibleTime: w.lease.NextVisibleTime})
		}
	}
	for i, d := range got.deliveries {
		w := want.entries[i]
		w.then.ID = w.message.ID
		sameMessage(t, d.Message, w.then)
		m.learn(t, w.lease, d.Lease)
	}
}

func (m *machine) learn(t *rapid.T, l *lease, got leaseq.Lease) {
	if !got.NextVisibleTime.Equal(l.NextVisibleTime) {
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
	if !errors.Is(got, want) {
		t.Fatalf("the error is %v, want %v", got, want)
	}
}

func sameMessage(t *rapid.T, got, want leaseq.Message[string]) {
	t.Helper()
	for _, m := range []*leaseq.Message[string]{&got, &want} {
		m.EnqueueTime, m.FirstDequeueTime, m.VisibleTime = m.EnqueueTime.UTC(), m.FirstDequeueTime.UTC(), m.VisibleTime.UTC()
		if strings.Contains(m.DeadReason, lapsedReason) {
			m.DeadReason = lapsedReason
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("message:\n got %+v\nwant %+v", got, want)
	}
}
