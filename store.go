package leaseq

import (
	"math/bits"
	"time"

	"github.com/leaseq/leaseq/internal/index"
	"github.com/leaseq/leaseq/internal/limits"
	"github.com/leaseq/leaseq/internal/rules"
	"github.com/leaseq/leaseq/storage"
)

// store is the queue's state machine. It has no lock, clock, goroutine or I/O: the
// time and the random tokens are passed in. This file has its data, and visibility.go
// has the rules by which messages move.
//
// Messages lie in entries, by sequence number (seq), which is their send order. Each
// message is also in exactly one index, that of its place.
type store[T any] struct {
	policy  policy
	now     instant
	nextSeq uint64
	paused  bool
	entries index.Table[entry[T]]

	// These are ordered by seq. Active messages are ordered by priority first, and not by
	// when they became visible, or priority would only break ties within a nanosecond.
	active     [limits.LowestPriority + 1]index.Set // by priority
	priorities uint32                               // bit p is set if active[p] has members
	blocked    index.Set
	dead       index.Set

	// These are ordered by (visible time, priority, seq).
	leases    timeline // the inactive and the cancelled
	delayed   timeline
	backoff   timeline
	scheduled timeline // on the wall clock

	expiry     timeline           // the messages whose retention is running, by when it began; empty without retention
	wallShift  time.Duration      // how far the wall clock has been stepped since the queue was opened
	nextChange instant            // time changes nothing before this
	counts     [cancelled + 1]int // by place
	retrying   int                // the messages between two attempts, except those that are blocked
	keys       keys
	textBytes  int64 // of the bodies that are in memory, and of the labels
	bodies     rules.BodyKind[T]

	spareExtras index.Spares[extras]

	totals   [eventKinds]uint64
	observed bool               // see isObserved
	pending  eventList          // the events that OnEvent has yet to hear
	changes  *storage.ChangeLog // nil unless the queue is durable
}

func newStore[T any](p policy) store[T] {
	return store[T]{policy: p, bodies: rules.KindOfBody[T](), observed: p.buffersEvents, nextSeq: 1, nextChange: never}
}

// policy is the part of a Config that the store applies.
type policy struct {
	retention, dedupWindow time.Duration
	maxDequeues            int
	buffersEvents          bool
}

// A place is a State in more detail. Each place has one index.
type place uint8

const (
	nowhere   place = iota // between two places, within one step
	active                 // Active
	inactive               // Inactive
	delayed                // Delayed, until its delay ends
	backoff                // Delayed, until its retry delay ends
	scheduled              // Delayed, until a time of day
	blocked                // Delayed, behind another message of its group
	dead                   // Dead
	cancelled              // gone, except for its lease, which holds up its group
)

// entry is a stored message.
type entry[T any] struct {
	body T // zero in a durable queue, whose bodies stay on disk
	metadata
}

// metadata is everything about a message except its body.
type metadata struct {
	extras        *extras // nil for a plain message, which should not pay for them
	enqueued      instant
	due           instant // when it could first be received, and so where retention counts from
	visible       instant // the end of its lease or delay; in the past if it has neither
	firstDequeued instant // equal to enqueued while dequeues is 0
	token         uint64  // of the latest receipt, which is good only before visible
	dequeues      int32
	priority      uint8
	place         place
	onWallClock   bool // visible is a time of day; see deadline
	lapsed        bool // its last attempt ended because the lease ran out
}

// extras is the metadata that most messages do not have.
type extras struct {
	labels
	group       *group        // nil while the message is dead
	reason      string        // why its last attempt failed, or why it is dead
	retryOffset time.Duration // from due to the end of its latest retry delay

	snoozesSinceLapse               uint8
	retrying                        bool // it is between two attempts
	holdsDedupKey, holdsCoalesceKey bool
}

// labels is the text that a sender attaches to a message. It never changes.
type labels struct {
	attributes                      storage.Attributes
	groupKey, dedupKey, coalesceKey string
}

func (l *labels) isZero() bool {
	return l.attributes == "" && l.groupKey == "" && l.dedupKey == "" && l.coalesceKey == ""
}

// size returns the bytes of the labels, with an allowance for the extras and the maps that go with them.
func (l *labels) size() int64 {
	if l.isZero() {
		return 0
	}
	return int64(256 + len(l.attributes) + len(l.groupKey) + len(l.dedupKey) + len(l.coalesceKey))
}

// ref points to a stored message. It is good until the next message is added or dropped.
type ref struct {
	seq uint64
	*metadata
}

// Marks on a timeline are ordered by time, and then by a tie-break key that holds
// the priority in its top 5 bits and the seq in the low 59.
type (
	timeline = index.Timeline[struct{}]
	mark     = index.Mark[struct{}]
)

const seqBits = 59

func (m ref) tieBreak() uint64 { return uint64(m.priority)<<seqBits | m.seq }

func seqOf(m mark) uint64 { return m.TieBreak & storage.MaxSeq }

