package postgres

import (
	"sync/atomic"
	"time"
)

// A cohort is the callers of one round. Many will call again as soon as they wake. A round that
// began before then would split them in two for good, and each half would pay for its own commits.
type cohort struct {
	asleep atomic.Int32 // negative until the round has counted them
	awake  chan struct{}
}

// maxCohortWait bounds the wait for a cohort, which is long only while the process is short of CPU.
const maxCohortWait = time.Millisecond

func (c *cohort) wake() {
	if c != nil && c.asleep.Add(-1) == 0 {
		close(c.awake)
	}
}

// awaitCohortLocked lets go of the lock until the callers that r has answered are awake, unless a full round waits already.
func (q *combiner) awaitCohortLocked(r *round) {
	answered := 0
	for _, c := range r.calls {
		if c.finished {
			answered++
		} else {
			c.cohort = nil
		}
	}
	if answered < 2 || len(q.calls) >= maxRoundRows || r.cohort.asleep.Add(int32(answered)) == 0 {
		return
	}
	q.mu.Unlock()
	defer q.mu.Lock()
	select {
	case <-r.cohort.awake:
	case <-time.After(maxCohortWait):
	}
}
