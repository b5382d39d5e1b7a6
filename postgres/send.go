package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/limits"
	"github.com/leaseq/leaseq/internal/rules"
	"github.com/leaseq/leaseq/storage"
)

// Send stores a message. After an error it is not stored, unless the error wraps [ErrOutcomeUnknown].
func (q *Queue[T]) Send(ctx context.Context, body T, opts ...leaseq.SendOption) (leaseq.Sent, error) {
	var c call
	err := q.prepare(ctx, &c, body, opts)
	if err == nil {
		err = q.send(ctx, &c)
	}
	if err != nil {
		return leaseq.Sent{}, err
	}
	return c.sent[0], nil
}

// maxBatchBytes keeps the encoded bodies of a batch well within what one statement can take.
const maxBatchBytes = 2 * storage.MaxBodySize

// SendBatch stores all the messages, in order and in one step, or none of them.
func (q *Queue[T]) SendBatch(ctx context.Context, msgs []leaseq.Outgoing[T]) ([]leaseq.Sent, error) {
	l := &q.config.Load().Limits
	if err := cmp.Or(rules.CheckContext(ctx), rules.CheckBatchSize(len(msgs), l.BatchSize)); err != nil {
		return nil, err
	}
	c := call{sends: make([]unsent, 0, len(msgs))}
	size, encodedSize := 0, 0
	for i := range msgs {
		if err := q.prepare(ctx, &c, msgs[i].Body, msgs[i].Options); err != nil {
			return nil, rules.AtIndex(err, i)
		}
		size, encodedSize = size+q.bodies.Size(&msgs[i].Body), encodedSize+len(c.sends[i].body)+len(c.sends[i].attributes)
		if err := cmp.Or(rules.CheckBatchBytes(size, l.BatchBytes), rules.CheckBatchBytes(encodedSize, maxBatchBytes)); err != nil {
			return nil, err
		}
	}
	if err := q.send(ctx, &c); err != nil {
		return nil, err
	}
	return c.sent, nil
}

func (q *Queue[T]) send(ctx context.Context, c *call) error {
	if c.flags&failIfFull == 0 {
		c.awaits = someRoom
	}
	return q.combiner.do(ctx, c, forever)
}

// prepare checks and encodes a message, and adds it to c. So one bad call cannot fail a round.
func (q *Queue[T]) prepare(ctx context.Context, c *call, body T, opts []leaseq.SendOption) error {
	cfg := q.config.Load()
	s := leaseq.SendSettings{Priority: limits.DefaultPriority, Delay: cfg.Delay}
	s.Apply(opts...)
	if err := cmp.Or(rules.CheckContext(ctx), s.Check(&cfg.Limits)); err != nil {
		return err
	}
	if size := q.bodies.Size(&body); size > cfg.Limits.BodySize {
		return rules.BodyTooLarge(size, cfg.Limits.BodySize)
	}
	u := unsent{
		delay: micros(s.Delay), priority: int16(s.Priority), attributes: bytesOrNil(storage.PackAttributes(s.Attributes)),
		group: bytesOrNil(s.Group), dedupKey: bytesOrNil(s.DedupKey), coalesceKey: bytesOrNil(s.CoalesceKey),
	}
	if s.HasDeliveryTime {
		if _, err := rules.CheckDeliveryTime(s.DeliveryTime, cfg.Clock.Now(), cfg.Limits.Delay); err != nil {
			return err
		}
		u.delay, u.unixTime = 0, unixMicros(s.DeliveryTime)
	}
	var err error
	if u.body, err = storage.Encode(q.codec, body); err != nil {
		return rules.Unstorable(err)
	}
	if u.body == nil {
		u.body = []byte{}
	}
	if c.sends = append(c.sends, u); s.FailIfFull {
		c.flags |= failIfFull
	}
	if leaseq.IsHandlerContext(ctx, q.anyID) {
		c.flags |= fromHandler
	}
	return nil
}

func bytesOrNil[S ~string](text S) []byte {
	if text == "" {
		return nil
	}
	return []byte(text)
}

