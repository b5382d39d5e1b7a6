package leaseq

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/leaseq/leaseq/internal/limits"
	"github.com/leaseq/leaseq/internal/rules"
	"github.com/leaseq/leaseq/internal/spin"
	"github.com/leaseq/leaseq/storage"
)

// Queue is a queue of messages with bodies of type T. Make one with [New]; the
// zero Queue is not usable. It is safe for concurrent use.
type Queue[T any] struct {
	// Queue is the concurrent shell around a store. Each call checks its arguments, calls
	// lock, changes the store, and calls unlock.

	id            uint64 // random; part of each message's ID
	bodies        rules.BodyKind[T]
	config        atomic.Pointer[Config] // replaced under mu, but read without it to check arguments
	journal       *storage.Journal[T]    // nil unless the queue is durable
	watchWallOnce sync.Once
	catchUpStep   int // only tests change it

	mu           spin.Mutex    // guards the rest
	closedErr    error         // ErrClosed or an ErrStorage, once calls are refused
	flushStarted bool          // see unlockQuietly
	caughtUp     chan struct{} // nil unless a caller is in finishCatchingUp, which closes it
	clock        queueClock
	waiters[T]
	store store[T]
}

// New returns an empty queue in memory, or an [ErrInvalidArgument] if cfg is out of range.
func New[T any](cfg Config) (*Queue[T], error) {
	resolved, err := cfg.Resolve()
	if err != nil {
		return nil, err
	}
	q := &Queue[T]{id: rules.NewNonce(), bodies: rules.KindOfBody[T](), store: newStore[T](resolved.policy()), catchUpStep: catchUpStep}
	q.mu.Tune()
	q.config.Store(&resolved)
	q.clock = newQueueClock(resolved.Clock, q.onTimer)
	return q, nil
}

// Send stores a message. If the queue is at its MaxMessages, Send waits its turn for room.
// It returns [ErrFull] instead if it has [FailIfFull], or if Dead messages leave no room to
// wait for. A handler's send never waits; see [HandlerContext].
func (q *Queue[T]) Send(ctx context.Context, body T, opts ...SendOption) (sent Sent, err error) {
	if err := rules.CheckContext(ctx); err != nil {
		return sent, err
	}
	var one [1]unsent[T]
	one[0].body = body
	switch err = q.prepare(&one[0], opts, q.config.Load()); {
	case err != nil:
	case q.journal == nil:
		err = q.send(ctx, one[:], unsafe.Slice(&sent, 1))
	default:
		err = q.reserveAndSend(ctx, one[:], unsafe.Slice(&sent, 1))
	}
	if err != nil {
		sent = Sent{}
	}
	return sent, err
}

// SendBatch stores all the messages, in order and in one step, or none of them.
func (q *Queue[T]) SendBatch(ctx context.Context, msgs []Outgoing[T]) ([]Sent, error) {
	cfg := q.config.Load()
	if err := cmp.Or(rules.CheckContext(ctx), cfg.Limits.checkBatchSize(len(msgs))); err != nil {
		return nil, err
	}
	batch := slices.Grow(make([]unsent[T], 0, limits.BatchSize), len(msgs))[:len(msgs)] // on the stack, if it fits
	size := 0
	for i := range msgs {
		batch[i].body = msgs[i].Body
		size += q.bodies.Size(&batch[i].body)
		if err := q.prepare(&batch[i], msgs[i].Options, cfg); err != nil {
			return nil, rules.AtIndex(err, i)
		}
	}
	if err := rules.CheckBatchBytes(size, cfg.Limits.BatchBytes); err != nil {
		return nil, err
	}
	sent := make([]Sent, len(msgs))
	if err := q.reserveAndSend(ctx, batch, sent); err != nil {
		return nil, err
	}
	return sent, nil
}

