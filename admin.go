package leaseq

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/leaseq/leaseq/internal/index"
	"github.com/leaseq/leaseq/internal/rules"
)

// Stats is a queue's state at one instant. It always holds that
//
//	Totals.Sent = Active + Inactive + Delayed + Dead + Totals.Deleted + Totals.Removed + Totals.Expired
type Stats struct {
	Active, Inactive, Delayed, Dead int // messages in each state

	Blocked        int           // how many of the Delayed are behind another message of their group
	Retrying       int           // how many of the other Delayed are waiting after Retry or Snooze
	Waiting        int           // receivers waiting for a message
	WaitingSenders int           // senders waiting for room
	OldestActive   time.Duration // the longest that any Active message has been due; 0 if there is none
	Paused         bool
	DiskFull       bool // a send has failed with ErrDiskFull, and would fail again
	Totals         Totals
}

// Stats returns the queue's counts, in amortized constant time. A closed queue keeps its last ones.
func (q *Queue[T]) Stats() (stats Stats) {
	stats, _ = q.stats()
	return stats
}

// Counts is [Queue.Stats] for the [Admin] interface. It fails if ctx is done or the queue is closed.
func (q *Queue[T]) Counts(ctx context.Context) (stats Stats, err error) {
	if err := rules.CheckContext(ctx); err != nil {
		return Stats{}, err
	}
	if stats, err = q.stats(); err != nil {
		return Stats{}, err
	}
	return stats, nil
}

func (q *Queue[T]) stats() (stats Stats, err error) {
	err = q.inspect(func() {
		stats = q.store.stats()
		stats.Waiting, stats.WaitingSenders = q.receivers.len, q.senders.len
	})
	stats.DiskFull = err == nil && q.journal != nil && q.journal.IsFull()
	return stats, err
}

// MemoryUse estimates the bytes that the messages take in memory, in constant time. It counts
// a body only if that is a string or a byte slice, and not at all if the queue is durable.
func (q *Queue[T]) MemoryUse() (bytes int64) {
	const messageBytes = 192 // its entry and its place in the indexes, with a timeline and a file's index
	_ = q.inspect(func() { bytes = q.store.textBytes + messageBytes*int64(q.store.len()) })
	return bytes
}

// inspect runs read under the lock. It does so even if the queue refuses calls, and then returns the reason.
func (q *Queue[T]) inspect(read func()) error {
	if err := q.lock(); err != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		read()
		return err
	}
	read()
	q.unlockQuietly()
	return nil
}

// Get returns a message in any state, or [ErrNotFound]. It changes nothing.
func (q *Queue[T]) Get(ctx context.Context, id ID) (Message[T], error) {
	if err := rules.CheckContext(ctx); err != nil {
		return Message[T]{}, err
	}
	switch m, found, err := q.lookUp(id); {
	case err != nil:
		return Message[T]{}, err
	case !found:
		return Message[T]{}, rules.NotFound(id)
	default:
		return m, nil
	}
}

// lookUp returns all that is known of a message. As with inspect, an error does not stop it.
func (q *Queue[T]) lookUp(id ID) (out Message[T], found bool, err error) {
	err = q.inspect(func() {
		var m ref
		if m, found = q.findLocked(id); !found {
			return
		}
		q.describeLocked(&out, m, q.store.body(m))
		out.DeadReason = m.deadReason()
		out.Blocked = m.place == blocked
		out.Retrying = out.State == Delayed && !out.Blocked && m.isRetrying()
		if out.State == Inactive || out.State == Delayed {
			out.VisibleTime = q.clock.timeOf(m.deadline())
		}
	})
	found = found && q.handOver(&out)
	return out, found, err
}

func (q *Queue[T]) findLocked(id ID) (_ ref, found bool) {
	if id.h.nonce != q.id {
		return ref{}, false
	}
	return q.store.find(id.h.seq)
}

