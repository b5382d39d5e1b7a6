package leaseq

// catchUpLocked brings the store and the waiters to the present.
func (q *Queue[T]) catchUpLocked() {
	if q.clock.now >= q.clock.nextCheck && q.clock.checkWall() {
		q.store.changes.touchHeader() // or a restart would take the step for time spent closed
	}
	for range readTries {
		for stop := q.nextStopLocked(); stop <= q.clock.now; stop = q.nextStopLocked() {
			if q.store.advance(stop); q.receivers.len > 0 && q.store.count[active] > 0 {
				q.clock.refresh()
			}
			q.serveLocked()
			for q.timeouts.Next() <= stop {
				q.finishLocked(q.timeouts.First().Value, ErrEmpty)
			}
		}
		if q.store.advance(q.clock.now); !q.clock.refresh() {
			break
		}
	}
	q.store.advance(q.clock.now)
	q.serveLocked()
}

// nextStopLocked returns the next instant that a late timer must not skip: the end of
// a wait, or a change that may let a drain finish or show a message that then expires.
func (q *Queue[T]) nextStopLocked() instant {
	if q.drainers.len > 0 || q.receivers.len > 0 && q.store.config.Retention > 0 {
		return min(q.timeouts.Next(), q.store.nextChange)
	}
	return q.timeouts.Next()
}

// settleLocked serves the waiters, and sets the timer if anyone is left to be told
// of the next change. With nobody to tell, the next call catches up.
func (q *Queue[T]) settleLocked() {
	q.serveLocked()
	for q.refusal == nil && (q.waiting > 0 || q.store.config.OnEvent != nil) &&
		!q.clock.wakeBy(min(q.store.nextChange, q.timeouts.Next())) {
		q.catchUpLocked()
	}
}

// timerFired is only a hint to look at the time: it may come late, twice or after Stop.
func (q *Queue[T]) timerFired() {
	if q.lock() == nil {
		q.clock.stopTimer()
		_ = q.unlock(nil) // the callers concerned hear of a failed commit themselves
	}
}
