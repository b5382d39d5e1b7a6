package leaseq

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/leaseq/leaseq/internal/index"
	"github.com/leaseq/leaseq/internal/journal"
)

// changeLog is what the store has changed since the last batch was taken. It holds
// numbers and not states, so that many changes to one message cost one write.
// Its methods do nothing on a nil log.
type changeLog struct {
	dirty       bool // the next unlock must wait for a commit
	purged      bool
	touched     []uint64
	bodies      [][]byte // encoded, of the newest len(bodies) messages
	keysHeld    []index.Mark[string]
	keysDropped []uint64
}

func (c *changeLog) touch(seq uint64) {
	if c != nil {
		c.dirty = true
		c.touched = append(c.touched, seq)
	}
}

func (c *changeLog) touchHeader() {
	if c != nil {
		c.dirty = true
	}
}

func (c *changeLog) note(kind EventKind, seq uint64) {
	switch kind {
	case EventDue, EventLapsed: // follow from the stored deadline
	case EventDuplicate: // changes a total, and must wait for the original
		c.touchHeader()
	default:
		c.touch(seq)
	}
}

// mirror copies a durable queue's changes to its journal, a batch at a time.
type mirror[T any] struct {
	journal   journal.Journal[T]
	committer *journal.Committer
	timeline  origin // fixed for as long as the queue is open
	leastSkew int64  // see restorer.Header
	gathering uint64 // the number of the batch that changes now join; the queue's lock guards it
	closing   sync.Once
}

// batchToAwaitLocked returns the batch that holds this critical section's changes, or 0.
func (q *Queue[T]) batchToAwaitLocked() uint64 {
	if q.mirror == nil || !q.store.changes.dirty {
		return 0
	}
	q.store.changes.dirty = false
	return q.mirror.gathering
}

func (q *Queue[T]) awaitBatch(batch uint64) error {
	if batch == 0 {
		return nil
	}
	return q.mirror.committer.Wait(batch)
}

// commitNext takes the gathered changes under the lock, and writes them outside it.
func (q *Queue[T]) commitNext() error {
	q.mu.Lock()
	batch := q.takeBatchLocked()
	q.mirror.gathering++
	q.mu.Unlock()

	err := q.mirror.journal.Commit(batch)
	if err == nil {
		return nil
	}
	// Memory is now ahead of the disk, so nothing more may be built on it.
	err = fmt.Errorf("%w: %w", ErrStorage, err)
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.refusal == nil {
		q.refuseLocked(err)
	}
	return err
}

func (q *Queue[T]) takeBatchLocked() *journal.Batch {
	s, log := &q.store, q.store.changes
	timeline := q.mirror.timeline
	b := &journal.Batch{
		Header: journal.Header{
			QueueID: q.id, NextSeq: s.nextSeq, Totals: journal.Totals(s.readTotals()),
			Time: timeline.stored(s.now), Skew: max(int64(q.unixOriginLocked()-timeline), q.mirror.leastSkew),
		},
		Purged: log.purged,
		Added:  make([]journal.Added, 0, len(log.bodies)),
	}
	firstNew := s.nextSeq - uint64(len(log.bodies))
	slices.Sort(log.touched)
	for _, seq := range slices.Compact(log.touched) {
		switch e := s.entries.Get(seq); {
		case e == nil && seq >= firstNew: // came and went between two commits
		case e == nil:
			b.Removed = append(b.Removed, seq)
		case seq >= firstNew:
			b.Added = append(b.Added, journal.Added{Message: timeline.message(seq, &e.record), Body: log.bodies[seq-firstNew]})
		default:
			b.Changed = append(b.Changed, timeline.status(seq, &e.record))
		}
	}
	b.KeysHeld, b.KeysDropped = log.netKeys(timeline)
	*log = changeLog{}
	return b
}

// netKeys sorts the changes to keys, and leaves out the keys that came and went.
func (c *changeLog) netKeys(timeline origin) (held []journal.Key, dropped []uint64) {
	slices.SortFunc(c.keysHeld, func(a, b index.Mark[string]) int { return cmp.Compare(a.Rank, b.Rank) })
	slices.Sort(c.keysDropped)
	rest := c.keysDropped
	for _, m := range c.keysHeld {
		i, gone := slices.BinarySearch(rest, m.Rank)
		if dropped, rest = append(dropped, rest[:i]...), rest[i:]; gone {
			rest = rest[1:]
		} else {
			held = append(held, journal.Key{Seq: m.Rank, Enqueued: timeline.stored(m.At), Key: m.Value})
		}
	}
	return held, append(dropped, rest...)
}

// closeMirror commits what is left and closes the journal. Calls must be refused by now.
func (q *Queue[T]) closeMirror() (err error) {
	if q.mirror == nil {
		return nil
	}
	q.mirror.closing.Do(func() {
		q.mu.Lock()
		q.refusal = ErrClosed
		last := q.mirror.gathering
		q.mu.Unlock()
		err = errors.Join(q.awaitBatch(last), q.mirror.journal.Close())
	})
	return err
}

// origin is where instant 0 lies on the journal's timeline. It converts records for the journal.
type origin time.Duration

// unixOriginLocked returns instant 0 in Unix time, by the wall clock of this moment.
func (q *Queue[T]) unixOriginLocked() origin {
	q.clock.checkWall()
	return origin(q.clock.origin.Sub(time.Unix(0, 0)))
}

func (o origin) stored(t instant) int64 { return int64(t.Add(time.Duration(o))) }

func (o origin) instant(stored int64) instant { return instant(stored).Add(-time.Duration(o)) }

func (o origin) status(seq uint64, r *record) journal.Status {
	status := journal.Status{
		Seq: seq, Place: r.place, Dequeues: r.dequeues, Token: r.token,
		Due: o.stored(r.due), Visible: o.stored(r.visible), FirstDequeued: o.stored(r.firstDequeued),
	}
	if r.extras != nil {
		status.DeadReason = r.extras.deadReason
	}
	return status
}

func (o origin) message(seq uint64, r *record) journal.Message {
	m := journal.Message{Status: o.status(seq, r), Priority: r.priority, Enqueued: o.stored(r.enqueued)}
	if x := r.extras; x != nil {
		m.Group, m.DedupKey, m.Attributes = x.groupKey, x.dedupKey, x.attributes
	}
	return m
}
