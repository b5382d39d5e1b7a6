package worker

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/benbjohnson/clock"
)

// An instant is a time on the worker's clock, counted from the start of Run.
type instant = time.Duration

// longestPause is forever in practice, and cannot overflow an instant.
const longestPause = 100 * 365 * 24 * time.Hour

// workerClock is the queue's clock, or the real one.
type workerClock struct {
	clock clock.Clock
	epoch time.Time
}

func newWorkerClock(c clock.Clock) workerClock {
	if c == nil {
		c = clock.New()
	}
	return workerClock{c, c.Now()}
}

func (c workerClock) now() instant { return c.clock.Since(c.epoch) }

// at calls f on another goroutine once t has come. As with any timer of a mock
// clock, f may run twice, or after stop.
//
// It leaves no timer that is already due: a mock would hold one until its next
// Add, and in a synctest bubble two at once can crash the race detector.
func (c workerClock) at(t instant, f func()) (stop func()) {
	if d := t - c.now(); d > 0 {
		timer := c.clock.AfterFunc(d, f)
		if c.now() < t || !timer.Stop() { // a mock may have moved meanwhile
			return func() { timer.Stop() }
		}
	}
	go f()
	return noop
}

var realClockType = reflect.TypeOf(clock.New())

// withTimeout is [context.WithTimeoutCause] on this clock. A mock's time would mean
// nothing to a network call, so with a mock the context has no Deadline.
func (c workerClock) withTimeout(parent context.Context, d time.Duration, cause *timeoutError) (context.Context, context.CancelFunc) {
	if reflect.TypeOf(c.clock) == realClockType {
		return context.WithTimeoutCause(parent, d, cause)
	}
	ctx, cancel := context.WithCancelCause(parent)
	stop := c.at(c.now()+min(d, longestPause), func() { cancel(cause) })
	return mockTimeout{ctx}, func() { stop(); cancel(nil) }
}

// A mockTimeout reports a timeout with the same Err as a real one does.
type mockTimeout struct{ context.Context }

func (c mockTimeout) Err() error {
	if errors.Is(context.Cause(c.Context), ErrTimeout) {
		return context.DeadlineExceeded
	}
	return c.Context.Err()
}

// sleepUntil waits for t, and reports whether ctx is still live.
func (c workerClock) sleepUntil(ctx context.Context, t instant) bool {
	asleep, wake := context.WithCancel(ctx)
	defer wake()
	defer c.at(t, wake)()
	<-asleep.Done()
	return ctx.Err() == nil
}

// pause waits until d has passed on the clock or in real time, whichever is
// first, and reports whether ctx is still live.
func (c workerClock) pause(ctx context.Context, d time.Duration) bool {
	inRealTime, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	defer c.at(c.now()+min(d, longestPause), cancel)()
	<-inRealTime.Done()
	return ctx.Err() == nil
}