func (q *Queue[T]) send(ctx context.Context, batch []unsent[T], sent []Sent) error {
	if err := q.lockFor(batch); err != nil {
		if errors.Is(err, errBehind) {
			return q.sendAhead(batch, sent)
		}
		return err
	}
	if capacity := q.config.Load().MaxMessages; capacity > 0 && (q.senders.len > 0 || len(batch) > capacity-q.store.len()) {
		return q.sendWhenFull(ctx, batch, sent)
	}
	q.storeLocked(batch, sent)
	return q.unlock(nil)
}

// Receive leases the first Active message. If there is none, or the queue is paused, it
// waits behind the receivers that are already waiting. It does so until a message arrives,
// ctx ends, the queue closes, or the wait (see [WithWait]) runs out with [ErrEmpty].
// A body that a durable queue cannot read gives a [*DecodeError], which has the lease.
func (q *Queue[T]) Receive(ctx context.Context, opts ...ReceiveOption) (d Delivery[T], err error) {
	// A Delivery is large, so it is filled in where it lies.
	if _, err = q.receive(ctx, unsafe.Slice(&d, 1)[:0], 1, opts, nil); err != nil {
		d = Delivery[T]{}
	}
	return d, err
}

// DeleteAndReceive is [Queue.Delete] and then a [Queue.Receive] that does not wait, in one step. That
// saves a lock, and on disk a sync. [ErrEmpty], [ErrSuspect] and a [*DecodeError] are the receive's
// errors, so the message was deleted. After any other error, nothing was received.
func (q *Queue[T]) DeleteAndReceive(_ context.Context, r Receipt, opts ...ReceiveOption) (d Delivery[T], err error) {
	if _, err = q.receive(context.Background(), unsafe.Slice(&d, 1)[:0], 1, opts, &r); err != nil {
		d = Delivery[T]{}
	}
	return d, err
}

// Is reports whether other is q itself; see [DeleteReceiver].
func (q *Queue[T]) Is(other Interface[T]) bool { return other == Interface[T](q) }

// ReceiveBatch is Receive for up to n messages. It returns as soon as it has one. If some
// bodies cannot be read, it returns the other messages together with a [*DecodeError] for each of those.
func (q *Queue[T]) ReceiveBatch(ctx context.Context, n int, opts ...ReceiveOption) ([]Delivery[T], error) {
	return q.ReceiveInto(ctx, nil, n, opts...)
}

// ReceiveInto is [Queue.ReceiveBatch], but the result overwrites buf if that has the capacity.
// Pass the previous result, to receive without allocating.
func (q *Queue[T]) ReceiveInto(ctx context.Context, buf []Delivery[T], n int, opts ...ReceiveOption) ([]Delivery[T], error) {
	if err := q.config.Load().Limits.checkBatchSize(n); err != nil {
		return nil, err
	}
	clear(buf[:min(n, cap(buf))])
	return q.receive(ctx, buf[:0], n, opts, nil)
}

// receive appends up to n deliveries to out, which must be empty and zeroed.
// If finished is not nil, it deletes that message first, and does not wait.
func (q *Queue[T]) receive(ctx context.Context, out []Delivery[T], n int, opts []ReceiveOption, finished *Receipt) ([]Delivery[T], error) {
	if err := rules.CheckContext(ctx); err != nil {
		return nil, err
	}
	cfg := q.config.Load()
	var settings ReceiveSettings
	settings.HasWait, settings.Wait, settings.Visibility = cfg.PollingWait > 0, cfg.PollingWait, cfg.VisibilityTimeout
	if len(opts) > 0 {
		settings.Apply(opts...)
		if err := settings.Check(&cfg.Limits); err != nil {
			return nil, err
		}
	}
	err := q.lock()
	if finished != nil && err == nil {
		if err := q.deleteLocked(*finished); err != nil {
			return nil, q.unlock(err)
		}
		if settings.HasWait, settings.Wait = true, 0; q.waiting > 0 {
			q.serveLocked() // those who wait go first
		}
	}
	switch {
	case err != nil:
	case q.store.canDeliver():
		out, err = q.deliverLocked(out, n, &settings)
		if settings.NotifyLeased != nil && q.store.isObserved() {
			err = q.unlockAndThen(err, func() { notifyLeased(&settings, out) })
		} else {
			err = q.unlock(err)
		}
	case settings.HasWait && settings.Wait == 0, settings.OnlySuspects:
		err = q.unlock(ErrEmpty)
	default:
		out, err = q.awaitMessages(ctx, out, n, &settings)
	}
	if err != nil {
		return nil, err
	}
	if q.journal == nil {
		for i := range out {
			q.handOver(&out[i].Message)
		}
		return out, nil
	}
	switch out, err = q.handOverStored(out); {
	case len(out) > 0 || err != nil:
		return out, err
	case finished != nil:
		return nil, ErrEmpty
	}
	return q.receive(ctx, out, n, opts, nil) // they were purged, or expired, before their bodies were read
}

