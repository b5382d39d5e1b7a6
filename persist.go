package leaseq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/leaseq/leaseq/storage"
)

// NewWithStorage returns the queue that engine has stored, or an empty one if it has stored
// none. Each change is then committed to engine before its call returns, and the bodies are kept
// only there. Most programs call durable.Open, which calls this.
//
// The queue closes engine when it is closed. If NewWithStorage fails, the caller closes engine.
func NewWithStorage[T any](engine storage.Engine, codec storage.Codec[T], cfg Config) (*Queue[T], error) {
	if engine == nil || codec == nil {
		return nil, fmt.Errorf("%w: the storage engine or the codec is nil", ErrInvalidArgument)
	}
	q, err := New[T](cfg)
	if err != nil {
		return nil, err
	}
	q.journal = storage.NewJournal(engine, codec, storedQueue[T]{q})
	q.store.logChangesTo(&q.journal.ChangeLog)
	// The queue's first call catches up on the downtime. Doing that here would run
	// OnEvent, which may use the queue, before the caller has it.
	// Whoever opens a queue only to look may not know its rules, and the defaults must not be applied to it for that.
	defaults, _ := Config{}.Resolve()
	mayBeLooking := cfg.OnEvent == nil && q.config.Load().stored() == defaults.stored()
	if err := q.journal.Load(q.clock.unixOffset(), mayBeLooking); err != nil {
		return nil, err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.store.trimKeys()
	return q, nil
}

// Storage returns the engine that was passed to [NewWithStorage], or nil. It is for the engine's
// own package, as in durable.Backup. Do not call the engine's methods.
func (q *Queue[T]) Storage() storage.Engine {
	if q.journal == nil {
		return nil
	}
	return q.journal.Engine()
}

// reserveAndSend is send, after it has set room aside on the disk if the queue is durable.
func (q *Queue[T]) reserveAndSend(ctx context.Context, batch []unsent[T], sent []Sent) error {
	if q.journal == nil {
		return q.send(ctx, batch, sent)
	}
	sizes := make([]storage.Size, len(batch))
	for i := range batch {
		u := &batch[i]
		sizes[i] = storage.Size{Bytes: len(u.encoded) + len(u.attributes) + len(u.groupKey) + len(u.dedupKey) + len(u.coalesceKey), DedupKey: len(u.dedupKey)}
	}
	release, err := q.journal.Reserve(sizes)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrDiskFull, err)
	}
	defer release()
	return q.send(ctx, batch, sent)
}

// handOverStored reads the bodies of deliveries. It returns those that have one, and an error for each that cannot be read.
func (q *Queue[T]) handOverStored(deliveries []Delivery[T]) ([]Delivery[T], error) {
	var unreadable []error
	kept := deliveries[:0]
	for i := range deliveries {
		switch d := &deliveries[i]; {
		case !q.handOver(&d.Message):
		case d.DecodeError != nil:
			d.DecodeError.Lease = d.Lease
			unreadable = append(unreadable, d.DecodeError)
		default:
			kept = append(kept, *d)
		}
	}
	clear(deliveries[len(kept):])
	return kept, errors.Join(unreadable...)
}

// readBody fills in m's Body, or else its DecodeError. It returns false if the message has gone since it was described.
func (q *Queue[T]) readBody(m *Message[T]) (found bool) {
	body, data, found, err := q.journal.ReadBody(m.ID.h.seq)
	if err == nil {
		m.Body = body
	} else {
		m.DecodeError = &DecodeError{ID: m.ID, Priority: m.Priority, DequeueCount: m.DequeueCount, Attributes: m.Attributes, Raw: string(data), Err: err}
	}
	return found
}

// claimCommitLocked returns the commit that holds this critical section's changes, or 0.
func (q *Queue[T]) claimCommitLocked() storage.CommitID {
	if q.journal == nil {
		return 0
	}
	return q.journal.Claim()
}

func (q *Queue[T]) awaitCommit(id storage.CommitID) error {
	if id == 0 {
		return nil
	}
	return q.journal.Wait(id)
}

// storedQueue implements [storage.State], so that its methods stay out of Queue's API.
type storedQueue[T any] struct{ q *Queue[T] }

func (s storedQueue[T]) Lock()   { s.q.mu.Lock() }
func (s storedQueue[T]) Unlock() { s.q.mu.Unlock() }

func (s storedQueue[T]) Resume(h storage.Header, now int64) {
	s.q.id = h.QueueID
	s.q.clock.resumeAt(instant(now))
	s.q.store.resume(&h)
}

func (s storedQueue[T]) RestoreMessage(m *storage.Message) {
	if m.Flags&storage.OnWallClock != 0 {
		m.Visible = int64(s.q.clock.timeOfDay(time.Unix(0, m.Visible)).at)
		s.q.clock.watchWall()
	}
	s.q.store.restore(m)
}

func (s storedQueue[T]) RestoreKey(k storage.Key) { s.q.store.restoreKey(k) }

func (s storedQueue[T]) Header() storage.Header {
	s.q.clock.checkWall()
	h := s.q.store.header()
	h.Lag = int64(s.q.clock.now) - h.Time
	h.QueueID, h.ClockOffset, h.Config = s.q.id, s.q.clock.unixOffset(), s.q.config.Load().stored()
	return h
}

func (s storedQueue[T]) Message(seq uint64) (storage.Message, bool) {
	m, ok := s.q.store.save(seq)
	if m.Flags&storage.OnWallClock != 0 {
		m.Visible = unixNanos(s.q.clock.timeOf(deadline{instant(m.Visible), true}))
	}
	return m, ok
}

func (s storedQueue[T]) Fail(cause error) error {
	err := fmt.Errorf("%w: %w", ErrStorage, cause)
	if s.q.closedErr == nil {
		s.q.shutLocked(err)
	}
	return err
}

