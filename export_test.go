package leaseq

import (
	"errors"
	"fmt"
)

// CheckInvariants returns what is wrong with the queue's data structures, or nil.
func (q *Queue[T]) CheckInvariants() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	var errs []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	s := &q.store

	var counts [cancelled + 1]int
	stored, expiring, retrying, dedupKeys, coalesceKeys := 0, 0, 0, s.keys.lingering.Len(), 0
	heads := map[string]int{}
	for state := Active; state <= Dead; state++ {
		for at := range s.list(state, s.wallShift).from(listingStart) {
			m := s.ref(seqOf(at.mark))
			stored++
			counts[m.place]++
			require(m.state() == state || m.place == cancelled && state == Inactive, "message %d is %v, but in an index for %v", m.seq, m.state(), state)
			visible, timed := s.queueTime(m.deadline()), at.section == 0
			require(m.place == blocked || timed == (visible > s.now), "message %d is %v, but visible at %d when it is %d", m.seq, state, visible, s.now)
			require(!timed || s.nextChange <= visible, "nextChange is after message %d is visible", m.seq)
			require(m.isBehind() == (m.place == blocked), "message %d is wrongly blocked or unblocked", m.seq)
			require(m.place == blocked || m.onWallClock == (m.place == scheduled), "message %d is on the wrong clock", m.seq)
			require(m.place == blocked || m.place == scheduled || m.isRetrying() == (m.place == backoff), "message %d is wrongly retrying or not", m.seq)
			if s.policy.retention > 0 && retentionRuns(m.place) {
				expiring++
			}
			x := m.extras
			if x == nil {
				continue
			}
			if x.retrying && m.place != blocked {
				retrying++
			}
			if x.group != nil && x.group.head == m.seq {
				heads[x.groupKey]++
			}
			if x.holdsDedupKey {
				dedupKeys++
				require(s.keys.dedup.Get(x.dedupKey) == m.seq && m.place != dead && m.place != cancelled, "message %d wrongly holds its dedup key", m.seq)
			}
			if x.holdsCoalesceKey {
				coalesceKeys++
				require(s.keys.coalesce.Get(x.coalesceKey) == m.seq && m.dequeues == 0, "message %d wrongly holds its coalesce key", m.seq)
			}
		}
	}
	counts[nowhere] = s.counts[nowhere]
	require(counts == s.counts, "the counts are %v, but the indexes hold %v", s.counts, counts)
	require(stored == s.entries.Len(), "%d entries, but %d in the indexes", s.entries.Len(), stored)
	require(expiring == s.expiry.Len(), "%d messages can expire, want %d", s.expiry.Len(), expiring)
	require(retrying == s.retrying, "%d messages count as retrying, want %d", s.retrying, retrying)
	require(dedupKeys == s.keys.dedup.Len(), "%d dedup keys are taken, want %d", s.keys.dedup.Len(), dedupKeys)
	require(coalesceKeys == s.keys.coalesce.Len(), "%d coalesce keys are taken, want %d", s.keys.coalesce.Len(), coalesceKeys)
	require(len(heads) == s.keys.groups.Len(), "%d groups, want %d", s.keys.groups.Len(), len(heads))

	require(q.receivers.len == 0 || !s.canDeliver(), "receivers wait while messages can be delivered")
	require(q.waiting == q.receivers.len+q.senders.len+q.drainers.len+q.emptyWaiters.len, "the count of waiters is wrong")
	require(q.timeouts.Len() <= q.receivers.len, "a timeout has outlived its receiver")
	if q.waiting > 0 {
		next := min(s.leases.Next(), s.delayed.Next(), s.backoff.Next(), s.nextScheduled(), q.timeouts.Next())
		require(q.clock.timerAt <= next, "the timer is late")
	}
	return errors.Join(errs...)
}

// SetCatchUpStep sets the most changes that time makes while the lock is held once.
func (q *Queue[T]) SetCatchUpStep(n int) { q.catchUpStep = n }