// deliverLocked leases up to n messages into out, which must be empty and zeroed.
// The store must be able to deliver.
func (q *Queue[T]) deliverLocked(out []Delivery[T], n int, settings *ReceiveSettings) ([]Delivery[T], error) {
	n = min(n, q.store.count(active))
	if cap(out) < n {
		out = make([]Delivery[T], 0, n)
	}
	until := q.clock.now.Add(settings.Visibility)
	nextVisibleTime := q.clock.time(until)
	for i := range n {
		seq := q.store.firstActive()
		if settings.OnlySuspects {
			seq = q.store.firstSuspect()
		}
		if seq == 0 || settings.RefuseSuspects && q.store.isSuspect(seq) {
			break
		}
		out = out[:i+1]
		d, token := &out[i], rules.NewNonce()
		m, body := q.store.lease(seq, until, token)
		q.describeLocked(&d.Message, m, body)
		d.Receipt.h.nonce, d.Receipt.h.seq = token, m.seq
		d.NextVisibleTime = nextVisibleTime
	}
	switch {
	case len(out) > 0:
		return out, nil
	case settings.OnlySuspects:
		return out, ErrEmpty
	}
	return out, ErrSuspect
}

// Peek returns the message that Receive would, without leasing it, or [ErrEmpty].
func (q *Queue[T]) Peek(ctx context.Context) (Message[T], error) {
	var one [1]Message[T]
	if _, err := q.peek(ctx, one[:0], 1); err != nil {
		return Message[T]{}, err
	}
	return one[0], nil
}

// PeekBatch is Peek for up to n messages, in receive order.
func (q *Queue[T]) PeekBatch(ctx context.Context, n int) ([]Message[T], error) {
	if err := q.config.Load().Limits.checkBatchSize(n); err != nil {
		return nil, err
	}
	return q.peek(ctx, nil, n)
}

func (q *Queue[T]) peek(ctx context.Context, out []Message[T], n int) ([]Message[T], error) {
	if err := q.lockUnlessDone(ctx); err != nil {
		return nil, err
	}
	if n = min(n, q.store.count(active)); n == 0 {
		return nil, q.unlock(ErrEmpty)
	}
	out = slices.Grow(out, n)[:n]
	i := 0
	for m := range q.store.eachActive {
		q.describeLocked(&out[i], m, q.store.body(m))
		if i++; i == n {
			break
		}
	}
	if err := q.unlock(nil); err != nil {
		return nil, err
	}
	var unreadable []error
	kept := out[:0]
	for i := range out {
		switch m := &out[i]; {
		case !q.handOver(m):
		case m.DecodeError != nil:
			unreadable = append(unreadable, m.DecodeError)
		default:
			kept = append(kept, *m)
		}
	}
	if clear(out[len(kept):]); len(kept)+len(unreadable) == 0 { // they have gone meanwhile
		return q.peek(ctx, kept, n)
	}
	return kept, errors.Join(unreadable...)
}

// Delete removes the message that r is good for. Like every call that takes a receipt,
// it goes through even if ctx is done.
func (q *Queue[T]) Delete(_ context.Context, r Receipt) error {
	if err := q.lock(); err != nil {
		return err
	}
	return q.unlock(q.deleteLocked(r))
}

