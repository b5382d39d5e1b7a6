package leaseq

import (
	"iter"
	"math/bits"
	"time"

	"github.com/leaseq/leaseq/internal/index"
	"github.com/leaseq/leaseq/internal/journal"
)

// store is the queue's state machine. It has no lock, clock, goroutine or I/O:
// time and random tokens are passed in.
//
// Messages lie in entries, numbered in send order. Each is also in the one tree of
// its place, ordered by (visible-time, priority, seq). Visible-time plays no part
// among Active messages, or priority would only break ties within a nanosecond.
type store[T any] struct {
	config  *Config
	now     instant
	nextSeq uint64
	entries index.Table[entry[T]]

	active     [worstPriority + 1]index.Set // by priority
	priorities uint32                       // bit p is set if active[p] has members
	inactive   timeline                     // by the end of the lease
	delayed    timeline                     // by the end of the delay
	blocked    index.Set
	dead       index.Set
	count      [blocked + 1]int // by place

	aging      timeline // with Retention only: the messages that have come due, by when
	nextChange instant  // time changes nothing before this
	groups     index.Map[string, *group]
	keys       dedupKeys

	spareExtras index.Spares[extras]
	spareGroups index.Spares[group]

	totals   [eventKinds]uint64
	listened bool       // there is an OnEvent or a change log
	events   eventList  // not yet handed to OnEvent
	changes  *changeLog // nil unless the queue is durable
}

// entry is a stored message. A pointer to one is good until the next is added or dropped.
type entry[T any] struct {
	body T
	record
}

// record is all of an entry but its body.
type record struct {
	extras        *extras // nil for a plain message, which should not pay for them
	enqueued      instant
	due           instant // where retention counts from
	visible       instant // the end of the delay or the lease; in the past if there is neither
	firstDequeued instant // enqueued, while dequeues is 0
	token         uint64  // of the latest receipt, which is good only before visible
	dequeues      int32
	priority      uint8
	place         place
}

type extras struct {
	attributes map[string]string
	groupKey   string
	group      *group // nil while Dead
	dedupKey   string
	deadReason string
}

// A place is a State, with Delayed split in two.
type place = journal.Place

const (
	nowhere  = journal.Nowhere // between two places, within one step
	active   = journal.Active
	inactive = journal.Inactive
	delayed  = journal.Delayed
	dead     = journal.Dead
	blocked  = journal.Blocked // behind another message of its group
)

func (r *record) state() State {
	return [...]State{active: Active, inactive: Inactive, delayed: Delayed, blocked: Delayed, dead: Dead}[r.place]
}

// ages reports whether retention runs in a place.
func ages(p place) bool { return p == active || p == inactive || p == dead }

// A timeline's rank is the priority above the seq.
type (
	timeline = index.Timeline[struct{}]
	mark     = index.Mark[struct{}]
)

const seqBits = 59

func (r *record) rank(seq uint64) uint64 { return uint64(r.priority)<<seqBits | seq }

func seqOf(m mark) uint64 { return m.Rank & (1<<seqBits - 1) }

// get returns a message's entry, or nil. It finishes what promote left undone.
func (s *store[T]) get(seq uint64) *entry[T] {
	e := s.entries.Get(seq)
	if e != nil && e.place == delayed && e.visible <= s.now {
		e.place = active
	}
	return e
}

// record returns the record of a message that is known to be stored.
func (s *store[T]) record(seq uint64) *record { return &s.get(seq).record }

// configure applies c to what is stored.
func (s *store[T]) configure(c *Config) {
	if c.Retention == 0 {
		s.aging = timeline{}
	} else if s.config == nil || s.config.Retention == 0 {
		for _, state := range []State{Active, Inactive, Dead} {
			for seq := range s.snapshot(state) {
				s.aging.Add(mark{At: s.record(seq).due, Rank: seq})
			}
		}
	}
	s.config = c
	s.listened = c.OnEvent != nil || s.changes != nil
	s.catchUp(s.now)
}

// add stores a message that comes due at visible, and returns its number.
func (s *store[T]) add(d *draft[T], visible instant, token uint64) uint64 {
	seq := s.nextSeq
	s.nextSeq++
	e := s.entries.Append(seq)
	e.body = d.body
	e.enqueued, e.firstDequeued = s.now, s.now
	e.token, e.priority = token, uint8(d.Priority)
	if d.Attributes != nil || d.Group != "" || d.DedupKey != "" {
		e.extras = s.spareExtras.New()
		e.extras.attributes, e.extras.groupKey, e.extras.dedupKey = d.Attributes, d.Group, d.DedupKey
		s.holdKey(seq, &e.record)
		s.joinGroup(seq, &e.record)
	}
	if s.changes != nil {
		s.changes.bodies = append(s.changes.bodies, d.encoded)
	}
	s.schedule(seq, &e.record, visible)
	s.report(EventSent, seq, &e.record)
	return seq
}

