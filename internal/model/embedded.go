package model

import (
	"context"
	"slices"
	"sync/atomic"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/leaseq/leaseq"
)

// Subject is a kind of embedded queue.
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

// Run takes an embedded queue and the specification through the same random steps, in a
// synctest bubble, and compares them after each. Call it inside rapid.Check.
func Run(t *rapid.T, subject Subject) {
	rapid.SyncTest(t, func(t *rapid.T) {
		m := &machine{sequential: subject.Sequential, durable: subject.Durable}
		e := &embedded{m: m, subject: subject}
		e.listened, e.steppable = rapid.Bool().Draw(t, "OnEvent"), rapid.Bool().Draw(t, "a steppable wall clock")
		actions := m.actions()
		actions["step"] = e.stepWallClock
		if !subject.Sequential {
			actions["cancel"], actions["drain"] = m.cancel, m.drain
		}
		m.driver = e
		m.run(t, time.Now(), time.Nanosecond, actions)
		if subject.Then != nil {
			subject.Then(t, e.queue)
		}
	})
}

// embedded is the driver for a queue in a synctest bubble.
type embedded struct {
	m         *machine
	subject   Subject
	queue     *leaseq.Queue[string]
	listened  bool          // OnEvent is set
	dropped   atomic.Uint64 // events for a message that has gone
	steppable bool
}

func (e *embedded) config() leaseq.Config {
	cfg := e.m.cfg
	if e.listened {
		cfg.OnEvent = func(event leaseq.Event) {
			if event.Kind == leaseq.EventDeleted || event.Kind == leaseq.EventRemoved || event.Kind == leaseq.EventExpired {
				e.dropped.Add(1)
			}
		}
	}
	return cfg
}

func (e *embedded) open(t *rapid.T) {
	cfg := e.config()
	if e.steppable {
		cfg.Clock = newSteppedClock(&e.m.wallOffset)
	}
	q, err := e.subject.Open(cfg)
	if err != nil {
		t.Fatalf("open: %v", err)
	}
	e.queue, e.m.queue = q, q
}

func (e *embedded) close() error { return e.queue.Close() }

func (e *embedded) forget() {
	m := e.m
	if !m.durable {
		m.spec, m.sent = spec{cfg: m.cfg, now: m.now}, nil
		e.dropped.Store(0)
	}
	m.followUps = int(m.totals.Received)
	for _, msg := range m.messages {
		msg.suspectSnoozes = 0
	}
}

func (e *embedded) reconfigure() error { return e.queue.Reconfigure(e.config()) }

// launch gives the call a goroutine of its own.
func (e *embedded) launch(c *call, run func(context.Context) result) {
	var ctx context.Context
	ctx, c.cancel = context.WithCancel(context.Background())
	go func() {
		r := run(ctx)
		r.at = time.Now()
		c.got <- r
	}()
	synctest.Wait()
}

func (e *embedded) wait() { synctest.Wait() }

func (e *embedded) sleep(d time.Duration) { time.Sleep(d) }

func (e *embedded) inspect(t *rapid.T) {
	if e.subject.Then != nil {
		return // the history only sets the scene
	}
	m := e.m
	m.sameStats(t, e.queue.Stats())
	synctest.Wait() // for the events of any catching up that Stats did
	if got, want := e.dropped.Load(), m.totals.Deleted+m.totals.Removed+m.totals.Expired; e.listened && got != want {
		t.Fatalf("OnEvent heard of %d messages going, want %d", got, want)
	}
	for state := leaseq.Active; state <= leaseq.Dead; state++ {
		m.sameListing(t, slices.Collect(e.queue.Messages(state)), m.in(state))
	}
	if e.subject.Check != nil {
		if err := e.subject.Check(e.queue); err != nil {
			t.Fatalf("invariant: %v", err)
		}
	}
}

func (e *embedded) stepWallClock(t *rapid.T) {
	if !e.steppable {
		t.Skip()
	}
	m := e.m
	step := rapid.SampledFrom([]time.Duration{time.Second, -time.Second, time.Hour, -time.Hour}).Draw(t, "step")
	e.queue.Stats() // a time of day has come only once the queue has seen it come
	synctest.Wait()
	m.wallOffset.Add(int64(step))
	for _, msg := range m.messages {
		if msg.timeOfDay {
			msg.visible = msg.visible.Add(-step)
		}
	}
	for _, c := range m.blocked(sending) {
		for _, d := range c.batch {
			if d.at != nil {
				*d.at = d.at.Add(-step)
			}
		}
	}
	// A call that names a time of day makes the queue notice at once.
	sameError(t, m.queue.Reschedule(context.Background(), leaseq.ID{}, m.onWall(m.now).Add(1)), leaseq.ErrNotFound)
}
