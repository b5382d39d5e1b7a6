package leaseq

import (
	"slices"
	"sync"
	"time"
)

// Event is one thing that happened to one message. See [Config.OnEvent].
type Event struct {
	Kind         EventKind
	ID           ID
	Time         time.Time // when it happened, on the queue's clock
	DequeueCount int
	Group        string
	DeadReason   string // set while the message is Dead
}

// EventKind says what happened to a message.
type EventKind int

// The kinds of event.
const (
	EventSent              EventKind = iota // stored by a send
	EventDuplicate                          // a send repeated its dedup key; only ID and Time are set
	EventDue                                // Active, because its delay ended or its turn came
	EventReceived                           // leased
	EventVisibilityChanged                  // given a new deadline by ChangeVisibility
	EventLapsed                             // its lease ran out; EventDead follows if that was its last
	EventReleased                           // handed back by Release
	EventDeleted                            // deleted with a receipt
	EventDead                               // given up on
	EventRedriven                           // Dead no longer
	EventRescheduled                        // moved by Reschedule, or put behind a redriven message of its group
	EventRemoved                            // dropped by Remove or Purge
	EventExpired                            // dropped by Retention

	eventKinds = iota
)

// String returns a lower-case name that suits a metric's label.
func (k EventKind) String() string {
	return nameOf(int(k), "EventKind", "sent", "duplicate", "due", "received", "visibility_changed", "lapsed",
		"released", "deleted", "dead", "redriven", "rescheduled", "removed", "expired")
}

// event is an Event in the store's terms.
type event struct {
	seq               uint64
	at                instant
	dequeues          int32
	kind              uint8
	group, deadReason string
}

// report counts a transition, and notes it for whoever listens.
func (s *store[T]) report(kind EventKind, seq uint64, r *record) {
	s.totals[kind]++
	if s.listened {
		s.note(kind, seq, r)
	}
}

func (s *store[T]) note(kind EventKind, seq uint64, r *record) {
	s.changes.note(kind, seq)
	if s.config.OnEvent == nil {
		return
	}
	s.reserveEvents(1)
	e := event{seq: seq, at: s.now, dequeues: r.dequeues, kind: uint8(kind)}
	if r.extras != nil {
		e.group, e.deadReason = r.extras.groupKey, r.extras.deadReason
	}
	*s.events = append(*s.events, e)
}

func (s *store[T]) reserveEvents(n int) {
	if s.events == nil {
		s.events = eventBuffers.Get().(*[]event)
	}
	*s.events = slices.Grow(*s.events, n)
}

var eventBuffers = sync.Pool{New: func() any { return new([]event) }}

// A buffer that a burst grew past this is left to the collector.
const maxPooledEvents = 1024

// announcement is the events of one critical section, to be told after it.
type announcement struct {
	events   *[]event // nil if there are none
	listener func(Event)
	queueID  uint64
	origin   time.Time
}

func (a *announcement) tell() {
	if a.events == nil {
		return
	}
	events := *a.events
	for i := 0; i < len(events) && a.listener != nil; i++ {
		e := &events[i]
		a.listener(Event{
			Kind: EventKind(e.kind), ID: ID{handle{nonce: a.queueID, seq: e.seq}},
			Time: a.origin.Add(time.Duration(e.at)), DequeueCount: int(e.dequeues),
			Group: e.group, DeadReason: e.deadReason,
		})
	}
	if cap(events) <= maxPooledEvents {
		clear(events)
		*a.events = events[:0]
		eventBuffers.Put(a.events)
	}
}
