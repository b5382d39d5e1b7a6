package mnsclient

import (
	"cmp"
	"context"
	"time"
)

const (
	// receiptGrace is how long a call that takes a receipt continues after a cancellation.
	receiptGrace = 2 * time.Second

	// minPollTime is how long a poll runs before a cancellation can end it. A poll that has just
	// started may have a message on the way, and on a busy queue it always does. Disconnecting
	// then would leave that message hidden until its lease lapses.
	minPollTime = 500 * time.Millisecond
)

// withGrace returns a context that ends extra() after ctx is cancelled, and then reports ctx's
// error. It does not extend a deadline that is still in the future. For a nil ctx it returns
// nil.
func withGrace(ctx context.Context, extra func() time.Duration) (_ context.Context, release func()) {
	if ctx == nil {
		return nil, func() {}
	}
	detached, cancel := context.WithCancel(context.WithoutCancel(ctx))
	endedAlready := ctx.Err() != nil
	stop := context.AfterFunc(ctx, func() {
		d := extra()
		if deadline, ok := ctx.Deadline(); ok && !endedAlready {
			d = min(d, time.Until(deadline))
		}
		if d > 0 {
			_ = sleep(detached, d) // cut short by release
		}
		cancel()
	})
	return graceContext{detached, ctx}, func() { stop(); cancel() }
}

func withReceiptGrace(ctx context.Context) (_ context.Context, release func()) {
	return withGrace(ctx, func() time.Duration { return receiptGrace })
}

func withPollGrace(ctx context.Context) (_ context.Context, release func()) {
	start := time.Now()
	return withGrace(ctx, func() time.Duration { return minPollTime - time.Since(start) })
}

// A graceContext ends later than its parent, but reports the same error.
type graceContext struct {
	context.Context
	parent context.Context
}

func (g graceContext) Err() error {
	if err := g.Context.Err(); err != nil {
		return cmp.Or(g.parent.Err(), err)
	}
	return nil
}
