package leaseq

import "github.com/leaseq/leaseq/internal/index"

// group is the live messages that share a group key. Only the one whose turn it is
// can be Delayed, Active or Inactive. The rest are blocked, in no tree that a receive
// or the timer looks at, so their number costs the other groups nothing.
//
// The turn is the earliest message's, unless a later one is still out on a lease
// that began before the earliest was redriven.
type group struct {
	turn   uint64
	behind index.Set
}

func (r *record) group() *group {
	if r.extras == nil {
		return nil
	}
	return r.extras.group
}

func (r *record) awaitsTurn(seq uint64) bool {
	g := r.group()
	return g != nil && g.turn != seq
}

// joinGroup adds a message, which must have extras, to its group if it names one.
func (s *store[T]) joinGroup(seq uint64, r *record) {
	key := r.extras.groupKey
	if key == "" {
		return
	}
	g := s.groups.Get(key)
	if g == nil {
		g = s.spareGroups.New()
		g.turn = seq
		s.groups.Set(key, g)
	} else {
		g.behind.Add(seq)
	}
	r.extras.group = g
}

// leaveGroup takes out a message that is gone or Dead.
func (s *store[T]) leaveGroup(seq uint64, r *record) {
	g := r.group()
	if g == nil {
		return
	}
	r.extras.group = nil
	switch {
	case g.turn != seq:
		g.behind.Remove(seq)
	case g.behind.Empty():
		s.groups.Delete(r.extras.groupKey)
		s.spareGroups.Free(g)
	default:
		s.passTurn(g)
	}
}

// passTurn unblocks the earliest message that is behind.
func (s *store[T]) passTurn(g *group) {
	g.turn = g.behind.Min()
	g.behind.Remove(g.turn)
	r := s.record(g.turn)
	s.schedule(g.turn, r, r.visible)
	s.changes.touch(g.turn)
	if r.place == active {
		s.report(EventDue, g.turn, r)
	}
}

// restoreGroupOrder gives the turn in r's group back to a redriven message, unless
// the message that has it is leased.
func (s *store[T]) restoreGroupOrder(r *record) {
	g := r.group()
	if g == nil || g.behind.Empty() || g.behind.Min() > g.turn {
		return
	}
	later := g.turn
	if holder := s.record(later); holder.place != inactive {
		s.passTurn(g)
		g.behind.Add(later)
		s.reschedule(later, holder, holder.visible)
	}
}
