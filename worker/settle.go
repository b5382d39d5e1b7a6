package worker

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/leaseq/leaseq"
)

// errNotStarted is the result for messages that were leased, but that no handler has seen.
var errNotStarted = errors.New("the handler was not started")

// settle records a handler's result in the queue. ctx is the handler's context.
func (p *pool[T]) settle(ctx context.Context, l *lease) {
	l.stopHeartbeat()
	if l.failure == nil {
		p.delete(l, nil)
		return
	}
	// A failure that a cancellation caused says nothing about the message.
	switch cause := context.Cause(ctx); {
	case l.isLost() && errors.Is(cause, ErrLeaseLost):
		p.warn(l, "handler stopped without its lease", l.failure, "cause", cause)
	case errors.Is(l.failure, errNotStarted):
		p.release(l)
	case errors.Is(cause, ErrLeaseLost): // it was cancelled, and its group must go on; or another of its batch is at fault
		p.release(l)
	case errors.Is(cause, errMakingWay):
		p.warn(l, "handler cancelled so that a suspect can run alone; handing its message back", l.failure)
		p.release(l)
	case errors.Is(cause, ErrShutdown), p.isRunsOwnError(l.failure):
		p.warn(l, "handler stopped by shutdown; handing its message back", l.failure)
		p.release(l)
	default:
		p.settleFailure(l, l.failure)
	}
}

// delete deletes a message. If a first try has been made as part of a larger call, firstErr is its error.
func (p *pool[T]) delete(l *lease, firstErr error) {
	_ = p.retryCall(l, "delete", required, func(ctx context.Context) (err error) {
		if firstErr == nil {
			return p.queue.Delete(ctx, l.receipt)
		}
		err, firstErr = firstErr, nil
		return err
	})
}

// isRunsOwnError reports whether a handler stopped because it used Run's context in place of its own.
func (p *pool[T]) isRunsOwnError(failure error) bool {
	ended := p.running.Err()
	return ended != nil && !errors.As(failure, new(*handlerError)) && !errors.Is(failure, ErrTimeout) &&
		(errors.Is(failure, context.Canceled) || errors.Is(failure, ended) || errors.Is(failure, context.Cause(p.running)))
}

const (
	// minUncountedDelay keeps a job whose failures do not count from spinning, since no limit on attempts would stop it.
	minUncountedDelay = 100 * time.Millisecond

	maxDeferDelay = time.Minute
	// deferredPrefix marks a LastError that is from Defer, and so not from a run of the job.
	deferredPrefix = "deferred: "
)

func (p *pool[T]) settleFailure(l *lease, failure error) {
	backoff, attempts := p.retryPolicy(failure)
	reason := failure.Error()
	wanted := &handlerError{action: retryLater, delay: -1}
	if !errors.As(failure, &wanted) && errors.Is(failure, leaseq.ErrDiskFull) { // nothing is wrong with the job
		wanted = &handlerError{action: snoozeMessage, delay: max(backoff(l.attempt), minUncountedDelay)}
		p.warn(l, "handler could not send, because a disk is full; will retry without counting the attempt", failure, "delay", wanted.delay)
	}
	if wanted.action == deferMessage && l.attempt == 1 && attempts != 1 {
		wanted, reason = &handlerError{action: retryLater, delay: -1}, deferredPrefix+reason
	} else if wanted.action == deferMessage {
		age := min(p.clock.Since(l.enqueued), maxDeferDelay)
		wanted = &handlerError{action: snoozeMessage, delay: max(backoff(l.attempt), age, minUncountedDelay)}
		p.warn(l, "handler cannot take the message; will retry without counting the attempt", failure, "delay", wanted.delay)
	}
	if wanted.action == snoozeMessage {
		_ = p.postpone(l, wanted.delay, func(ctx context.Context, q leaseq.Retrier) error { return q.Snooze(ctx, l.receipt, wanted.delay) })
		return
	}

	if wanted.action == giveUp || attempts > 0 && l.attempt >= attempts {
		err := callOptional(p, l, "dead-letter", func(ctx context.Context, q leaseq.DeadLetterer) error { return q.DeadLetter(ctx, l.receipt, reason) })
		if errors.Is(err, leaseq.ErrCancelled) {
			return
		}
		if !errors.Is(err, errors.ErrUnsupported) {
			p.log(slog.LevelError, l, "handler failed permanently", failure, "dead", err == nil)
			return
		}
	}

	level, text, delay := slog.LevelWarn, "handler failed; will retry", wanted.delay
	if wanted.action == giveUp { // it would only fail again, so it must not come back at once
		level, text = slog.LevelError, "handler failed permanently; the queue has no dead letters, so it keeps the message"
		delay = max(backoff(l.attempt), p.VisibilityTimeout)
	} else if delay < 0 {
		delay = max(backoff(l.attempt), 0)
	}
	err := p.postpone(l, delay, func(ctx context.Context, q leaseq.Retrier) error { return q.Retry(ctx, l.receipt, delay, reason) })
	if !errors.Is(err, leaseq.ErrCancelled) {
		p.log(level, l, text, failure, "delay", delay)
	}
}

// retryPolicy returns the backoff and the limit on attempts, or 0, that apply to a failure.
func (p *pool[T]) retryPolicy(failure error) (backoff func(int) time.Duration, attempts int) {
	backoff, attempts = p.Backoff, configOf(p.queue).MaxDequeueCount // read each time, since a live queue can be reconfigured
	var own *policyError
	if !errors.As(failure, &own) {
		return backoff, attempts
	}
	if own.Backoff != nil {
		backoff = own.Backoff
	}
	if own.MaxAttempts > 0 && (attempts == 0 || own.MaxAttempts < attempts) {
		attempts = own.MaxAttempts
	}
	return backoff, attempts
}

// postpone hides a message for d: through call if the queue is a Retrier, and otherwise under a lease.
func (p *pool[T]) postpone(l *lease, d time.Duration, call func(context.Context, leaseq.Retrier) error) error {
	err := callOptional(p, l, "postpone", call)
	if !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if limit := visibilityLimit(configOf(p.queue)); d > limit {
		p.warn(l, "shortened a delay to the longest lease that the queue allows", err, "wanted", d, "delay", limit)
		d = limit
	}
	if err = p.changeVisibility(l, d); errors.Is(err, leaseq.ErrCancelled) {
		p.release(l) // or its group would wait for the whole delay
	}
	return err
}

// release hands a message back, without using up an attempt if the queue can do that.
func (p *pool[T]) release(l *lease) {
	err := callOptional(p, l, "release", func(ctx context.Context, q leaseq.Releaser) error { return q.Release(ctx, l.receipt) })
	if errors.Is(err, errors.ErrUnsupported) {
		_ = p.changeVisibility(l, 0)
	}
}

func (p *pool[T]) changeVisibility(l *lease, d time.Duration) error {
	return p.retryCall(l, "postpone", required, func(ctx context.Context) error {
		_, err := p.queue.ChangeVisibility(ctx, l.receipt, d)
		return err
	})
}
