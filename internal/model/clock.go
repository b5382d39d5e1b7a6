package model

import (
	"sync/atomic"
	"time"

	"github.com/benbjohnson/clock"
)

// steppedClock is a bubble's clock, with a wall clock that can be stepped. It serves one opening of a queue.
type steppedClock struct {
	clock.Clock

	offset      *atomic.Int64 // how far the wall clock is ahead, in nanoseconds
	firstOffset time.Duration // the same, when the queue was opened
}

func newSteppedClock(offset *atomic.Int64) *steppedClock {
	return &steppedClock{clock.New(), offset, time.Duration(offset.Load())}
}

func (c *steppedClock) Now() time.Time { return time.Now().Add(time.Duration(c.offset.Load())) }

// Since takes the reading that the queue made when it was opened.
func (c *steppedClock) Since(start time.Time) time.Duration { return time.Since(start) + c.firstOffset }
