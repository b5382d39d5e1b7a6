package postgres

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/rules"
	"github.com/leaseq/leaseq/storage"
)

// Receive leases the first Active message, and waits if there is none. The receivers of one process are served first come, first served.
func (q *Queue[T]) Receive(ctx context.Context, opts ...leaseq.ReceiveOption) (leaseq.Delivery[T], error) {
	return first(q.ReceiveBatch(ctx, 1, opts...))
}

func first[M any](batch []M, err error) (m M, _ error) {
	if len(batch) > 0 {
		m = batch[0]
	}
	return m, err
}

// ReceiveBatch is Receive for up to n messages. If some bodies cannot be read, it returns the
// other messages together with a [*leaseq.DecodeError] for each of those.
func (q *Queue[T]) ReceiveBatch(ctx context.Context, n int, opts ...leaseq.ReceiveOption) ([]leaseq.Delivery[T], error) {
	var c call
	wait, err := q.prepareReceive(&c, n, opts)
	if err != nil {
		return nil, err
	}
	if wait > 0 {
		c.awaits = aMessage
	}
	if err := q.combiner.do(ctx, &c, wait); err != nil {
		return nil, err
	}
	var unreadable []error
	batch := make([]leaseq.Delivery[T], 0, len(c.leased))
	for _, r := range c.leased {
		if d, err := q.delivery(r.packedRow); err == nil {
			batch = append(batch, d)
		} else {
			unreadable = append(unreadable, err)
		}
	}
	return batch, errors.Join(unreadable...)
}

// DeleteAndReceive is [Queue.Delete] and then a [Queue.Receive] that does not wait, in one round trip.
// See [leaseq.Queue.DeleteAndReceive] for its errors.
func (q *Queue[T]) DeleteAndReceive(ctx context.Context, r leaseq.Receipt, opts ...leaseq.ReceiveOption) (d leaseq.Delivery[T], err error) {
	receipt, errReceipt := parseReceipt(r)
	c := call{deletes: []handle{receipt}, mustGoOn: true}
	if _, err := q.prepareReceive(&c, 1, opts); cmp.Or(err, errReceipt) != nil {
		return d, cmp.Or(err, errReceipt)
	}
	if err = q.combiner.do(ctx, &c, 0); err == nil {
		err = deleteError(r, c.deleted[0])
	}
	if err != nil {
		return d, err
	}
	return q.delivery(c.leased[0].packedRow)
}

// Is reports whether other is q itself; see [leaseq.DeleteReceiver].
func (q *Queue[T]) Is(other leaseq.Interface[T]) bool { return other == leaseq.Interface[T](q) }

// prepareReceive checks a receive, adds it to c, and returns how long it waits.
func (q *Queue[T]) prepareReceive(c *call, n int, opts []leaseq.ReceiveOption) (wait time.Duration, err error) {
	cfg := q.config.Load()
	s := leaseq.ReceiveSettings{Wait: cmp.Or(cfg.PollingWait, forever), Visibility: cfg.VisibilityTimeout}
	s.Apply(opts...)
	if err := cmp.Or(rules.CheckBatchSize(n, cfg.Limits.BatchSize), s.Check(&cfg.Limits)); err != nil {
		return 0, err
	}
	c.receive = receiveRequest{min(n, maxBatchRows), leaseTerms{micros(s.Visibility), anySuspects}}
	switch {
	case s.RefuseSuspects:
		c.receive.suspects = refuseSuspects
	case s.OnlySuspects:
		c.receive.suspects, s.Wait = onlySuspects, 0
	}
	return s.Wait, nil
}

// maxBatchRows is the most messages that one receive returns, whatever Limits.BatchSize allows.
const maxBatchRows = 10_000

// delivery decodes a leased row. A body that cannot be read gives a *leaseq.DecodeError.
func (q *Queue[T]) delivery(packed packedRow) (leaseq.Delivery[T], error) {
	r := packed.unpack()
	d := leaseq.Delivery[T]{Message: q.message(&r), Lease: leaseq.Lease{Receipt: handle{r.token, r.seq}.receipt(), NextVisibleTime: r.visibleAt}}
	if d.DecodeError != nil {
		d.DecodeError.Lease = d.Lease
		return leaseq.Delivery[T]{}, d.DecodeError
	}
	return d, nil
}

// message decodes a row. That runs the codec, so it is done on the caller's goroutine.
func (q *Queue[T]) message(r *row) leaseq.Message[T] {
	m := leaseq.Message[T]{
		ID: handle{q.combiner.id, r.seq}.id(), State: r.state, Priority: r.priority, DequeueCount: r.attempts,
		EnqueueTime: r.sentAt, FirstDequeueTime: cmp.Or(r.firstAt, r.sentAt), Attributes: storage.Attributes(r.attributes).Map(),
		Group: string(r.group), DedupKey: string(r.dedupKey), CoalesceKey: string(r.coalesceKey), LastError: string(r.reason),
	}
	if r.lapsed {
		m.LastError = rules.LapsedError
	}
	if body, err := storage.Decode(q.codec, r.body); err == nil {
		m.Body = body
	} else {
		m.DecodeError = &leaseq.DecodeError{ID: m.ID, Priority: m.Priority, DequeueCount: m.DequeueCount, Attributes: m.Attributes, Raw: string(r.body), Err: err}
	}
	return m
}
