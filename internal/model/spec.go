// Package model tests a queue, embedded or shared, against a specification. The specification
// is a list of messages that is searched from end to end for every answer, and shares no code with the store.
package model

import (
	"cmp"
	"slices"
	"time"

	"github.com/leaseq/leaseq"
)

// spec is what a queue should hold. Its times are on the monotonic clock.
type spec struct {
	cfg       leaseq.Config
	now       time.Time
	paused    bool
	messages  []*message // in send order
	cancelled []*message // gone, but still leased
	lingering []*message // gone or Dead, but their dedup keys are still taken
	totals    leaseq.Totals
	followUps int     // one for each lease, less those that handlers have used on a full queue
	calls     []*call // blocked, in order of arrival
}

type message struct {
	leaseq.Message[string] // its ID is learned from the queue

	due         time.Time
	activeSince time.Time
	visible     time.Time
	lease       *lease // the only one that can be good

	blocked          bool
	timeOfDay        bool // visible follows the wall clock
	retrying         bool
	ages             bool // its retention is running
	lapsed           bool
	suspectSnoozes   int
	holdsDedupKey    bool
	holdsCoalesceKey bool
}

// lease is a receipt that the queue has issued.
type lease struct {
	leaseq.Lease // its receipt is learned from the queue

	message *message
}

func without(list []*message, m *message) []*message {
	return slices.DeleteFunc(list, func(other *message) bool { return other == m })
}

func filter(list []*message, keep func(*message) bool) []*message {
	return slices.DeleteFunc(slices.Clone(list), func(m *message) bool { return !keep(m) })
}

// receiptError returns the error for a call with l, or nil if l is good.
func (s *spec) receiptError(l *lease) error {
	switch m := l.message; {
	case m.lease != l || !s.now.Before(m.visible):
		return leaseq.ErrStaleReceipt
	case slices.Contains(s.cancelled, m):
		return leaseq.ErrCancelled
	case !slices.Contains(s.messages, m):
		return leaseq.ErrStaleReceipt
	}
	return nil
}

func (s *spec) newLease(m *message) *lease {
	m.lease = &lease{leaseq.Lease{NextVisibleTime: m.visible}, m}
	return m.lease
}

// in returns the messages in a state, in the order in which they are listed.
func (s *spec) in(state leaseq.State) []*message {
	list := filter(s.messages, func(m *message) bool { return m.State == state })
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
		Delayed: len(s.in(leaseq.Delayed)), Dead: len(s.in(leaseq.Dead)), Paused: s.paused,
		Waiting: len(s.blocked(receiving)), WaitingSenders: len(s.blocked(sending)), Totals: s.totals,
	}
	for _, m := range s.messages {
		switch {
		case m.blocked:
			stats.Blocked++
		case m.retrying:
			stats.Retrying++
		case m.State == leaseq.Active:
			stats.OldestActive = max(stats.OldestActive, s.now.Sub(m.activeSince))
		}
	}
	return stats
}

// schedule makes m come due at t, from when its retention counts.
func (s *spec) schedule(m *message, t time.Time, timeOfDay bool) {
	if !t.After(s.now) {
		t, timeOfDay, m.lease = s.now, false, nil
	}
	m.due, m.timeOfDay, m.blocked = t, timeOfDay, false
	s.hideUntil(m, t)
}

func (s *spec) hideUntil(m *message, t time.Time) {
	m.State, m.visible, m.activeSince = leaseq.Delayed, t, t
	if s.isBehind(m) {
		m.blocked, m.ages = true, false
	} else if m.ages = m.retrying && !m.timeOfDay; !t.After(s.now) {
		m.State, m.retrying, m.ages = leaseq.Active, false, true
	}
	s.orderGroup(m.Group)
}

// members returns a group's messages that are not Dead, with the head first. The head
// is the one that is leased, or else the earliest.
func (s *spec) members(group string) []*message {
	members := filter(slices.Concat(s.cancelled, s.messages), func(m *message) bool {
		return group != "" && m.Group == group && m.State != leaseq.Dead
	})
	if i := slices.IndexFunc(members, func(m *message) bool { return m.State == leaseq.Inactive }); i > 0 {
		members[0], members[i] = members[i], members[0]
	}
	return members
}

func (s *spec) isBehind(m *message) bool { return slices.Index(s.members(m.Group), m) > 0 }

// orderGroup blocks every member but the head.
func (s *spec) orderGroup(group string) {
	for i, m := range s.members(group) {
		switch {
		case i > 0:
			m.State, m.blocked, m.ages = leaseq.Delayed, true, false
		case m.blocked:
			s.schedule(m, m.visible, m.timeOfDay)
		}
	}
}

func (s *spec) endLease(m *message, state leaseq.State) {
	m.State, m.visible, m.lease = state, s.now, nil
	s.orderGroup(m.Group)
}

