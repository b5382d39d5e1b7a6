// Package journal is the seam between a Queue and the storage that mirrors it.
// The queue stays the only state machine: a Journal writes what it is handed,
// and hands it back at the next start.
//
// Times are in nanoseconds on the journal's own timeline. It starts as Unix time, but
// does not follow steps of the wall clock, so records of different commits agree.
package journal

// Journal stores one queue. Only Encode is called concurrently.
type Journal[T any] interface {
	// Load replays what is stored into r. A new journal makes no call on r.
	Load(r Restorer[T]) error
	// Encode returns a body's stored form, which the caller does not change, and
	// the body that Load would make of it. An error fails that send alone.
	Encode(body T) (data []byte, stored T, err error)
	// Commit writes b atomically and syncs it. After an error only Close is called.
	Commit(b *Batch) error
	Close() error
}

// Restorer rebuilds a queue. It takes the header first, and messages in order
// of Seq. It returns an error for a record that no queue could have written.
type Restorer[T any] interface {
	Header(h Header) error
	// Message keeps body and what m points to, but not m.
	Message(m *Message, body T) error
	Key(k Key) error
	// Done checks that the records fit together.
	Done() error
}

// Attach loads j into a new, unused queue, commits once, and from then on mirrors
// the queue's changes to j, which the queue closes. On an error the caller closes j.
func Attach[T any](queue any, j Journal[T]) error { return AttachHook(queue, j) }

// AttachHook is set by package leaseq, which this package cannot import. It
// takes a *leaseq.Queue[T] and a Journal[T]; a variable cannot be generic.
var AttachHook func(queue, journal any) error

// Header is what a queue stores besides its messages and keys.
type Header struct {
	QueueID uint64
	NextSeq uint64 // above every Seq ever used
	Time    int64  // how far the queue had caught up
	Skew    int64  // Unix time less the journal's, at this commit
	Totals  Totals
}

// Totals has the fields of leaseq.Totals.
type Totals struct {
	Sent, Duplicates, Received, Lapsed, Released      uint64
	Deleted, DeadLettered, Redriven, Removed, Expired uint64
}

// Place is where a queue keeps a message. The values are stored: do not renumber.
type Place uint8

// The places. Blocked is the part of the Delayed state that waits for its group.
const (
	Nowhere Place = iota
	Active
	Inactive
	Delayed
	Dead
	Blocked
)

// Status is the part of a message that changes.
type Status struct {
	Seq           uint64
	Place         Place
	Dequeues      int32
	Token         uint64 // of its receipt; 0 if it has none
	Due           int64
	Visible       int64
	FirstDequeued int64
	DeadReason    string
}

// Message is a whole message but for its body. Only its Status ever changes.
type Message struct {
	Status
	Priority   uint8
	Enqueued   int64
	Group      string
	DedupKey   string
	Attributes map[string]string
}

// Added is a message that has not been stored before, with its encoded body.
type Added struct {
	Message
	Body []byte
}

// Key is a dedup key that has outlived its message.
type Key struct {
	Seq      uint64
	Enqueued int64
	Key      string
}

// Batch is the net change since the previous commit. Each list is sorted by Seq, since
// a B-tree can take quadratic time over a large transaction in another order. No Seq
// is in two lists of messages, or in both lists of keys.
type Batch struct {
	Header      Header
	Purged      bool // first drop every message and key
	Added       []Added
	Changed     []Status
	Removed     []uint64
	KeysHeld    []Key
	KeysDropped []uint64 // by Seq
}
