package leaseq

import (
	"math"
	"time"

	"github.com/leaseq/leaseq/internal/rules"
)

// This file has every transition of a lease or a delay: first those that time makes,
// then those of a sender, of a receipt's holder, and of an operator.

// A deadline is the end of a delay. A duration ends at a point in queue time. A time of
// day ends at a point on the wall clock, which is ahead of queue time by store.wallShift.
type deadline struct {
	at          instant
	onWallClock bool
}

func (m *metadata) deadline() deadline { return deadline{m.visible, m.onWallClock} }

// queueTime returns when d will come, if the wall clock is not stepped again.
func (s *store[T]) queueTime(d deadline) instant {
	if d.onWallClock {
		return d.at.Add(-s.wallShift)
	}
	return d.at
}

// after returns the deadline that is d from now.
func (s *store[T]) after(d time.Duration) deadline { return deadline{at: s.now.Add(d)} }

// isAhead reports whether d is still to come.
func (s *store[T]) isAhead(d deadline) bool { return s.queueTime(d) > s.now }

// setWallShift moves every scheduled message at once, because the wall clock has been stepped.
func (s *store[T]) setWallShift(shift time.Duration) {
	if shift != s.wallShift {
		s.wallShift = shift
		s.nextChange = min(s.nextChange, s.nextScheduled())
		s.changes.TouchHeader() // store the new offset, or the next Open would count the step as downtime
	}
}

// lowerWallShift is setWallShift, if the step was backwards.
func (s *store[T]) lowerWallShift(shift time.Duration) { s.setWallShift(min(shift, s.wallShift)) }

func (s *store[T]) nextScheduled() instant {
	if s.counts[scheduled] == 0 {
		return never
	}
	return s.queueTime(deadline{s.scheduled.Next(), true})
}

// quietUntil returns a time before which advance changes nothing.
func (s *store[T]) quietUntil() instant { return s.nextChange }

// advanceIfQuiet is advance, if that would change nothing but the time. Otherwise it returns false.
func (s *store[T]) advanceIfQuiet(now instant) bool {
	if now >= s.nextChange {
		return false
	}
	s.now = now
	return true
}

// advance moves the store's time to now, and makes every change that is due by then.
func (s *store[T]) advance(now instant) {
	unlimited := math.MaxInt
	s.advanceWithin(now, &unlimited)
}

// advanceWithin is advance, but takes each change from a budget, and returns false if that runs out.
// The store is then behind: nothing but addAhead and another advance may use it.
//
// Each change is made at its own instant, so that the result does not depend on how
// often the queue is called. The switch gives the order within one instant.
func (s *store[T]) advanceWithin(now instant, budget *int) bool {
	for s.nextChange <= now {
		expiry := s.expiry.Next().Add(s.policy.retention)
		windowEnd := s.keys.lingering.Next().Add(s.policy.dedupWindow)
		s.nextChange = min(expiry, windowEnd, s.leases.Next(), s.delayed.Next(), s.backoff.Next(), s.nextScheduled())
		if s.nextChange > now {
			break
		}
		if *budget--; *budget < 0 && s.canPause() {
			return false
		}
		s.now = max(s.now, s.nextChange)
		switch s.nextChange {
		case expiry:
			s.drop(s.ref(seqOf(s.expiry.First())), EventExpired)
		case windowEnd:
			s.endDedupWindow(s.keys.lingering.First())
		case s.leases.Next():
			s.lapse(s.ref(seqOf(s.leases.First())))
		case s.delayed.Next():
			s.endDelay(s.delayed.First())
		case s.backoff.Next():
			s.endBackoff(s.ref(seqOf(s.backoff.First())))
		default:
			s.reachTimeOfDay(s.ref(seqOf(s.scheduled.First())))
		}
	}
	s.now = max(s.now, now)
	return true
}

// canPause reports whether the store can be left behind at this point. A commit records only
// the store's time, and the next Open takes every lease that had ended by then to have lapsed.
func (s *store[T]) canPause() bool { return s.changes == nil || s.leases.Next() > s.now }

// addAhead lets add store messages as of now, although the store is behind. Those that would be
// Active are delayed until now, so that the changes before then cannot see them.
func (s *store[T]) addAhead(now instant, add func()) {
	behind, first := s.now, s.nextSeq
	s.now = now
	add()
	for seq := first; seq < s.nextSeq; seq++ {
		if m := s.ref(seq); m.place == active {
			s.move(m, delayed)
		}
	}
	s.now = behind
}

// endDelay makes a delayed message Active. Its entry is seldom in the processor's cache,
// and its mark has all that the indexes need, so correctPlace updates the entry later.
func (s *store[T]) endDelay(first mark) {
	seq := seqOf(first)
	standIn := metadata{place: delayed, priority: uint8(first.TieBreak >> seqBits), visible: first.At, due: first.At}
	s.move(ref{seq, &standIn}, active)
	if s.policy.buffersEvents && s.ref(seq).enqueued != first.At { // otherwise it is from addAhead, and was never seen to be Delayed
		s.emit(EventDue, s.ref(seq))
	}
}

