package leaseq

import (
	"fmt"
	"math"
)

// advance moves the store's time to now, and makes every change due by then.
func (s *store[T]) advance(now instant) {
	if now >= s.nextChange {
		s.catchUp(now)
	}
	s.now = max(s.now, now)
}

// catchUp makes the changes due by now, each at its own instant, so that the
// outcome does not depend on how often the queue is called.
func (s *store[T]) catchUp(now instant) {
	for {
		expiry := s.aging.Next().Add(s.config.Retention)
		keyExpiry := s.keys.lingering.Next().Add(s.config.DedupWindow)
		s.nextChange = min(expiry, keyExpiry, s.inactive.Next(), s.delayed.Next())
		if s.nextChange > now {
			return
		}
		s.now = max(s.now, s.nextChange)
		switch s.nextChange {
		case expiry:
			seq := seqOf(s.aging.First())
			s.drop(seq, s.record(seq), EventExpired)
		case keyExpiry:
			s.forgetOldestKey()
		case s.inactive.Next():
			s.lapse(seqOf(s.inactive.First()))
		default:
			s.promote(s.delayed.First())
		}
	}
}

// promote makes a Delayed message Active. Its entry is seldom in the processor's
// cache, and the mark says all that the trees need, so get updates the entry later.
func (s *store[T]) promote(m mark) {
	seq := seqOf(m)
	s.move(seq, &record{place: delayed, priority: uint8(m.Rank >> seqBits), visible: m.At, due: m.At}, active)
	if s.listened {
		s.report(EventDue, seq, s.record(seq))
	}
}

// schedule makes a message that is not leased come due at visible, or now if that is past.
func (s *store[T]) schedule(seq uint64, r *record, visible instant) {
	if r.place != nowhere {
		s.move(seq, r, nowhere)
	}
	r.visible = max(visible, s.now)
	r.due = r.visible
	switch {
	case r.awaitsTurn(seq):
		s.move(seq, r, blocked)
	case r.visible > s.now:
		s.move(seq, r, delayed)
	default:
		s.move(seq, r, active)
	}
}

// reschedule moves an Active or Delayed message. A receipt that has lapsed stays so.
func (s *store[T]) reschedule(seq uint64, r *record, visible instant) {
	if r.visible <= s.now {
		r.token = 0
	}
	s.schedule(seq, r, visible)
	s.report(EventRescheduled, seq, r)
}

// lease hides the first Active message until deadline. There must be one.
func (s *store[T]) lease(deadline instant, token uint64) (uint64, *entry[T]) {
	seq := s.firstActive()
	e := s.get(seq)
	if e.dequeues == 0 {
		e.firstDequeued = s.now
	}
	if e.dequeues < math.MaxInt32 {
		e.dequeues++
	}
	e.visible, e.token = deadline, token
	s.move(seq, &e.record, inactive)
	s.report(EventReceived, seq, &e.record)
	return seq, e
}

// held returns the message that a receipt is good for.
func (s *store[T]) held(receipt Receipt) (*record, error) {
	if receipt.h.nonce == 0 {
		return nil, receipt.invalid()
	}
	e := s.get(receipt.h.seq)
	if e == nil || e.token != receipt.h.nonce || s.now >= e.visible {
		return nil, receipt.stale()
	}
	return &e.record, nil
}

// leased is held, but refuses the receipt of a delayed send.
func (s *store[T]) leased(receipt Receipt) (*record, error) {
	r, err := s.held(receipt)
	if err == nil && r.place != inactive {
		return nil, fmt.Errorf("%w: it is from a delayed send, and works only for Delete and ChangeVisibility", ErrInvalidReceipt)
	}
	return r, err
}

// changeVisibility replaces a receipt, and moves the end of its lease or delay.
func (s *store[T]) changeVisibility(seq uint64, r *record, deadline instant, token uint64) {
	r.token = token
	if r.place == inactive {
		s.inactive.Remove(r.visible, r.rank(seq))
		r.visible = deadline
		s.inactive.Add(mark{At: r.visible, Rank: r.rank(seq)})
		s.nextChange = min(s.nextChange, deadline)
	} else {
		s.schedule(seq, r, deadline)
	}
	s.report(EventVisibilityChanged, seq, r)
	s.advance(s.now) // a lease cut to nothing lapses at once
}

const lastLeaseEnded = "the last lease that MaxDequeueCount allows has ended"

// lapse ends a lease that has run out.
func (s *store[T]) lapse(seq uint64) {
	r := s.record(seq)
	s.report(EventLapsed, seq, r)
	if limit := s.config.MaxDequeueCount; limit > 0 && int(r.dequeues) >= limit {
		s.bury(seq, r, lastLeaseEnded)
		return
	}
	s.endLease(seq, r, active)
	s.restoreGroupOrder(r)
}

// release ends a lease as if the delivery had not happened.
func (s *store[T]) release(seq uint64, r *record) {
	if r.dequeues--; r.dequeues == 0 {
		r.firstDequeued = r.enqueued
	}
	s.endLease(seq, r, active)
	s.report(EventReleased, seq, r)
	s.restoreGroupOrder(r)
}

// bury ends a lease and makes the message Dead.
func (s *store[T]) bury(seq uint64, r *record, reason string) {
	s.endLease(seq, r, dead)
	if r.extras == nil {
		r.extras = s.spareExtras.New()
	}
	r.extras.deadReason = reason
	s.report(EventDead, seq, r)
	s.leaveGroup(seq, r)
}

func (s *store[T]) endLease(seq uint64, r *record, to place) {
	s.move(seq, r, to)
	r.visible, r.token = s.now, 0
}

// redrive gives a Dead message a fresh start. Its retention starts again too, or
// it could expire before it is received.
func (s *store[T]) redrive(seq uint64, r *record) {
	r.dequeues, r.firstDequeued, r.extras.deadReason = 0, r.enqueued, ""
	s.joinGroup(seq, r)
	s.schedule(seq, r, s.now)
	s.report(EventRedriven, seq, r)
	s.restoreGroupOrder(r)
}
