package leaseq

import (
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
	if s.config.OnEvent != nil {
		s.announce(kind, seq, r)
	}
}

// announce keeps an event for OnEvent.
func (s *store[T]) announce(kind EventKind, seq uint64, r *record) {
	e := event{seq: seq, at: s.now, dequeues: r.dequeues, kind: uint8(kind)}
	if r.extras != nil {
		e.group, e.deadReason = r.extras.groupKey, r.extras.deadReason
	}
	s.events.add(e)
}

// eventList is a chain of chunks, so that a burst is never copied to make room.
type eventList struct{ first, last *eventChunk }

type eventChunk struct {
	events [128]event
	len    int
	next   *eventChunk
}

var eventChunks = sync.Pool{New: func() any { return new(eventChunk) }}

func (l *eventList) empty() bool { return l.first == nil }

func (l *eventList) add(e event) {
	if l.empty() {
		l.first = eventChunks.Get().(*eventChunk)
		l.last = l.first
	} else if l.last.len == len(l.last.events) {
		l.last.next = eventChunks.Get().(*eventChunk)
		l.last = l.last.next
	}
	l.last.events[l.last.len] = e
	l.last.len++
}

// announcement is the events of one critical section, to be told after it.
type announcement struct {
	events   eventList
	listener func(Event) // nil if Reconfigure has just removed it
	queueID  uint64
	origin   time.Time
}

func (a *announcement) tell() {
	for chunk := a.events.first; chunk != nil && a.listener != nil; {
		for i := range chunk.len {
			e := &chunk.events[i]
			a.listener(Event{
				Kind: EventKind(e.kind), ID: ID{handle{nonce: a.queueID, seq: e.seq}},
				Time: a.origin.Add(time.Duration(e.at)), DequeueCount: int(e.dequeues),
				Group: e.group, DeadReason: e.deadReason,
			})
		}
		told := chunk
		clear(told.events[:told.len])
		chunk, told.len, told.next = told.next, 0, nil
		eventChunks.Put(told)
	}
}