// The rest of this file converts between the queue's types and those of package storage.

func (c *Config) stored() storage.Config {
	return storage.Config{
		VisibilityTimeout: c.VisibilityTimeout, Delay: c.Delay, PollingWait: c.PollingWait, Retention: c.Retention,
		DedupWindow: c.DedupWindow, MaxMessages: c.MaxMessages, MaxDequeueCount: c.MaxDequeueCount, Limits: storage.Limits(c.Limits),
	}
}

var storedPlaces = [...]storage.Place{
	active: storage.Active, inactive: storage.Inactive, delayed: storage.Delayed, backoff: storage.Backoff,
	scheduled: storage.Scheduled, blocked: storage.Blocked, dead: storage.Dead, cancelled: storage.Cancelled,
}

func (s *store[T]) logChangesTo(log *storage.ChangeLog) { s.changes, s.observed = log, true }

func (s *store[T]) header() storage.Header {
	return storage.Header{NextSeq: s.nextSeq, Time: int64(s.now), Paused: s.paused, Totals: storage.Totals(s.readTotals())}
}

func (s *store[T]) resume(h *storage.Header) {
	s.nextSeq, s.now, s.paused = h.NextSeq, instant(h.Time), h.Paused
	s.setTotals(Totals(h.Totals))
}

// save returns a message in its stored form, unless it is gone.
func (s *store[T]) save(seq uint64) (_ storage.Message, ok bool) {
	e := s.entry(seq)
	if e == nil {
		return storage.Message{}, false
	}
	m := storage.Message{Priority: e.priority, Enqueued: int64(e.enqueued), Status: storage.Status{
		Seq: seq, Place: storedPlaces[e.place], Dequeues: e.dequeues, Token: e.token,
		Due: int64(e.due), Visible: int64(e.visible), FirstDequeued: int64(e.firstDequeued),
		Flags: storage.OnWallClock.If(e.onWallClock) | storage.Lapsed.If(e.lapsed),
	}}
	if x := e.extras; x != nil {
		m.Attributes, m.Group, m.DedupKey, m.CoalesceKey = x.attributes, x.groupKey, x.dedupKey, x.coalesceKey
		m.Reason, m.RetryOffset = x.reason, int64(x.retryOffset)
		m.Flags |= storage.Retrying.If(x.retrying) |
			storage.DedupKeyReleased.If(x.dedupKey != "" && !x.holdsDedupKey) |
			storage.CoalesceKeyReleased.If(x.coalesceKey != "" && !x.holdsCoalesceKey)
	}
	return m, true
}

// restore is the reverse of save. Messages come in order of seq.
func (s *store[T]) restore(saved *storage.Message) {
	has := func(flag storage.Flags) bool { return saved.Flags&flag != 0 }
	to := place(slices.Index(storedPlaces[:], saved.Place))
	e := s.entries.Append(saved.Seq)
	e.metadata = metadata{
		enqueued: instant(saved.Enqueued), due: instant(saved.Due), visible: instant(saved.Visible),
		firstDequeued: instant(saved.FirstDequeued), token: saved.Token, dequeues: saved.Dequeues, priority: saved.Priority,
		onWallClock: has(storage.OnWallClock), lapsed: has(storage.Lapsed),
	}
	m := ref{saved.Seq, &e.metadata}
	l := labels{saved.Attributes, saved.Group, saved.DedupKey, saved.CoalesceKey}
	if !l.isZero() || saved.Reason != "" || saved.RetryOffset != 0 || has(storage.Retrying) || to == dead {
		m.extras = &extras{labels: l, reason: saved.Reason, retryOffset: time.Duration(saved.RetryOffset), retrying: has(storage.Retrying)}
		s.textBytes += l.size()
		if !has(storage.DedupKeyReleased) {
			s.holdDedupKey(m)
		}
		if !has(storage.CoalesceKeyReleased) {
			s.holdCoalesceKey(m)
		}
	}
	s.move(m, to)
	if s.entries.Len() == keySampleSize {
		s.presizeKeys()
	}
	switch {
	case to == dead && m.extras.holdsDedupKey: // as in format version 1
		s.releaseDedupKey(m)
		s.changes.Touch(m.seq)
	case to != dead && l.groupKey != "":
		s.rejoinGroup(m)
	}
}

// keySampleSize is how many restored messages presizeKeys goes by.
const keySampleSize = 4096

// presizeKeys makes room for the keys of the messages that are still to be restored, if they are
// like those so far. Growing a large map step by step takes longer than filling it.
func (s *store[T]) presizeKeys() {
	totals := storage.Totals(s.readTotals())
	factor := int(min(totals.Stored(), 1<<24) / keySampleSize)
	s.keys.groups.Resize(s.keys.groups.Len() * factor)
	s.keys.dedup.Resize(s.keys.dedup.Len() * factor)
	s.keys.coalesce.Resize(s.keys.coalesce.Len() * factor)
}

// trimKeys gives back the room that presizeKeys made for keys that never came.
func (s *store[T]) trimKeys() {
	s.keys.groups.Trim()
	s.keys.dedup.Trim()
	s.keys.coalesce.Trim()
}

// rejoinGroup makes the one member that is not blocked the head, although it need not be the earliest.
func (s *store[T]) rejoinGroup(m ref) {
	s.joinGroup(m)
	if g := m.group(); m.place != blocked && g.head != m.seq {
		g.behind.Remove(m.seq)
		g.behind.Add(g.head)
		g.head = m.seq
	}
}

func (s *store[T]) restoreKey(k storage.Key) {
	s.keys.dedup.Set(k.Key, k.Seq)
	s.linger(k.Key, instant(k.Enqueued), k.Seq)
}
