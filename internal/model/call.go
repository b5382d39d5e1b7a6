package model

import (
	"context"
	"slices"
	"time"

	"github.com/leaseq/leaseq"
)

type callKind int

const (
	sending callKind = iota
	receiving
	draining
	emptying
)

// call is something that can block: a send, a receive, a Drain or a WaitEmpty.
type call struct {
	kind            callKind
	batch           []unsent
	failIfFull      bool
	fromHandler     bool
	noReceipt       bool
	refusesSuspects bool
	onlySuspects    bool
	limit           int
	visibility      time.Duration
	giveUp          time.Time // zero if the wait has no end

	want   *outcome // nil while it should be blocked
	cancel context.CancelFunc
	got    chan result
}

// unsent is a message to send. With neither delay nor at, it takes the queue's delay.
type unsent struct {
	leaseq.Message[string]

	delay *time.Duration
	at    *time.Time
}

// outcome is how the spec says that a call ends.
type outcome struct {
	at      time.Time
	err     error
	entries []outcomeEntry
}

type outcomeEntry struct {
	message   *message
	then      leaseq.Message[string] // the message as it was delivered
	lease     *lease
	duplicate bool
}

// result is how the call did end.
type result struct {
	at         time.Time
	err        error
	sent       []leaseq.Sent
	deliveries []leaseq.Delivery[string]
}

func (s *spec) blocked(kind callKind) []*call {
	return slices.DeleteFunc(slices.Clone(s.calls), func(c *call) bool { return c.kind != kind })
}

func (s *spec) finish(c *call, err error, entries ...outcomeEntry) {
	c.want = &outcome{s.now, err, entries}
	s.calls = slices.DeleteFunc(s.calls, func(other *call) bool { return other == c })
}

// begin starts c.
func (s *spec) begin(c *call) {
	for i := range c.batch {
		// These are decided at the call, and not when there is room.
		switch d := &c.batch[i]; {
		case d.at != nil && !d.at.After(s.now):
			d.at, d.delay = nil, new(time.Duration)
		case d.at == nil && d.delay == nil:
			d.delay = new(time.Duration)
			*d.delay = s.cfg.Delay
		}
	}
	need := s.roomFor(c)
	if c.kind == sending && (need == 0 || c.fromHandler && s.admitsHandler(c, need)) { // these do not wait
		s.finish(c, nil, s.store(c)...)
		return
	}
	if c.onlySuspects { // this does not wait either
		if entries := s.deliver(c); len(entries) > 0 {
			s.finish(c, nil, entries...)
		} else {
			s.finish(c, leaseq.ErrEmpty)
		}
		return
	}
	s.calls = append(s.calls, c)
	s.serve()
}

// admitsHandler reports whether a handler's send is stored at once.
func (s *spec) admitsHandler(c *call, need int) bool {
	room, leased := s.cfg.MaxMessages-len(s.messages), len(s.in(leaseq.Inactive))
	if s.cfg.MaxMessages == 0 || need <= room && len(s.blocked(sending)) == 0 {
		return true
	}
	s.followUps = min(s.followUps, leased)
	if c.failIfFull && need > max(room+leased, min(s.followUps, room+s.cfg.MaxMessages)) {
		return false
	}
	s.followUps = max(0, s.followUps-need)
	return true
}

// serve ends every call that should end now.
func (s *spec) serve() {
	first := true
	for _, c := range s.blocked(sending) {
		switch capacity, need := s.cfg.MaxMessages, s.roomFor(c); {
		case first && (capacity == 0 || need == 0 || len(s.messages)+need <= capacity):
			s.finish(c, nil, s.store(c)...)
		case c.failIfFull || need > 0 && len(s.in(leaseq.Dead))+need > capacity:
			s.finish(c, leaseq.ErrFull)
		default:
			first = false
		}
	}
	for _, c := range s.blocked(receiving) {
		if entries := s.deliver(c); len(entries) > 0 {
			s.finish(c, nil, entries...)
		} else if !s.paused && len(s.in(leaseq.Active)) > 0 {
			s.finish(c, leaseq.ErrSuspect)
		} else if c.giveUp.Equal(s.now) {
			s.finish(c, leaseq.ErrEmpty)
		}
	}
	for _, c := range s.blocked(draining) {
		if n := s.stats(); n.Active+n.Inactive+n.Retrying == 0 && (len(s.cancelled) == 0 || n.Blocked == 0) {
			s.finish(c, nil)
		}
	}
	for _, c := range s.blocked(emptying) {
		if len(s.messages) == len(s.in(leaseq.Dead)) {
			s.finish(c, nil)
		}
	}
}

// roomFor returns how many of c's messages are not duplicates.
func (s *spec) roomFor(c *call) int {
	var stored []unsent
	for _, d := range c.batch {
		repeats := slices.ContainsFunc(stored, func(e unsent) bool {
			return d.DedupKey != "" && e.DedupKey == d.DedupKey || d.CoalesceKey != "" && e.CoalesceKey == d.CoalesceKey
		})
		if !repeats && s.duplicateOf(d.DedupKey, d.CoalesceKey) == nil {
			stored = append(stored, d)
		}
	}
	return len(stored)
}

func (s *spec) store(c *call) (entries []outcomeEntry) {
	for _, d := range c.batch {
		if original := s.duplicateOf(d.DedupKey, d.CoalesceKey); original != nil {
			s.totals.Duplicates++
			entries = append(entries, outcomeEntry{message: original, duplicate: true})
			continue
		}
		m := &message{Message: d.Message, holdsDedupKey: d.DedupKey != "", holdsCoalesceKey: d.CoalesceKey != ""}
		m.EnqueueTime, m.FirstDequeueTime = s.now, s.now
		s.messages = append(s.messages, m)
		s.totals.Sent++
		if d.at != nil {
			s.schedule(m, *d.at, true)
		} else {
			s.schedule(m, s.now.Add(*d.delay), false)
		}
		entry := outcomeEntry{message: m}
		if m.visible.After(s.now) && !c.noReceipt {
			entry.lease = s.newLease(m)
		}
		entries = append(entries, entry)
	}
	return entries
}

func (s *spec) deliver(c *call) (entries []outcomeEntry) {
	isSuspect := func(m *message) bool { return m.lapsed && s.isLastAttempt(m.DequeueCount+1) }
	ready := filter(s.in(leaseq.Active), func(m *message) bool { return !c.onlySuspects || isSuspect(m) })
	for _, m := range ready[:min(c.limit, len(ready))] {
		if s.paused || c.refusesSuspects && isSuspect(m) {
			break
		}
		if m.DequeueCount++; m.DequeueCount == 1 {
			m.FirstDequeueTime = s.now
		}
		m.State, m.visible, m.holdsCoalesceKey = leaseq.Inactive, s.now.Add(c.visibility), false
		s.totals.Received++
		s.followUps++
		entries = append(entries, outcomeEntry{message: m, then: m.Message, lease: s.newLease(m)})
	}
	return entries
}
