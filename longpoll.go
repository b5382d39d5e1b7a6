package leaseq

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/leaseq/leaseq/internal/index"
	"github.com/leaseq/leaseq/internal/option"
)

// waiters is a queue's blocked callers. Whoever holds the lock does their work for
// them and hands them the result, so a woken caller never competes for a message.
// At unlock no line's first waiter could be served.
type waiters[T any] struct {
	waiting   int // in all three lines
	receivers line[T]
	senders   line[T]
	drainers  line[T]
	timeouts  index.Timeline[*waiter[T]] // the receivers whose wait has an end
	arrivals  uint64                     // ranks timeouts that end together

	largestSend int // no waiting sender has more drafts

	// The pool is the queue's own, because a channel must stay in its synctest bubble.
	pool sync.Pool
}

// waiter is one blocked call. It belongs to the lock from join until finish.
type waiter[T any] struct {
	line       *line[T] // nil once finished
	prev, next *waiter[T]
	cancelled  <-chan struct{}
	finished   chan struct{} // has one slot, so the hand-off never blocks
	err        error
	batch      uint64 // the commit that holds its change, if the queue is durable

	// A receiver's request and result.
	limit      int
	visibility time.Duration
	timeout    instant // never, if it is not in timeouts
	arrival    uint64
	deliveries []Delivery[T]

	// A sender's.
	drafts []draft[T]
	sent   []Sent
}

// errWithdrawn finishes a waiter whose context has ended. Its caller gets the context's error.
var errWithdrawn = errors.New("withdrawn")

// line is waiters in order of arrival, any of which can leave in O(1).
type line[T any] struct {
	first, last *waiter[T]
	len         int
}

func (l *line[T]) push(w *waiter[T]) {
	w.line, w.prev = l, l.last
	if l.last == nil {
		l.first = w
	} else {
		l.last.next = w
	}
	l.last = w
	l.len++
}

func (l *line[T]) remove(w *waiter[T]) {
	if w.prev == nil {
		l.first = w.next
	} else {
		w.prev.next = w.next
	}
	if w.next == nil {
		l.last = w.prev
	} else {
		w.next.prev = w.prev
	}
	w.line, w.prev, w.next = nil, nil, nil
	l.len--
}

// joinLocked puts a new waiter at the end of l.
func (q *Queue[T]) joinLocked(ctx context.Context, l *line[T]) *waiter[T] {
	w, ok := q.pool.Get().(*waiter[T])
	if !ok {
		w = &waiter[T]{finished: make(chan struct{}, 1)}
	}
	w.cancelled, w.timeout = ctx.Done(), never
	l.push(w)
	q.waiting++
	return w
}

// finishLocked takes w out of its line and wakes it with err.
func (q *Queue[T]) finishLocked(w *waiter[T], err error) {
	w.line.remove(w)
	q.waiting--
	if w.timeout != never {
		q.timeouts.Remove(w.timeout, w.arrival)
	}
	if w.err = err; err == nil && q.mirror != nil {
		w.batch = q.mirror.gathering
	}
	w.finished <- struct{}{}
}

// firstLocked returns the first waiter of l that is still wanted, or nil. It sends
// away those whose context has ended but who have not yet woken to leave.
func (q *Queue[T]) firstLocked(l *line[T]) *waiter[T] {
	for l.first != nil {
		select {
		case <-l.first.cancelled:
			q.finishLocked(l.first, errWithdrawn)
		default:
			return l.first
		}
	}
	return nil
}

// await lets go of the lock, and blocks until w is finished or ctx ends. If both
// happen, the result wins, because the change has been made.
func (q *Queue[T]) await(ctx context.Context, w *waiter[T]) error {
	q.unlockJoined(w)
	if w.cancelled == nil {
		<-w.finished
	} else {
		select {
		case <-w.finished:
		case <-w.cancelled:
			q.withdraw(w)
			<-w.finished
		}
	}
	switch {
	case w.err == nil:
		return q.awaitBatch(w.batch)
	case errors.Is(w.err, errWithdrawn):
		return ctx.Err()
	}
	return w.err
}

// unlockJoined is unlock for a caller that is in a line, and must leave it if OnEvent panics.
func (q *Queue[T]) unlockJoined(w *waiter[T]) {
	returned := false
	defer func() {
		if !returned {
			q.withdraw(w)
		}
	}()
	_ = q.unlock(nil) // a failed commit finishes every waiter with its error
	returned = true
}

func (q *Queue[T]) withdraw(w *waiter[T]) {
	if q.lock() != nil {
		return // refusing finished every waiter
	}
	if w.line != nil {
		q.finishLocked(w, errWithdrawn)
	}
	_ = q.unlock(nil) // w's own outcome is in w
}

// recycle clears w of bodies, and keeps it for the next call that blocks.
func (q *Queue[T]) recycle(w *waiter[T]) {
	clear(w.deliveries)
	w.deliveries, w.drafts, w.sent, w.cancelled = w.deliveries[:0], nil, nil, nil
	q.pool.Put(w)
}

// awaitMessages is the rest of a receive that holds the lock and found nothing.
func (q *Queue[T]) awaitMessages(ctx context.Context, out []Delivery[T], n int, settings option.ReceiveSettings) ([]Delivery[T], error) {
	w := q.joinLocked(ctx, &q.receivers)
	w.limit, w.visibility = n, settings.Visibility
	if end := q.clock.now.Add(settings.Wait); settings.HasWait && end != never {
		q.arrivals++
		w.timeout, w.arrival = end, q.arrivals
		q.timeouts.Add(index.Mark[*waiter[T]]{Value: w, At: w.timeout, Rank: w.arrival})
	}
	err := q.await(ctx, w)
	out = append(out, w.deliveries...)
	q.recycle(w)
	return out, err
}

// awaitRoom is the rest of a send that holds the lock and found no room.
func (q *Queue[T]) awaitRoom(ctx context.Context, drafts []draft[T], sent []Sent) error {
	w := q.joinLocked(ctx, &q.senders)
	// Copies, so that the caller's can stay on its stack.
	w.drafts, w.sent = slices.Clone(drafts), make([]Sent, len(sent))
	q.largestSend = max(q.largestSend, len(drafts))
	err := q.await(ctx, w)
	copy(sent, w.sent)
	q.recycle(w)
	return err
}

// serveLocked finishes every waiter that can be finished. Senders go first: they
// can bring messages for receivers, while receivers free no room.
func (q *Queue[T]) serveLocked() {
	if q.senders.len > 0 {
		q.admitSendersLocked()
	}
	count := &q.store.count
	for count[active] > 0 {
		w := q.firstLocked(&q.receivers)
		if w == nil {
			break
		}
		w.deliveries = q.deliverLocked(w.deliveries, w.limit, w.visibility)
		q.finishLocked(w, nil)
	}
	for q.drainers.len > 0 && count[active]+count[inactive] == 0 {
		q.finishLocked(q.drainers.first, nil)
	}
}

// refuseLocked ends every blocked call, and all later ones, with err.
func (q *Queue[T]) refuseLocked(err error) {
	q.refusal = err
	q.clock.stopTimer()
	for _, l := range []*line[T]{&q.receivers, &q.senders, &q.drainers} {
		for l.first != nil {
			q.finishLocked(l.first, err)
		}
	}
}