func (m *metadata) state() State {
	switch m.place {
	case active:
		return Active
	case inactive:
		return Inactive
	case dead:
		return Dead
	}
	return Delayed
}

func (m *metadata) isRetrying() bool { return m.extras != nil && m.extras.retrying }

// isBehind reports whether m must wait for another message of its group.
func (m ref) isBehind() bool {
	return m.extras != nil && m.extras.group != nil && m.extras.group.head != m.seq
}

// activeSince returns when an Active message began to wait for a receiver. A lease that
// was released or has lapsed does not interrupt the wait, but a retry delay does.
func (m *metadata) activeSince() instant {
	if m.extras == nil {
		return m.due
	}
	return m.due.Add(m.extras.retryOffset)
}

// retentionRuns reports whether a message in p can expire.
func retentionRuns(p place) bool { return p == active || p == inactive || p == backoff || p == dead }

// entry returns a message's entry, or nil.
func (s *store[T]) entry(seq uint64) *entry[T] {
	e := s.entries.Get(seq)
	if e != nil {
		s.correctPlace(&e.metadata)
	}
	return e
}

// correctPlace completes the work of endDelay, which moves a message between indexes without touching its entry.
func (s *store[T]) correctPlace(m *metadata) {
	if m.place == delayed && m.visible <= s.now {
		m.place = active
	}
}

// ref returns a message that is known to be stored.
func (s *store[T]) ref(seq uint64) ref { return ref{seq, &s.entry(seq).metadata} }

// find returns a message, unless it is gone.
func (s *store[T]) find(seq uint64) (_ ref, ok bool) {
	if e := s.entry(seq); e != nil && e.place != cancelled {
		return ref{seq, &e.metadata}, true
	}
	return ref{}, false
}

// body returns the body of a message that is known to be stored.
func (s *store[T]) body(m ref) *T { return &s.entries.Get(m.seq).body }

func (s *store[T]) ensureExtras(m ref) *extras {
	if m.extras == nil {
		m.extras = s.spareExtras.New()
	}
	return m.extras
}

// count returns the number of messages in a place.
func (s *store[T]) count(p place) int { return s.counts[p] }

// total returns how many events of a kind there have been.
func (s *store[T]) total(kind EventKind) uint64 { return s.totals[kind] }

// len returns the number of messages in all states.
func (s *store[T]) len() int { return s.entries.Len() - s.counts[cancelled] }

// canDeliver reports whether a receiver can be given a message now.
func (s *store[T]) canDeliver() bool { return s.counts[active] > 0 && !s.paused }

// isDrained reports whether no work is ready, running or between attempts. While a
// cancelled message may be holding up its group, the rest of the group counts as ready.
func (s *store[T]) isDrained() bool {
	return s.counts[active]+s.counts[inactive]+s.retrying == 0 && (s.counts[cancelled] == 0 || s.counts[blocked] == 0)
}

// isEmpty reports whether only dead messages are left.
func (s *store[T]) isEmpty() bool { return s.len() == s.counts[dead] }

// stats fills in everything that the store knows.
func (s *store[T]) stats() Stats {
	oldest := s.now
	if s.counts[active] > 0 {
		oldest = s.entries.Earliest(func(e *entry[T]) instant {
			if s.correctPlace(&e.metadata); e.place != active {
				return never
			}
			return e.activeSince()
		})
	}
	c := &s.counts
	return Stats{
		Active: c[active], Inactive: c[inactive], Dead: c[dead], Delayed: c[delayed] + c[backoff] + c[scheduled] + c[blocked],
		Blocked: c[blocked], Retrying: s.retrying, Paused: s.paused,
		OldestActive: time.Duration(s.now - oldest), Totals: s.readTotals(),
	}
}

// setPolicy applies p, to the messages that are already stored too.
func (s *store[T]) setPolicy(p policy) {
	if p.retention == 0 {
		s.expiry = timeline{}
	} else if s.policy.retention == 0 {
		for m := range s.all {
			if retentionRuns(m.place) {
				s.expiry.Add(mark{At: m.due, TieBreak: m.seq})
			}
		}
	}
	s.policy, s.observed = p, p.buffersEvents || s.changes != nil
	if !p.buffersEvents {
		s.pending = eventList{}
	}
	s.changes.TouchHeader()                 // which records the Config
	s.nextChange = min(s.nextChange, s.now) // the old policy set it
	s.advance(s.now)
}

func (s *store[T]) setPaused(paused bool) {
	s.paused = paused
	s.changes.TouchHeader()
}

// add stores a message that comes due at d, and returns its seq. token is 0 unless d is ahead.
func (s *store[T]) add(body *T, priority uint8, l *labels, d deadline, token uint64) uint64 {
	seq := s.nextSeq
	s.nextSeq++
	e := s.entries.Append(seq)
	e.body = *body
	s.textBytes += int64(s.bodies.Size(body))
	e.enqueued, e.firstDequeued, e.token, e.priority = s.now, s.now, token, priority
	m := ref{seq, &e.metadata}
	if !l.isZero() {
		s.ensureExtras(m).labels = *l
		s.textBytes += l.size()
		s.holdKeys(m)
		s.joinGroup(m)
	}
	if m.extras == nil && token == 0 { // it is plain and not delayed, which is the common case
		m.due, m.visible = s.now, s.now
		s.move(m, active)
	} else {
		s.schedule(m, d)
	}
	s.emit(EventSent, m)
	return seq
}

