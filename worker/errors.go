package worker

import (
	"errors"
	"fmt"
	"time"

	"github.com/leaseq/leaseq"
)

// The causes with which a handler's context ends early. Test
// [context.Cause] with [errors.Is].
var (
	// ErrLeaseLost means that the message may now go to another consumer.
	ErrLeaseLost = errors.New("worker: lease lost")
	// ErrShutdown means that the worker is stopping: the grace is over, or the
	// queue has given a lasting error, which the cause then wraps too.
	ErrShutdown = errors.New("worker: shutting down")
)

// RetryAfter returns an error that makes the worker deliver the message again
// after d, in place of its backoff and within the same bounds. A negative d, as
// from a time that has passed, leaves it to the backoff. The delivery still counts
// as an attempt. The result wraps err, and is not nil even if err is.
func RetryAfter(d time.Duration, err error) error {
	if err == nil {
		err = fmt.Errorf("retry after %v", d)
	}
	return &verdict{err: err, delay: d}
}

// Permanent returns an error that makes the worker dead-letter the message
// without further attempts. The result wraps err, and is not nil even if err is.
func Permanent(err error) error {
	if err == nil {
		err = errors.New("permanent failure")
	}
	return &verdict{err: err, permanent: true}
}

// A verdict is a failure with the handler's wish for the message. Where several
// wrap each other, the outermost counts.
type verdict struct {
	err       error
	delay     time.Duration
	permanent bool
}

func (v *verdict) Error() string { return v.err.Error() }
func (v *verdict) Unwrap() error { return v.err }

// A crash is the failure of a handler that panicked or called runtime.Goexit.
type crash struct{ what, stack string }

func (c *crash) Error() string { return c.what }

// AbandonedError is the result of a [Run] that had to return with work
// unfinished: a handler ignored its cancellation, or the queue did not record
// an outcome in time. These messages may be delivered again.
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

// isLasting reports whether the queue will refuse all further calls.
func isLasting(err error) bool {
	return errors.Is(err, leaseq.ErrClosed) || errors.Is(err, leaseq.ErrQueueNotFound) ||
		errors.Is(err, leaseq.ErrDenied) || errors.Is(err, leaseq.ErrStorage)
}

// isRefusal reports whether the same call would fail again, though others may work.
func isRefusal(err error) bool {
	return errors.Is(err, leaseq.ErrStaleReceipt) || errors.Is(err, leaseq.ErrInvalidReceipt) ||
		errors.Is(err, leaseq.ErrInvalidArgument) || errors.Is(err, errors.ErrUnsupported)
}
