package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/leaseq/leaseq"
)

// settle records a handler's result in the queue. ctx is the handler's context.
func (p *pool[T]) settle(ctx context.Context, l lease, failure error) {
	if failure == nil {
		_ = p.retryCall(l, "delete", required, func(ctx context.Context) error { return p.queue.Delete(ctx, l.receipt) })
		return
	}
	// A failure that a cancellation caused says nothing about the message.
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, leaseq.ErrCancelled):
		p.release(l) // which lets its group go on
	case errors.Is(cause, errMakingWay):
		p.warn(l, "handler cancelled so that a suspect can run alone; handing its message back", failure)
		p.release(l)
	case errors.Is(cause, ErrShutdown), p.isRunsOwnError(failure):
		p.warn(l, "handler stopped by shutdown; handing its message back", failure)
		p.release(l)
	case errors.Is(cause, ErrLeaseLost):
		p.warn(l, "handler stopped without its lease", failure, "cause", cause)
	default:
		p.settleFailure(l, failure)
	}
}

// isRunsOwnError reports whether a handler stopped because it used Run's context in place of its own.
func (p *pool[T]) isRunsOwnError(failure error) bool {
	ended := p.running.Err()
	return ended != nil && !errors.As(failure, new(*handlerError)) &&
		(errors.Is(failure, context.Canceled) || errors.Is(failure, ended) || errors.Is(failure, context.Cause(p.running)))
}

// minFullDelay keeps a job that waits for room from spinning, since no limit on attempts would stop it.
const minFullDelay = 100 * time.Millisecond

func (p *pool[T]) settleFailure(l lease, failure error) {
	wanted := &handlerError{action: retryLater, delay: -1}
	if !errors.As(failure, &wanted) && errors.Is(failure, leaseq.ErrDiskFull) { // nothing is wrong with the job
		wanted = &handlerError{action: snoozeMessage, delay: max(p.Backoff(l.attempt), minFullDelay)}
		p.warn(l, "handler could not send, because a disk is full; will retry without counting the attempt", failure, "delay", wanted.delay)
	}
	if wanted.action == snoozeMessage {
		_ = p.postpone(l, wanted.delay, func(ctx context.Context, q leaseq.Retrier) error { return q.Snooze(ctx, l.receipt, wanted.delay) })
		return
	}

	reason := failure.Error()
	attempts := configOf(p.queue).MaxDequeueCount // read each time, since a live queue can be reconfigured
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
		delay = max(p.Backoff(l.attempt), p.VisibilityTimeout)
	} else if delay < 0 {
		delay = max(p.Backoff(l.attempt), 0)
	}
	err := p.postpone(l, delay, func(ctx context.Context, q leaseq.Retrier) error { return q.Retry(ctx, l.receipt, delay, reason) })
	if !errors.Is(err, leaseq.ErrCancelled) {
		p.log(level, l, text, failure, "delay", delay)
	}
}

// postpone hides a message for d: through call if the queue is a Retrier, and otherwise under a lease.
func (p *pool[T]) postpone(l lease, d time.Duration, call func(context.Context, leaseq.Retrier) error) error {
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
func (p *pool[T]) release(l lease) {
	err := callOptional(p, l, "release", func(ctx context.Context, q leaseq.Releaser) error { return q.Release(ctx, l.receipt) })
	if errors.Is(err, errors.ErrUnsupported) {
		_ = p.changeVisibility(l, 0)
	}
}

func (p *pool[T]) changeVisibility(l lease, d time.Duration) error {
	return p.retryCall(l, "postpone", required, func(ctx context.Context) error {
		_, err := p.queue.ChangeVisibility(ctx, l.receipt, d)
		return err
	})
}

// callOptional is retryCall for a method of the optional interface I. It returns
// [errors.ErrUnsupported] if the queue lacks that.
func callOptional[T, I any](p *pool[T], l lease, verb string, call func(context.Context, I) error) error {
	q, ok := p.queue.(I)
	if !ok {
		return errors.ErrUnsupported
	}
	return p.retryCall(l, verb, optional, func(ctx context.Context) error { return call(ctx, q) })
}

// A necessity says whether every queue must support a call.
type necessity bool

const (
	required necessity = true
	optional necessity = false
)

// retryCall repeats a call through transient errors, for as long as the lease could last.
// A repeat is harmless, because a call that took effect has used up the receipt.
// It logs every error itself, except the lack of an optional call.
func (p *pool[T]) retryCall(l lease, verb string, need necessity, call func(context.Context) error) error {
	var firstFailure instant
	for failures := 1; ; failures++ {
		ctx, done := p.callContext()
		err := call(ctx)
		done()
		if err == nil || need == optional && errors.Is(err, errors.ErrUnsupported) {
			return err
		}
		if failures == 1 {
			firstFailure = p.now()
		}
		switch {
		case errors.Is(err, leaseq.ErrCancelled):
			p.log(slog.LevelInfo, l, "message cancelled while its handler was running", err)
			return err
		case isFatal(err):
			p.fail(fmt.Errorf("%s message %v: %w", verb, l.id, err))
			return err
		case isNotRetryable(err) || p.now()-firstFailure >= p.VisibilityTimeout:
			p.log(slog.LevelError, l, "cannot "+verb+" a message; it may be delivered again", err)
			return err
		}
		p.warn(l, "cannot "+verb+" a message; will try again", err)
		if !p.pause(p.working, min(queueBackoff.delay(failures), p.retryInterval())) {
			return err
		}
	}
}

// A call's timeout is a third of the lease, within these bounds.
const (
	minCallTime = time.Second
	maxCallTime = 30 * time.Second
)

// callContext bounds one call about a held message. It outlives Run's context, so that a
// shutdown can still record outcomes. A *leaseq.Queue has no network to hang on, and needs no timeout.
func (p *pool[T]) callContext() (context.Context, context.CancelFunc) {
	if p.isLocal {
		return p.working, noop
	}
	return context.WithTimeout(p.working, min(max(p.VisibilityTimeout/3, minCallTime), maxCallTime))
}

// noop has a name because a function literal in a generic method is allocated on each call.
func noop() {}

func (p *pool[T]) warn(l lease, text string, err error, more ...any) {
	p.log(slog.LevelWarn, l, text, err, more...)
}

func (p *pool[T]) log(level slog.Level, l lease, text string, err error, more ...any) {
	if p.working.Err() != nil {
		return // Run has returned, and its error names the message
	}
	var panicked *panicError
	if errors.As(err, &panicked) {
		level, more = slog.LevelError, append(more, "stack", panicked.stack)
	}
	p.Logger.Log(p.values, level, "worker: "+text, append([]any{"id", l.id, "attempt", l.attempt, "error", err}, more...)...)
}
