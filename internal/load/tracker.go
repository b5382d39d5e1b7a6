package load

import (
	"math/bits"
	"sync/atomic"
	"time"
)

// A messageKey identifies one message by its producer and a number. A producer never reuses a
// number, and never uses 0.
type messageKey struct {
	producer int
	number   uint64
}

// producerBits is how many of an encoded key's 64 bits hold the producer. The other 50 hold the
// number, which is enough for a year at 30M messages a second.
const producerBits = 14

// untimed is the due time of a message whose latency is not measured.
const untimed time.Duration = -1

// A tracker holds the pending messages of one producer: those that have been sent and not yet
// handled. It is lock-free and has a fixed size.
type tracker struct {
	// Message number n is stored in entries[n%len]. The length is a power of two and at least
	// twice limit, so add finds a free entry in O(1) on average.
	entries []entry
	limit   int64
	room    chan struct{} // tells the producer that handled has reached wakeAt

	_             cacheLine
	last          uint64 // the latest number; only the producer uses this and cachedHandled
	cachedHandled int64  // an earlier value of handled, to avoid reading the consumers' cache line
	sent          atomic.Int64

	_       cacheLine
	handled atomic.Int64
	wakeAt  atomic.Int64
	_       cacheLine
}

// cacheLine is padding that prevents false sharing between the fields on either side.
type cacheLine [64]byte

type entry struct {
	number atomic.Uint64 // 0 if free
	due    atomic.Int64  // when the message should first be receivable, since the run's start
}

func newTracker(limit int) *tracker {
	return &tracker{entries: make([]entry, 1<<bits.Len(uint(2*limit-1))), limit: int64(limit), room: make(chan struct{}, 1)}
}

func (t *tracker) entry(number uint64) *entry { return &t.entries[number&uint64(len(t.entries)-1)] }

// hasRoom reports whether n more messages fit.
func (t *tracker) hasRoom(n int) bool {
	needed := t.sent.Load() + int64(n) - t.limit
	if t.cachedHandled < needed {
		t.cachedHandled = t.handled.Load()
	}
	return t.cachedHandled >= needed
}

// awaitRoom waits until n more messages fit, and returns false if stop is closed first. It waits
// for at least an eighth of the limit to be free, so that the producer is not woken for every
// message.
func (t *tracker) awaitRoom(n int, stop <-chan struct{}) bool {
	target := t.sent.Load() + max(int64(n), t.limit/8) - t.limit
	t.wakeAt.Store(target)
	for t.handled.Load() < target {
		select {
		case <-t.room:
		case <-stop:
			return false
		}
	}
	return true
}

// add records a pending message and returns its number. There must be room for it.
func (t *tracker) add(due time.Duration) uint64 {
	for t.last++; t.entry(t.last).number.Load() != 0; {
		t.last++
	}
	e := t.entry(t.last)
	e.due.Store(int64(due))
	e.number.Store(t.last)
	t.sent.Add(1)
	return t.last
}

// remove marks a message as handled and returns its due time. It returns false if the message is
// not pending.
func (t *tracker) remove(number uint64) (time.Duration, bool) {
	e := t.entry(number)
	due := e.due.Load() // before the swap, which frees the entry for reuse
	if !e.number.CompareAndSwap(number, 0) {
		return 0, false
	}
	if t.handled.Add(1) == t.wakeAt.Load() {
		select {
		case t.room <- struct{}{}:
		default:
		}
	}
	return time.Duration(due), true
}
