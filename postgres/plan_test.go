package postgres_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/pgtest"
	"github.com/leaseq/leaseq/postgres"
)

// A query that misses its index is still right, so only the server's count of rows shows it.
func TestNoCallReadsTheRowsOfOtherMessages(t *testing.T) {
	const crowd = 2000 // in each place
	var version int
	check(t, pgtest.Pool(t).QueryRow(t.Context(), "SELECT current_setting('server_version_num')::integer").Scan(&version))
	if version < 150000 {
		t.Skip("before PostgreSQL 15, there is no telling when the server's counts are complete")
	}
	for _, analyzed := range []string{"never", "when empty", "when full"} {
		t.Run("analyzed "+analyzed, func(t *testing.T) {
			t.Parallel()
			schema, clock := pgtest.Schema(t), newClock(t)
			analyzeIf := func(when string) {
				if when == analyzed {
					exec(t, clock.pool, fmt.Sprintf("VACUUM ANALYZE %s.messages, %[1]s.keys, %[1]s.states, %[1]s.inbox", schema))
				}
			}
			before := rowsReadAfter(t, schema, clock, func(q *queue, _ *pgxpool.Pool) {
				analyzeIf("when empty")
				crowdEveryPlace(t, q, crowd)
				analyzeIf("when full")
			})
			after := rowsReadAfter(t, schema, clock, func(q *queue, pool *pgxpool.Pool) { makeEveryCall(t, q, pool, clock) })
			if read := after - before; read == 0 || read >= crowd/2 {
				t.Errorf("the calls read %d rows, beside %d messages in each place", read, crowd)
			}
		})
	}
}

// rowsReadAfter returns how many rows and index entries the server has read in the schema. A connection reports its share when it ends.
func rowsReadAfter(t *testing.T, schema string, clock *testClock, use func(*queue, *pgxpool.Pool)) (read int) {
	cfg := clock.pool.Config()
	cfg.ConnConfig.RuntimeParams["application_name"] = schema
	pool, err := pgxpool.NewWithConfig(t.Context(), cfg)
	check(t, err)
	defer pool.Close()
	client := connect(t, pool, postgres.Config{Schema: schema}, clock)
	use(open(t, client, leaseq.Config{
		VisibilityTimeout: time.Hour, MaxMessages: 1 << 20, MaxDequeueCount: 5, Retention: 24 * time.Hour, DedupWindow: time.Hour,
		Limits: leaseq.Limits{BatchSize: 1000},
	}), pool)
	check(t, client.Close())
	pool.Close()
	waitUntil(t, "the connections have ended", func() (ended bool) {
		check(t, clock.pool.QueryRow(t.Context(), "SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = $1", schema).Scan(&ended))
		return ended
	})
	check(t, clock.pool.QueryRow(t.Context(), `SELECT
		(SELECT sum(seq_tup_read) FROM pg_stat_user_tables WHERE schemaname = $1 AND relname <> 'test_clock') +
		(SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE schemaname = $1)`, schema).Scan(&read))
	return read
}

func crowdEveryPlace(t *testing.T, q *queue, n int) {
	keyed := func(prefix string, opts ...leaseq.SendOption) func(int) []leaseq.SendOption {
		return func(i int) []leaseq.SendOption { return append(opts, leaseq.WithDedupKey(prefix+strconv.Itoa(i))) }
	}
	// It expires first and is never touched. Otherwise a look for the next expiry would pass the index entries that updates have left.
	mustSend(t, q, "first", leaseq.WithPriority(16))
	fill(t, q, 2*n, keyed("taken"))
	for taken := 0; taken < 2*n; taken += 1000 {
		batch, err := q.ReceiveBatch(t.Context(), 1000)
		check(t, err)
		if taken < n {
			check(t, errOf(q.ChangeVisibility(t.Context(), batch[0].Receipt, 2*time.Hour)))
			continue
		}
		results := make([]func() error, len(batch))
		for i, d := range batch {
			results[i] = inBackground(t, func() error { return q.DeadLetter(t.Context(), d.Receipt, "in the way") })
		}
		for _, result := range results {
			check(t, result())
		}
	}
	fill(t, q, n, keyed("active"))
	fill(t, q, n, keyed("delayed", leaseq.WithDelay(time.Hour)))
	fill(t, q, n, keyed("blocked", leaseq.WithGroup("crowd")))
}

func makeEveryCall(t *testing.T, q *queue, pool *pgxpool.Pool, clock *testClock) {
	ctx, first := t.Context(), leaseq.WithPriority(1)
	for _, state := range []leaseq.State{leaseq.Active, leaseq.Inactive, leaseq.Delayed, leaseq.Dead} {
		_, next, err := q.List(ctx, state, "", 2)
		check(t, err)
		_, _, err = q.List(ctx, state, next, 2)
		check(t, err)
	}
	_, _, err := q.List(ctx, leaseq.Delayed, leaseq.OnlyRetrying, 2)
	check(t, err)
	countsOf(t, q)
	check(t, errOf(q.Receive(ctx)))
	wantErr(t, errOf(q.Receive(ctx, leaseq.OnlySuspects())), leaseq.ErrEmpty)

	for i, opts := range [][]leaseq.SendOption{{first}, {first, leaseq.WithGroup("mine"), leaseq.WithCoalesceKey("c")}} {
		id := mustSend(t, q, "a", append(opts, leaseq.WithDedupKey(strconv.Itoa(i)), leaseq.WithDelay(time.Second))...).ID
		check(t, errOf(q.Get(ctx, id)))
		check(t, q.Reschedule(ctx, id, clock.Now()))
		check(t, q.Release(ctx, take(t, q, "a").Receipt))
		check(t, q.Retry(ctx, take(t, q, "a").Receipt, time.Second, "failed"))
		clock.Add(time.Second)
		check(t, errOf(q.ChangeVisibility(ctx, take(t, q, "a").Receipt, time.Second)))
		clock.Add(time.Second)
		check(t, q.DeadLetter(ctx, take(t, q, "a").Receipt, "hopeless"))
		check(t, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			return errOf(q.SendTx(ctx, tx, "b", append(opts, leaseq.WithDedupKey("tx"+strconv.Itoa(i)))...))
		}))
		check(t, q.Redrive(ctx, id))
		next, err := q.DeleteAndReceive(ctx, take(t, q, "a").Receipt)
		check(t, err)
		check(t, q.Cancel(ctx, next.ID))
		wantErr(t, q.Delete(ctx, next.Receipt), leaseq.ErrCancelled)
	}
	check(t, q.Remove(ctx, mustSend(t, q, "last", leaseq.WithGroup("crowd")).ID))
}
