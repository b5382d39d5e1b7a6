package postgres_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/pgtest"
)

func beginTx(t *testing.T) pgx.Tx {
	t.Helper()
	tx, err := pgtest.Pool(t).Begin(t.Context())
	check(t, err)
	t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return tx
}

func sendInTx(t *testing.T, q *queue, tx pgx.Tx, body string, opts ...leaseq.SendOption) leaseq.Sent {
	t.Helper()
	sent, err := q.SendTx(t.Context(), tx, body, opts...)
	check(t, err)
	return sent
}

func TestAMessageExistsIfAndOnlyIfItsTransactionCommits(t *testing.T) {
	a, b := replicas(t, leaseq.Config{}, nil)
	kept, undone, key := beginTx(t), beginTx(t), leaseq.WithDedupKey("k")
	id := sendInTx(t, a, kept, "kept", leaseq.WithPriority(3), leaseq.WithAttributes(map[string]string{"a": "b"})).ID
	sendInTx(t, a, undone, "undone", key)
	wantNothing(t, b)
	woken := blockReceive(t, b, "kept")
	check(t, undone.Rollback(t.Context()))
	check(t, kept.Commit(t.Context()))
	check(t, woken())

	m, err := a.Get(t.Context(), id)
	check(t, err)
	wantEqual(t, m.Priority, 3)
	wantEqual(t, m.Attributes["a"], "b")
	wantEqual(t, mustSend(t, a, "again", key).Duplicate, false)
	wantEqual(t, countsOf(t, a).Totals.Sent, 2)
}

func TestSendSQLTxSendsInATransactionOfDatabaseSQL(t *testing.T) {
	q, _ := replicas(t, leaseq.Config{}, nil)
	db := stdlib.OpenDBFromPool(pgtest.Pool(t))
	defer db.Close()
	for _, body := range []string{"undone", ""} {
		tx, err := db.BeginTx(t.Context(), nil)
		check(t, err)
		check(t, errOf(q.SendSQLTx(t.Context(), tx, body)))
		if body == "undone" {
			check(t, tx.Rollback())
		} else {
			check(t, tx.Commit())
		}
	}
	take(t, q, "")
	wantNothing(t, q)
}

func TestAnOpenTransactionHoldsUpNothing(t *testing.T) {
	q, _ := replicas(t, leaseq.Config{MaxMessages: 10}, nil)
	group, key := leaseq.WithGroup("g"), leaseq.WithDedupKey("k")
	mustSend(t, q, "first", group)
	tx := beginTx(t)
	sendInTx(t, q, tx, "second", group)
	sendInTx(t, q, tx, "loses its key", key)

	mustSend(t, q, "third", group)
	mustSend(t, q, "takes the key", key)
	first, holder := take(t, q, "first"), take(t, q, "takes the key")
	check(t, tx.Commit(t.Context()))
	check(t, q.Delete(t.Context(), first.Receipt))
	check(t, q.Delete(t.Context(), holder.Receipt))
	check(t, q.Delete(t.Context(), take(t, q, "second").Receipt))
	take(t, q, "third")
	wantNothing(t, q)
	wantEqual(t, countsOf(t, q).Totals.Duplicates, 1)
}

func TestALateCommitWaitsForTheRunningMessageOfItsGroup(t *testing.T) {
	q, _ := replicas(t, leaseq.Config{}, nil)
	tx, group := beginTx(t), leaseq.WithGroup("g")
	sendInTx(t, q, tx, "early", group)
	mustSend(t, q, "running", group)
	running := take(t, q, "running")
	check(t, tx.Commit(t.Context()))
	wantNothing(t, q)
	check(t, q.Retry(t.Context(), running.Receipt, 0, "down"))
	check(t, q.Delete(t.Context(), take(t, q, "early").Receipt))
	take(t, q, "running")
}

