// Package model tests a Queue against a specification: a list of messages that is
// searched from end to end for every answer, and shares no code with the store.
package model

import (
	"cmp"
	"slices"
	"time"

	"github.com/leaseq/leaseq"
)

// spec is what a queue should hold.
type spec struct {
	cfg      leaseq.Config
	now      time.Time
	messages []*message // in send order
	keys     []*message // gone, but still holding a dedup key
	totals   leaseq.Totals
	calls    []*call // blocked, in order of arrival
}

type message struct {
	leaseq.Message[string] // its ID is learnt from the queue

	state   leaseq.State
	blocked bool
	due     time.Time
	visible time.Time
	lease   *lease // the only one that can be good
}

// lease is a receipt that the queue has issued.
type lease struct {
	leaseq.Lease // its receipt is learnt from the queue

	message *message
}

func (s *spec) good(l *lease) bool {
	return l.message.lease == l && s.now.Before(l.message.visible) && slices.Contains(s.messages, l.message)
}

func (s *spec) newLease(m *message) *lease {
	m.lease = &lease{leaseq.Lease{NextVisibleTime: m.visible}, m}
	return m.lease
}

// in returns the messages in a state, in the order in which they are listed.
func (s *spec) in(state leaseq.State) []*message {
	list := slices.DeleteFunc(slices.Clone(s.messages), func(m *message) bool { return m.state != state })
	slices.SortStableFunc(list, func(a, b *message) int {
		switch {
		case state == leaseq.Dead, a.blocked && b.blocked:
			return 0
		case state == leaseq.Active:
			return a.Priority - b.Priority
		case a.blocked:
			return 1
		case b.blocked:
			return -1
		}
		return cmp.Or(a.visible.Compare(b.visible), a.Priority-b.Priority)
	})
	return list
}

func (s *spec) stats() leaseq.Stats {
	stats := leaseq.Stats{
		Active: len(s.in(leaseq.Active)), Inactive: len(s.in(leaseq.Inactive)),
		Delayed: len(s.in(leaseq.Delayed)), Dead: len(s.in(leaseq.Dead)),
		Waiting: len(s.blocked(receiving)), WaitingSenders: len(s.blocked(sending)), Totals: s.totals,
	}
	for _, m := range s.messages {
		if m.blocked {
			stats.Blocked++
		}
	}
	for _, m := range slices.CompactFunc(s.in(leaseq.Active), func(a, b *message) bool { return a.Priority == b.Priority }) {
		stats.OldestActive = max(stats.OldestActive, s.now.Sub(m.due))
	}
	return stats
}

// schedule makes m come due at t.
func (s *spec) schedule(m *message, t time.Time) {
	m.state = leaseq.Delayed
	if !t.After(s.now) {
		t, m.state, m.lease = s.now, leaseq.Active, nil
	}
	m.visible, m.due, m.blocked = t, t, false
	s.orderGroup(m.Group)
}

// orderGroup blocks every member but the one that is out, or else the earliest.
func (s *spec) orderGroup(group string) {
	if group == "" {
		return
	}
	members := slices.DeleteFunc(slices.Clone(s.messages), func(m *message) bool {
		return m.Group != group || m.state == leaseq.Dead
	})
	turn := max(0, slices.IndexFunc(members, func(m *message) bool { return m.state == leaseq.Inactive }))
	for i, m := range members {
		switch {
		case i != turn:
			m.state, m.blocked = leaseq.Delayed, true
		case m.blocked:
			s.schedule(m, m.visible)
		}
	}
}

func (s *spec) endLease(m *message, state leaseq.State, reason string) {
	m.state, m.visible, m.lease, m.DeadReason = state, s.now, nil, reason
	if state == leaseq.Dead {
		s.totals.DeadLettered++
	}
	s.orderGroup(m.Group)
}

func (s *spec) drop(m *message, total *uint64) {
	*total++
	s.messages = slices.DeleteFunc(s.messages, func(other *message) bool { return other == m })
	if m.DedupKey != "" {
		s.keys = append(s.keys, m)
	}
	s.orderGroup(m.Group)
}

func (s *spec) holder(key string) *message {
	for _, m := range slices.Concat(s.messages, s.keys) {
		if key != "" && m.DedupKey == key {
			return m
		}
	}
	return nil
}

// lapsedReason stands for whatever the queue says of a last lease that ended.
const lapsedReason = "MaxDequeueCount"

// nextChange returns the first thing that time will do, or nil. Of those at one
// instant, expiry comes first and the end of a delay last.
func (s *spec) nextChange() (at time.Time, change func()) {
	consider := func(t time.Time, f func()) {
		if change == nil || t.Before(at) {
			at, change = t, f
		}
	}
	for _, m := range s.messages {
		if s.cfg.Retention > 0 && m.state != leaseq.Delayed {
			consider(m.due.Add(s.cfg.Retention), func() { s.drop(m, &s.totals.Expired) })
		}
	}
	for _, state := range []leaseq.State{leaseq.Inactive, leaseq.Delayed} {
		for _, m := range s.messages {
			if m.state == state && !m.blocked {
				consider(m.visible, func() { s.becomeVisible(m) })
			}
		}
	}
	return at, change
}

func (s *spec) becomeVisible(m *message) {
	if m.state == leaseq.Delayed {
		s.schedule(m, s.now)
		return
	}
	s.totals.Lapsed++
	if s.cfg.MaxDequeueCount > 0 && m.DequeueCount >= s.cfg.MaxDequeueCount {
		s.endLease(m, leaseq.Dead, lapsedReason)
	} else {
		s.endLease(m, leaseq.Active, "")
	}
}

// settle does all that is due at this instant.
func (s *spec) settle() {
	for at, change := s.nextChange(); change != nil && !at.After(s.now); at, change = s.nextChange() {
		change()
	}
	s.keys = slices.DeleteFunc(s.keys, func(m *message) bool { return s.now.Sub(m.EnqueueTime) >= s.cfg.DedupWindow })
	s.serve()
}

// pass lets d go by, one instant of interest at a time.
func (s *spec) pass(d time.Duration) {
	for end := s.now.Add(d); s.now.Before(end); s.settle() {
		stops := []time.Time{end}
		if at, change := s.nextChange(); change != nil {
			stops = append(stops, at)
		}
		for _, m := range s.keys {
			stops = append(stops, m.EnqueueTime.Add(s.cfg.DedupWindow))
		}
		for _, c := range s.calls {
			if !c.giveUp.IsZero() {
				stops = append(stops, c.giveUp)
			}
		}
		s.now = slices.MinFunc(stops, time.Time.Compare)
	}
}
