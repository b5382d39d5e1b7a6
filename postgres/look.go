package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/rules"
)

// query returns the one column of a query that takes no lock.
func query[V any](ctx context.Context, c *Client, sql string, args ...any) ([]V, error) {
	return queryWithin[V](ctx, c, roundTimeout, sql, args...)
}

func queryWithin[V any](ctx context.Context, c *Client, timeout time.Duration, sql string, args ...any) (column []V, err error) {
	err = c.use(ctx, timeout, func(ctx context.Context) error {
		rows, _ := c.pool.Query(ctx, c.schema.qualify(sql), args...) // the rows report its error
		column, err = pgx.CollectRows(rows, pgx.RowTo[V])
		return err
	})
	return column, err
}

// Counts returns the queue's counts and totals, over all processes. Waiting and WaitingSenders are of this process only.
// OldestActive takes a scan of the Active messages that were sent before the oldest came due. That holds up no other call.
func (q *Queue[T]) Counts(ctx context.Context) (leaseq.Stats, error) {
	s, err := q.catchUp(ctx)
	if err != nil {
		return leaseq.Stats{}, err
	}
	stats := s.stats
	if stats.Active > 0 {
		oldest, err := first(query[*time.Time](ctx, q.client, "SELECT leaseq.oldest_active($1::bigint)", q.combiner.id))
		if err != nil {
			return leaseq.Stats{}, err
		}
		if oldest != nil {
			stats.OldestActive = max(0, s.now.Sub(*oldest))
		}
	}
	q.combiner.mu.Lock()
	defer q.combiner.mu.Unlock()
	stats.Waiting, stats.WaitingSenders = q.combiner.waitingLocked(aMessage), q.combiner.waitingLocked(someRoom)
	return stats, nil
}

// Get returns a message in any state, or [leaseq.ErrNotFound].
func (q *Queue[T]) Get(ctx context.Context, id leaseq.ID) (m leaseq.Message[T], err error) {
	if _, err := q.catchUp(ctx); err != nil {
		return m, err
	}
	rows, err := query[packedRow](ctx, q.client, "SELECT leaseq.get($1::bigint, $2::bigint)", q.combiner.id, q.seqOf(id))
	if len(rows) == 0 {
		return m, cmp.Or(err, rules.NotFound(id))
	}
	r := rows[0].unpack()
	return q.describe(&r), nil
}

// describe is message with the fields that only an operator sees.
func (q *Queue[T]) describe(r *row) leaseq.Message[T] {
	m := q.message(r)
	switch {
	case r.state == leaseq.Inactive, r.state == leaseq.Delayed:
		m.VisibleTime, m.Blocked, m.Retrying = r.visibleAt, r.blocked, r.retrying && !r.blocked
	case r.state == leaseq.Dead && r.lapsed:
		m.DeadReason = rules.LapsedDeadReason
	case r.state == leaseq.Dead:
		m.DeadReason = m.LastError
	}
	return m
}

// Peek returns the message that Receive would, without leasing it, or [leaseq.ErrEmpty].
func (q *Queue[T]) Peek(ctx context.Context) (leaseq.Message[T], error) {
	return first(q.PeekBatch(ctx, 1))
}

// PeekBatch is Peek for up to n messages, in receive order.
func (q *Queue[T]) PeekBatch(ctx context.Context, n int) ([]leaseq.Message[T], error) {
	if err := rules.CheckBatchSize(n, q.config.Load().Limits.BatchSize); err != nil {
		return nil, err
	}
	page, _, err := q.List(ctx, leaseq.Active, "", n)
	if len(page) == 0 {
		return nil, cmp.Or(err, leaseq.ErrEmpty)
	}
	var unreadable []error
	page = slices.DeleteFunc(page, func(m leaseq.Message[T]) bool {
		if m.DecodeError != nil {
			unreadable = append(unreadable, m.DecodeError)
		}
		return m.DecodeError != nil
	})
	return page, errors.Join(unreadable...)
}

// The places whose messages a listing of each state has, one after the other.
var placesOfState = [...][]string{
	leaseq.Active: {placeActive}, leaseq.Inactive: {placeLeased}, leaseq.Delayed: {placeDelayed, placeBlocked}, leaseq.Dead: {placeDead},
}

// A position is the last message of a page, in the terms of the function list.
type position struct {
	section      uint8 // an index into placesOfState
	unixTime     int64
	priority     uint8
	seq          int64
	onlyRetrying bool
}

// List returns a page of up to n messages in a state, in the order of [leaseq.Queue.List]. Pass
// the cursor "" for the first page, and then each page's next, until that is "". A cursor works in any process.
func (q *Queue[T]) List(ctx context.Context, s leaseq.State, cursor string, n int) (page []leaseq.Message[T], next string, err error) {
	if err := rules.CheckList(ctx, s, leaseq.Dead, n); err != nil {
		return nil, "", err
	}
	at, err := q.parseCursor(s, cursor)
	if err == nil {
		_, err = q.catchUp(ctx)
	}
	places := placesOfState[s]
	if at.onlyRetrying {
		places = places[:1]
	}
	for err == nil && int(at.section) < len(places) {
		var rows []packedRow // one more than is wanted tells whether there is a next page
		rows, err = query[packedRow](ctx, q.client, "SELECT leaseq.list($1::bigint, $2::text::leaseq.place, $3::boolean, $4::bigint, $5::smallint, $6::bigint, $7::bigint)",
			q.combiner.id, places[at.section], at.onlyRetrying, at.unixTime, int16(at.priority), at.seq, min(n-len(page), maxRoundRows)+1)
		if len(rows) == 0 {
			at = position{section: at.section + 1}
		}
		for i := range rows {
			if len(page) == n {
				return page, q.formatCursor(s, at), nil
			}
			r := rows[i].unpack()
			page, at = append(page, q.describe(&r)), position{at.section, r.visibleAt.UnixMicro(), uint8(r.priority), r.seq, at.onlyRetrying}
		}
	}
	if err != nil {
		return nil, "", err
	}
	return page, "", nil
}

// The text of a cursor begins with the queue's ID and the state, so that no other listing accepts it.
const cursorFormat = "%x.%d.%d.%x.%d.%x.%t"

func (q *Queue[T]) formatCursor(s leaseq.State, at position) string {
	return fmt.Sprintf(cursorFormat, uint64(q.combiner.id), s, at.section, at.unixTime, at.priority, at.seq, at.onlyRetrying)
}

func (q *Queue[T]) parseCursor(s leaseq.State, text string) (at position, err error) {
	switch {
	case text == "", text == leaseq.OnlyRetrying && s == leaseq.Delayed:
		return position{onlyRetrying: text != ""}, nil
	case text == leaseq.OnlyBlocked && s == leaseq.Delayed:
		return position{section: 1}, nil
	}
	_, _ = fmt.Sscanf(text, cursorFormat, new(uint64), new(int), &at.section, &at.unixTime, &at.priority, &at.seq, &at.onlyRetrying) // the comparison covers an error
	if q.formatCursor(s, at) != text {
		return at, rules.BadCursor(text, s)
	}
	return at, nil
}
