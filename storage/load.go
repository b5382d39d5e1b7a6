package storage

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/leaseq/leaseq/internal/index"
)

// A crash can lose a message whose ID a Peek has already shown, so each start skips more
// sequence numbers than one commit could hold. It skips a random number more, so that a
// restored backup does not repeat the IDs of the file that it replaces.
const (
	minSeqGap    = 1 << 26
	randomSeqGap = 1 << 32
)

// loader checks each record that an engine loads, and passes it on to the queue.
type loader[T any] struct {
	Checker

	journal *Journal[T]
	unixNow int64
}

func (l *loader[T]) Header(h Header) error {
	if err := l.Checker.Header(h); err != nil {
		return err
	}
	l.journal.committedSeqs.Store(h.NextSeq)
	var now int64
	now, l.journal.minClockOffset = resumeTime(h, l.unixNow)
	h.NextSeq += minSeqGap + rand.Uint64N(randomSeqGap)
	l.journal.state.Resume(h, now)
	return nil
}

// resumeTime returns the queue time at which a queue starts again: that of its last
// commit, plus the time that the wall clock has counted since.
//
// If the wall clock has gone back, it says nothing about the downtime, and none is counted.
// Its offset must not be stored either, or the next Open would count the clock's correction
// as downtime and expire everything. So later commits store at least minClockOffset.
func resumeTime(h Header, unixNow int64) (now, minClockOffset int64) {
	now = int64(index.Instant(unixNow).Add(-time.Duration(h.ClockOffset)))
	if committed := int64(index.Instant(h.Time).Add(time.Duration(max(h.Lag, 0)))); now < committed {
		return committed, h.ClockOffset
	}
	return now, math.MinInt64
}

func (l *loader[T]) Message(m *Message) error {
	if err := l.Checker.Message(m); err != nil {
		return err
	}
	m.catchUp(&l.header)
	l.journal.state.RestoreMessage(m)
	return nil
}

// catchUp makes s Active if its lease or delay had ended by the time of the last commit.
// A queue counts such a change and emits its event, but does not write the message again.
func (s *Status) catchUp(h *Header) {
	switch {
	case s.Visible > h.Time:
		return
	case s.Place == Inactive:
		s.Flags |= Lapsed
	case s.Place != Delayed && s.Place != Backoff:
		return
	}
	s.Place, s.Flags = Active, s.Flags&^Retrying
}

func (l *loader[T]) Key(k Key) error {
	if err := l.Checker.Key(k); err != nil {
		return err
	}
	l.journal.state.RestoreKey(k)
	return nil
}
