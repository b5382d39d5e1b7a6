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
)

// call is a send, a receive or a drain: something that can block.
type call struct {
	kind       callKind
	drafts     []draft
	failIfFull bool
	limit      int
	visibility time.Duration
	giveUp     time.Time // zero if the wait has no end

	want   *outcome // nil while it should be blocked
	cancel context.CancelFunc
	got    chan result
}

// draft is a message to send. With neither delay nor at, it takes the queue's delay.
type draft struct {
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
	if c.kind == sending && s.roomFor(c) == 0 { // duplicates do not wait in line
		s.finish(c, nil, s.store(c)...)
		return
	}
	s.calls = append(s.calls, c)
	s.serve()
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
		} else if c.giveUp.Equal(s.now) {
			s.finish(c, leaseq.ErrEmpty)
		}
	}
	for _, c := range s.blocked(draining) {
		if len(s.in(leaseq.Active))+len(s.in(leaseq.Inactive)) == 0 {
			s.finish(c, nil)
		}
	}
}

func (s *spec) roomFor(c *call) (need int) {
	for i, d := range c.drafts {
		repeats := slices.ContainsFunc(c.drafts[:i], func(e draft) bool { return e.DedupKey == d.DedupKey })
		if d.DedupKey == "" || !repeats && s.holder(d.DedupKey) == nil {
			need++
		}
	}
	return need
}

func (s *spec) store(c *call) (entries []outcomeEntry) {
	for _, d := range c.drafts {
		if original := s.holder(d.DedupKey); original != nil {
			s.totals.Duplicates++
			entries = append(entries, outcomeEntry{message: original, duplicate: true})
			continue
		}
		m := &message{Message: d.Message}
		m.EnqueueTime, m.FirstDequeueTime = s.now, s.now
		s.messages = append(s.messages, m)
		s.totals.Sent++
		switch {
		case d.at != nil:
			s.schedule(m, *d.at)
		case d.delay != nil:
			s.schedule(m, s.now.Add(*d.delay))
		default:
			s.schedule(m, s.now.Add(s.cfg.Delay))
		}
		entry := outcomeEntry{message: m}
		if m.visible.After(s.now) {
			entry.lease = s.newLease(m)
		}
		entries = append(entries, entry)
	}
	return entries
}

func (s *spec) deliver(c *call) (entries []outcomeEntry) {
	ready := s.in(leaseq.Active)
	for _, m := range ready[:min(c.limit, len(ready))] {
		if m.DequeueCount++; m.DequeueCount == 1 {
			m.FirstDequeueTime = s.now
		}
		m.state, m.visible = leaseq.Inactive, s.now.Add(c.visibility)
		s.totals.Received++
		entries = append(entries, outcomeEntry{message: m, then: m.Message, lease: s.newLease(m)})
	}
	return entries
}
