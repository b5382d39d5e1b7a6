package cron

import (
	"context"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/benbjohnson/clock"
)

// wallCheck is how often a sleeper looks at a wall clock that can be stepped, since timers do not follow a step.
const wallCheck = 30 * time.Second

// A queueClock estimates what the queue's wall clock shows. That can be a database's, and differ from
// the local one. The estimate only decides when to act: an error in it cannot make a tick early or repeat it.
type queueClock struct {
	local   clock.Clock
	canStep bool
	skew    atomic.Int64 // the queue's time minus the local time, as a Duration
}

func newQueueClock(local clock.Clock) *queueClock {
	system := clock.New()
	if local == nil {
		local = system
	}
	_, isMock := local.(*clock.Mock)
	now := local.Now()
	inBubble := reflect.TypeOf(local) == reflect.TypeOf(system) &&
		now == now.Round(0) //nolint:staticcheck // == tells if there is a monotonic reading, and synctest gives none
	return &queueClock{local: local, canStep: !isMock && !inBubble}
}

func (c *queueClock) localNow() time.Time { return c.local.Now().Round(0) }

func (c *queueClock) now() time.Time { return c.localNow().Add(time.Duration(c.skew.Load())) }

// observe takes a time that the queue read between two local times, and corrects the estimate if that contradicts it.
func (c *queueClock) observe(queueTime, before, after time.Time) {
	least, most := queueTime.Sub(after), queueTime.Sub(before)
	if skew := time.Duration(c.skew.Load()); skew < least || skew > most {
		c.skew.Store(int64(least))
	}
}

// sleepUntil waits for t, and reports whether ctx is still live.
func (c *queueClock) sleepUntil(ctx context.Context, t time.Time) bool {
	for ctx.Err() == nil {
		now := c.now()
		d := t.Sub(now)
		if d <= 0 {
			return true
		}
		if c.canStep {
			d = min(d, wallCheck)
		}
		asleep, wake := context.WithCancel(ctx)
		timer := c.local.AfterFunc(d, wake)
		if c.canStep || c.now().Equal(now) { // if a mock has moved meanwhile, the timer is late
			<-asleep.Done()
		}
		timer.Stop()
		wake()
	}
	return false
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earliest(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
