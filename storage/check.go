package storage

import (
	"fmt"
	"hash/maphash"

	"github.com/leaseq/leaseq/internal/limits"
)

// Checker is a [Loader] that only checks that a queue could have written the records.
// Call Done after the last. The zero Checker is ready to use.
type Checker struct {
	header   Header
	lastSeq  uint64
	messages uint64 // not counting the cancelled ones

	// The groups whose head has been seen, and those with only blocked messages so far. There can be
	// millions of the first kind, which a hash keeps out of the garbage collector's way.
	headed   map[uint64]struct{}
	headless map[string]struct{}
	seed     maphash.Seed
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// Header implements [Loader].
func (c *Checker) Header(h Header) error {
	if h.QueueID == 0 || h.NextSeq == 0 || h.NextSeq > MaxSeq-2*randomSeqGap {
		return invalid("the header has queue ID %d and next number %d", h.QueueID, h.NextSeq)
	}
	c.header, c.headed, c.headless, c.seed = h, map[uint64]struct{}{}, map[string]struct{}{}, maphash.MakeSeed()
	return nil
}

// Message implements [Loader].
func (c *Checker) Message(m *Message) error {
	if m.Seq <= c.lastSeq || m.Seq >= c.header.NextSeq {
		return invalid("message %d is out of order", m.Seq)
	}
	if err := m.Check(); err != nil {
		return err
	}
	c.lastSeq = m.Seq
	if m.Place != Cancelled {
		c.messages++
	}
	if m.Group == "" || m.Place == Dead {
		return nil
	}
	hash := maphash.String(c.seed, m.Group)
	switch _, hasHead := c.headed[hash]; {
	case m.Place != Blocked && hasHead:
		return invalid("group %q has two messages at its head", m.Group)
	case m.Place != Blocked:
		c.headed[hash] = struct{}{}
		delete(c.headless, m.Group)
	case !hasHead:
		c.headless[m.Group] = struct{}{}
	}
	return nil
}

// Check returns an [ErrInvalid] if no queue could have written m, whatever its other messages.
func (m *Message) Check() error {
	switch {
	case m.Priority < limits.HighestPriority || m.Priority > limits.LowestPriority:
		return invalid("message %d has priority %d", m.Seq, m.Priority)
	case !m.isPossible():
		return invalid("message %d has an impossible state", m.Seq)
	}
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

// Key implements [Loader].
func (c *Checker) Key(k Key) error {
	if k.Key == "" || k.Seq == 0 || k.Seq >= c.header.NextSeq {
		return invalid("the dedup key %q of message %d is impossible", k.Key, k.Seq)
	}
	return nil
}

// Done checks that the records fit together.
func (c *Checker) Done() error {
	if want := c.header.Totals.Stored(); c.messages != want {
		return invalid("there are %d messages, and there should be %d", c.messages, want)
	}
	for group := range c.headless {
		return invalid("group %q has no message at its head", group)
	}
	return nil
}
