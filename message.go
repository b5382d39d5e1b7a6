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
	// Duplicate means that nothing was stored, because message ID holds the dedup key or the coalesce key.
	Duplicate bool
}

// Message is a copy of a stored message. Its Attributes, and a Body that is a byte slice,
// are the caller's own. So is any Body from a durable queue. In memory, any other Body is passed
// as it would be through a channel.
type Message[T any] struct {
	ID               ID
	Body             T
	State            State
	Blocked          bool // it is Delayed behind another message of its group
	Retrying         bool // it is Delayed after Retry or Snooze, and is not Blocked
	Priority         int
	DequeueCount     int // attempts so far, not counting those released or snoozed; Redrive resets it
	EnqueueTime      time.Time
	FirstDequeueTime time.Time // equals EnqueueTime while DequeueCount is 0
	Attributes       map[string]string
	Group            string
	DedupKey         string
	CoalesceKey      string
	LastError        string // from the last Retry or DeadLetter, or a note that the last lease lapsed; Redrive clears it

	// Only Get, List and Messages set these.
	VisibleTime time.Time    // when an Inactive message's lease or a Delayed one's delay ends
	DeadReason  string       // why a Dead message was given up on
	DecodeError *DecodeError // why Body is zero, if the stored body cannot be read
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
type State int32

// The states of a message.
const (
	Active   State = iota // it can be received
	Inactive              // it is leased
	Delayed               // it is waiting for its delay to end, for its next attempt, or for its group
	Dead                  // it was given up on, and is kept until it is redriven or removed, or its retention ends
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

// describeLocked fills in out. It shares the stored body until handOver is called.
func (q *Queue[T]) describeLocked(out *Message[T], m ref, body *T) {
	out.ID.h.nonce, out.ID.h.seq = q.id, m.seq
	out.Body, out.State, out.Priority, out.DequeueCount = *body, m.state(), int(m.priority), int(m.dequeues)
	out.EnqueueTime, out.FirstDequeueTime = q.clock.time(m.enqueued), q.clock.time(m.firstDequeued)
	out.LastError = m.lastError()
	if x := m.extras; x != nil {
		out.Attributes, out.Group, out.DedupKey, out.CoalesceKey = x.attributes.Map(), x.groupKey, x.dedupKey, x.coalesceKey
	}
}

// handOver gives m a body of its own. Every message passes through here on
// its way out, after the lock is released. That is safe because what is stored never changes.
// It returns false if the message has gone meanwhile, and its body with it.
func (q *Queue[T]) handOver(m *Message[T]) (found bool) {
	if q.journal != nil {
		return q.readBody(m)
	}
	q.bodies.Unshare(&m.Body)
	return true
}
