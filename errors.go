package leaseq

import (
	"errors"
	"fmt"
	"strings"

	"github.com/leaseq/leaseq/internal/rules"
)

// Test for these errors with [errors.Is]. Most are returned wrapped, with the details.
var (
	// ErrEmpty means that there was no message to peek at, or to receive within the wait.
	ErrEmpty = errors.New("leaseq: no message available")
	// ErrClosed means that the queue was closed before or during the call.
	ErrClosed = errors.New("leaseq: queue is closed")
	// ErrInvalidArgument means that a value is outside its range.
	ErrInvalidArgument = rules.ErrInvalidArgument
	// ErrInvalidReceipt means that a receipt is zero or malformed.
	ErrInvalidReceipt = rules.ErrInvalidReceipt
	// ErrStaleReceipt means that a receipt has lapsed, was replaced or used, or is another queue's.
	ErrStaleReceipt = rules.ErrStaleReceipt
	// ErrCancelled is the ErrStaleReceipt for a lease whose message was removed by Cancel.
	// ChangeVisibility returns it but still extends the lease, so the message's group keeps waiting
	// and the same receipt can be used again. Any other call lets the group go on.
	ErrCancelled = fmt.Errorf("%w: the message was cancelled", ErrStaleReceipt)
	// ErrSuspect means that a receive with [RefuseSuspects] has met one.
	ErrSuspect = errors.New("leaseq: the next message may have crashed its last consumer, and has one attempt left")
	// ErrFull means that a send found no room, and either may not wait or would wait forever.
	ErrFull = rules.ErrFull
	// ErrDiskFull is the ErrFull of a durable queue whose file cannot grow. The send has changed
	// nothing. Other calls go on working, and sends work again as soon as there is room.
	ErrDiskFull = fmt.Errorf("%w: there is no room on its disk", ErrFull)
	// ErrNotFound means that the queue holds no such message.
	ErrNotFound = rules.ErrNotFound
	// ErrInFlight means that the message is leased, so only its holder may change it. Cancel works all the same.
	ErrInFlight = rules.ErrInFlight
	// ErrStorage means that a durable queue could not write. The calls that were waiting
	// for that write may or may not have taken effect. The queue refuses all others until it is reopened.
	ErrStorage = errors.New("leaseq: storage failed")
	// ErrQueueNotFound means that a remote queue does not exist.
	ErrQueueNotFound = errors.New("leaseq: queue not found")
	// ErrDenied means that a remote service refused the credentials.
	ErrDenied = errors.New("leaseq: access denied")
)

// BatchError reports a batch in which some entries failed. The others took effect.
// [errors.Is] and [errors.As] see the entries' errors through it.
type BatchError struct {
	Errs []error // one for each input, nil where it succeeded
}

// Error names the first few failed entries by index.
func (e *BatchError) Error() string {
	const shown = 16
	var details strings.Builder
	failed := 0
	for i, err := range e.Errs {
		if err == nil {
			continue
		}
		if failed++; failed <= shown {
			fmt.Fprintf(&details, "; index %d: %v", i, err)
		}
	}
	return fmt.Sprintf("leaseq: %d of %d in the batch failed%s", failed, len(e.Errs), &details)
}

// Unwrap returns the errors of the failed entries.
func (e *BatchError) Unwrap() []error {
	var errs []error
	for _, err := range e.Errs {
		if err != nil {
			errs = append(errs, err)
		}
	}
	return errs
}

// DecodeError reports a message, from a durable or a remote queue, whose body cannot be read.
// The message stays in the queue. If it was received, and not just peeked at, the caller holds its lease.
type DecodeError struct {
	ID           ID
	Lease        Lease
	Priority     int
	DequeueCount int
	Attributes   map[string]string
	Raw          string // the encoded body
	Err          error  // from the codec, or from reading the body
}

func (e *DecodeError) Error() string {
	return fmt.Sprintf("leaseq: cannot decode message %s: %v", e.ID, e.Err)
}

// Unwrap returns the codec's error.
func (e *DecodeError) Unwrap() error { return e.Err }
