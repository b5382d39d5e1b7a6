package worker

import (
	"context"
	"time"

	"github.com/benbjohnson/clock"
)

// An instant is a time on the worker's clock, counted from the start of Run.
type instant = time.Duration

// longestPause is for ever in practice, and cannot overflow an instant.
const longestPause = 100 * 365 * 24 * time.Hour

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
// clock, f may run twice, or after stop.
//
// It leaves no timer that is already due: a mock would hold one until its next
// Add, and in a synctest bubble two at once can crash the race detector.
func (l timeline) at(t instant, f func()) (stop func()) {
	if d := t - l.now(); d > 0 {
		timer := l.clock.AfterFunc(d, f)
		if l.now() < t || !timer.Stop() { // a mock may have moved meanwhile
			return func() { timer.Stop() }
		}
	}
	go f()
	return nothing
}

// sleepUntil waits for t, and reports whether ctx is still live.
func (l timeline) sleepUntil(ctx context.Context, t instant) bool {
	asleep, wake := context.WithCancel(ctx)
	defer wake()
	defer l.at(t, wake)()
	<-asleep.Done()
	return ctx.Err() == nil
}

// pause waits until d has passed on the clock or in real time, whichever is
// first, and reports whether ctx is still live.
func (l timeline) pause(ctx context.Context, d time.Duration) bool {
	inRealTime, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	defer l.at(l.now()+min(d, longestPause), cancel)()
	<-inRealTime.Done()
	return ctx.Err() == nil
}
