package leaseq

import (
	"fmt"
	"log"
	"runtime/debug"
	"sync"
	"time"

	"github.com/leaseq/leaseq/internal/rules"
)

// Event is one thing that happened to one message. See [Config.OnEvent].
type Event struct {
	Kind         EventKind
	ID           ID
	Time         time.Time // when it happened, on the queue's clock
	DequeueCount int
	Group        string
	LastError    string // as in [Message]
	DeadReason   string // set for EventDead
}

// EventKind says what happened to a message.
type EventKind int

// The kinds of event.
const (
	EventSent              EventKind = iota // a send stored it
	EventDuplicate                          // a send repeated its dedup key or coalesce key; only ID and Time are set
	EventDue                                // it is Active, because its delay ended or its group got to it
	EventReceived                           // it was leased
	EventVisibilityChanged                  // ChangeVisibility gave it a new deadline
	EventLapsed                             // its lease ran out; EventDead follows if that was its last
	EventReleased                           // Release handed it back
	EventDeleted                            // Delete removed it
	EventDead                               // it was given up on
	EventRedriven                           // it is no longer Dead
	EventRescheduled                        // Reschedule moved it, or it was put behind a redriven message of its group
	EventRemoved                            // Remove, Cancel or Purge dropped it
	EventExpired                            // Retention dropped it
	EventRetried                            // Retry ended an attempt, and it has more left
	EventSnoozed                            // Snooze put it off

	eventKinds = iota
)

// String returns a lower-case name that suits a metric's label.
func (k EventKind) String() string {
	return nameOf(int(k), "EventKind", "sent", "duplicate", "due", "received", "visibility_changed", "lapsed",
		"released", "deleted", "dead", "redriven", "rescheduled", "removed", "expired", "retried", "snoozed")
}

// Totals counts the events of a queue's whole life. [EventKind] says what each one means.
type Totals struct {
	Sent, Duplicates, Received, Lapsed, Released      uint64
	Deleted, DeadLettered, Redriven, Removed, Expired uint64
	Retried, Snoozed                                  uint64
}

// byKind returns the counter for each kind of event that has one.
func (t *Totals) byKind() [eventKinds]*uint64 {
	return [eventKinds]*uint64{
		EventSent: &t.Sent, EventDuplicate: &t.Duplicates, EventReceived: &t.Received,
		EventLapsed: &t.Lapsed, EventReleased: &t.Released, EventDeleted: &t.Deleted,
		EventDead: &t.DeadLettered, EventRedriven: &t.Redriven, EventRemoved: &t.Removed,
		EventExpired: &t.Expired, EventRetried: &t.Retried, EventSnoozed: &t.Snoozed,
	}
}

func (s *store[T]) readTotals() (t Totals) {
	for kind, counter := range t.byKind() {
		if counter != nil {
			*counter = s.totals[kind]
		}
	}
	return t
}

func (s *store[T]) setTotals(t Totals) {
	for kind, counter := range t.byKind() {
		if counter != nil {
			s.totals[kind] = *counter
		}
	}
}

// emitDuplicate is emit for a send that stored nothing. The message seq may be gone.
func (s *store[T]) emitDuplicate(seq uint64) { s.emit(EventDuplicate, ref{seq, &metadata{}}) }

// publish passes a transition on to the change log and to OnEvent.
func (s *store[T]) publish(kind EventKind, m ref) {
	switch kind {
	case EventDue, EventLapsed: // the next Open can work these out from the stored deadline
	case EventDuplicate: // it changes a total, and its caller must wait until the original is on disk
		s.changes.TouchHeader()
	default:
		s.changes.Touch(m.seq)
	}
	if s.policy.buffersEvents {
		s.bufferEvent(kind, m)
	}
}

