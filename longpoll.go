package leaseq

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/leaseq/leaseq/internal/index"
	"github.com/leaseq/leaseq/internal/rules"
	"github.com/leaseq/leaseq/storage"
)

// waiters is a queue's blocked callers. Whoever holds the lock does their work for them
// and hands them the result, so a caller that wakes never competes for a message.
// Whenever the lock is free, the first waiter of each list cannot be served.
type waiters[T any] struct {
	waiting      int // in all the lists
	receivers    waitList[T]
	senders      waitList[T]
	drainers     waitList[T] // in Drain
	emptyWaiters waitList[T] // in WaitEmpty

	timeouts    index.Timeline[*waiter[T]] // the receivers whose wait has an end
	arrivals    uint64                     // orders the timeouts that end together
	largestSend int                        // no waiting sender has more messages

	followUps     int    // see admitHandlerLocked
	followUpsAsOf uint64 // the total of receives that followUps includes

	// The pool is the queue's own, because a channel must stay in its synctest bubble.
	pool sync.Pool
}

// waiter is one blocked call. The queue's lock guards it from joinLocked until finishLocked.
type waiter[T any] struct {
	list       *waitList[T] // nil once it is finished
	prev, next *waiter[T]
	ctxDone    <-chan struct{}
	finished   chan struct{} // has one slot, so the hand-off never blocks
	err        error
	commit     storage.CommitID // the one that holds its change, if the queue is durable

	// For a receiver.
	limit      int
	settings   ReceiveSettings
	timeout    instant // never, if it is not in timeouts
	arrival    uint64
	deliveries []Delivery[T]

	// For a sender.
	batch []unsent[T]
	sent  []Sent
}

// errWithdrawn finishes a waiter whose context has ended. Its caller gets the context's error.
var errWithdrawn = errors.New("withdrawn")

// waitList is waiters in order of arrival, any of which can leave in O(1).
type waitList[T any] struct {
	first, last *waiter[T]
	len         int
}

func (l *waitList[T]) push(w *waiter[T]) {
	w.list, w.prev = l, l.last
	if l.last == nil {
		l.first = w
	} else {
		l.last.next = w
	}
	l.last = w
	l.len++
}

func (l *waitList[T]) remove(w *waiter[T]) {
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
	w.list, w.prev, w.next = nil, nil, nil
	l.len--
}

// joinLocked puts a new waiter at the end of l.
func (q *Queue[T]) joinLocked(ctx context.Context, l *waitList[T]) *waiter[T] {
	w, ok := q.pool.Get().(*waiter[T])
	if !ok {
		w = &waiter[T]{finished: make(chan struct{}, 1)}
	}
	w.ctxDone, w.timeout = ctx.Done(), never
	l.push(w)
	q.waiting++
	return w
}

// finishLocked takes w out of its list, and wakes it with err.
func (q *Queue[T]) finishLocked(w *waiter[T], err error) {
	w.list.remove(w)
	q.waiting--
	if w.timeout != never {
		q.timeouts.Remove(w.timeout, w.arrival)
	}
	if w.err = err; err == nil && q.journal != nil {
		w.commit = q.journal.OpenCommit()
	}
	w.finished <- struct{}{}
}

func (q *Queue[T]) finishAllLocked(l *waitList[T], err error) {
	for l.first != nil {
		q.finishLocked(l.first, err)
	}
}

// firstLocked returns the first waiter of l whose context is live, or nil. It finishes
// those whose context has ended, but who have not yet woken to withdraw.
func (q *Queue[T]) firstLocked(l *waitList[T]) *waiter[T] {
	for l.first != nil {
		select {
		case <-l.first.ctxDone:
			q.finishLocked(l.first, errWithdrawn)
		default:
			return l.first
		}
	}
	return nil
}

// await releases the lock, and blocks until w is finished or ctx ends. If both happen,
// the result wins, because the change has been made.
func (q *Queue[T]) await(ctx context.Context, w *waiter[T]) error {
	q.unlockQuietly()
	if w.ctxDone == nil {
		<-w.finished
	} else {
		select {
		case <-w.finished:
		case <-w.ctxDone:
			q.withdraw(w)
			<-w.finished
		}
	}
	switch {
	case errors.Is(w.err, errWithdrawn):
		return ctx.Err()
	case w.err == nil && w.commit != 0:
		notifyLeased(&w.settings, w.deliveries)
		return q.awaitCommit(w.commit)
	}
	return w.err
}