// Messages lists the messages in a state, and changes nothing. Active ones come in receive
// order, and Dead ones in send order. Inactive and Delayed ones come by VisibleTime, except
// that those blocked by their group come last, in send order.
//
// The loop may call the queue, and holds up no other caller. It sees, once each, the
// messages that were in the state when it began and still are when it reaches them.
// A closed queue lists what it held.
func (q *Queue[T]) Messages(s State) iter.Seq[Message[T]] {
	return func(yield func(Message[T]) bool) {
		_ = q.scan(s, pageStart{position: listingStart}, func(_ pageStart, m Message[T]) bool { return yield(m) })
	}
}

// List returns a page of up to n messages in a state, in the order of [Queue.Messages].
// Pass the cursor "" for the first page, and then each page's next, until that is "".
//
// A cursor is a position in that order, so it stays good whatever is sent or removed, and
// across a restart. The pages have each message that stayed in its position exactly once.
// A message that moves, as when it is rescheduled or its lease is extended, may be seen twice or missed.
func (q *Queue[T]) List(ctx context.Context, s State, cursor string, n int) (page []Message[T], next string, err error) {
	start, errCursor := q.parseCursor(s, cursor)
	if err := cmp.Or(rules.CheckList(ctx, s, Dead, n), errCursor); err != nil {
		return nil, "", err
	}
	err = q.scan(s, start, func(at pageStart, m Message[T]) bool {
		if len(page) == n {
			next = q.formatCursor(s, at)
		} else {
			page = append(page, m)
		}
		return next == "" && ctx.Err() == nil
	})
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return nil, "", err
	}
	return page, next, nil
}

// These cursors start a list of the Delayed messages that has only one kind of them.
const (
	OnlyRetrying = "retrying"
	OnlyBlocked  = "blocked"
)

// A pageStart is what a cursor holds: a position in a listing, together with the clock offset by which that listing merged times
// of day with queue times. Later pages use the same offset, so a step of the wall clock does not reorder them.
type pageStart struct {
	position
	unixOffset   int64
	onlyRetrying bool
}

// scan yields the messages of a snapshot that are still in the state s. It begins at start.
func (q *Queue[T]) scan(s State, start pageStart, yield func(pageStart, Message[T]) bool) error {
	var snapshot listing
	err := q.inspect(func() {
		if start.position == listingStart {
			start.unixOffset = q.clock.unixOffset()
		}
		if snapshot = q.store.list(s, q.clock.wallShift()+time.Duration(start.unixOffset-q.clock.unixOffset())); start.onlyRetrying {
			snapshot = q.store.narrowToRetrying(snapshot)
		}
	})
	for at := range snapshot.from(start.position) {
		m, found, _ := q.lookUp(makeID(q.id, seqOf(at.mark)))
		if start.position = at; found && m.State == s && (m.Retrying || !start.onlyRetrying) && !yield(start, m) {
			break
		}
	}
	return err
}

// The text of a cursor begins with the queue's ID and the state, so that no other listing accepts it.
const cursorFormat = "%x.%d.%d.%x.%x.%x.%t"

func (q *Queue[T]) formatCursor(s State, c pageStart) string {
	return fmt.Sprintf(cursorFormat, q.id, s, c.section, c.At, c.TieBreak, c.unixOffset, c.onlyRetrying)
}

func (q *Queue[T]) parseCursor(s State, text string) (c pageStart, err error) {
	switch {
	case text == "", text == OnlyRetrying && s == Delayed:
		return pageStart{position: listingStart, onlyRetrying: text != ""}, nil
	case text == OnlyBlocked && s == Delayed:
		return pageStart{position: position{section: 1}}, nil
	}
	_, _ = fmt.Sscanf(text, cursorFormat, new(uint64), new(int), &c.section, &c.At, &c.TieBreak, &c.unixOffset, &c.onlyRetrying) // the comparison covers an error
	if c.section < 0 || q.formatCursor(s, c) != text {
		return c, rules.BadCursor(text, s)
	}
	return c, nil
}

