package storage

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/leaseq/leaseq/internal/index"
	"github.com/leaseq/leaseq/internal/limits"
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
	journal *Journal[T]
	unixNow int64

	header   Header
	lastSeq  uint64
	messages uint64          // not counting the cancelled ones
	groups   map[string]bool // whether the group's head has been seen
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

func (l *loader[T]) Header(h Header) error {
	if h.QueueID == 0 || h.NextSeq == 0 || h.NextSeq > MaxSeq-2*randomSeqGap {
		return invalid("the header has queue ID %d and next number %d", h.QueueID, h.NextSeq)
	}
	l.header = h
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
	if now < h.Time {
		return h.Time, h.ClockOffset
	}
	return now, math.MinInt64
}

func (l *loader[T]) Message(m *Message, body T) error {
	switch {
	case m.Seq <= l.lastSeq || m.Seq >= l.header.NextSeq:
		return invalid("message %d is out of order", m.Seq)
	case m.Priority < limits.HighestPriority || m.Priority > limits.LowestPriority:
		return invalid("message %d has priority %d", m.Seq, m.Priority)
	case !m.isPossible():
		return invalid("message %d has an impossible state", m.Seq)
	}
	l.lastSeq = m.Seq
	if m.Place != Cancelled {
		l.messages++
	}
	if m.Group != "" && m.Place != Dead {
		hadHead, isHead := l.groups[m.Group], m.Place != Blocked
		if hadHead && isHead {
			return invalid("group %q has two messages at its head", m.Group)
		}
		l.groups[m.Group] = hadHead || isHead
	}
	m.catchUp(&l.header)
	l.journal.state.RestoreMessage(m, body)
	return nil
}

func (m *Message) isPossible() bool {
	onWallClock, retrying := m.Flags&OnWallClock != 0, m.Flags&Retrying != 0
	switch {
	case m.Dequeues < 0:
		return false
	case m.Place == Blocked:
		return m.Group != ""
	case m.Place == Scheduled:
		return onWallClock
	}
	return m.Place >= Active && m.Place <= Cancelled && !onWallClock && retrying == (m.Place == Backoff)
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
	if k.Key == "" || k.Seq == 0 || k.Seq >= l.header.NextSeq {
		return invalid("the dedup key %q of message %d is impossible", k.Key, k.Seq)
	}
	l.journal.state.RestoreKey(k)
	return nil
}

// checkComplete checks that the records fit together, once all have been loaded.
func (l *loader[T]) checkComplete() error {
	t := l.header.Totals
	if want := t.Sent - t.Deleted - t.Removed - t.Expired; l.messages != want {
		return invalid("there are %d messages, and there should be %d", l.messages, want)
	}
	for group, hasHead := range l.groups {
		if !hasHead {
			return invalid("group %q has no message at its head", group)
		}
	}
	return nil
}