func TestSendTxSeesTheKeysOfTheQueueAndOfItsOwnTransaction(t *testing.T) {
	q, _ := replicas(t, leaseq.Config{}, nil)
	for _, with := range []func(string) leaseq.SendOption{leaseq.WithDedupKey, leaseq.WithCoalesceKey} {
		tx, stored := beginTx(t), mustSend(t, q, "stored", with("a"))
		wantEqual(t, sendInTx(t, q, tx, "repeat", with("a")), leaseq.Sent{ID: stored.ID, Duplicate: true})
		own := sendInTx(t, q, tx, "own", with("b"))
		wantEqual(t, sendInTx(t, q, tx, "repeat", with("b")), leaseq.Sent{ID: own.ID, Duplicate: true})
		check(t, tx.Commit(t.Context()))
		take(t, q, "stored")
		take(t, q, "own")
		wantNothing(t, q)
	}
	wantEqual(t, countsOf(t, q).Totals.Duplicates, 4)
}

func TestAChangeIsNotLostToACoalescedJobThatRanBeforeItsCommit(t *testing.T) {
	q, _ := replicas(t, leaseq.Config{}, nil)
	tx, key := beginTx(t), leaseq.WithCoalesceKey("k")
	mustSend(t, q, "before", key)
	wantEqual(t, sendInTx(t, q, tx, "after", key).Duplicate, true)
	take(t, q, "before")
	check(t, tx.Commit(t.Context()))
	take(t, q, "after")
}

func TestSendTxIsNotADuplicateOfAMessageThatExpiredWhileTheQueueWasIdle(t *testing.T) {
	clock := newClock(t)
	q, _ := replicas(t, leaseq.Config{Retention: time.Minute}, clock)
	tx, key := beginTx(t), leaseq.WithDedupKey("k")
	mustSend(t, q, "old", key)
	clock.Add(time.Minute)
	wantEqual(t, sendInTx(t, q, tx, "new", key).Duplicate, false)
	check(t, tx.Commit(t.Context()))
	take(t, q, "new")
}

func TestSendTxFindsTheRoomOfMessagesThatExpiredWhileTheQueueWasIdle(t *testing.T) {
	clock := newClock(t)
	q, _ := replicas(t, leaseq.Config{Retention: time.Minute, MaxMessages: 1}, clock)
	mustSend(t, q, "old")
	clock.Add(time.Minute)
	sendInTx(t, q, beginTx(t), "new")
}

func TestARefusedSendLeavesItsTransactionUsable(t *testing.T) {
	q, _ := replicas(t, leaseq.Config{MaxMessages: 1}, nil)
	tx := beginTx(t)
	wantErr(t, errOf(q.SendTx(t.Context(), tx, "m", leaseq.WithPriority(0))), leaseq.ErrInvalidArgument, "priority")
	id := sendInTx(t, q, tx, "fits").ID
	wantErr(t, errOf(q.SendTx(t.Context(), tx, "extra")), leaseq.ErrFull, "MaxMessages is 1")
	check(t, errOf(q.SendTx(leaseq.HandlerContext(t.Context(), id), tx, "follow-up")))

	var setting string
	check(t, tx.QueryRow(t.Context(), "SHOW enable_seqscan").Scan(&setting))
	wantEqual(t, setting, "on")
	check(t, tx.Commit(t.Context()))
	wantEqual(t, countsOf(t, q).Active, 2)
}

func TestALargeTransactionKeepsItsOrder(t *testing.T) {
	for name, c := range map[string]struct{ n, size int }{"many": {2500, 0}, "large": {300, 60 << 10}} {
		t.Run(name, func(t *testing.T) {
			q, _ := replicas(t, leaseq.Config{Limits: leaseq.Limits{BatchSize: 5000}}, nil)
			tx, padding := beginTx(t), strings.Repeat("x", c.size)
			for i := range c.n {
				sendInTx(t, q, tx, strconv.Itoa(i)+padding)
			}
			check(t, tx.Commit(t.Context()))
			for i := 0; i < c.n; {
				batch, err := q.ReceiveBatch(t.Context(), 5000, leaseq.WithWait(0))
				check(t, err)
				for _, d := range batch {
					wantEqual(t, d.Body == strconv.Itoa(i)+padding, true)
					i++
				}
			}
		})
	}
}

