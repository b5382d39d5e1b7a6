package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/leaseq/leaseq"
)

// The bounds of one call's timeout, which is otherwise a third of the lease.
const (
	minCallTime = time.Second
	maxCallTime = 30 * time.Second
)

// The calls that a queue may lack.
const (
	verbRelease    = "release"
	verbDeadLetter = "dead-letter"
)

// settle tells the queue of a handler's result. ctx is the handler's context.
func (w *worker[T]) settle(ctx context.Context, l lease, failure error) {
	if failure == nil {
		_ = w.persist(l, "delete", func(ctx context.Context) error { return w.queue.Delete(ctx, l.receipt) })
		return
	}
	// A failure caused by a cancellation says nothing about the message. That holds
	// too for a handler which used Run's context in place of its own.
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, ErrShutdown), w.stoppedByRun(failure):
		w.warn(l, "handler stopped by shutdown; handing its message back", failure)
		w.release(l)
	case errors.Is(cause, ErrLeaseLost):
		w.warn(l, "handler stopped without its lease", failure, "cause", cause)
	default:
		w.retryOrBury(l, failure)
	}
}

func (w *worker[T]) stoppedByRun(failure error) bool {
	ended := w.receiving.Err()
	return ended != nil && !errors.As(failure, new(*verdict)) &&
		(errors.Is(failure, context.Canceled) || errors.Is(failure, ended) || errors.Is(failure, context.Cause(w.receiving)))
}

func (w *worker[T]) retryOrBury(l lease, failure error) {
	queue := configOf(w.queue) // afresh, since a live queue can be reconfigured
	var wish *verdict
	errors.As(failure, &wish)
	permanent := wish != nil && wish.permanent
	lastAttempt := queue.MaxDequeueCount > 0 && l.attempt >= queue.MaxDequeueCount

	if permanent || lastAttempt {
		if err := w.deadLetter(l, failure); !errors.Is(err, errors.ErrUnsupported) {
			w.log(slog.LevelError, l, "handler failed for good", failure, "dead", err == nil)
			return
		}
	}

	level, text := slog.LevelWarn, "handler failed; will retry"
	var delay time.Duration
	switch {
	case permanent: // it would only fail again, so it must not come back at once
		level, text = slog.LevelError, "handler failed for good; the queue has no dead letters, so it keeps the message"
		delay = max(w.Backoff(l.attempt), w.VisibilityTimeout)
	case wish != nil && wish.delay >= 0:
		delay = wish.delay
	default:
		delay = w.Backoff(l.attempt)
	}
	delay = min(max(delay, 0), visibilityLimit(queue))
	w.hide(l, delay)
	w.log(level, l, text, failure, "delay", delay)
}

func (w *worker[T]) deadLetter(l lease, failure error) error {
	q, ok := w.queue.(leaseq.DeadLetterer)
	if !ok {
		return errors.ErrUnsupported
	}
	reason := failure.Error()
	return w.persist(l, verbDeadLetter, func(ctx context.Context) error { return q.DeadLetter(ctx, l.receipt, reason) })
}

// release hands a message back, without using up an attempt if the queue can do that.
func (w *worker[T]) release(l lease) {
	if q, ok := w.queue.(leaseq.Releaser); ok {
		err := w.persist(l, verbRelease, func(ctx context.Context) error { return q.Release(ctx, l.receipt) })
		if !errors.Is(err, errors.ErrUnsupported) {
			return
		}
	}
	w.hide(l, 0)
}

// hide makes the message visible after d.
func (w *worker[T]) hide(l lease, d time.Duration) {
	_ = w.persist(l, "postpone", func(ctx context.Context) error {
		_, err := w.queue.ChangeVisibility(ctx, l.receipt, d)
		return err
	})
}

// persist repeats a call through passing errors, for as long as the lease could
// last. A repeat is harmless, because a call that took effect has used up the
// receipt. It reports every error itself, but for the lack of an optional call.
func (w *worker[T]) persist(l lease, verb string, call func(context.Context) error) error {
	var firstFailure instant
	for failures := 1; ; failures++ {
		ctx, done := w.callContext()
		err := call(ctx)
		done()
		if err == nil || errors.Is(err, errors.ErrUnsupported) && (verb == verbRelease || verb == verbDeadLetter) {
			return err
		}
		if failures == 1 {
			firstFailure = w.now()
		}
		switch {
		case isLasting(err):
			w.fail(fmt.Errorf("%s message %v: %w", verb, l.id, err))
			return err
		case isRefusal(err) || w.now()-firstFailure >= w.VisibilityTimeout:
			w.log(slog.LevelError, l, "cannot "+verb+" a message; it may be delivered again", err)
			return err
		}
		w.warn(l, "cannot "+verb+" a message; will try again", err)
		if !w.pause(w.working, min(queueBackoff.delay(failures), w.retryInterval())) {
			return err
		}
	}
}

// callContext bounds one call about a held message. It outlives Run's context,
// so that a shutdown can still record outcomes. A *leaseq.Queue has no network
// to hang on, and is spared the timer.
func (w *worker[T]) callContext() (context.Context, context.CancelFunc) {
	if w.isLocal {
		return w.working, nothing
	}
	return context.WithTimeout(w.working, min(max(w.VisibilityTimeout/3, minCallTime), maxCallTime))
}

// nothing is named because a literal in a generic method is allocated on each call.
func nothing() {}

func (w *worker[T]) warn(l lease, text string, err error, more ...any) {
	w.log(slog.LevelWarn, l, text, err, more...)
}

func (w *worker[T]) log(level slog.Level, l lease, text string, err error, more ...any) {
	if w.working.Err() != nil {
		return // Run has returned, and its error names the message
	}
	var c *crash
	if errors.As(err, &c) {
		level, more = slog.LevelError, append(more, "stack", c.stack)
	}
	w.Logger.Log(w.values, level, "worker: "+text, append([]any{"id", l.id, "attempt", l.attempt, "error", err}, more...)...)
}
