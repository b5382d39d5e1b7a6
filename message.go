package leaseq

import (
	"strconv"
	"time"
)

// Outgoing is one message of a batch to send.
type Outgoing[T any] struct {
	Body    T
	Options []SendOption
}

// Sent is the result of sending one message.
type Sent struct {
	ID ID
	// Receipt is set only for a delayed message. It works for Delete and
	// ChangeVisibility until the delay ends.
	Receipt Receipt
	// Duplicate means that nothing was stored, because message ID holds the dedup key.
	Duplicate bool
}

// Message is a copy of a stored message. Its Attributes, and a Body that is a byte
// slice, are the caller's own; any other Body passes as it would through a channel.
type Message[T any] struct {
	ID               ID
	Body             T
	Priority         int
	DequeueCount     int // deliveries so far, less those released; Redrive resets it
	EnqueueTime      time.Time
	FirstDequeueTime time.Time // equals EnqueueTime while DequeueCount is 0
	Attributes       map[string]string
	Group            string
	DedupKey         string

	// Only [Queue.Messages] sets these.
	VisibleTime time.Time // when an Inactive message's lease or a Delayed one's delay ends
	DeadReason  string    // why a Dead message was given up on
}

// Lease is the right to delete a message, until NextVisibleTime.
type Lease struct {
	Receipt         Receipt
	NextVisibleTime time.Time
}

// Delivery is a received message and the lease on it.
type Delivery[T any] struct {
	Message[T]
	Lease
}

// State is where a message is in its life.
type State int

// The states of a message.
const (
	Active   State = iota // can be received
	Inactive              // leased
	Delayed               // waiting for its delay to end, or for its turn in its group
	Dead                  // given up on, and kept until it is redriven or removed, or its retention ends
)

func (s State) String() string {
	return nameOf(int(s), "State", "Active", "Inactive", "Delayed", "Dead")
}

// nameOf returns names[i], or "kind(i)" if there is no such name.
func nameOf(i int, kind string, names ...string) string {
	if i < 0 || i >= len(names) {
		return kind + "(" + strconv.Itoa(i) + ")"
	}
	return names[i]
}
