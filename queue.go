package leaseq

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/leaseq/leaseq/internal/option"
)

// Queue is a queue of messages with bodies of type T. Make one with [New]; the
// zero Queue is not usable. It is safe for concurrent use.
type Queue[T any] struct {
	id     uint64 // the nonce in its messages' IDs
	body   bodyKind[T]
	config atomic.Pointer[Config] // replaced under mu, and read without it to check arguments
	mirror *mirror[T]             // nil unless the queue is durable

	mu        mutex // guards the rest
	refusal   error // ErrClosed or an ErrStorage, once calls are refused
	unlockDue bool  // see unlockQuietly
	clock     queueClock
	waiters[T]
	store store[T]
}

// New returns an empty queue in memory, or an [ErrInvalidArgument] if cfg is out of range.
func New[T any](cfg Config) (*Queue[T], error) {
	resolved, err := cfg.resolved()
	if err != nil {
		return nil, err
	}
	q := &Queue[T]{id: newNonce(), body: kindOfBody[T](), mu: mutex{backsOff: backoffPays()}}
	q.config.Store(resolved)
	q.clock = newQueueClock(resolved.Clock, q.timerFired)
	q.store.nextSeq = 1
	q.store.configure(resolved)
	return q, nil
}

// Send stores a message. If the queue is at its MaxMessages, Send waits its turn for
// room; it gives [ErrFull] with [FailIfFull], or if Dead messages leave none to wait for.
func (q *Queue[T]) Send(ctx context.Context, body T, opts ...SendOption) (Sent, error) {
	if err := checkContext(ctx); err != nil {
		return Sent{}, err
	}
	var drafts [1]draft[T]
	drafts[0].body = body
	if err := q.prepare(&drafts[0], opts, &q.config.Load().Limits); err != nil {
		return Sent{}, err
	}
	var sent [1]Sent
	if err := q.send(ctx, drafts[:], sent[:]); err != nil {
		return Sent{}, err
	}
	return sent[0], nil
}

// SendBatch stores all the messages, in order and in one step, or none of them.
func (q *Queue[T]) SendBatch(ctx context.Context, msgs []Outgoing[T]) ([]Sent, error) {
	limits := &q.config.Load().Limits
	if err := cmp.Or(checkContext(ctx), limits.checkBatchSize(len(msgs))); err != nil {
		return nil, err
	}
	drafts := make([]draft[T], len(msgs))
	size := 0
	for i := range msgs {
		drafts[i].body = msgs[i].Body
		if err := q.prepare(&drafts[i], msgs[i].Options, limits); err != nil {
			return nil, fmt.Errorf("%w (index %d of the batch)", err, i)
		}
		size += q.body.size(&drafts[i].body)
	}
	if err := checkRange("the size of the batch's bodies in bytes", size, 0, limits.BatchBytes); err != nil {
		return nil, err
	}
	sent := make([]Sent, len(msgs))
	if err := q.send(ctx, drafts, sent); err != nil {
		return nil, err
	}
	return sent, nil
}

func (q *Queue[T]) send(ctx context.Context, drafts []draft[T], sent []Sent) error {
	if err := q.lock(); err != nil {
		return err
	}
	if q.store.config.MaxMessages > 0 {
		if fits, err := q.checkRoomLocked(drafts, q.senders.len); err != nil {
			return q.unlock(err)
		} else if !fits {
			return q.awaitRoom(ctx, drafts, sent)
		}
	}
	q.enqueueLocked(drafts, sent)
	return q.unlock(nil)
}

// Receive leases the first Active message. If there is none it waits, behind the
// receivers already waiting, until one arrives, ctx ends, the queue closes, or the
// wait (see [WithWait]) runs out with [ErrEmpty].
func (q *Queue[T]) Receive(ctx context.Context, opts ...ReceiveOption) (Delivery[T], error) {
	var one [1]Delivery[T]
	if _, err := q.receive(ctx, one[:0], 1, opts); err != nil {
		return Delivery[T]{}, err
	}
	return one[0], nil
}

// ReceiveBatch is Receive for up to n messages. It returns as soon as it has one.
func (q *Queue[T]) ReceiveBatch(ctx context.Context, n int, opts ...ReceiveOption) ([]Delivery[T], error) {
	if err := q.config.Load().Limits.checkBatchSize(n); err != nil {
		return nil, err
	}
	return q.receive(ctx, nil, n, opts)
}

