package rules

import (
	"errors"
	"fmt"
	"time"
)

// Package leaseq exports and documents these.
var (
	ErrInvalidArgument = errors.New("leaseq: invalid argument")
	ErrInvalidReceipt  = errors.New("leaseq: invalid receipt")
	ErrStaleReceipt    = errors.New("leaseq: stale receipt")
	ErrFull            = errors.New("leaseq: queue is full")
	ErrNotFound        = errors.New("leaseq: message not found")
	ErrInFlight        = errors.New("leaseq: message is in flight")
)

// ErrDamaged is that of package durable, which a program need not link to recognize it.
var ErrDamaged = errors.New("the file is damaged")

// ErrNotALease refuses a call that needs a lease.
var ErrNotALease = fmt.Errorf("%w: it is from a delayed send, and works only for Delete and ChangeVisibility", ErrInvalidReceipt)

// BadReceipt returns the error for a receipt that is good for no message. It is
// well formed if it has the form in which a queue issues them.
func BadReceipt(text string, wellFormed bool) error {
	switch {
	case text == "":
		return fmt.Errorf("%w: it is the zero Receipt", ErrInvalidReceipt)
	case !wellFormed:
		return fmt.Errorf("%w: %q is not in the form that a Queue issues", ErrInvalidReceipt, text)
	}
	return fmt.Errorf("%w: %s has lapsed, was replaced or used, or is another queue's", ErrStaleReceipt, text)
}

// NotFound returns the error for an ID that names no stored message.
func NotFound(id fmt.Stringer) error {
	return fmt.Errorf("%w: this queue holds no ID %q", ErrNotFound, id)
}

// InFlight refuses a change to a leased message.
func InFlight(id fmt.Stringer, until time.Time) error {
	return fmt.Errorf("%w: %s is leased until %s", ErrInFlight, id, until.Format(time.RFC3339))
}

// IsDead refuses to reschedule a Dead message.
func IsDead(id fmt.Stringer) error {
	return fmt.Errorf("%w: %s is Dead; redrive it first", ErrInvalidArgument, id)
}

// NotDead refuses to redrive a message in another state.
func NotDead(id, state fmt.Stringer) error {
	return fmt.Errorf("%w: %s is %s, not Dead", ErrNotFound, id, state)
}

// BadCursor refuses a cursor for a List of the given state.
func BadCursor(text string, state fmt.Stringer) error {
	return fmt.Errorf("%w: %.80q is not a cursor from this queue's list of %s messages", ErrInvalidArgument, text, state)
}

// NoRoom refuses a send that may not wait.
func NoRoom(capacity, stored, waiting int) error {
	return fmt.Errorf("%w: MaxMessages is %d, with %d stored and %d senders waiting", ErrFull, capacity, stored, waiting)
}

// Unstorable refuses a body because of the codec's err.
func Unstorable(err error) error {
	return fmt.Errorf("%w: the body cannot be stored: %w", ErrInvalidArgument, err)
}

// AtIndex adds to err which message of a batch it is about.
func AtIndex(err error, i int) error { return fmt.Errorf("%w (index %d of the batch)", err, i) }
