package postgres

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/rules"
)

// A combiner serves all of one process's calls to one queue. It makes one round at a time, which takes whatever
// has gathered during the one before. So a busy queue pays one round trip and one sync for many calls, and an idle one waits for no timer.
type combiner struct {
	client *Client
	id     int64
	state  atomic.Pointer[state] // after the latest round; replaced under mu

	mu         sync.Mutex // guards the rest
	calls      []*call    // the unfinished ones, in order of arrival
	running    bool       // a goroutine is making rounds
	noticed    int64      // the highest version that has been announced since the latest round began
	timer      *clock.Timer
	orphans    []int64 // the lease tokens of rounds whose replies were lost
	closed     bool
	quietPolls int // of the inbox, in a row, that found no message sent or changed
}

func newCombiner(client *Client, id int64) *combiner {
	q := &combiner{client: client, id: id}
	q.state.Store(new(state))
	return q
}

// replyGrace is how long a caller whose context has ended still waits for a change that is on its way.
// It nearly always learns the outcome in that time.
const replyGrace = time.Second

// forever is the wait of a call that has no limit on it.
const forever = time.Duration(math.MaxInt64)

// do serves c. If c awaits a condition, it does so for as long as wait.
func (q *combiner) do(ctx context.Context, c *call, wait time.Duration) error {
	if !c.mustGoOn {
		if err := rules.CheckContext(ctx); err != nil {
			return err
		}
	} else if ctx == nil {
		ctx = context.Background()
	}
	if err := q.submit(c, wait); err != nil {
		return err
	}
	if c.receive.limit > 0 && wait > 0 && wait != forever {
		defer q.client.clock.AfterFunc(wait, func() { q.endWait(c) }).Stop()
	}
	select {
	case <-c.done:
		c.cohort.wake()
		return c.err
	case <-ctx.Done():
	}

	q.withdraw(c, ctx.Err())
	select {
	case <-c.done:
		c.cohort.wake()
		return c.err
	case <-time.After(replyGrace):
		return q.abandon(c, ctx.Err())
	}
}

func (q *combiner) submit(c *call, wait time.Duration) error {
	c.done = make(chan struct{})
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return leaseq.ErrClosed
	}
	// If another receiver is parked, a round would find nothing, and a notice will come when it would. A short wait cannot count on that.
	c.parked = c.awaits == aMessage && wait >= fallbackInterval && q.client.listening.Load() &&
		slices.ContainsFunc(q.calls, func(other *call) bool { return other.parked && other.awaits == aMessage })
	if q.calls = append(q.calls, c); !c.parked {
		q.runLocked()
	}
	return nil
}

// endWait ends the wait of a receive, now or once it has been tried.
func (q *combiner) endWait(c *call) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if c.finished {
		return
	}
	if c.awaits = 0; c.parked && !c.inRound {
		q.removeLocked(c, leaseq.ErrEmpty)
	}
}

// withdraw ends a call whose context has ended, now or after its round, unless that serves it.
func (q *combiner) withdraw(c *call, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case c.finished, c.mustGoOn:
	case c.inRound:
		c.withdrawn = err
	default:
		q.removeLocked(c, err)
		if c.awaits == someRoom { // the sender behind it may fit
			q.reviewWaitersLocked(q.state.Load())
			q.dropFinishedLocked()
			q.runIfNeededLocked()
		}
	}
}

// abandon returns the error for a caller that will wait no longer. It is nil if the call has just succeeded.
func (q *combiner) abandon(c *call, cause error) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if c.finished {
		return c.err
	}
	if c.gone = true; c.mayChangeQueue() {
		return outcomeUnknown(cause)
	}
	return cause
}

func (q *combiner) removeLocked(c *call, err error) {
	c.finish(err)
	q.dropFinishedLocked()
}

func (q *combiner) dropFinishedLocked() {
	q.calls = slices.DeleteFunc(q.calls, func(c *call) bool { return c.finished })
}

// notice reports that the queue may have what a parked call waits for, as of a version of its state.
func (q *combiner) notice(version int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.noticed = max(q.noticed, version)
	q.runIfNeededLocked()
}

func (q *combiner) runIfNeededLocked() {
	if q.needsRoundLocked() {
		q.runLocked()
	}
}

// close refuses new calls and ends the parked ones. The rest get one more round.
func (q *combiner) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.stopTimerLocked()
	q.reviewParkedLocked()
}

func (q *combiner) runLocked() {
	if !q.running {
		q.running = true
		q.client.runners.Go(q.run)
	}
}

// run makes rounds until none is needed.
func (q *combiner) run() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.needsRoundLocked() {
		r := q.newRoundLocked()
		q.mu.Unlock()
		began := q.client.clock.Now()
		reply, err := r.send(q.client)
		q.mu.Lock()

		sleep := fallbackInterval
		if err == nil {
			if q.quietPolls++; reply.state.stats.Totals != q.state.Swap(reply.state).stats.Totals || !r.pollsInbox(reply.state) {
				q.quietPolls = 0
			}
			q.answerLocked(r, reply)
			sleep = q.sleepAfter(r, reply.state) - q.client.clock.Since(began)
		} else {
			q.failLocked(r, err)
		}
		q.reviewParkedLocked()
		q.setTimerLocked(sleep)
		q.awaitCohortLocked(r)
	}
	q.running = false
}

func (q *combiner) needsRoundLocked() bool {
	return len(q.calls) > 0 && (q.noticed > q.state.Load().version || slices.ContainsFunc(q.calls, func(c *call) bool { return !c.parked }))
}

// reviewParkedLocked ends the calls that can wait no longer, and drops all that have ended.
func (q *combiner) reviewParkedLocked() {
	for _, c := range q.calls {
		switch {
		case c.finished, c.inRound:
		case c.withdrawn != nil:
			c.finish(c.withdrawn)
		case c.parked && q.closed:
			c.finish(leaseq.ErrClosed)
		case c.parked && c.awaits == 0:
			c.finish(leaseq.ErrEmpty)
		case c.parked:
			q.client.needListener()
		}
	}
	q.dropFinishedLocked()
}

// inboxPollStep is how often receivers ask while SendTx may be sending without a notice.
// Each round that finds nothing adds a step, since one transaction can stay open for hours.
const inboxPollStep = 5 * time.Millisecond

func (r *round) pollsInbox(s *state) bool {
	return r.awaited&aMessage != 0 && s.watchers&aNoticeFromSendTx == 0
}

// sleepAfter returns how long after the start of a round the parked calls must be tried again, unless a notice comes.
func (q *combiner) sleepAfter(r *round, s *state) time.Duration {
	switch {
	case !q.client.listening.Load() || r.awaited == 0:
		return min(s.nextChange.Sub(s.now), cmp.Or(q.client.pollInterval, fallbackInterval))
	case r.pollsInbox(s):
		return min(s.alarm.Sub(s.now), time.Duration(max(1, q.quietPolls))*inboxPollStep, fallbackInterval)
	}
	return s.alarm.Sub(s.now)
}

func (q *combiner) setTimerLocked(sleep time.Duration) {
	switch q.stopTimerLocked(); {
	case !slices.ContainsFunc(q.calls, func(c *call) bool { return c.parked }):
	case sleep <= 0:
		q.noticed = math.MaxInt64
	default:
		q.timer = q.client.clock.AfterFunc(sleep, func() { q.notice(math.MaxInt64) })
	}
}

func (q *combiner) stopTimerLocked() {
	if q.timer != nil {
		q.timer.Stop()
		q.timer = nil
	}
}
