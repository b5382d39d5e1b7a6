package worker

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/leaseq/leaseq"
)

// The causes with which a handler's context ends early. Test [context.Cause] with [errors.Is].
var (
	// ErrLeaseLost means that the message may now go to another consumer, or was cancelled.
	ErrLeaseLost = errors.New("worker: lease lost")
	// ErrTimeout means that the handler has run for its [Config.Timeout] or [Policy.Timeout].
	ErrTimeout = errors.New("worker: handler timed out")
	// ErrShutdown means that the worker is stopping its handlers, and will hand their messages
	// back. Either the grace period is over, or the queue has returned a fatal error, which
	// the cause then wraps too.
	ErrShutdown = errors.New("worker: shutting down")
)

// RetryAfter returns an error that makes the worker deliver the message again after d, in
// place of its backoff. A negative d, as from a time that has passed, leaves the delay to
// the backoff. The attempt counts. The result wraps err, and is not nil even if err is.
func RetryAfter(d time.Duration, err error) error {
	if err == nil {
		err = fmt.Errorf("retry after %v", d)
	}
	return &handlerError{err, retryLater, d}
}

// Snooze returns an error that makes the worker deliver the message again after d, without
// counting the attempt or logging a failure. It is for work that cannot be done yet, as
// when a rate limit has been reached. Zero or less delivers the message again at once.
func Snooze(d time.Duration) error {
	return &handlerError{fmt.Errorf("snooze for %v", d), snoozeMessage, max(d, 0)}
}

// IsSnooze reports whether a handler's result asks for a [Snooze], and so is not a failure. It is for middleware.
func IsSnooze(err error) bool {
	var wanted *handlerError
	return errors.As(err, &wanted) && wanted.action == snoozeMessage
}

// Defer returns an error for a message that this program cannot handle, though another release
// of it may. The failure is logged, and the message is delivered again, but it never becomes Dead.
// That needs a [leaseq.Retrier]; on any other queue every delivery counts.
//
// Only a first attempt that is not also the last counts, so that err is stored as the LastError.
// After that, the delay grows with the message's age, up to a minute or the backoff if that is longer.
// The result wraps err, and is not nil even if err is.
func Defer(err error) error {
	if err == nil {
		err = errors.New("left for another release")
	}
	return &handlerError{err: err, action: deferMessage}
}

// Permanent returns an error that makes the worker dead-letter the message without further
// attempts. The result wraps err, and is not nil even if err is.
func Permanent(err error) error {
	if err == nil {
		err = errors.New("permanent failure")
	}
	return &handlerError{err: err, action: giveUp}
}

// A handlerError says what the handler wants done with its message. If several wrap each other, the outermost counts.
type handlerError struct {
	err    error
	action action
	delay  time.Duration // negative for the backoff
}

type action uint8

const (
	retryLater action = iota
	snoozeMessage
	deferMessage
	giveUp
)

func (e *handlerError) Error() string { return e.err.Error() }
func (e *handlerError) Unwrap() error { return e.err }

// A panicError is the failure of a handler that panicked or called runtime.Goexit.
type panicError struct {
	text, stack string
	logged      atomic.Bool // the messages of a batch share the error, and the stack is logged once
}

func (e *panicError) Error() string { return e.text }

// ErrorType is the method by which OpenTelemetry names a kind of error.
func (e *panicError) ErrorType() string { return "panic" }

// newPanicError takes the result of recover, in the deferred function that called it.
func newPanicError(recovered any) *panicError {
	text := "the handler called runtime.Goexit"
	if recovered != nil {
		text = fmt.Sprint("panic: ", recovered)
	}
	return &panicError{text: text, stack: string(debug.Stack())}
}

// A timeoutError is the cause of a timeout. With err set, it is the failure of the handler that timed out.
type timeoutError struct {
	limit time.Duration
	err   error
}

func (e *timeoutError) Error() string {
	text := fmt.Sprintf("%v after %v", ErrTimeout, e.limit)
	if e.err != nil {
		text += ": " + e.err.Error()
	}
	return text
}

func (e *timeoutError) Unwrap() error { return e.err }

func (e *timeoutError) Is(target error) bool {
	return target == ErrTimeout || target == context.DeadlineExceeded
}

// AbandonedError is the result of a [Run] that had to return with work unfinished: a handler
// ignored its cancellation, or a call to the queue did not return in time. These messages
// may be delivered again.
type AbandonedError struct {
	IDs []leaseq.ID
}

func (e *AbandonedError) Error() string {
	const shown = 10
	if len(e.IDs) > shown {
		return fmt.Sprintf("worker: abandoned at shutdown: messages %v and %d more", e.IDs[:shown], len(e.IDs)-shown)
	}
	return fmt.Sprintf("worker: abandoned at shutdown: messages %v", e.IDs)
}

// A queue's error is fatal, not retryable, or else transient.

// isFatal reports whether the queue will refuse all further calls.
func isFatal(err error) bool {
	return errors.Is(err, leaseq.ErrClosed) || errors.Is(err, leaseq.ErrQueueNotFound) ||
		errors.Is(err, leaseq.ErrDenied) || errors.Is(err, leaseq.ErrStorage)
}

// isNotRetryable reports whether the same call would fail again, though others may work.
func isNotRetryable(err error) bool {
	return errors.Is(err, leaseq.ErrStaleReceipt) || errors.Is(err, leaseq.ErrInvalidReceipt) ||
		errors.Is(err, leaseq.ErrInvalidArgument) || errors.Is(err, errors.ErrUnsupported)
}
