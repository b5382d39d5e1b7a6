package leaseqotel

import (
	"context"
	"errors"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/worker"
)

// knownErrors gives the error.type of each sentinel. One that wraps another comes before it.
var knownErrors = []struct {
	err       error
	errorType string
}{
	{worker.ErrTimeout, "timeout"},
	{worker.ErrShutdown, "shutdown"},
	{leaseq.ErrCancelled, "message_cancelled"},
	{worker.ErrLeaseLost, "lease_lost"},
	{leaseq.ErrStaleReceipt, "stale_receipt"},
	{leaseq.ErrInvalidReceipt, "invalid_receipt"},
	{leaseq.ErrInvalidArgument, "invalid_argument"},
	{leaseq.ErrDiskFull, "disk_full"},
	{leaseq.ErrFull, "full"},
	{leaseq.ErrClosed, "closed"},
	{leaseq.ErrStorage, "storage"},
	{leaseq.ErrQueueNotFound, "queue_not_found"},
	{leaseq.ErrDenied, "denied"},
	{errors.ErrUnsupported, "unsupported"},
	{context.DeadlineExceeded, "deadline_exceeded"},
	{context.Canceled, "context_cancelled"},
}

// The values of error.type that have no sentinel.
const (
	typeDecode = "decode"
	typePanic  = "panic"
	typeGoexit = "goexit"
)

// errorType returns the error.type of err, or "" for nil. Unlike semconv.ErrorType it does not
// fall back on the Go type, which would be that of a wrapper for nearly all of leaseq's errors.
//
// This is all that is recorded of a queue's error, because its text can quote a receipt or a body.
func (q *Queue[T]) errorType(err error) string {
	if err == nil {
		return ""
	}
	var named interface{ ErrorType() string }
	if errors.As(err, &named) {
		return q.errorTypes.admit(named.ErrorType())
	}
	if errors.As(err, new(*leaseq.DecodeError)) {
		return typeDecode
	}
	for _, known := range knownErrors {
		if errors.Is(err, known.err) {
			return known.errorType
		}
	}
	return other
}

// entryErrors returns an error for each of the n entries of a batch, or nil if err applies to them all.
// Like the worker, it does not look into joined errors, since the others may be about the whole batch.
func entryErrors(err error, n int) []error {
	for ; err != nil; err = errors.Unwrap(err) {
		if partial, ok := err.(*leaseq.BatchError); ok && len(partial.Errs) == n { //nolint:errorlint // errors.As would look into joined errors
			return partial.Errs
		}
	}
	return nil
}