// endBackoff makes a message Active for its next attempt.
func (s *store[T]) endBackoff(m ref) {
	s.move(m, active)
	m.extras.retrying = false
	s.emit(EventDue, m)
}

// reachTimeOfDay makes a scheduled message Active.
func (s *store[T]) reachTimeOfDay(m ref) {
	s.schedule(m, deadline{at: s.now})
	s.changes.Touch(m.seq) // the wall clock can be stepped, so the next Open could not work this out
	s.emit(EventDue, m)
}

// lapse ends a lease that has run out.
func (s *store[T]) lapse(m ref) {
	if m.place == cancelled {
		s.endCancelledLease(m)
		return
	}
	if m.lapsed = true; m.extras != nil {
		m.extras.snoozesSinceLapse = 0
	}
	s.emit(EventLapsed, m)
	if s.attemptsLeft(m) <= 0 {
		s.bury(m, rules.LapsedDeadReason)
		return
	}
	s.endLease(m, active)
	s.restoreGroupOrder(m)
}

func (s *store[T]) attemptsLeft(m ref) int {
	if s.policy.maxDequeues == 0 {
		return math.MaxInt
	}
	return s.policy.maxDequeues - int(m.dequeues)
}

// lastError returns why the message's last attempt failed, or "".
func (m *metadata) lastError() string {
	switch {
	case m.lapsed: // a flag, so that a plain message needs no extras for it
		return rules.LapsedError
	case m.extras != nil:
		return m.extras.reason
	}
	return ""
}

func (m *metadata) deadReason() string {
	if m.place != dead {
		return ""
	}
	return m.extras.reason
}

// schedule makes a message that is not leased come due at d, or now if d has passed.
// Its retention counts from then.
func (s *store[T]) schedule(m ref, d deadline) {
	if m.place != nowhere {
		s.move(m, nowhere)
	}
	if m.due = s.queueTime(d); m.due <= s.now {
		m.due, d = s.now, deadline{at: s.now}
	}
	m.visible, m.onWallClock = d.at, d.onWallClock
	if m.extras != nil {
		m.extras.retryOffset = 0
	}
	s.enqueue(m)
}

// enqueue puts a message that is nowhere into the place where it waits to be received.
func (s *store[T]) enqueue(m ref) {
	switch {
	case m.isBehind():
		s.move(m, blocked)
	case m.onWallClock:
		s.move(m, scheduled)
	case m.visible <= s.now:
		if m.extras != nil {
			m.extras.retrying = false
		}
		s.move(m, active)
	case m.isRetrying():
		s.move(m, backoff)
	default:
		s.move(m, delayed)
	}
}

// isSuspect reports whether a message's last lease lapsed and it has one attempt left; see RefuseSuspects.
func (s *store[T]) isSuspect(seq uint64) bool {
	m := s.ref(seq)
	return m.lapsed && s.attemptsLeft(m) <= 1
}

// firstSuspect returns the seq of the first Active message that is a suspect, or 0. It visits those before it.
func (s *store[T]) firstSuspect() uint64 {
	for m := range s.eachActive {
		if s.isSuspect(m.seq) {
			return m.seq
		}
	}
	return 0
}

// lease hides an Active message until the given time.
func (s *store[T]) lease(seq uint64, until instant, token uint64) (ref, *T) {
	e := s.entries.Get(seq)
	e.place = active // see correctPlace
	m := ref{seq, &e.metadata}
	if m.dequeues == 0 {
		m.firstDequeued = s.now
	}
	if m.dequeues < math.MaxInt32 {
		m.dequeues++
	}
	if m.extras != nil {
		s.releaseCoalesceKey(m)
	}
	m.visible, m.token = until, token
	s.move(m, inactive)
	s.emit(EventReceived, m)
	return m, &e.body
}

// held returns the message that a receipt is good for, which may have been cancelled.
func (s *store[T]) held(seq, token uint64) (_ ref, ok bool) {
	// correctPlace is not needed: a message with an outdated place has a deadline in the past, and is rejected below.
	e := s.entries.Get(seq)
	if e == nil || token == 0 || token != e.token || !s.isAhead(e.deadline()) {
		return ref{}, false
	}
	return ref{seq, &e.metadata}, true
}

func (m *metadata) isLeased() bool    { return m.place == inactive }
func (m *metadata) isCancelled() bool { return m.place == cancelled }

// changeVisibility replaces a receipt, and moves the end of its lease or delay.
func (s *store[T]) changeVisibility(m ref, until instant, token uint64) {
	m.token = token
	if m.isLeased() {
		s.moveLeaseEnd(m, until)
	} else {
		s.schedule(m, deadline{at: until})
	}
	s.emit(EventVisibilityChanged, m)
	s.advance(s.now) // a lease that was cut to nothing lapses at once
}

