package leaseq

import (
	"iter"
	"time"
)

// Stats is a queue's state at one instant. It always holds that
//
//	Totals.Sent = Active + Inactive + Delayed + Dead + Totals.Deleted + Totals.Removed + Totals.Expired
type Stats struct {
	Active, Inactive, Delayed, Dead int // messages in each state

	Blocked        int           // how many of the Delayed are behind another message of their group
	Waiting        int           // receivers waiting for a message
	WaitingSenders int           // senders waiting for room
	OldestActive   time.Duration // the longest that the next message of any priority has been due; 0 if none is Active
	Totals         Totals
}

// Totals counts the events of a queue's whole life; see [EventKind].
type Totals struct {
	Sent, Duplicates, Received, Lapsed, Released      uint64
	Deleted, DeadLettered, Redriven, Removed, Expired uint64
}

// byKind returns the counter for each kind of event that has one.
func (t *Totals) byKind() [eventKinds]*uint64 {
	return [eventKinds]*uint64{
		EventSent: &t.Sent, EventDuplicate: &t.Duplicates, EventReceived: &t.Received,
		EventLapsed: &t.Lapsed, EventReleased: &t.Released, EventDeleted: &t.Deleted,
		EventDead: &t.DeadLettered, EventRedriven: &t.Redriven, EventRemoved: &t.Removed,
		EventExpired: &t.Expired,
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

// Stats returns the queue's counts, in O(1). A closed queue keeps its last ones.
func (q *Queue[T]) Stats() (stats Stats) {
	q.inspect(func() {
		count := &q.store.count
		stats = Stats{
			Active: count[active], Inactive: count[inactive], Dead: count[dead],
			Delayed: count[delayed] + count[blocked], Blocked: count[blocked],
			Waiting: q.receivers.len, WaitingSenders: q.senders.len,
			OldestActive: q.store.oldestActive(), Totals: q.store.readTotals(),
		}
	})
	return stats
}

// Messages lists the messages in a state, and changes nothing. Active ones come in
// receive order, Inactive and Delayed ones by VisibleTime with those blocked by
// their group last, and Dead ones in send order.
//
// The loop may call the queue, and holds up no other caller. It sees, once each,
// the messages that were in the state when it began and still are when it reaches
// them. A closed queue lists what it held.
func (q *Queue[T]) Messages(s State) iter.Seq[Message[T]] {
	return func(yield func(Message[T]) bool) {
		var snapshot iter.Seq[uint64]
		q.inspect(func() { snapshot = q.store.snapshot(s) })
		for seq := range snapshot {
			if m, ok := q.listed(seq, s); ok && !yield(m) {
				return
			}
		}
	}
}

func (q *Queue[T]) listed(seq uint64, s State) (m Message[T], ok bool) {
	q.inspect(func() {
		e := q.store.get(seq)
		if ok = e != nil && e.state() == s; !ok {
			return
		}
		q.describeLocked(&m, seq, e)
		switch s {
		case Inactive, Delayed:
			m.VisibleTime = q.clock.time(e.visible)
		case Dead:
			m.DeadReason = e.extras.deadReason
		}
	})
	q.body.detach(&m.Body, &m.Attributes)
	return m, ok
}

// inspect runs read under the lock, even if the queue refuses other calls.
func (q *Queue[T]) inspect(read func()) {
	if q.lock() != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		read()
		return
	}
	read()
	q.unlockQuietly()
}