// receive appends up to n deliveries to out, which must be empty and zeroed.
func (q *Queue[T]) receive(ctx context.Context, out []Delivery[T], n int, opts []ReceiveOption) ([]Delivery[T], error) {
	if err := checkContext(ctx); err != nil {
		return nil, err
	}
	cfg := q.config.Load()
	settings := option.ReceiveSettings{HasWait: cfg.PollingWait > 0, Wait: cfg.PollingWait, Visibility: cfg.VisibilityTimeout}
	if len(opts) > 0 {
		for _, o := range opts {
			settings.Apply(option.Receive(o))
		}
		if err := cmp.Or(
			checkNotNegative("the wait", settings.Wait),
			checkRange("the visibility timeout", settings.Visibility, 1, cfg.Limits.VisibilityTimeout),
		); err != nil {
			return nil, err
		}
	}
	err := q.lock()
	switch {
	case err != nil:
	case q.store.count[active] > 0:
		out = q.deliverLocked(out, n, settings.Visibility)
		err = q.unlock(nil)
	case settings.HasWait && settings.Wait == 0:
		err = q.unlock(ErrEmpty)
	default:
		out, err = q.awaitMessages(ctx, out, n, settings)
	}
	if err != nil {
		return nil, err
	}
	for i := range out {
		q.body.detach(&out[i].Body, &out[i].Attributes)
	}
	return out, nil
}

// deliverLocked leases up to n Active messages into out, which must be empty and zeroed.
func (q *Queue[T]) deliverLocked(out []Delivery[T], n int, visibility time.Duration) []Delivery[T] {
	n = min(n, q.store.count[active])
	if cap(out) < n {
		out = make([]Delivery[T], n)
	}
	out = out[:n]
	deadline := q.clock.now.Add(visibility)
	for i := range out {
		d := &out[i]
		seq, e := q.store.lease(deadline, newNonce())
		q.describeLocked(&d.Message, seq, e)
		d.Receipt.h.nonce, d.Receipt.h.seq = e.token, seq
		d.NextVisibleTime = q.clock.time(deadline)
	}
	return out
}

// describeLocked fills in m, which shares the stored body and attributes until they are detached.
func (q *Queue[T]) describeLocked(m *Message[T], seq uint64, e *entry[T]) {
	m.ID.h.nonce, m.ID.h.seq = q.id, seq
	m.Body, m.Priority, m.DequeueCount = e.body, int(e.priority), int(e.dequeues)
	m.EnqueueTime, m.FirstDequeueTime = q.clock.time(e.enqueued), q.clock.time(e.firstDequeued)
	if x := e.extras; x != nil {
		m.Attributes, m.Group, m.DedupKey = x.attributes, x.groupKey, x.dedupKey
	}
}

func (q *Queue[T]) idOf(seq uint64) ID { return ID{handle{nonce: q.id, seq: seq}} }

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
	if err := q.enter(ctx); err != nil {
		return nil, err
	}
	if n = min(n, q.store.count[active]); n == 0 {
		return nil, q.unlock(ErrEmpty)
	}
	out = slices.Grow(out, n)[:n]
	i := 0
	for seq := range q.store.eachActive {
		q.describeLocked(&out[i], seq, q.store.get(seq))
		if i++; i == n {
			break
		}
	}
	if err := q.unlock(nil); err != nil {
		return nil, err
	}
	for i := range out {
		q.body.detach(&out[i].Body, &out[i].Attributes)
	}
	return out, nil
}

// Delete removes the message that r is good for. It goes through even if ctx is done.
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
	held, err := q.store.held(r)
	if err == nil {
		q.store.drop(r.h.seq, held, EventDeleted)
	}
	return err
}

// ChangeVisibility makes the lease, or the delay, that r is good for end d from now,
// and replaces r with a new receipt. 0 ends it at once, and unlike [Queue.Release]
// counts the delivery. It goes through even if ctx is done.
func (q *Queue[T]) ChangeVisibility(_ context.Context, r Receipt, d time.Duration) (Lease, error) {
	if err := checkRange("the visibility timeout", d, 0, q.config.Load().Limits.VisibilityTimeout); err != nil {
		return Lease{}, err
	}
	if err := q.lock(); err != nil {
		return Lease{}, err
	}
	held, err := q.store.held(r)
	if err != nil {
		return Lease{}, q.unlock(err)
	}
	deadline, token := q.clock.now.Add(d), newNonce()
	q.store.changeVisibility(r.h.seq, held, deadline, token)
	lease := Lease{Receipt{handle{nonce: token, seq: r.h.seq}}, q.clock.time(deadline)}
	if err := q.unlock(nil); err != nil {
		return Lease{}, err
	}
	return lease, nil
}

// Close wakes every blocked caller with [ErrClosed], which later calls get too, and
// stops the timer, which may keep an unclosed queue in memory. It is idempotent, and
// does not wait for an OnEvent that is running. On a durable queue it also closes the
// file, and returns any error from that or from an earlier write.
func (q *Queue[T]) Close() error {
	if q.lock() == nil {
		q.refuseLocked(ErrClosed)
		_ = q.unlock(nil) // the mirror keeps the error
	}
	return q.closeMirror()
}
