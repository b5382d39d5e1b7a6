package worker

import (
	"context"
	"time"

	"github.com/benbjohnson/clock"
)

// An instant is a time on the worker's clock, counted from the start of Run.
type instant = time.Duration

type timeline struct {
	clock clock.Clock
	epoch time.Time
}

func newTimeline(c clock.Clock) timeline {
	if c == nil {
		c = clock.New()
	}
	return timeline{c, c.Now()}
}

func (l timeline) now() instant { return l.clock.Since(l.epoch) }

// at calls f on another goroutine once t has come. As with any timer of a mock
// clock, f may run twice, or after Stop.
func (l timeline) at(t instant, f func()) *clock.Timer {
	timer := l.clock.AfterFunc(max(t-l.now(), 0), f)
	// A mock fires only when it is moved, and it may have passed t already.
	if l.now() >= t && timer.Stop() {
		go f()
	}
	return timer
}

// sleepUntil waits for t, and reports whether ctx is still live.
func (l timeline) sleepUntil(ctx context.Context, t instant) bool {
	asleep, wake := context.WithCancel(ctx)
	defer wake()
	defer l.at(t, wake).Stop()
	<-asleep.Done()
	return ctx.Err() == nil
}

// pause waits until d has passed on the clock or in real time, whichever is
// first, and reports whether ctx is still live.
func (l timeline) pause(ctx context.Context, d time.Duration) bool {
	inRealTime, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	defer l.clock.AfterFunc(d, cancel).Stop()
	<-inRealTime.Done()
	return ctx.Err() == nil
}