func (s *spec) isLastAttempt(count int) bool {
	return s.cfg.MaxDequeueCount > 0 && count >= s.cfg.MaxDequeueCount
}

func (s *spec) bury(m *message, reason string) {
	m.DeadReason = reason
	s.totals.DeadLettered++
	s.releaseDedupKey(m)
	s.endLease(m, leaseq.Dead)
}

func (m *message) refundAttempt() {
	if m.DequeueCount--; m.DequeueCount == 0 {
		m.FirstDequeueTime = m.EnqueueTime
	}
}

// postpone ends m's lease, and makes it wait d for its next attempt.
func (s *spec) postpone(m *message, d time.Duration, total *uint64) {
	*total++
	m.lease, m.retrying = nil, true
	s.hideUntil(m, s.now.Add(d))
}

func (s *spec) redrive(m *message) {
	m.DequeueCount, m.FirstDequeueTime, m.DeadReason, m.LastError, m.lapsed = 0, m.EnqueueTime, "", "", false
	s.lingering = without(s.lingering, m)
	m.holdsDedupKey = m.DedupKey != "" && s.duplicateOf(m.DedupKey, "") == nil
	s.totals.Redriven++
	s.schedule(m, s.now, false)
}

func (s *spec) releaseDedupKey(m *message) {
	if m.holdsDedupKey {
		m.holdsDedupKey, s.lingering = false, append(s.lingering, m)
	}
}

func (s *spec) drop(m *message, total *uint64) {
	*total++
	s.messages = without(s.messages, m)
	if s.releaseDedupKey(m); total == &s.totals.Removed {
		s.lingering = without(s.lingering, m)
	}
	s.orderGroup(m.Group)
}

func (s *spec) endCancelledLease(m *message) {
	s.cancelled = without(s.cancelled, m)
	s.orderGroup(m.Group)
}

// duplicateOf returns the message that makes a send with these keys a duplicate, or nil.
func (s *spec) duplicateOf(dedupKey, coalesceKey string) *message {
	holders := slices.Concat(
		filter(s.lingering, func(m *message) bool { return m.DedupKey == dedupKey }),
		filter(s.messages, func(m *message) bool { return m.holdsDedupKey && m.DedupKey == dedupKey }),
		filter(s.messages, func(m *message) bool { return m.holdsCoalesceKey && m.CoalesceKey == coalesceKey }),
	)
	if len(holders) == 0 {
		return nil
	}
	return holders[0]
}

// These stand for whatever the queue says of a lease that lapsed, and of the last one.
const (
	lapsedError      = "lapsed"
	lapsedDeadReason = "MaxDequeueCount"
)

// nextChange returns the first thing that time will do, or nil. Within one instant, expiries
// come first, then lapses, then the ends of delays, and each kind in the order of a listing.
func (s *spec) nextChange() (at time.Time, change func()) {
	consider := func(t time.Time, f func()) {
		if change == nil || t.Before(at) {
			at, change = t, f
		}
	}
	for _, m := range s.messages {
		if s.cfg.Retention > 0 && m.ages {
			consider(m.due.Add(s.cfg.Retention), func() { s.drop(m, &s.totals.Expired) })
		}
	}
	for _, m := range s.cancelled {
		consider(m.visible, func() { s.endCancelledLease(m) })
	}
	for _, m := range s.messages {
		if m.State == leaseq.Inactive {
			consider(m.visible, func() { s.lapse(m) })
		}
	}
	for _, m := range s.messages {
		switch {
		case m.State != leaseq.Delayed || m.blocked:
		case m.retrying && !m.timeOfDay:
			consider(m.visible, func() { s.hideUntil(m, s.now) })
		default:
			consider(m.visible, func() { s.schedule(m, s.now, false) })
		}
	}
	return at, change
}

func (s *spec) lapse(m *message) {
	s.totals.Lapsed++
	m.suspectSnoozes = 0
	if m.LastError, m.lapsed = lapsedError, true; s.isLastAttempt(m.DequeueCount) {
		s.bury(m, lapsedDeadReason)
	} else {
		s.endLease(m, leaseq.Active)
	}
}

// settle does all that is due at this instant.
func (s *spec) settle() {
	for at, change := s.nextChange(); change != nil && !at.After(s.now); at, change = s.nextChange() {
		change()
	}
	s.lingering = filter(s.lingering, func(m *message) bool { return s.now.Sub(m.EnqueueTime) < s.cfg.DedupWindow })
	s.serve()
}

// pass lets d go by, one instant of interest at a time.
func (s *spec) pass(d time.Duration) {
	for end := s.now.Add(d); s.now.Before(end); s.settle() {
		stops := []time.Time{end}
		if at, change := s.nextChange(); change != nil {
			stops = append(stops, at)
		}
		for _, m := range s.lingering {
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
