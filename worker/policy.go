package worker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/rules"
)

// A Policy gives some of a worker's messages their own timeout, attempts and backoff.
// A zero field leaves the matter to the worker and the queue.
type Policy struct {
	// Timeout works like [Config.Timeout]. If both are set, the shorter one applies.
	Timeout time.Duration

	// MaxAttempts works like the queue's MaxDequeueCount, in crashes too. If both are set, the lower one applies.
	MaxAttempts int

	// Backoff replaces [Config.Backoff].
	Backoff func(attempt int) time.Duration
}

// WithPolicy is middleware that applies p to the messages that reach handle. Package jobs uses it for each kind of job.
// The result returns handle's panic as an error. Middleware around it must keep its errors wrapped, or p's
// attempts and backoff are lost.
func WithPolicy[T any](p Policy, handle Handler[T]) Handler[T] {
	handle = withTimeout(p.Timeout, handle)
	return func(ctx context.Context, m leaseq.Message[T]) (err error) {
		// An attempt that crashed was not settled, so the limit is checked here too.
		if p.MaxAttempts > 0 && m.DequeueCount > p.MaxAttempts && m.LastError != "" && !strings.HasPrefix(m.LastError, deferredPrefix) {
			return Permanent(fmt.Errorf("all %d attempts are used up: %s", p.MaxAttempts, m.LastError))
		}
		if m.DequeueCount == p.MaxAttempts && m.LastError == rules.LapsedError && runOf(ctx).makeWayFor(m.ID) {
			return &handlerError{err: errNotStarted, action: snoozeMessage}
		}
		if p.Timeout > 0 {
			defer runOf(ctx).logIfOverdue(m.ID, m.DequeueCount, p.Timeout)()
		}
		defer func() {
			if recovered := recover(); recovered != nil {
				err = newPanicError(recovered)
			}
			if err != nil {
				err = &policyError{err, p}
			}
		}()
		return handle(ctx, m)
	}
}

// A policyError is a failure, with the Policy under which it is to be retried.
type policyError struct {
	err error
	Policy
}

func (e *policyError) Error() string { return e.err.Error() }
func (e *policyError) Unwrap() error { return e.err }

// runInfo is what middleware needs from the worker that calls it. It is in a handler's context, under runKey.
type runInfo struct {
	clock        workerClock
	makeWayFor   func(suspect leaseq.ID) bool
	logIfOverdue func(id leaseq.ID, attempt int, timeout time.Duration) (stop func())
}

type runKey struct{}

func runOf(ctx context.Context) *runInfo {
	if run, ok := ctx.Value(runKey{}).(*runInfo); ok {
		return run
	}
	return &runInfo{ // the handler was called directly
		newWorkerClock(nil), func(leaseq.ID) bool { return false }, func(leaseq.ID, int, time.Duration) func() { return noop },
	}
}

// withTimeout gives handle a context that ends after limit, if that is positive, on the clock of the worker that calls it.
func withTimeout[M any](limit time.Duration, handle func(context.Context, M) error) func(context.Context, M) error {
	if limit <= 0 {
		return handle
	}
	timeout := &timeoutError{limit: limit}
	return func(ctx context.Context, m M) error {
		ctx, cancel := runOf(ctx).clock.withTimeout(ctx, limit, timeout)
		defer cancel()
		err := handle(ctx, m)
		if err != nil && errors.Is(context.Cause(ctx), timeout) && !errors.Is(err, ErrTimeout) {
			return &timeoutError{limit, err} // a bare "context deadline exceeded" would not say whose deadline it was
		}
		return err
	}
}
