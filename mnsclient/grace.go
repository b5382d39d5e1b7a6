package mnsclient

import (
	"cmp"
	"context"
	"time"
)

const (
	// receiptGrace is how long a call that takes a receipt outlasts a cancellation.
	receiptGrace = 2 * time.Second

	// A poll younger than this may have its message on the way, as on a busy queue
	// each does. To hang up on it would strand the message until its lease lapses.
	youngPoll = 500 * time.Millisecond
)

// outlast returns a context that ends some time after ctx is cancelled, and with
// its error. A deadline that is still ahead holds as it is. A nil ctx stays nil.
func outlast(ctx context.Context, extra func() time.Duration) (_ context.Context, release func()) {
	if ctx == nil {
		return nil, func() {}
	}
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	endedAlready := ctx.Err() != nil
	stop := context.AfterFunc(ctx, func() {
		d := extra()
		if deadline, ok := ctx.Deadline(); ok && !endedAlready {
			d = min(d, time.Until(deadline))
		}
		if d > 0 {
			_ = pause(lingering, d) // cut short by release
		}
		cancel()
	})
	return graced{lingering, ctx}, func() { stop(); cancel() }
}

func withReceiptGrace(ctx context.Context) (_ context.Context, release func()) {
	return outlast(ctx, func() time.Duration { return receiptGrace })
}

func withPollGrace(ctx context.Context) (_ context.Context, release func()) {
	start := time.Now()
	return outlast(ctx, func() time.Duration { return youngPoll - time.Since(start) })
}

// graced is a context that ends after its origin, and with the same error.
type graced struct {
	context.Context
	origin context.Context
}

func (g graced) Err() error {
	if err := g.Context.Err(); err != nil {
		return cmp.Or(g.origin.Err(), err)
	}
	return nil
}