// SendTx is [Queue.Send] inside tx, which must be on the client's database. The message exists if and only if tx
// commits. An open transaction holds up no other message, because it takes no lock. That has these effects:
//
//   - Keys are checked again after the commit. If another send has taken one meanwhile, this message is dropped as its duplicate.
//   - A message that is a Duplicate by its coalesce key is stored after all, if the key's holder has been received before the commit.
//   - It never waits for room, and returns [leaseq.ErrFull] instead. Transactions that are open together can take the queue over MaxMessages.
//   - A delayed message has no receipt.
//   - Above READ COMMITTED, Duplicate goes by the transaction's snapshot, and the message is stored after all if its key is free after the commit.
//   - At SERIALIZABLE, what SendTx has sent counts towards Duplicate and the capacity only after a later call on the queue.
//
// An invalid argument or a full queue leaves tx usable.
func (q *Queue[T]) SendTx(ctx context.Context, tx pgx.Tx, body T, opts ...leaseq.SendOption) (leaseq.Sent, error) {
	if tx == nil {
		return leaseq.Sent{}, invalid("the transaction is nil")
	}
	return q.sendThrough(ctx, body, opts, func(query string, args ...any) pgx.Row { return tx.QueryRow(ctx, query, args...) })
}

// SendSQLTx is [Queue.SendTx] for a transaction of [database/sql].
func (q *Queue[T]) SendSQLTx(ctx context.Context, tx *sql.Tx, body T, opts ...leaseq.SendOption) (leaseq.Sent, error) {
	if tx == nil {
		return leaseq.Sent{}, invalid("the transaction is nil")
	}
	return q.sendThrough(ctx, body, opts, func(query string, args ...any) pgx.Row { return tx.QueryRowContext(ctx, query, args...) })
}

// Drivers differ on whether nil bytes are null, so the query sees to that.
const sendTxSQL = `SELECT * FROM leaseq.send_in_transaction($1::bigint, $2::boolean, $3::boolean, $4::bigint, $5::bigint, $6::smallint,
	nullif($7::bytea, ''), nullif($8::bytea, ''), nullif($9::bytea, ''), nullif($10::bytea, ''), coalesce($11::bytea, ''), $12::bigint)`

func (q *Queue[T]) sendThrough(ctx context.Context, body T, opts []leaseq.SendOption, queryRow func(string, ...any) pgx.Row) (leaseq.Sent, error) {
	var c call
	if err := q.prepare(ctx, &c, body, opts); err != nil {
		return leaseq.Sent{}, err
	}
	if q.client.closed.Load() {
		return leaseq.Sent{}, leaseq.ErrClosed
	}
	u := &c.sends[0]
	for stored := (sql.NullInt64{}); ; {
		var seq sql.NullInt64
		var duplicate, needsRound bool
		var capacity, used int
		err := queryRow(q.client.sendTxSQL, q.combiner.id, c.flags&fromHandler != 0, c.flags&failIfFull != 0, u.delay, u.unixTime, u.priority,
			u.group, u.dedupKey, u.coalesceKey, u.attributes, u.body, stored).Scan(&seq, &duplicate, &capacity, &used, &needsRound)
		switch {
		case err != nil:
			return leaseq.Sent{}, wrap(err)
		case seq.Valid:
			if needsRound {
				q.catchUpSoon()
			}
			return leaseq.Sent{ID: handle{q.combiner.id, seq.Int64}.id(), Duplicate: duplicate}, nil
		case stored.Valid:
			return leaseq.Sent{}, rules.NoRoom(capacity, used, 0)
		}
		if stored.Int64, err = q.recount(ctx, capacity, used); err != nil {
			return leaseq.Sent{}, err
		}
		stored.Valid = true
	}
}

// recountWait is how long a queue that looks full is given to show that it is not.
const recountWait = 2 * time.Second

// recount returns how many messages are stored after a round. Until then, those that have expired take room and hold keys.
// Behind a pooler, the round may have to wait for the very transactions that are sending.
func (q *Queue[T]) recount(ctx context.Context, capacity, used int) (int64, error) {
	limited := ctx
	if used > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, recountWait)
		defer cancel()
	}
	switch s, err := q.catchUp(limited); {
	case err == nil:
		return int64(s.stored()), nil
	case limited.Err() != nil && ctx.Err() == nil:
		return 0, rules.NoRoom(capacity, used, 0)
	default:
		return 0, err
	}
}

// catchUpSoon does not wait for its round. Behind a pooler, that may need the very connection that the caller's transaction has.
func (q *Queue[T]) catchUpSoon() {
	if q.catchingUp.CompareAndSwap(false, true) {
		go func() {
			defer q.catchingUp.Store(false)
			_, _ = q.catchUp(context.Background()) // the next send tries again
		}()
	}
}
