package worker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/leaseq/leaseq"
)

// A Policy gives some of a worker's messages their own timeout, attempts and backoff.
// A zero field leaves the matter to the worker and the queue.
type Policy struct {
	// Timeout works like [Config.Timeout]. If both are set, the shorter one applies.
	Timeout time.Duration

	// MaxAttempts works like the queue's MaxDequeueCount. If both are set, the lower one applies.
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

// clockKey is the key for the *workerClock in a handler's context.
type clockKey struct{}

// withTimeout gives handle a context that ends after limit, if that is positive, on the clock of the worker that calls it.
func withTimeout[M any](limit time.Duration, handle func(context.Context, M) error) func(context.Context, M) error {
	if limit <= 0 {
		return handle
	}
	timeout, realTime := &timeoutError{limit: limit}, newWorkerClock(nil)
	return func(ctx context.Context, m M) error {
		clock, ok := ctx.Value(clockKey{}).(*workerClock)
		if !ok {
			clock = &realTime
		}
		ctx, cancel := clock.withTimeout(ctx, limit, timeout)
		defer cancel()
		err := handle(ctx, m)
		if err != nil && errors.Is(context.Cause(ctx), timeout) && !errors.Is(err, ErrTimeout) {
			return &timeoutError{limit, err} // a bare "context deadline exceeded" would not say whose deadline it was
		}
		return err
	}
}
