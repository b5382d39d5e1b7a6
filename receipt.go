package leaseq

import (
	"bytes"
	"fmt"

	"github.com/leaseq/leaseq/internal/rules"
)

// ID names a message. It is opaque and comparable, and does not repeat across
// queues or restarts. A [Queue]'s IDs print as 32 hex digits; the hosted service's
// keep its own text.
type ID struct{ h handle }

// Receipt proves a lease. It is opaque and comparable, and holds 64 random bits.
// A [Queue]'s receipts print as 32 hex digits; the hosted service's keep its own text.
type Receipt struct{ h handle }

// ParseID returns the ID that has the given text form. Any text of up to 1,024 printable ASCII
// characters, without spaces, is an ID, so an implementation of [Interface] can choose its own.
// Other text gives [ErrInvalidArgument].
func ParseID(text string) (id ID, err error) {
	err = id.UnmarshalText([]byte(text))
	return id, err
}

// ParseReceipt is [ParseID] for a receipt. Its error is an [ErrInvalidReceipt].
func ParseReceipt(text string) (r Receipt, err error) {
	err = r.UnmarshalText([]byte(text))
	return r, err
}

func makeID(queueID, seq uint64) ID         { return ID{handle{nonce: queueID, seq: seq}} }
func makeReceipt(token, seq uint64) Receipt { return Receipt{handle{nonce: token, seq: seq}} }

// IsZero reports whether id is the zero ID, which names no message.
func (id ID) IsZero() bool { return id == ID{} }

// String returns the text form, which is empty for the zero ID.
func (id ID) String() string { return id.h.String() }

// MarshalText returns the text form.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText is [ParseID].
func (id *ID) UnmarshalText(text []byte) error { return id.h.parse(text, ErrInvalidArgument) }

// IsZero reports whether r is the zero Receipt, which proves nothing.
func (r Receipt) IsZero() bool { return r == Receipt{} }

// String returns the text form, which is empty for the zero Receipt.
func (r Receipt) String() string { return r.h.String() }

// MarshalText returns the text form.
func (r Receipt) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText is [ParseReceipt].
func (r *Receipt) UnmarshalText(text []byte) error { return r.h.parse(text, ErrInvalidReceipt) }

// handle is the inside of an ID or a Receipt: either a Queue's two numbers, or another
// implementation's text. Each text has one handle, so == on handles agrees with == on text.
type handle struct {
	nonce   uint64 // random and never 0: the queue's own in an ID, the lease's token in a Receipt
	seq     uint64 // the message's sequence number
	foreign string
}

const maxForeignBytes = 1024

func (h handle) String() string {
	if h.nonce == 0 {
		return h.foreign
	}
	text := rules.FormatHandle(h.nonce, h.seq)
	return string(text[:])
}

func (h *handle) parse(text []byte, invalid error) error {
	text = bytes.TrimSpace(text)
	if nonce, seq := rules.ParseHandle(text); nonce != 0 {
		*h = handle{nonce: nonce, seq: seq}
		return nil
	}
	if len(text) > maxForeignBytes {
		return fmt.Errorf("%w: its text has %d bytes; the limit is %d", invalid, len(text), maxForeignBytes)
	}
	if bytes.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Errorf("%w: %q must be printable ASCII without spaces", invalid, string(text))
	}
	*h = handle{foreign: string(text)}
	return nil
}

// notGood returns the error for a receipt that is good for no message.
func (r Receipt) notGood() error { return rules.BadReceipt(r.String(), r.h.nonce != 0) }