// drop removes a message for good. why is EventDeleted, EventRemoved or EventExpired.
func (s *store[T]) drop(seq uint64, r *record, why EventKind) {
	s.move(seq, r, nowhere)
	s.report(why, seq, r)
	if r.extras != nil {
		s.releaseKey(seq, r)
		s.leaveGroup(seq, r)
		s.spareExtras.Free(r.extras)
	}
	s.entries.Delete(seq)
}

// purge drops every message and key.
func (s *store[T]) purge() {
	s.totals[EventRemoved] += uint64(s.entries.Len())
	if s.config.OnEvent != nil {
		for state := Active; state <= Dead; state++ {
			for seq := range s.snapshot(state) {
				s.announce(EventRemoved, seq, s.record(seq))
			}
		}
	}
	*s = store[T]{
		config: s.config, now: s.now, nextSeq: s.nextSeq, nextChange: never,
		totals: s.totals, listened: s.listened, events: s.events, changes: s.changes,
	}
	if s.changes != nil {
		*s.changes = changeLog{dirty: true, purged: true}
	}
}

// move takes a message to another place.
// A record's times must not change while it is in a tree that they order.
func (s *store[T]) move(seq uint64, r *record, to place) {
	from := r.place
	switch from {
	case active:
		set := &s.active[r.priority]
		if set.Remove(seq); set.Empty() {
			s.priorities &^= 1 << r.priority
		}
	case inactive:
		s.inactive.Remove(r.visible, r.rank(seq))
	case delayed:
		s.delayed.Remove(r.visible, r.rank(seq))
	case blocked:
		s.blocked.Remove(seq)
	case dead:
		s.dead.Remove(seq)
	}
	switch to {
	case active:
		s.active[r.priority].Add(seq)
		s.priorities |= 1 << r.priority
	case inactive:
		s.inactive.Add(mark{At: r.visible, Rank: r.rank(seq)})
		s.nextChange = min(s.nextChange, r.visible)
	case delayed:
		s.delayed.Add(mark{At: r.visible, Rank: r.rank(seq)})
		s.nextChange = min(s.nextChange, r.visible)
	case blocked:
		s.blocked.Add(seq)
	case dead:
		s.dead.Add(seq)
	}
	if s.config.Retention > 0 && ages(from) != ages(to) {
		if ages(to) {
			s.aging.Add(mark{At: r.due, Rank: seq})
			s.nextChange = min(s.nextChange, r.due.Add(s.config.Retention))
		} else {
			s.aging.Remove(r.due, seq)
		}
	}
	s.count[from]--
	s.count[to]++
	r.place = to
}

// firstActive returns the message to receive next. There must be one.
func (s *store[T]) firstActive() uint64 { return s.active[bits.TrailingZeros32(s.priorities)].Min() }

// oldestActive returns the longest that the first Active message of a priority has been due.
func (s *store[T]) oldestActive() time.Duration {
	oldest := s.now
	for rest := s.priorities; rest != 0; rest &= rest - 1 {
		oldest = min(oldest, s.record(s.active[bits.TrailingZeros32(rest)].Min()).due)
	}
	return time.Duration(s.now - oldest)
}

// eachActive yields the Active messages in receive order. The store must not change meanwhile.
func (s *store[T]) eachActive(yield func(seq uint64) bool) {
	for rest := s.priorities; rest != 0; rest &= rest - 1 {
		for seq := range s.active[bits.TrailingZeros32(rest)].All() {
			if !yield(seq) {
				return
			}
		}
	}
}

// snapshot returns the messages now in a state, in order. It takes O(1), and the
// result can be read without the lock while the store changes.
func (s *store[T]) snapshot(state State) iter.Seq[uint64] {
	timed, sets := &timeline{}, []*index.Set(nil)
	switch state {
	case Active:
		for p := range s.active {
			sets = append(sets, s.active[p].Snapshot())
		}
	case Inactive:
		timed = s.inactive.Snapshot()
	case Delayed:
		timed, sets = s.delayed.Snapshot(), append(sets, s.blocked.Snapshot())
	case Dead:
		sets = append(sets, s.dead.Snapshot())
	}
	return func(yield func(uint64) bool) {
		for m := range timed.All() {
			if !yield(seqOf(m)) {
				return
			}
		}
		for _, set := range sets {
			for seq := range set.All() {
				if !yield(seq) {
					return
				}
			}
		}
	}
}