// The clock stands still unless it is moved, so only a notice wakes a receiver by itself.
func TestSendTxNotifiesOnlyWhileAReceiverCountsOnThat(t *testing.T) {
	clock := newClock(t)
	a, b := replicas(t, leaseq.Config{}, clock)
	commit := func(tx pgx.Tx, bodies ...string) {
		for _, body := range bodies {
			sendInTx(t, a, tx, body)
		}
		check(t, tx.Commit(t.Context()))
	}
	early := beginTx(t)
	sendInTx(t, a, early, "sent before anyone waited")
	woken := blockReceive(t, b, "sent before anyone waited")
	commit(early)
	clock.Add(time.Second)
	check(t, woken())

	woken = blockReceive(t, b, "sent to a sleeper")
	commit(beginTx(t), "sent to a sleeper")
	check(t, woken())
}

func TestATransactionWithAnOldSnapshotWakesAReceiverThatCameLater(t *testing.T) {
	a, b := replicas(t, leaseq.Config{}, newClock(t))
	tx := beginTxAt(t, pgx.RepeatableRead)
	woken := blockReceive(t, b, "m")
	sendInTx(t, a, tx, "m")
	check(t, tx.Commit(t.Context()))
	check(t, woken())
}

// Receivers go from counting on notices to polling and back. A wake-up that was lost would take 30 s to make good.
func TestNoBurstOfTransactionsLeavesAMessageUnnoticed(t *testing.T) {
	a, b := replicas(t, leaseq.Config{}, nil)
	pool, random := pgtest.Pool(t), rand.New(rand.NewPCG(1, 2))
	for range 150 {
		var results []func() error
		for i := range 1 + random.IntN(4) {
			receiver := []*queue{a, b}[i%2]
			results = append(results, inBackground(t, func() error { return errOf(receiver.Receive(t.Context())) }), inBackground(t, func() error {
				return pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error { return errOf(a.SendTx(t.Context(), tx, "m")) })
			}))
		}
		for _, result := range results {
			check(t, result())
		}
	}
}

func beginTxAt(t *testing.T, level pgx.TxIsoLevel) pgx.Tx {
	tx := beginTx(t)
	check(t, errOf(tx.Exec(t.Context(), "SET TRANSACTION ISOLATION LEVEL "+string(level)+"; SELECT")))
	return tx
}

func TestAnOldSnapshotCostsNoMessageAndNoRoom(t *testing.T) {
	q, _ := replicas(t, leaseq.Config{MaxMessages: 1}, nil)
	key := leaseq.WithDedupKey("k")
	mustSend(t, q, "old", key)
	keyed, plain := beginTxAt(t, pgx.RepeatableRead), beginTxAt(t, pgx.RepeatableRead)
	check(t, q.Delete(t.Context(), take(t, q, "old").Receipt))
	sendInTx(t, q, plain, "finds room")
	sendInTx(t, q, keyed, "new", key)
	check(t, keyed.Commit(t.Context()))
	take(t, q, "new")
}

func TestSerializableSendersDoNotAbortEachOther(t *testing.T) {
	q, _ := replicas(t, leaseq.Config{MaxMessages: 10}, nil)
	a, b := beginTxAt(t, pgx.Serializable), beginTxAt(t, pgx.Serializable)
	for i, tx := range []pgx.Tx{a, b, a, b} {
		sendInTx(t, q, tx, "m", leaseq.WithDedupKey(strconv.Itoa(i)))
	}
	check(t, a.Commit(t.Context()))
	check(t, b.Commit(t.Context()))
	wantEqual(t, countsOf(t, q).Active, 4)
}

