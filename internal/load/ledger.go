package load

import (
	"math/bits"
	"sync/atomic"
	"time"
)

// A ticket names one message: the producer that sent it, and a number that the
// producer never uses again and that is not 0.
type ticket struct {
	producer int
	number   uint64
}

// producerBits leaves a ticket 50 bits for its number: a year at 30M a second.
const producerBits = 14

// untimed is the due time of a message whose latency is not measured.
const untimed time.Duration = -1

// A ledger is one producer's account of the messages that it has sent and nobody
// has handled. It takes no lock, and its size is fixed.
type ledger struct {
	// Ticket n lives in entries[n%len]. The length is a power of two and at least
	// twice limit, so skipping the entries in use costs O(1) a ticket on average.
	entries []entry
	limit   int64
	room    chan struct{} // tells the producer that closed has reached wakeAt

	_      cacheLine
	last   uint64 // the latest number; this and seen are the producer's own
	seen   int64  // an earlier value of closed, to spare reading the consumers' line
	opened atomic.Int64

	_      cacheLine
	closed atomic.Int64
	wakeAt atomic.Int64
	_      cacheLine
}

type cacheLine [64]byte

type entry struct {
	number atomic.Uint64 // 0 if free
	due    atomic.Int64  // when the message should first be receivable, since the run's start
}

func newLedger(limit int) *ledger {
	return &ledger{entries: make([]entry, 1<<bits.Len(uint(2*limit-1))), limit: int64(limit), room: make(chan struct{}, 1)}
}

func (l *ledger) entry(number uint64) *entry { return &l.entries[number&uint64(len(l.entries)-1)] }

// hasRoom reports whether n more tickets fit.
func (l *ledger) hasRoom(n int) bool {
	needed := l.opened.Load() + int64(n) - l.limit
	if l.seen < needed {
		l.seen = l.closed.Load()
	}
	return l.seen >= needed
}

// awaitRoom waits until n more tickets fit, and reports false if stop closes first.
// It waits for an eighth of the limit, so that the producer is not woken for each message.
func (l *ledger) awaitRoom(n int, stop <-chan struct{}) bool {
	target := l.opened.Load() + max(int64(n), l.limit/8) - l.limit
	l.wakeAt.Store(target)
	for l.closed.Load() < target {
		select {
		case <-l.room:
		case <-stop:
			return false
		}
	}
	return true
}

// open returns a new ticket's number. There must be room.
func (l *ledger) open(due time.Duration) uint64 {
	for l.last++; l.entry(l.last).number.Load() != 0; {
		l.last++
	}
	e := l.entry(l.last)
	e.due.Store(int64(due))
	e.number.Store(l.last)
	l.opened.Add(1)
	return l.last
}

// close returns when the message was due, or false if its ticket is not open.
func (l *ledger) close(number uint64) (time.Duration, bool) {
	e := l.entry(number)
	due := e.due.Load() // before the swap, which frees the entry for reuse
	if !e.number.CompareAndSwap(number, 0) {
		return 0, false
	}
	if l.closed.Add(1) == l.wakeAt.Load() {
		select {
		case l.room <- struct{}{}:
		default:
		}
	}
	return time.Duration(due), true
}