// DeleteBatch deletes what it can, and returns a [*BatchError] for the rest.
func (q *Queue[T]) DeleteBatch(_ context.Context, rs []Receipt) error {
	if err := q.config.Load().Limits.checkBatchSize(len(rs)); err != nil {
		return err
	}
	if err := q.lock(); err != nil {
		return err
	}
	var errs []error
	for i, r := range rs {
		if err := q.deleteLocked(r); err != nil {
			if errs == nil {
				errs = make([]error, len(rs))
			}
			errs[i] = err
		}
	}
	if errs != nil {
		return q.unlock(&BatchError{Errs: errs})
	}
	return q.unlock(nil)
}

func (q *Queue[T]) deleteLocked(r Receipt) error {
	m, err := q.redeemLocked(r)
	if err == nil {
		q.store.drop(m, EventDeleted)
	}
	return err
}

// redeemLocked returns the message that r is good for, to a caller who is done with it.
func (q *Queue[T]) redeemLocked(r Receipt) (ref, error) {
	m, ok := q.store.held(r.h.seq, r.h.nonce)
	switch {
	case !ok:
		return m, r.notGood()
	case m.isCancelled():
		q.store.endCancelledLease(m)
		return m, ErrCancelled
	}
	return m, nil
}

// ChangeVisibility makes the lease, or the delay, that r is good for end d from now, and
// replaces r with a new receipt. With 0 a lease lapses at once. Unlike [Queue.Release],
// that counts the attempt.
func (q *Queue[T]) ChangeVisibility(_ context.Context, r Receipt, d time.Duration) (Lease, error) {
	if err := rules.CheckNewVisibility(d, q.config.Load().Limits.VisibilityTimeout); err != nil {
		return Lease{}, err
	}
	if err := q.lock(); err != nil {
		return Lease{}, err
	}
	until, token := q.clock.now.Add(d), rules.NewNonce()
	switch m, ok := q.store.held(r.h.seq, r.h.nonce); {
	case !ok:
		return Lease{}, q.unlock(r.notGood())
	case m.isCancelled():
		q.store.extendCancelledLease(m, until)
		return Lease{}, q.unlock(ErrCancelled)
	default:
		q.store.changeVisibility(m, until, token)
	}
	lease := Lease{makeReceipt(token, r.h.seq), q.clock.time(until)}
	if err := q.unlock(nil); err != nil {
		return Lease{}, err
	}
	return lease, nil
}

// Release ends a lease and does not count the attempt. The message is Active again, in its old position.
func (q *Queue[T]) Release(_ context.Context, r Receipt) error {
	return q.endLease(r, func(m ref) { q.store.release(m) })
}

// Retry ends a lease whose attempt has failed. The message keeps the first 4,096 bytes of
// reason as its LastError, and is Delayed for d, to which no limit applies. It stays at the
// head of its group, and its retention runs on. After its last allowed attempt it is Dead instead.
func (q *Queue[T]) Retry(_ context.Context, r Receipt, d time.Duration, reason string) error {
	if err := rules.CheckRetryDelay(d); err != nil {
		return err
	}
	reason = rules.CopyReason(reason)
	return q.endLease(r, func(m ref) { q.store.retry(m, q.clock.now.Add(d), reason) })
}

// Snooze is [Queue.Retry] for work that has not failed but cannot be done yet. It does not
// count the attempt, so it never makes the message Dead, and it leaves LastError as it is.
func (q *Queue[T]) Snooze(_ context.Context, r Receipt, d time.Duration) error {
	if err := rules.CheckSnoozeDelay(d); err != nil {
		return err
	}
	return q.endLease(r, func(m ref) { q.store.snooze(m, q.clock.now.Add(d)) })
}