func (q *Queue[T]) withdraw(w *waiter[T]) {
	if q.lock() != nil {
		return // shutLocked has finished every waiter
	}
	if w.list != nil {
		q.finishLocked(w, errWithdrawn)
	}
	q.unlockQuietly()
}

// recycle clears w of what it refers to, and keeps it for the next call that blocks.
func (q *Queue[T]) recycle(w *waiter[T]) {
	clear(w.deliveries)
	w.deliveries, w.batch, w.sent, w.ctxDone, w.settings.NotifyLeased = w.deliveries[:0], nil, nil, nil, nil
	q.pool.Put(w)
}

// serveLocked finishes every waiter that can be finished. Senders go first: they can
// bring messages for the receivers, while a receive frees no room.
func (q *Queue[T]) serveLocked() {
	if q.senders.len > 0 {
		q.admitSendersLocked()
	}
	for q.store.canDeliver() {
		w := q.firstLocked(&q.receivers)
		if w == nil {
			break
		}
		var err error
		w.deliveries, err = q.deliverLocked(w.deliveries, w.limit, &w.settings)
		q.finishLocked(w, err)
	}
	if q.drainers.len > 0 && q.store.isDrained() {
		q.finishAllLocked(&q.drainers, nil)
	}
	if q.emptyWaiters.len > 0 && q.store.isEmpty() {
		q.finishAllLocked(&q.emptyWaiters, nil)
	}
}

// shutLocked ends every blocked call, and all later ones, with err.
func (q *Queue[T]) shutLocked(err error) {
	q.closedErr = err
	q.clock.stopTimer()
	for _, l := range []*waitList[T]{&q.receivers, &q.senders, &q.drainers, &q.emptyWaiters} {
		q.finishAllLocked(l, err)
	}
}

// awaitMessages is the rest of a receive that holds the lock and has found nothing.
func (q *Queue[T]) awaitMessages(ctx context.Context, out []Delivery[T], n int, settings *ReceiveSettings) ([]Delivery[T], error) {
	w := q.joinLocked(ctx, &q.receivers)
	w.limit, w.settings = n, *settings
	if end := q.clock.now.Add(settings.Wait); settings.HasWait && end != never {
		q.arrivals++
		w.timeout, w.arrival = end, q.arrivals
		q.timeouts.Add(index.Mark[*waiter[T]]{Value: w, At: w.timeout, TieBreak: w.arrival})
	}
	err := q.await(ctx, w)
	out = append(out, w.deliveries...)
	q.recycle(w)
	return out, err
}

// timeOutReceiversLocked ends the waits that have run out by now.
func (q *Queue[T]) timeOutReceiversLocked(now instant) {
	for q.timeouts.Next() <= now {
		q.finishLocked(q.timeouts.First().Value, ErrEmpty)
	}
}

// sendWhenFull is the rest of a send that holds the lock, and has found the queue full
// or other senders waiting.
func (q *Queue[T]) sendWhenFull(ctx context.Context, batch []unsent[T], sent []Sent) error {
	capacity, stored, need := q.config.Load().MaxMessages, q.store.len(), q.roomNeededLocked(batch)
	failIfFull := slices.ContainsFunc(batch, func(u unsent[T]) bool { return u.failIfFull })
	fits := need == 0 || q.senders.len == 0 && need <= capacity-stored
	if !fits && IsHandlerContext(ctx, makeID(q.id, 0)) {
		fits = q.admitHandlerLocked(need, capacity-stored, failIfFull)
	}
	if fits {
		q.storeLocked(batch, sent)
		return q.unlock(nil)
	}
	if err := q.checkCouldFitLocked(need); err != nil {
		return q.unlock(err)
	}
	if failIfFull {
		return q.unlock(rules.NoRoom(capacity, stored, q.senders.len))
	}
	w := q.joinLocked(ctx, &q.senders)
	w.batch, w.sent = slices.Clone(batch), make([]Sent, len(sent)) // copies, so that the caller's can stay on its stack
	q.largestSend = max(q.largestSend, len(batch))
	err := q.await(ctx, w)
	copy(sent, w.sent)
	q.recycle(w)
	return err
}