// drop removes a message for good. why is EventDeleted, EventRemoved or EventExpired.
func (s *store[T]) drop(m ref, why EventKind) {
	s.move(m, nowhere)
	s.emit(why, m)
	if m.extras != nil {
		s.releaseKeys(m, why)
		s.freeExtras(m)
	}
	s.textBytes -= int64(s.bodies.Size(s.body(m)))
	s.entries.Delete(m.seq)
}

// freeExtras takes a message that is going out of its group, and recycles its extras.
func (s *store[T]) freeExtras(m ref) {
	s.leaveGroup(m)
	s.textBytes -= m.extras.size()
	s.spareExtras.Free(m.extras)
}

// purge drops every message and key.
func (s *store[T]) purge() {
	s.totals[EventRemoved] += uint64(s.len())
	if s.policy.buffersEvents {
		for m := range s.all {
			s.bufferEvent(EventRemoved, m)
		}
	}
	*s = store[T]{
		policy: s.policy, now: s.now, nextSeq: s.nextSeq, paused: s.paused, wallShift: s.wallShift, nextChange: never,
		bodies: s.bodies, totals: s.totals, observed: s.observed, pending: s.pending, changes: s.changes,
	}
	s.changes.Purge()
}

// emit counts a transition, and publishes it if anyone is listening.
func (s *store[T]) emit(kind EventKind, m ref) {
	s.totals[kind]++
	if s.observed {
		s.publish(kind, m)
	}
}

// isObserved reports whether the queue has storage or OnEvent.
func (s *store[T]) isObserved() bool { return s.observed }

// move takes a message from the index of its place to that of another.
// A message's times must not change while it is in an index that they order.
func (s *store[T]) move(m ref, to place) {
	from := m.place
	switch from {
	case active:
		set := &s.active[m.priority]
		if set.Remove(m.seq); set.Empty() {
			s.priorities &^= 1 << m.priority
		}
	case inactive, cancelled:
		s.leases.Remove(m.visible, m.tieBreak())
	case blocked:
		s.blocked.Remove(m.seq)
	case dead:
		s.dead.Remove(m.seq)
	case delayed, backoff, scheduled:
		s.timeline(from).Remove(m.visible, m.tieBreak())
		if m.isRetrying() {
			s.retrying--
		}
	}
	switch to {
	case active:
		s.active[m.priority].Add(m.seq)
		s.priorities |= 1 << m.priority
		s.entries.Stamp(m.seq, m.activeSince())
	case inactive, cancelled:
		s.leases.Add(mark{At: m.visible, TieBreak: m.tieBreak()})
		s.nextChange = min(s.nextChange, m.visible)
	case blocked:
		s.blocked.Add(m.seq)
	case dead:
		s.dead.Add(m.seq)
	case delayed, backoff, scheduled:
		s.timeline(to).Add(mark{At: m.visible, TieBreak: m.tieBreak()})
		s.nextChange = min(s.nextChange, s.queueTime(m.deadline()))
		if m.isRetrying() {
			s.retrying++
		}
	}
	if s.policy.retention > 0 && retentionRuns(from) != retentionRuns(to) {
		if retentionRuns(to) {
			s.expiry.Add(mark{At: m.due, TieBreak: m.seq})
			s.nextChange = min(s.nextChange, m.due.Add(s.policy.retention))
		} else {
			s.expiry.Remove(m.due, m.seq)
		}
	}
	s.counts[from]--
	s.counts[to]++
	m.place = to
}

// timeline returns the index of the place delayed, backoff or scheduled.
func (s *store[T]) timeline(p place) *timeline {
	switch p {
	case delayed:
		return &s.delayed
	case backoff:
		return &s.backoff
	}
	return &s.scheduled
}

// firstActive returns the seq of the message to receive next. There must be one.
func (s *store[T]) firstActive() uint64 { return s.active[bits.TrailingZeros32(s.priorities)].Min() }

// eachActive yields the Active messages in receive order. The store must not change meanwhile.
func (s *store[T]) eachActive(yield func(ref) bool) {
	for rest := s.priorities; rest != 0; rest &= rest - 1 {
		for seq := range s.active[bits.TrailingZeros32(rest)].From(0) {
			if !yield(s.ref(seq)) {
				return
			}
		}
	}
}

// all yields every message, in send order. The store must not change meanwhile.
func (s *store[T]) all(yield func(ref) bool) {
	for seq, e := range s.entries.All() {
		if s.correctPlace(&e.metadata); e.place != cancelled && !yield(ref{seq, &e.metadata}) {
			return
		}
	}
}
