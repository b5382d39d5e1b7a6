// Package storage is the boundary between a queue and the engine that keeps it across
// restarts. Package durable has an engine. To write another, implement [Engine] and
// pass it to leaseq.NewWithStorage.
//
// An engine knows none of the queue's rules. It writes each [ChangeSet] that it is
// handed, and hands the records back at the next start. [Journal] is the queue's side
// of the boundary: it collects changes, groups them into commits, and checks what an
// engine loads.
//
// Times are queue time, in nanoseconds. Queue time runs on while the queue is closed but
// does not follow steps of the wall clock, so the records of different commits agree.
package storage

import "errors"

// Engine stores one queue with bodies of type T. Only Encode is called concurrently.
type Engine[T any] interface {
	// Load passes every stored record to l, and stops at the first error from l.
	// An engine that has never committed makes no call on l.
	Load(l Loader[T]) error
	// Encode returns the stored form of a body, which the caller does not change, and
	// the body that Load would decode from it. An error fails that send alone.
	Encode(body T) (data []byte, decoded T, err error)
	// Commit writes c atomically and syncs it. After an error, only Close is called.
	Commit(c *ChangeSet) error
	// Close releases the engine's resources.
	Close() error
}

// Loader takes a queue's records: first the header, then the messages in order of Seq,
// and then the keys. Its errors wrap [ErrInvalid].
type Loader[T any] interface {
	Header(h Header) error
	// Message keeps body and the strings and map in m, but not m itself.
	Message(m *Message, body T) error
	Key(k Key) error
}

// ErrInvalid means that an engine loaded records that no queue could have written.
var ErrInvalid = errors.New("the stored records are invalid")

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
	Time        int64  // the queue time of the commit
	ClockOffset int64  // Unix time minus queue time, at the commit
	Paused      bool
	Totals      Totals
}

// Totals has the fields of leaseq.Totals.
type Totals struct {
	Sent, Duplicates, Received, Lapsed, Released      uint64
	Deleted, DeadLettered, Redriven, Removed, Expired uint64
	Retried, Snoozed                                  uint64
}

// Message is everything about a message except its body. Only its Status ever changes.
type Message struct {
	Status
	Priority    uint8
	Enqueued    int64
	Group       string
	DedupKey    string
	CoalesceKey string
	Attributes  map[string]string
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

// Key is a dedup key that stays taken until its window ends, although its message is gone or dead.
type Key struct {
	Seq      uint64
	Enqueued int64
	Key      string
}

// MaxSeq is the greatest sequence number that a queue can use.
const MaxSeq = 1<<59 - 1
