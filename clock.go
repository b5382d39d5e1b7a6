package leaseq

import (
	"errors"
	"math"
	"runtime"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq/internal/index"
	"github.com/leaseq/leaseq/storage"
)

// instant is queue time, in nanoseconds since the queue was created. It follows the
// monotonic clock while the queue is open, and the wall clock while it is closed.
type instant = index.Instant

const never = index.Never

// The wall clock can be stepped, and the monotonic clock stops while a machine sleeps.
// Both look the same to a queue, which finds out by comparing the two.
const (
	wallTolerance = 10 * time.Millisecond // a smaller difference is noise from reading them one after the other

	slowWallCheck = time.Second      // how often calls compare them
	fastWallCheck = time.Millisecond // the same, once a message depends on the time of day
	wallWakeUp    = 30 * time.Second // how often the timer does, while such a message is waiting

	// latestTimeOfDay leaves room for a step of decades without overflow.
	latestTimeOfDay = never - instant(50*365*24*time.Hour)
)

// A mock clock can move between two readings, which are then taken again. There are
// only a few tries, because a wrapper around the real clock always moves.
const readTries = 3

// queueClock turns a Clock into queue time, and owns the queue's one timer.
type queueClock struct {
	source      clock.Clock
	isReal      bool      // source is the system's clock
	canStep     bool      // its wall clock can part from its monotonic one
	start       time.Time // the reading when the queue was opened
	startsAt    instant   // the queue time of that reading
	firstOrigin time.Time // origin at that reading; times of day count from here
	onTimer     func()

	// The queue's lock guards the rest.
	now           instant   // never runs backwards
	origin        time.Time // instant 0, as the wall clock would tell it now
	wallCheckGap  time.Duration
	nextWallCheck instant
	timer         *clock.Timer
	timerAt       instant // never, if there is no timer
}

func newQueueClock(source clock.Clock, onTimer func()) queueClock {
	start := source.Now()
	_, isMock := source.(*clock.Mock)
	isReal := source == realClock
	inBubble := isReal && start == start.Round(0) //nolint:staticcheck // == tells if there is a monotonic reading, and synctest gives none
	return queueClock{
		source: source, isReal: isReal, canStep: !isMock && !inBubble, start: start, firstOrigin: start, onTimer: onTimer,
		origin: start, wallCheckGap: slowWallCheck, timerAt: never,
	}
}

// resumeAt sets the queue time of a restored queue, before its first call.
func (c *queueClock) resumeAt(now instant) {
	c.origin = c.start.Add(-time.Duration(now))
	c.firstOrigin, c.startsAt, c.now, c.nextWallCheck = c.origin, now, now, now
}

// read returns the queue time, and needs no lock. A mock can make it run backwards.
func (c *queueClock) read() instant {
	if c.isReal {
		return instant(time.Since(c.firstOrigin))
	}
	return min(c.startsAt.Add(c.source.Since(c.start)), never-1)
}

// refresh moves now on if it has grown old enough to shorten new leases, and reports whether it did.
func (c *queueClock) refresh() bool {
	reading := c.read()
	if reading <= c.now.Add(100*time.Microsecond) {
		return false
	}
	c.now = reading
	return true
}

// time returns t as the wall clock would tell it now.
func (c *queueClock) time(t instant) time.Time { return c.origin.Add(time.Duration(t)) }

// timeOfDay returns the deadline that comes when the wall clock shows t. It needs no lock.
func (c *queueClock) timeOfDay(t time.Time) deadline {
	return deadline{min(instant(t.Round(0).Sub(c.firstOrigin)), latestTimeOfDay), true}
}

// timeOf returns what the wall clock will show at d.
func (c *queueClock) timeOf(d deadline) time.Time {
	if d.onWallClock {
		return c.firstOrigin.Round(0).Add(time.Duration(d.at))
	}
	return c.time(d.at)
}

// wallShift returns how far the wall clock had been stepped at the last check.
func (c *queueClock) wallShift() time.Duration { return c.origin.Round(0).Sub(c.firstOrigin) }

// unixOffset returns Unix time minus queue time, as of the last check.
func (c *queueClock) unixOffset() int64 { return unixNanos(c.origin) }

// unixNanos is t.UnixNano, except that it saturates.
func unixNanos(t time.Time) int64 { return int64(t.Sub(time.Unix(0, 0))) }

// watchWall makes calls notice a step of the wall clock at once. The real clock is
// still read only once in fastWallCheck, which is too short to sleep through unnoticed.
func (c *queueClock) watchWall() {
	if !c.canStep {
		return
	}
	c.wallCheckGap, c.nextWallCheck = 0, c.now
	if c.isReal {
		c.wallCheckGap = fastWallCheck
	}
}

// checkWall corrects origin if the wall clock has been stepped.
func (c *queueClock) checkWall() {
	reading, wall := c.readBoth()
	origin := wall.Add(-time.Duration(reading))
	if origin.Round(0).Sub(c.origin).Abs() > wallTolerance {
		c.origin, c.nextWallCheck = origin, c.now // the next call passes the step on to the store, if this one does not
	}
}

// readBoth returns the queue time and the wall-clock time of one moment.
func (c *queueClock) readBoth() (reading instant, wall time.Time) {
	if c.isReal {
		wall = time.Now()
		return instant(wall.Sub(c.firstOrigin)), wall
	}
	for range readTries {
		before := c.read()
		if wall, reading = c.source.Now(), c.read(); reading == before {
			break
		}
	}
	return reading, wall
}