// admitHandlerLocked decides on a handler's send to a full queue. It never waits, because only handlers can make room.
//
// With failIfFull, leased messages take no room. A job that fails after its send leaves the queue over
// its capacity even so, and then no job could finish. So each lease is also good for one follow-up,
// up to twice the capacity.
func (q *Queue[T]) admitHandlerLocked(need, room int, failIfFull bool) bool {
	leased, received := q.store.count(inactive), q.store.total(EventReceived)
	q.followUps = int(min(uint64(q.followUps)+received-q.followUpsAsOf, uint64(leased)))
	q.followUpsAsOf = received
	if failIfFull && need > max(room+leased, min(q.followUps, room+q.config.Load().MaxMessages)) {
		return false
	}
	q.followUps = max(0, q.followUps-need)
	return true
}

// roomNeededLocked returns how many messages of the batch are not duplicates, of a stored message or of each other.
func (q *Queue[T]) roomNeededLocked(batch []unsent[T]) (need int) {
	dedupKeys, coalesceKeys := map[string]bool{}, map[string]bool{}
	for i := range batch {
		if l := &batch[i].labels; q.store.duplicateOf(l) == 0 && !dedupKeys[l.dedupKey] && !coalesceKeys[l.coalesceKey] {
			need++
			dedupKeys[l.dedupKey], coalesceKeys[l.coalesceKey] = l.dedupKey != "", l.coalesceKey != ""
		}
	}
	return need
}

// checkCouldFitLocked returns an ErrFull if waiting will not bring room for need messages.
func (q *Queue[T]) checkCouldFitLocked(need int) error {
	return rules.CheckCouldFit(need, q.config.Load().MaxMessages, q.store.count(dead))
}

// admitSendersLocked stores the messages of waiting senders, in order, while they fit.
func (q *Queue[T]) admitSendersLocked() {
	capacity := q.config.Load().MaxMessages
	for w := q.firstLocked(&q.senders); w != nil; w = q.firstLocked(&q.senders) {
		if need := q.roomNeededLocked(w.batch); capacity == 0 || need == 0 || need <= capacity-q.store.len() {
			q.storeLocked(w.batch, w.sent)
			q.finishLocked(w, nil)
		} else if err := q.checkCouldFitLocked(need); err != nil {
			q.finishLocked(w, err)
		} else {
			q.failHopelessSendersLocked()
			return
		}
	}
}

// failHopelessSendersLocked ends the waits, behind the first, that can no longer succeed.
// It walks the list only if Dead messages leave too little room for the largest send.
func (q *Queue[T]) failHopelessSendersLocked() {
	if q.largestSend <= q.config.Load().MaxMessages-q.store.count(dead) {
		return
	}
	q.largestSend = 0
	for w := q.senders.first; w != nil; {
		next := w.next
		if err := q.checkCouldFitLocked(q.roomNeededLocked(w.batch)); err != nil {
			q.finishLocked(w, err)
		} else {
			q.largestSend = max(q.largestSend, len(w.batch))
		}
		w = next
	}
}

// Drain waits until no message is Active, Inactive or between two attempts. It does not
// wait for delayed sends or for Dead messages, and it does not stop sends.
func (q *Queue[T]) Drain(ctx context.Context) error {
	return q.waitUntil(ctx, &q.drainers, q.store.isDrained)
}

// WaitEmpty waits until only Dead messages are left. Unlike [Queue.Drain], it waits for
// delayed sends too, so it is the way to stop when the work is done. It does not stop sends.
func (q *Queue[T]) WaitEmpty(ctx context.Context) error {
	return q.waitUntil(ctx, &q.emptyWaiters, q.store.isEmpty)
}

// waitUntil waits in l, unless the condition for which serveLocked finishes that list holds already.
func (q *Queue[T]) waitUntil(ctx context.Context, l *waitList[T], condition func() bool) error {
	if err := q.lockUnlessDone(ctx); err != nil {
		return err
	}
	if condition() {
		return q.unlock(nil)
	}
	w := q.joinLocked(ctx, l)
	err := q.await(ctx, w)
	q.recycle(w)
	return err
}
