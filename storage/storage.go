// Package storage is the boundary between a queue and the engine that keeps it across
// restarts. Package durable has an engine. To write another, implement [Engine] and
// pass it to leaseq.NewWithStorage.
//
// An engine knows none of the queue's rules. It writes each [ChangeSet] that it is
// handed, and hands the records back at the next start. It keeps the bodies, which the queue
// reads one by one when it needs them. [Journal] is the queue's side
// of the boundary: it collects changes, groups them into commits, and checks what an
// engine loads.
//
// Times are queue time, in nanoseconds. Queue time runs on while the queue is closed but
// does not follow steps of the wall clock, so the records of different commits agree.
package storage

import (
	"context"
	"errors"
	"time"
)

// Engine stores one queue. Reserve and ReadBody may be called at any time, concurrently
// with each other and with the other methods. Those are called one at a time.
type Engine interface {
	// Load passes every stored record to l, and stops at the first error from l.
	// An engine that has never committed makes no call on l.
	Load(l Loader) error
	// Reserve sets room aside for new messages, until release is called. It must cover what
	// later happens to them too, since only a send can be refused. An error fails that send alone.
	Reserve(sizes []Size) (release func(), err error)
	// Commit writes c atomically and syncs it. After an error it is not called again.
	Commit(c *ChangeSet) error
	// ReadBody returns the body of a committed message, which is then the caller's, or [ErrNoBody].
	ReadBody(seq uint64) ([]byte, error)
	// Close releases the engine's resources.
	Close() error
}

// Size is the size of a new message, in bytes.
type Size struct {
	Bytes    int // in its body, its keys and its attributes
	DedupKey int
}

// Loader takes a queue's records: first the header, then the messages in order of Seq,
// and then the keys. Its errors wrap [ErrInvalid].
type Loader interface {
	Header(h Header) error
	// Message keeps the strings in m, but not m itself.
	Message(m *Message) error
	Key(k Key) error
}

// An Exporter can copy a queue while it is in use. durable.WriteFile makes a queue file of the copy.
type Exporter interface {
	// Export passes to w the records of one instant, in the order that a [Loader] takes them. It stops at the first error.
	Export(ctx context.Context, w Importer) error
}

// An Importer takes the records of an [Exporter]. It must copy what it keeps of m and body.
type Importer interface {
	Header(h Header) error
	Message(m *Message, body []byte) error
	Key(k Key) error
}

// Test for these errors with [errors.Is].
var (
	// ErrInvalid means that an engine loaded records that no queue could have written.
	ErrInvalid = errors.New("the stored records are invalid")
	// ErrNoBody means that an engine holds no such message.
	ErrNoBody = errors.New("the message is not stored")
	// ErrUnreadableBody is wrapped around the error of a codec that cannot decode a stored body.
	ErrUnreadableBody = errors.New("the codec cannot read a stored body")
)

// ChangeSet is the net change since the previous commit. Each list is sorted by Seq,
// because a B-tree can take quadratic time over a large transaction in another order.
// No Seq is in two of the lists of messages, or in both lists of keys.
type ChangeSet struct {
	Header      Header
	Purged      bool // drop every message and key before applying the rest
	Added       []Added
	Changed     []Status
	Removed     []uint64 // messages, by Seq
	KeysAdded   []Key
	KeysRemoved []uint64 // by Seq
}

// Header is what a queue stores besides its messages and keys. Each commit replaces it.
type Header struct {
	QueueID     uint64
	NextSeq     uint64 // greater than every Seq that has been used
	Time        int64  // the queue time up to which the commit has every change that time makes
	Lag         int64  // how far the clock was ahead of Time; not 0 only while the queue was catching up
	ClockOffset int64  // Unix time minus queue time, at the commit
	Paused      bool
	Totals      Totals
	Config      Config // the one that the queue runs with
}

// Config has the fields of leaseq.Config that can be stored.
type Config struct {
	VisibilityTimeout, Delay, PollingWait, Retention, DedupWindow time.Duration
	MaxMessages, MaxDequeueCount                                  int
	Limits                                                        Limits
}

// Limits has the fields of leaseq.Limits.
type Limits struct {
	BatchSize, BodySize, BatchBytes           int
	Delay, VisibilityTimeout                  time.Duration
	Attributes, AttributeName, AttributeValue int
}

// Totals has the fields of leaseq.Totals.
type Totals struct {
	Sent, Duplicates, Received, Lapsed, Released      uint64
	Deleted, DeadLettered, Redriven, Removed, Expired uint64
	Retried, Snoozed                                  uint64
}

// Stored returns how many messages the queue holds, not counting the cancelled ones.
func (t *Totals) Stored() uint64 { return t.Sent - t.Deleted - t.Removed - t.Expired }

// Message is everything about a message except its body. Only its Status ever changes.
type Message struct {
	Status
	Priority    uint8
	Enqueued    int64
	Group       string
	DedupKey    string
	CoalesceKey string
	Attributes  Attributes
}

// Added is a message that has not been stored before, with its encoded body.
type Added struct {
	Message
	Body []byte
}

// Status is the part of a message that changes.
type Status struct {
	Seq           uint64 // the message's sequence number, which gives the send order
	Place         Place
	Flags         Flags
	Dequeues      int32
	Token         uint64 // of its receipt, or 0 if it has none
	Due           int64  // the time from which its retention counts
	Visible       int64  // the end of its lease or delay
	FirstDequeued int64
	RetryOffset   int64  // the time from Due to the end of its latest retry delay
	Reason        string // why its last attempt failed, or why it is dead
}

// Place is a message's state, in more detail than leaseq.State gives.
// The values are stored, so they must never be renumbered.
type Place uint8

// The places.
const (
	Active    Place = iota + 1
	Inactive        // leased
	Delayed         // waiting for a delay to end
	Dead            // given up on
	Blocked         // behind another message of its group
	Backoff         // waiting for a retry delay to end
	Scheduled       // waiting for a time of day
	Cancelled       // gone, but its lease still holds up its group
)

// Flags are the yes-or-no parts of a Status. The values are stored, so they must never be renumbered.
type Flags uint8

// The flags.
const (
	OnWallClock         Flags = 1 << iota // Visible is in Unix time, and not in queue time
	Lapsed                                // its last attempt ended because the lease ran out
	Retrying                              // it is between two attempts
	DedupKeyReleased                      // it does not hold its dedup key
	CoalesceKeyReleased                   // it does not hold its coalesce key
)

// If returns f if set is true, and otherwise no flags.
func (f Flags) If(set bool) Flags {
	if set {
		return f
	}
	return 0
}

// Key is a dedup key that stays taken until its window ends, although its message is gone or dead.
type Key struct {
	Seq      uint64
	Enqueued int64
	Key      string
}

// MaxSeq is the greatest sequence number that a queue can use.
const MaxSeq = 1<<59 - 1
