package leaseq

import (
	"github.com/leaseq/leaseq/internal/index"
	"github.com/leaseq/leaseq/storage"
)

// keys is the store's indexes over the three kinds of key that a message can have.
// Each kind is a namespace of its own.
type keys struct {
	groups      index.Map[string, *group]
	spareGroups index.Spares[group]

	dedup     index.Map[string, uint64] // the seq of the message that has taken each key
	lingering index.Timeline[string]    // the dedup keys that wait only for their window to end, by (send time, seq)
	coalesce  index.Map[string, uint64] // the seq of the message, not yet received, that has each key
}

// group is the messages that share a group key, except the dead ones. Only its head can
// be received. The rest are blocked, and are in no index that a receive or the timer
// looks at, so their number costs other groups nothing.
//
// The head is the earliest message, unless a later one is still out on a lease that
// began before the earliest was redriven.
type group struct {
	head   uint64
	behind index.Set
}

func (m *metadata) group() *group {
	if m.extras == nil {
		return nil
	}
	return m.extras.group
}

// joinGroup adds a message that has extras to its group, if it names one.
func (s *store[T]) joinGroup(m ref) {
	key := m.extras.groupKey
	if key == "" {
		return
	}
	g := s.keys.groups.Get(key)
	if g == nil {
		g = s.keys.spareGroups.New()
		g.head = m.seq
		s.keys.groups.Set(key, g)
	} else {
		g.behind.Add(m.seq)
	}
	m.extras.group = g
}

// leaveGroup takes a message that is gone or dead out of its group.
func (s *store[T]) leaveGroup(m ref) {
	g := m.group()
	if g == nil {
		return
	}
	m.extras.group = nil
	switch {
	case g.head != m.seq:
		g.behind.Remove(m.seq)
	case g.behind.Empty():
		s.keys.groups.Delete(m.extras.groupKey)
		s.keys.spareGroups.Free(g)
	default:
		s.unblockNext(g)
	}
}

// unblockNext makes the earliest blocked message the head of its group.
func (s *store[T]) unblockNext(g *group) {
	g.head = g.behind.Min()
	g.behind.Remove(g.head)
	m := s.ref(g.head)
	s.schedule(m, m.deadline())
	s.changes.Touch(m.seq)
	if m.place == active && (!s.pending.timed || m.enqueued < s.now) { // see addAhead
		s.emit(EventDue, m)
	}
}

// restoreGroupOrder puts a redriven message back at the head of m's group, unless the present head is leased.
func (s *store[T]) restoreGroupOrder(m ref) {
	g := m.group()
	if g == nil || g.behind.Empty() || g.behind.Min() > g.head {
		return
	}
	if later := s.ref(g.head); !later.isLeased() && !later.isCancelled() {
		s.unblockNext(g)
		g.behind.Add(later.seq)
		s.reschedule(later, later.deadline())
	}
}

// duplicateOf returns the seq of the message that makes a send with these keys a duplicate, or 0.
func (s *store[T]) duplicateOf(l *labels) (seq uint64) {
	if l.dedupKey != "" {
		seq = s.keys.dedup.Get(l.dedupKey)
	}
	if seq == 0 && l.coalesceKey != "" {
		seq = s.keys.coalesce.Get(l.coalesceKey)
	}
	return seq
}

// holdKeys takes the keys of a new message that has extras. They must be free.
func (s *store[T]) holdKeys(m ref) {
	s.holdDedupKey(m)
	s.holdCoalesceKey(m)
}

func (s *store[T]) holdDedupKey(m ref) {
	if x := m.extras; x.dedupKey != "" {
		x.holdsDedupKey = true
		s.keys.dedup.Set(x.dedupKey, m.seq)
	}
}

func (s *store[T]) holdCoalesceKey(m ref) {
	if x := m.extras; x.coalesceKey != "" {
		x.holdsCoalesceKey = true
		s.keys.coalesce.Set(x.coalesceKey, m.seq)
	}
}

// releaseKeys gives up the keys of a message that has extras and is going for the reason why.
// Whoever removes a message means to take its send back, so its dedup window does not apply.
func (s *store[T]) releaseKeys(m ref, why EventKind) {
	s.releaseCoalesceKey(m)
	switch x := m.extras; {
	case why != EventRemoved:
		s.releaseDedupKey(m)
	case x.holdsDedupKey:
		x.holdsDedupKey = false
		s.keys.dedup.Delete(x.dedupKey)
	default:
		s.cutDedupWindow(m)
	}
}

func (s *store[T]) releaseCoalesceKey(m ref) {
	if x := m.extras; x.holdsCoalesceKey {
		x.holdsCoalesceKey = false
		s.keys.coalesce.Delete(x.coalesceKey)
	}
}

// releaseDedupKey frees the key of a message that is finished or dead: now, or at the end of its window.
func (s *store[T]) releaseDedupKey(m ref) {
	x := m.extras
	if !x.holdsDedupKey {
		return
	}
	x.holdsDedupKey = false
	if s.now >= m.enqueued.Add(s.policy.dedupWindow) {
		s.keys.dedup.Delete(x.dedupKey)
		return
	}
	s.linger(x.dedupKey, m.enqueued, m.seq)
	s.changes.AddKey(storage.Key{Seq: m.seq, Enqueued: int64(m.enqueued), Key: x.dedupKey})
}

// linger keeps a dedup key, which seq has taken, until the end of its window.
func (s *store[T]) linger(key string, sent instant, seq uint64) {
	s.keys.lingering.Add(index.Mark[string]{Value: key, At: sent, TieBreak: seq})
	s.nextChange = min(s.nextChange, sent.Add(s.policy.dedupWindow))
}

func (s *store[T]) endDedupWindow(key index.Mark[string]) {
	s.keys.lingering.Remove(key.At, key.TieBreak)
	s.keys.dedup.Delete(key.Value)
	s.changes.RemoveKey(key.TieBreak)
}

// cutDedupWindow frees the key of a message that has released it, if the key still lingers.
func (s *store[T]) cutDedupWindow(m ref) {
	if key := m.extras.dedupKey; key != "" && s.keys.dedup.Get(key) == m.seq {
		s.endDedupWindow(index.Mark[string]{Value: key, At: m.enqueued, TieBreak: m.seq})
	}
}

// retakeDedupKey gives a redriven message its key back. If a later message has taken
// the key, that one keeps it, and both messages are delivered.
func (s *store[T]) retakeDedupKey(m ref) {
	if s.cutDedupWindow(m); s.keys.dedup.Get(m.extras.dedupKey) == 0 {
		s.holdDedupKey(m)
	}
}