func (s *store[T]) bufferEvent(kind EventKind, m ref) {
	e := event{seq: m.seq, at: s.now, dequeues: m.dequeues, kind: uint8(kind), timed: s.pending.timed, lapsed: m.lapsed}
	if m.extras != nil {
		e.group, e.reason = m.extras.groupKey, m.extras.reason
	}
	s.pending.add(&e)
}

// markEventsTimed says whether the events that follow are brought about by time, and not by the current call.
func (s *store[T]) markEventsTimed(timed bool) { s.pending.timed = timed }

// hasUnflushedWork reports whether there are events to dispatch, or changes that nobody will commit.
func (s *store[T]) hasUnflushedWork() bool { return s.pending.first != nil || s.changes.Dirty() }

func (s *store[T]) takeEvents() (events eventList) {
	events, s.pending = s.pending, eventList{}
	return events
}

// event is an Event in the store's terms.
type event struct {
	seq           uint64
	at            instant
	group, reason string
	dequeues      int32
	kind          uint8
	lapsed        bool
	timed         bool // see markEventsTimed
}

// eventList is a chain of chunks, so that a burst of events is never copied to make room.
type eventList struct {
	first, last *eventChunk
	timed       bool // see markEventsTimed
}

type eventChunk struct {
	events [128]event
	len    int
	next   *eventChunk
}

var eventChunks = sync.Pool{New: func() any { return new(eventChunk) }}

func (l *eventList) add(e *event) {
	if l.first == nil {
		l.first = eventChunks.Get().(*eventChunk)
		l.last = l.first
	} else if l.last.len == len(l.last.events) {
		l.last.next = eventChunks.Get().(*eventChunk)
		l.last = l.last.next
	}
	l.last.events[l.last.len] = *e
	l.last.len++
}

// consume calls f for each event, and recycles the chunks.
func (l *eventList) consume(f func(*event)) {
	for l.first != nil {
		chunk := l.first
		for i := range chunk.len {
			f(&chunk.events[i])
		}
		clear(chunk.events[:chunk.len])
		l.first, chunk.len, chunk.next = chunk.next, 0, nil
		eventChunks.Put(chunk)
	}
}

// dispatcher hands the events of one critical section to OnEvent, after that section.
type dispatcher struct {
	events  eventList
	onEvent func(Event)
	queueID uint64
	origin  time.Time
}

// timedEventBudget is the real time that a call spends on events that it did not cause.
// Any number of messages can come due at once, and the call that happens to notice must
// not miss its deadline or lose its lease for that.
const timedEventBudget = 5 * time.Millisecond

// dispatch runs OnEvent for each event. It leaves the timed events that are over budget to a new goroutine.
func (d *dispatcher) dispatch() {
	if d.events.first == nil {
		return
	}
	var start time.Time
	var postponed eventList
	d.events.consume(func(e *event) {
		if e.timed && start.IsZero() {
			start = time.Now()
		} else if e.timed && (postponed.first != nil || time.Since(start) > timedEventBudget) {
			postponed.add(e)
			return
		}
		d.call(e)
	})
	if postponed.first != nil {
		background := dispatcher{postponed, d.onEvent, d.queueID, d.origin}
		go background.events.consume(background.call)
	}
}

// call runs OnEvent for one event. A panic must not escape: the change has been made, so
// the caller would lose a lease that it had been granted, and on the timer it would end the process.
func (d *dispatcher) call(e *event) {
	out := Event{
		Kind: EventKind(e.kind), ID: makeID(d.queueID, e.seq), Time: d.origin.Add(time.Duration(e.at)),
		DequeueCount: int(e.dequeues), Group: e.group, LastError: e.reason,
	}
	if e.lapsed {
		out.LastError = rules.LapsedError
	}
	if out.Kind == EventDead {
		out.DeadReason = e.reason
	}
	defer func() {
		if p := recover(); p != nil {
			log.Printf("leaseq: OnEvent panicked on the %s event of message %s: %q\n%s", out.Kind, out.ID, fmt.Sprint(p), debug.Stack())
		}
	}()
	d.onEvent(out)
}
