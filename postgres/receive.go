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
	return q.deliveries(c.leased)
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
	return first(q.deliveries(c.leased))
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
const maxBatchRows = 10 * maxRoundRows

func (q *Queue[T]) deliveries(rows []row) ([]leaseq.Delivery[T], error) {
	var unreadable []error
	out := make([]leaseq.Delivery[T], 0, len(rows))
	for i := range rows {
		m := &rows[i]
		d := leaseq.Delivery[T]{Message: q.message(m), Lease: leaseq.Lease{Receipt: handle{m.token, m.seq}.receipt(), NextVisibleTime: m.leaseEnd}}
		if d.DecodeError != nil {
			d.DecodeError.Lease = d.Lease
			unreadable = append(unreadable, d.DecodeError)
		} else {
			out = append(out, d)
		}
	}
	return out, errors.Join(unreadable...)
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
