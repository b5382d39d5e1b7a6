package leaseq

import (
	"errors"
	"fmt"
)

// CheckInvariants returns what is wrong with the queue's insides.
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

	var count [blocked + 1]int
	stored, aging, keys := 0, 0, s.keys.lingering.Len()
	turns := map[string]int{}
	for state := Active; state <= Dead; state++ {
		for seq := range s.snapshot(state) {
			r := s.record(seq)
			stored++
			count[r.place]++
			require(r.state() == state, "message %d is %v, but in the tree for %v", seq, r.state(), state)
			hidden := r.place == inactive || r.place == delayed
			require(r.place == blocked || hidden == (r.visible > s.now), "message %d is %v, but visible at %d when it is %d", seq, state, r.visible, s.now)
			require(!hidden || s.nextChange <= r.visible, "nextChange is after message %d is visible", seq)
			require(r.awaitsTurn(seq) == (r.place == blocked), "message %d is wrongly blocked or not", seq)
			if s.config.Retention > 0 && ages(r.place) {
				aging++
			}
			if g := r.group(); g != nil && g.turn == seq {
				turns[r.extras.groupKey]++
			}
			if r.extras != nil && r.extras.dedupKey != "" {
				keys++
				require(s.holder(r.extras.dedupKey) == seq, "message %d does not hold its key", seq)
			}
		}
	}
	count[nowhere] = s.count[nowhere]
	require(count == s.count, "the counts are %v, but the trees hold %v", s.count, count)
	require(stored == s.entries.Len(), "%d entries, but %d in the trees", s.entries.Len(), stored)
	require(aging == s.aging.Len(), "%d messages age, want %d", s.aging.Len(), aging)
	require(keys == s.keys.holders.Len(), "%d keys are held, want %d", s.keys.holders.Len(), keys)
	require(len(turns) == s.groups.Len(), "%d groups, want %d", s.groups.Len(), len(turns))

	require(q.receivers.len == 0 || count[active] == 0, "receivers wait while messages are Active")
	require(q.waiting == q.receivers.len+q.senders.len+q.drainers.len, "the count of waiters is off")
	require(q.timeouts.Len() <= q.receivers.len, "a timeout has outlived its receiver")
	if q.waiting > 0 {
		require(q.clock.timerAt <= min(s.inactive.Next(), s.delayed.Next(), q.timeouts.Next()), "the timer is late")
	}
	return errors.Join(errs...)
}