// Remove drops a message by its ID, and frees its keys. A leased message gives
// [ErrInFlight]; use [Queue.Cancel] for that.
func (q *Queue[T]) Remove(ctx context.Context, id ID) error {
	return q.changeUnlessLeased(ctx, id, func(m ref) error {
		q.store.drop(m, EventRemoved)
		return nil
	})
}

// Cancel is [Queue.Remove] for a message in any state. If the message is leased, its holder
// gets [ErrCancelled] from the next call with the receipt, and a worker then ends the
// handler's context. The message's group waits until the holder has finished or the lease has lapsed.
func (q *Queue[T]) Cancel(ctx context.Context, id ID) error {
	return q.change(ctx, id, func(m ref) error {
		q.store.cancel(m)
		return nil
	})
}

// Reschedule makes an Active or Delayed message come due when the wall clock shows t, which
// must be within Limits.Delay. A past time means now. The message's retention counts from
// then. A leased message gives [ErrInFlight], and a Dead one [ErrInvalidArgument].
func (q *Queue[T]) Reschedule(ctx context.Context, id ID, t time.Time) error {
	due, err := q.deadlineFor(t, &q.config.Load().Limits)
	if err != nil {
		return err
	}
	return q.changeUnlessLeased(ctx, id, func(m ref) error {
		if m.state() == Dead {
			return rules.IsDead(id)
		}
		q.store.reschedule(m, due)
		return nil
	})
}

// Redrive makes a Dead message Active in its old position, with a DequeueCount of 0, no
// LastError, and its retention started again. In a group it goes next, once no other is leased.
// It takes its dedup key back, unless a later message has that now; then both are delivered.
//
// A message that is not Dead gives [ErrNotFound], or [ErrInFlight] if it is leased.
func (q *Queue[T]) Redrive(ctx context.Context, id ID) error {
	return q.changeUnlessLeased(ctx, id, func(m ref) error {
		if m.state() != Dead {
			return rules.NotDead(id, m.state())
		}
		q.store.redrive(m)
		return nil
	})
}

// redriveStep is how many messages RedriveAll moves in one critical section, and so in one commit.
const redriveStep = 32 << 10

// RedriveAll redrives the messages that are Dead when it is called, and returns their number.
// It works in steps, between which other calls go on. After an error, the number is of those done so far.
func (q *Queue[T]) RedriveAll(ctx context.Context) (redriven int, err error) {
	if err := q.lockUnlessDone(ctx); err != nil {
		return 0, err
	}
	snapshot := q.store.list(Dead, 0)
	q.unlockQuietly()
	var seqs []uint64
	for at := range snapshot.from(listingStart) {
		seqs = append(seqs, seqOf(at.mark))
	}
	for step := range slices.Chunk(seqs, redriveStep) {
		if err := q.lockUnlessDone(ctx); err != nil {
			return redriven, err
		}
		n := 0
		for _, seq := range step {
			if m, found := q.store.find(seq); found && m.state() == Dead {
				q.store.redrive(m)
				n++
			}
		}
		if err := q.unlock(nil); err != nil {
			return redriven, err
		}
		redriven += n
	}
	return redriven, nil
}

// change calls apply, under the lock, on the message with the given ID.
func (q *Queue[T]) change(ctx context.Context, id ID, apply func(ref) error) error {
	if err := q.lockUnlessDone(ctx); err != nil {
		return err
	}
	m, found := q.findLocked(id)
	if !found {
		return q.unlock(rules.NotFound(id))
	}
	return q.unlock(apply(m))
}

func (q *Queue[T]) changeUnlessLeased(ctx context.Context, id ID, apply func(ref) error) error {
	return q.change(ctx, id, func(m ref) error {
		if m.isLeased() {
			return rules.InFlight(id, q.clock.timeOf(m.deadline()))
		}
		return apply(m)
	})
}