// wakeBy makes sure that onTimer runs no later than the given time, or returns false
// if that has passed. It leaves an earlier timer alone, because firing for nothing is
// cheaper than setting the timer at every call.
func (c *queueClock) wakeBy(at instant) bool {
	if at >= c.timerAt {
		return true
	}
	// If a mock moves between the reading and AfterFunc, the timer is late by as much, and is set again.
	reading := c.read()
	for range readTries {
		if reading >= at {
			break
		}
		c.stopTimer()
		c.timer, c.timerAt = c.source.AfterFunc(time.Duration(at.Add(-time.Duration(reading))), c.onTimer), at
		before := reading
		if c.isReal {
			break
		}
		if reading = c.read(); reading == before {
			break
		}
	}
	if reading >= at {
		c.stopTimer()
		c.now = max(c.now, reading)
	}
	return reading < at
}

func (c *queueClock) stopTimer() {
	if c.timer != nil {
		c.timer.Stop()
	}
	c.timer, c.timerAt = nil, never
}

const (
	catchUpStep    = 2048 // the most changes that time makes while the lock is held once
	stepsPerCommit = 8
)

// errBehind tells a sender that it has the lock, but must use sendAhead.
var errBehind = errors.New("the queue is catching up")

// catchUp is the rest of a lockFor that has found the store behind the clock. Any number of
// messages can change at once, so one caller makes the changes in steps, and lets go of the lock between them.
// The other callers wait for it, except for senders to whom the changes make no difference.
func (q *Queue[T]) catchUp(toSend []unsent[T]) error {
	for q.closedErr == nil {
		switch done := q.caughtUp; {
		case done == nil && q.catchUpLocked(q.catchUpStep):
			return nil
		case toSend != nil && q.canSendAheadLocked(toSend):
			return errBehind
		case done != nil:
			q.mu.Unlock()
			<-done
			q.mu.Lock()
		default:
			q.finishCatchingUp()
		}
	}
	defer q.mu.Unlock()
	return q.closedErr
}

// finishCatchingUp is called with the lock, and returns with it.
func (q *Queue[T]) finishCatchingUp() {
	q.caughtUp = make(chan struct{})
	for steps := 1; q.closedErr == nil && !q.catchUpLocked(q.catchUpStep); steps++ {
		var commit storage.CommitID
		if steps%stepsPerCommit == 0 { // or a sender's commit would have every change so far
			commit = q.claimCommitLocked()
		}
		q.mu.Unlock()
		_ = q.awaitCommit(commit) // a failure sets closedErr
		runtime.Gosched()
		q.mu.Lock()
	}
	close(q.caughtUp)
	q.caughtUp = nil
}

// catchUpLocked brings the store and the waiters to the present, or returns false when it
// has made budget changes. The result is the same however late the timer fires.
func (q *Queue[T]) catchUpLocked(budget int) bool {
	q.store.markEventsTimed(true)
	done := q.advanceLocked(&budget)
	q.store.markEventsTimed(false)
	if q.journal != nil {
		q.journal.CaughtUp()
	}
	return done
}

func (q *Queue[T]) advanceLocked(budget *int) bool {
	c := &q.clock
	if c.now >= c.nextWallCheck {
		c.nextWallCheck = c.now.Add(c.wallCheckGap)
		c.checkWall()
	}
	// Nobody knows when, since the last check, the wall clock was stepped. So that no message comes
	// due or expires too early, a step back counts from the start, and a step forward from the end.
	shift := c.wallShift()
	q.store.lowerWallShift(shift)
	for try := 0; ; try++ {
		for stop := q.nextStopLocked(); stop <= c.now; stop = q.nextStopLocked() {
			if !q.store.advanceWithin(stop, budget) {
				return false
			}
			if q.receivers.len > 0 && q.store.canDeliver() {
				c.refresh() // their leases count from now, however long catching up has taken
			}
			q.serveLocked()
			q.timeOutReceiversLocked(stop)
		}
		if !q.store.advanceWithin(c.now, budget) {
			return false
		}
		if try == readTries || !c.refresh() {
			break
		}
	}
	if q.store.setWallShift(shift); !q.store.advanceWithin(c.now, budget) {
		return false
	}
	q.serveLocked()
	return true
}

// nextStopLocked returns the next instant that catching up must not skip. That is the end
// of a wait, or a change that may end a Drain, or show a receiver a message that later expires.
func (q *Queue[T]) nextStopLocked() instant {
	if q.drainers.len > 0 || q.receivers.len > 0 && q.config.Load().Retention > 0 {
		return min(q.timeouts.Next(), q.store.quietUntil())
	}
	return q.timeouts.Next()
}

// setTimerLocked sets the timer for the next change, if a waiter or OnEvent must hear of
// it. Otherwise the next call catches up.
func (q *Queue[T]) setTimerLocked() {
	for q.closedErr == nil && (q.waiting > 0 || q.config.Load().OnEvent != nil) {
		next := min(q.store.quietUntil(), q.timeouts.Next())
		if q.clock.canStep && q.store.count(scheduled) > 0 {
			next = min(next, q.clock.now.Add(wallWakeUp))
		}
		if q.clock.wakeBy(next) {
			return
		}
		q.catchUpLocked(math.MaxInt)
	}
}

// onTimer is only a hint to look at the time: it may run late, twice, or after Stop.
func (q *Queue[T]) onTimer() {
	if q.lock() == nil {
		q.clock.stopTimer()
		_ = q.unlock(nil) // the callers who wait for a failed commit get its error themselves
	}
}
