package mnsclient

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
)

// Test for these, and for the sentinels of package leaseq, with [errors.Is].
var (
	// ErrUnknownOutcome means that a call failed but may have taken effect. Retrying such a send
	// risks a duplicate, and not retrying it risks losing the message.
	ErrUnknownOutcome = errors.New("the call may or may not have taken effect")
	// ErrThrottled means that the service's rate limit rejected the request, and the client has
	// stopped retrying.
	ErrThrottled = errors.New("mnsclient: throttled")
	// ErrQueueExists means that CreateQueue found the queue with other attributes.
	ErrQueueExists = errors.New("mnsclient: queue exists with other attributes")
)

var errChecksum = errors.New("the body does not match the MD5 that the service gives for it")

// Error is an error reply from the service, for a whole request or for one entry of a batch. It
// wraps the sentinel error for its code, if there is one.
type Error struct {
	StatusCode int    // of the HTTP reply
	Code       string // such as "QueueNotExist"; empty if the reply was not the service's
	Message    string
	RequestID  string // for Alibaba's support, or to find in the log of "leaseq serve"

	sentinel error
}

// Error quotes and shortens the service's text, so it is safe for a log or a terminal.
func (e *Error) Error() string {
	text := fmt.Sprintf("HTTP %d", e.StatusCode)
	if e.Code != "" {
		text += " " + sanitize(e.Code)
	}
	text += fmt.Sprintf(": %.500q", e.Message)
	if e.RequestID != "" {
		text += " (request " + sanitize(e.RequestID) + ")"
	}
	return text
}

// Unwrap returns the sentinel, or nil.
func (e *Error) Unwrap() error { return e.sentinel }

// sentinelFor returns the sentinel error for a reply, or nil if there is none. The meaning of
// MessageNotExist depends on the request, so the caller passes it in.
func sentinelFor(status int, code mns.Code, noMessageErr error) error {
	switch code {
	case mns.MessageNotExist:
		return noMessageErr
	case mns.QueueNotExist:
		return leaseq.ErrQueueNotFound
	case mns.QueueAlreadyExist:
		return ErrQueueExists
	case mns.ReceiptHandleError, mns.MissingReceiptHandle:
		return leaseq.ErrInvalidReceipt
	case mns.InvalidArgument, mns.InvalidQueueName, mns.QueueNameLengthError, mns.FIFOMissingMessageGroupID:
		return leaseq.ErrInvalidArgument
	case mns.MissingAuthorizationHeader, mns.InvalidAuthorizationHeader:
		return leaseq.ErrDenied
	case mns.QPSLimitExceeded, mns.TooManyRequests:
		return ErrThrottled
	}
	switch {
	case code != "" && (status == http.StatusUnauthorized || status == http.StatusForbidden):
		// Without a code the reply is from a gateway, and the error may be transient.
		return leaseq.ErrDenied
	case status == http.StatusTooManyRequests:
		return ErrThrottled
	}
	return nil
}

func isPrintable(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' })
}

// sanitize returns the first 64 bytes of a word from the service, quoted if they are not
// printable.
func sanitize(word string) string {
	if word = word[:min(len(word), 64)]; isPrintable(word) {
		return word
	}
	return strconv.Quote(word)
}

func invalidArgument(format string, args ...any) error {
	return fmt.Errorf("%w: %w", leaseq.ErrInvalidArgument, fmt.Errorf(format, args...))
}

// asInvalidArgument converts a validation error from package mns to an ErrInvalidArgument. It
// returns nil for nil.
func asInvalidArgument(err error) error {
	var mnsErr *mns.Error
	if errors.As(err, &mnsErr) {
		return invalidArgument("%s", mnsErr.Message)
	}
	return err
}

func withUnknownOutcome(err error) error { return fmt.Errorf("%w; %w", err, ErrUnknownOutcome) }

// batchError returns a *leaseq.BatchError, or nil if every entry is nil.
func batchError(errs []error) error {
	if errors.Join(errs...) == nil {
		return nil
	}
	return &leaseq.BatchError{Errs: errs}
}