// Purge drops every message, leased and Dead ones too, and frees every key and group.
// Senders that were waiting for room then get it.
func (q *Queue[T]) Purge(ctx context.Context) error {
	if err := q.lockUnlessDone(ctx); err != nil {
		return err
	}
	q.store.purge()
	return q.unlock(nil)
}

// Pause stops deliveries: receivers wait as if the queue were empty. Everything else goes on,
// including sends, leases, delays and retention. A durable queue stays paused across a restart.
func (q *Queue[T]) Pause(ctx context.Context) error { return q.setPaused(ctx, true) }

// Resume undoes [Queue.Pause]. Both are idempotent.
func (q *Queue[T]) Resume(ctx context.Context) error { return q.setPaused(ctx, false) }

func (q *Queue[T]) setPaused(ctx context.Context, paused bool) error {
	if err := q.lockUnlessDone(ctx); err != nil {
		return err
	}
	q.store.setPaused(paused)
	return q.unlock(nil)
}

// A listing is the messages that were in one state at one moment. It is a copy-on-write
// snapshot, so it takes O(1) to make, and can be read without the lock while the store changes.
type listing struct {
	timelines []shiftedTimeline // merged, they are section 0
	sets      []*index.Set      // sections 1 and up
}

// shiftedTimeline is a timeline whose times are ahead of queue time by shift.
type shiftedTimeline struct {
	*timeline
	shift time.Duration
}

// A position is a point in a listing. It stays meaningful when its message is gone.
type position struct {
	section int
	mark    // in queue time; within a set, only the seq counts
}

// list returns a snapshot of one state. It subtracts wallShift from times of day, to merge them with queue times.
func (s *store[T]) list(state State, wallShift time.Duration) (l listing) {
	switch state {
	case Active:
		for p := range s.active {
			l.sets = append(l.sets, s.active[p].Snapshot())
		}
	case Inactive:
		l.timelines = []shiftedTimeline{{s.leases.Snapshot(), 0}}
	case Delayed:
		l.timelines = []shiftedTimeline{{s.backoff.Snapshot(), 0}, {s.scheduled.Snapshot(), wallShift}, {s.delayed.Snapshot(), 0}}
		l.sets = []*index.Set{s.blocked.Snapshot()}
	case Dead:
		l.sets = []*index.Set{s.dead.Snapshot()}
	}
	return l
}

// narrowToRetrying leaves out of a listing of the Delayed messages the indexes that have no retrying one.
func (s *store[T]) narrowToRetrying(l listing) listing {
	if s.retrying > s.counts[backoff] { // one has been rescheduled to a time of day
		return listing{timelines: l.timelines[:2]}
	}
	return listing{timelines: l.timelines[:1]}
}

// listingStart is before every other position.
var listingStart = position{mark: mark{At: math.MinInt64}}

// from yields the positions of the messages, in order, starting at start.
func (l listing) from(start position) iter.Seq[position] {
	return func(yield func(position) bool) {
		for at := start.mark; start.section == 0; at.TieBreak++ {
			var found bool
			if at, found = l.seek(at); !found {
				start = position{section: 1}
			} else if !yield(position{0, at}) {
				return
			}
		}
		for ; start.section <= len(l.sets); start = (position{section: start.section + 1}) {
			for seq := range l.sets[start.section-1].From(start.TieBreak) {
				if !yield(position{start.section, mark{TieBreak: seq}}) {
					return
				}
			}
		}
	}
}

// seek returns the first mark, of any of the timelines, that is not before from.
func (l listing) seek(from mark) (first mark, found bool) {
	for _, t := range l.timelines {
		m, ok := t.Seek(mark{At: from.At.Add(t.shift), TieBreak: from.TieBreak})
		if m.At = m.At.Add(-t.shift); ok && !m.Before(from) && (!found || m.Before(first)) {
			first, found = m, true
		}
	}
	return first, found
}
