package cron

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/leaseq/leaseq"
)

const (
	callTimeout   = time.Minute // after this, a call is given up and retried
	shutdownGrace = time.Second // how long a tick that has been begun may take, once Run is stopping
	pageSize      = 512

	defaultHold  = 7 * 24 * time.Hour // the default Limits.Delay, for a wrapper that does not report it
	shortestHold = time.Minute
	longestHold  = 20 * 365 * 24 * time.Hour // so that no sum overflows
)

// queue is the calls that this package makes. Each has a timeout. Another replica
// may get to a message first, so one that is gone or leased is not an error.
type queue[T any] struct {
	sender  leaseq.Interface[T]
	admin   leaseq.Admin[T]
	clock   *queueClock
	entries int // of this Run
}

func newQueue[T any](sender leaseq.Interface[T]) (queue[T], error) {
	admin, ok := sender.(leaseq.Admin[T])
	q := queue[T]{sender: sender, admin: admin}
	switch {
	case !ok:
		return q, fmt.Errorf("%w: schedules need a queue that is a leaseq.Admin, and %T is not", errors.ErrUnsupported, sender)
	case q.hold() < shortestHold:
		return q, fmt.Errorf("%w: Limits.Delay is %v; schedules need at least %v", leaseq.ErrInvalidArgument, q.hold(), shortestHold)
	}
	q.clock = newQueueClock(q.config().Clock)
	return q, nil
}

func (q queue[T]) config() leaseq.Config {
	if c, ok := q.sender.(leaseq.Configured); ok {
		return c.Config()
	}
	return leaseq.Config{}
}

// hold returns the longest that the queue will hold a message back.
func (q queue[T]) hold() time.Duration {
	return min(cmp.Or(q.config().Limits.Delay, defaultHold), longestHold)
}

// holdEnd returns a whole second that is nearly a hold away. The rest allows for skew.
func (q queue[T]) holdEnd() time.Time {
	hold := q.hold()
	return q.clock.now().Add(hold - hold/64).Truncate(time.Second)
}

// send sends a message that has a key, and returns the one that now holds that key. If
// that one is gone already, only the ID is set.
func (q queue[T]) send(ctx context.Context, body T, opts []leaseq.SendOption) (m leaseq.Message[T], found bool, err error) {
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	before := q.clock.localNow()
	sent, err := q.sendUnlessStuck(limited, body, opts)
	if err != nil {
		return m, false, err
	}
	after := q.clock.localNow()
	if m, found, err = q.get(ctx, sent.ID); found && !sent.Duplicate {
		q.clock.observe(m.EnqueueTime, before, after)
	}
	m.ID = sent.ID
	return m, found, err
}

func (q queue[T]) get(ctx context.Context, id leaseq.ID) (m leaseq.Message[T], found bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	m, err = q.admin.Get(ctx, id)
	return m, err == nil, unlessTaken(err)
}

func (q queue[T]) remove(ctx context.Context, id leaseq.ID) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return unlessTaken(q.admin.Remove(ctx, id))
}

func (q queue[T]) reschedule(ctx context.Context, id leaseq.ID, t time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return unlessTaken(q.admin.Reschedule(ctx, id, t))
}

func (q queue[T]) listDelayed(ctx context.Context, cursor string) (page []leaseq.Message[T], next string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return q.admin.List(ctx, leaseq.Delayed, cursor, pageSize)
}

func unlessTaken(err error) error {
	if errors.Is(err, leaseq.ErrNotFound) || errors.Is(err, leaseq.ErrInFlight) {
		return nil
	}
	return err
}

// withGrace returns a context that ends shutdownGrace after ctx does.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	graceful, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(shutdownGrace):
			cancel()
		case <-graceful.Done():
		}
	})
	return graceful, func() { stop(); cancel() }
}