// DeadLetter ends a lease and makes the message Dead. The message keeps the first 4,096 bytes of reason.
func (q *Queue[T]) DeadLetter(_ context.Context, r Receipt, reason string) error {
	reason = rules.CopyReason(reason)
	return q.endLease(r, func(m ref) { q.store.deadLetter(m, reason) })
}

// endLease calls end, under the lock, on the message that r holds a lease on.
func (q *Queue[T]) endLease(r Receipt, end func(ref)) error {
	if err := q.lock(); err != nil {
		return err
	}
	m, err := q.redeemLocked(r)
	switch {
	case err != nil:
	case m.isLeased():
		end(m)
	default:
		err = rules.ErrNotALease
	}
	return q.unlock(err)
}

// Close wakes every blocked caller with [ErrClosed], which later calls get too. It also stops
// the timer, which can keep an unclosed queue in memory. It is idempotent, and does not wait
// for an OnEvent that is running. On a durable queue it closes the storage, and returns any
// error from that or from an earlier write.
func (q *Queue[T]) Close() error {
	if q.lock() == nil {
		q.shutLocked(ErrClosed)
		_ = q.unlock(nil) // the journal keeps the error
	}
	if q.journal == nil {
		return nil
	}
	q.mu.Lock()
	q.closedErr = ErrClosed // in place of any ErrStorage
	q.mu.Unlock()
	return q.journal.Close()
}

// lockUnlessDone is lock for the calls that fail if their context is done.
func (q *Queue[T]) lockUnlessDone(ctx context.Context) error {
	if err := rules.CheckContext(ctx); err != nil {
		return err
	}
	return q.lock()
}

// lock takes the lock and catches up to the present. If it returns an error, the lock is not held.
func (q *Queue[T]) lock() error { return q.lockFor(nil) }

// lockFor is lock, but for a sender it may return errBehind, with the lock held.
func (q *Queue[T]) lockFor(toSend []unsent[T]) error {
	reading := q.clock.read() // before locking, to keep the critical section short
	if !q.mu.TryLock() && q.mu.LockContended() {
		reading = q.clock.read()
	}
	if err := q.closedErr; err != nil {
		q.mu.Unlock()
		return err
	}
	now := max(q.clock.now, reading)
	q.clock.now = now
	if now >= min(q.timeouts.Next(), q.clock.nextWallCheck) || !q.store.advanceIfQuiet(now) {
		return q.catchUp(toSend)
	}
	return nil
}

// unlock serves the waiters that can now be served, and releases the lock. It then waits
// until the changes are on disk, if the queue is durable, and runs OnEvent.
// It returns result, unless the changes could not be stored.
func (q *Queue[T]) unlock(result error) error {
	if q.waiting == 0 && !q.store.isObserved() {
		q.mu.Unlock()
		return result
	}
	return q.unlockAndThen(result, nil)
}

// unlockAndThen is unlock with one more step. It calls unlocked, if that is not nil, before the steps that can block.
func (q *Queue[T]) unlockAndThen(result error, unlocked func()) error {
	q.serveLocked()
	q.setTimerLocked()
	return q.unlockAndFlush(result, unlocked)
}

func (q *Queue[T]) unlockAndFlush(result error, unlocked func()) error {
	commit := q.claimCommitLocked()
	events := dispatcher{q.store.takeEvents(), q.config.Load().OnEvent, q.id, q.clock.origin}
	q.flushStarted = false
	q.mu.Unlock()

	if unlocked != nil {
		unlocked()
	}
	if err := q.awaitCommit(commit); err != nil {
		return err
	}
	events.dispatch()
	return result
}

// unlockQuietly is unlock for a caller that has changed nothing, and must neither wait for
// the disk nor run OnEvent. A metrics exporter, for one, may hold a lock that OnEvent takes.
// If catching up has left such work, a new goroutine does it.
func (q *Queue[T]) unlockQuietly() {
	q.serveLocked()
	q.setTimerLocked()
	if !q.flushStarted && q.store.hasUnflushedWork() {
		q.flushStarted = true
		go q.onTimer()
	}
	q.mu.Unlock()
}
