package leaseq

import (
	"reflect"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq/internal/index"
)

// instant is queue time: nanoseconds on the monotonic clock since the queue was made.
type instant = index.Instant

const never = index.Never

// The wall clock can be stepped, and the monotonic one stops while a machine sleeps.
const (
	wallCheckInterval = time.Second           // how often the two are compared
	wallTolerance     = 10 * time.Millisecond // less than this is noise from reading them apart
)

// A mock can move between two readings, which are then taken again. The tries are
// few, because a wrapper around the real clock always moves.
const readTries = 3

// queueClock turns a Clock into queue time, and owns the queue's one timer.
type queueClock struct {
	source clock.Clock
	real   bool      // source is the system's clock
	start  time.Time // the reading at instant 0
	onFire func()

	// The queue's lock guards the rest.
	now       instant   // never runs backwards
	origin    time.Time // instant 0 as the wall clock would now tell it
	nextCheck instant   // when to correct origin
	timer     *clock.Timer
	timerAt   instant // never, if there is no timer
}

func newQueueClock(source clock.Clock, onFire func()) queueClock {
	start := source.Now()
	return queueClock{
		source: source, real: isRealClock(source), start: start, onFire: onFire,
		origin: start, timerAt: never,
	}
}

func isRealClock(c clock.Clock) bool { return reflect.TypeOf(c) == reflect.TypeOf(clock.New()) }

// is reports whether other is this clock. Unlike ==, it cannot panic.
func (c *queueClock) is(other clock.Clock) bool {
	if !reflect.ValueOf(other).Comparable() {
		return reflect.TypeOf(other) == reflect.TypeOf(c.source)
	}
	return other == c.source || c.real && isRealClock(other)
}

// read needs no lock. A mock can make it run backwards.
func (c *queueClock) read() instant {
	if c.real {
		return instant(time.Since(c.start))
	}
	return min(instant(c.source.Since(c.start)), never-1)
}

// refresh moves now on if it has grown old enough to eat into new leases, and reports whether it did.
func (c *queueClock) refresh() bool {
	reading := c.read()
	if reading <= c.now.Add(100*time.Microsecond) {
		return false
	}
	c.now = reading
	return true
}

// readWall is read, together with the wall-clock time of the same moment.
func (c *queueClock) readWall() (reading instant, wall time.Time) {
	if c.real {
		wall = time.Now()
		return instant(wall.Sub(c.start)), wall
	}
	for range readTries {
		before := c.read()
		if wall, reading = c.source.Now(), c.read(); reading == before {
			break
		}
	}
	return reading, wall
}

func (c *queueClock) time(t instant) time.Time { return c.origin.Add(time.Duration(t)) }

// checkWall moves origin if the wall clock has shifted against the monotonic one,
// and reports whether it did.
func (c *queueClock) checkWall() (shifted bool) {
	c.nextCheck = c.now.Add(wallCheckInterval)
	reading, wall := c.readWall()
	origin := wall.Add(-time.Duration(reading))
	if shifted = origin.Round(0).Sub(c.origin.Round(0)).Abs() > wallTolerance; shifted {
		c.origin = origin
	}
	return shifted
}

// wakeBy makes sure that onFire runs no later than deadline, or returns false if
// that has passed. An earlier timer is left alone: firing for nothing is cheaper
// than re-arming at every call.
func (c *queueClock) wakeBy(deadline instant) bool {
	if deadline >= c.timerAt {
		return true
	}
	// A mock that moves between the reading and the arming makes the timer late by as much.
	reading := c.read()
	for range readTries {
		if reading >= deadline {
			break
		}
		c.stopTimer()
		wait := time.Duration(deadline.Add(-time.Duration(reading)))
		c.timer, c.timerAt = c.source.AfterFunc(wait, c.onFire), deadline
		armed := reading
		if c.real {
			break
		}
		if reading = c.read(); reading == armed {
			break
		}
	}
	if reading >= deadline {
		c.stopTimer()
		c.now = max(c.now, reading)
	}
	return reading < deadline
}

func (c *queueClock) stopTimer() {
	if c.timer != nil {
		c.timer.Stop()
	}
	c.timer, c.timerAt = nil, never
}