func TestSendTxCountsEarlierTransactionsThatNoRoundHasSeen(t *testing.T) {
	for _, level := range []pgx.TxIsoLevel{pgx.ReadCommitted, pgx.RepeatableRead, pgx.Serializable} {
		commit := func(q *queue, opts ...leaseq.SendOption) (leaseq.Sent, error) {
			tx := beginTxAt(t, level)
			sent, err := q.SendTx(t.Context(), tx, "m", opts...)
			check(t, tx.Commit(t.Context()))
			return sent, err
		}
		bounded, _ := replicas(t, leaseq.Config{MaxMessages: 3}, nil)
		accepted := 0
		for accepted < 1000 && !errors.Is(errOf(commit(bounded)), leaseq.ErrFull) {
			accepted++
		}
		if accepted != 3 && (level != pgx.Serializable || accepted < 3 || accepted == 1000) { // there, it counts in the background
			t.Errorf("at %s, a capacity of 3 took %d messages", level, accepted)
		}
		keyed, _ := replicas(t, leaseq.Config{}, nil)
		for i := range 2 {
			sent, err := commit(keyed, leaseq.WithDedupKey("k"))
			check(t, err)
			wantEqual(t, sent.Duplicate, i > 0 && level != pgx.Serializable)
		}
		wantEqual(t, countsOf(t, keyed).Active, 1)
	}
}

func TestSendTxSeesAKeyThatARoundIsMoving(t *testing.T) {
	a, b := replicas(t, leaseq.Config{}, nil)
	pool := pgtest.Pool(t)
	for i := range 400 {
		key := leaseq.WithDedupKey(strconv.Itoa(i))
		check(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error { return errOf(a.SendTx(t.Context(), tx, "m", key)) }))
		moved := inBackground(t, func() error { return errOf(b.Counts(t.Context())) })
		check(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error {
			for range 5 {
				wantEqual(t, sendInTx(t, a, tx, "m", key).Duplicate, true)
			}
			return nil
		}))
		check(t, moved())
	}
}

// These races are too narrow to meet, so the test calls the two sides with what each would have read.
func TestNeitherSideOfANoticeTrustsWhatItReadBeforeTheLock(t *testing.T) {
	schema, pool := pgtest.Schema(t), pgtest.Pool(t)
	q := open(t, newClient(t, schema, newClock(t)), leaseq.Config{})
	ask := func(expression string) (answer bool) {
		check(t, pool.QueryRow(t.Context(), strings.ReplaceAll("SELECT "+expression+" FROM leaseq.states s", "leaseq", schema)).Scan(&answer))
		return answer
	}
	const isWatched, wouldWatch = "leaseq.watches_inbox(s.watchers)", "leaseq.watches_inbox((leaseq.watch_inbox(s)).watchers)"
	sendOne := func(tx pgx.Tx) error { return errOf(q.SendTx(t.Context(), tx, "m")) }
	check(t, pgx.BeginFunc(t.Context(), pool, sendOne))
	wantEqual(t, ask(wouldWatch), false)
	take(t, q, "m")
	wantEqual(t, ask(wouldWatch), true)

	woken := blockReceive(t, q, "m")
	wantEqual(t, ask(`leaseq.must_notify(jsonb_populate_record(s, '{"watchers": 0}'))`), true)
	check(t, pgx.BeginFunc(t.Context(), pool, sendOne))
	check(t, woken())

	inBackground(t, func() error { return errOf(q.Receive(t.Context())) })
	batch := inBackground(t, func() error { return errOf(q.ReceiveBatch(t.Context(), 2)) })
	waitUntil(t, "both wait", func() bool { return countsOf(t, q).Waiting == 2 && q.IsAsleep() })
	wantEqual(t, ask(isWatched), true)
	check(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error { return errors.Join(sendOne(tx), sendOne(tx)) }))
	check(t, batch())
	wantEqual(t, ask(isWatched), false) // the inbox was busy
}

func TestSendTxReportsAFullQueueThoughNoRoundCanRun(t *testing.T) {
	t.Parallel()
	schema := pgtest.Schema(t)
	q := open(t, newClient(t, schema, nil), leaseq.Config{MaxMessages: 1})
	mustSend(t, q, "first")
	holdLock(t, schema)
	wantErr(t, errOf(q.SendTx(t.Context(), beginTx(t), "second")), leaseq.ErrFull)
}