func (s *store[T]) moveLeaseEnd(m ref, until instant) {
	s.leases.Remove(m.visible, m.tieBreak())
	m.visible = until
	s.leases.Add(mark{At: until, TieBreak: m.tieBreak()})
	s.nextChange = min(s.nextChange, until)
}

func (s *store[T]) endLease(m ref, to place) {
	s.move(m, to)
	m.visible, m.token = s.now, 0
}

// refundAttempt makes the current delivery not count.
func (m *metadata) refundAttempt() {
	if m.dequeues--; m.dequeues == 0 {
		m.firstDequeued = m.enqueued
	}
}

// release ends a lease as if the delivery had not happened.
func (s *store[T]) release(m ref) {
	m.refundAttempt()
	s.endLease(m, active)
	s.emit(EventReleased, m)
	s.restoreGroupOrder(m)
}

// retry ends a failed attempt. The message waits for its next one, or is dead if it has none left.
func (s *store[T]) retry(m ref, until instant, reason string) {
	if s.attemptsLeft(m) <= 0 {
		s.deadLetter(m, reason)
	} else {
		m.lapsed, s.ensureExtras(m).reason = false, reason
		s.postpone(m, until, EventRetried)
	}
}

// A snooze does not show that a message is harmless, since its work has not been done. But a suspect
// that snoozed again and again would keep interrupting its worker, so this many snoozes clear it.
const snoozesToClear = 3

// snooze is retry for an attempt that did not fail, and so does not count.
func (s *store[T]) snooze(m ref, until instant) {
	m.refundAttempt()
	if x := s.ensureExtras(m); m.lapsed {
		if x.snoozesSinceLapse++; x.snoozesSinceLapse == snoozesToClear {
			m.lapsed, x.reason = false, rules.LapsedError
		}
	}
	s.postpone(m, until, EventSnoozed)
}

// postpone ends a lease, and hides the message until its next attempt. The message
// stays at the head of its group, and its retention runs on.
func (s *store[T]) postpone(m ref, until instant, why EventKind) {
	s.endLease(m, nowhere)
	x := s.ensureExtras(m)
	x.retrying, x.retryOffset = true, time.Duration(until.Add(-time.Duration(m.due)))
	m.visible = until
	s.enqueue(m)
	s.emit(why, m)
	s.restoreGroupOrder(m)
}

// deadLetter ends a lease because its holder has given up on the message.
func (s *store[T]) deadLetter(m ref, reason string) {
	m.lapsed = false
	s.bury(m, reason)
}

// bury ends a lease and makes the message dead.
func (s *store[T]) bury(m ref, reason string) {
	s.endLease(m, dead)
	s.ensureExtras(m).reason = reason
	s.emit(EventDead, m)
	s.releaseDedupKey(m)
	s.leaveGroup(m)
}

// reschedule moves a message that is neither leased nor dead. A receipt that has lapsed stays stale.
func (s *store[T]) reschedule(m ref, d deadline) {
	if !s.isAhead(m.deadline()) {
		m.token = 0
	}
	s.schedule(m, d)
	s.emit(EventRescheduled, m)
}

// redrive gives a dead message a fresh start. Its retention starts again too, or it
// could expire before it is received.
func (s *store[T]) redrive(m ref) {
	m.dequeues, m.firstDequeued, m.lapsed, m.extras.reason = 0, m.enqueued, false, ""
	s.retakeDedupKey(m)
	s.joinGroup(m)
	s.schedule(m, deadline{at: s.now})
	s.emit(EventRedriven, m)
	s.restoreGroupOrder(m)
}

// cancel removes a message, whatever its state. If it is leased, its handler may still
// be running. So the lease is kept, to hold up the group and to tell the holder what happened.
func (s *store[T]) cancel(m ref) {
	if !m.isLeased() {
		s.drop(m, EventRemoved)
		return
	}
	s.move(m, cancelled)
	s.emit(EventRemoved, m)
	if m.extras != nil {
		s.releaseKeys(m, EventRemoved)
	}
	var none T
	s.textBytes -= int64(s.bodies.Size(s.body(m)))
	*s.body(m) = none
}

// extendCancelledLease moves the end of a cancelled lease, whose holder is still at work.
func (s *store[T]) extendCancelledLease(m ref, until instant) {
	s.moveLeaseEnd(m, until)
	s.changes.Touch(m.seq)
	s.advance(s.now)
}

// endCancelledLease lets the group of a cancelled message go on.
func (s *store[T]) endCancelledLease(m ref) {
	s.move(m, nowhere)
	s.changes.Touch(m.seq)
	if m.extras != nil {
		s.freeExtras(m)
	}
	s.entries.Delete(m.seq)
}
