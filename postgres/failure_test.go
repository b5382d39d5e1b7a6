package postgres_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/pgtest"
	"github.com/leaseq/leaseq/postgres"
)

// behindProxy returns a queue whose connections can be broken, and the same queue with none in the way.
func behindProxy(t *testing.T, cfg leaseq.Config) (proxy *pgtest.Proxy, q, direct *queue) {
	schema := pgtest.Schema(t)
	proxy = pgtest.NewProxy(t, pgtest.URL(t))
	client := connect(t, poolWith(t, proxy.URL, func(*pgx.ConnConfig) {}), postgres.Config{Schema: schema}, nil)
	return proxy, open(t, client, cfg), open(t, newClient(t, schema, nil), cfg)
}

func TestASendWhoseReplyIsLostSaysSoAndCanBeRepeatedWithAKey(t *testing.T) {
	proxy, q, _ := behindProxy(t, leaseq.Config{})
	proxy.DropReplyTo("the body")
	wantErr(t, errOf(q.Send(t.Context(), "the body", leaseq.WithDedupKey("k"))), postgres.ErrOutcomeUnknown)
	wantEqual(t, mustSend(t, q, "the body", leaseq.WithDedupKey("k")).Duplicate, true)
}

func TestALeaseWhoseReplyIsLostCostsNoAttempt(t *testing.T) {
	proxy, q, _ := behindProxy(t, leaseq.Config{MaxDequeueCount: 1})
	mustSend(t, q, "m")
	proxy.DropReplyTo("refuse")
	if _, err := q.Receive(t.Context(), leaseq.RefuseSuspects()); err == nil {
		t.Fatal("the reply was not lost")
	}
	wantEqual(t, take(t, q, "m").DequeueCount, 1)
}

func TestWaitEmptyWaitsThroughALostConnection(t *testing.T) {
	proxy, q, direct := behindProxy(t, leaseq.Config{})
	mustSend(t, direct, "m")
	emptied := inBackground(t, func() error { return q.WaitEmpty(t.Context()) })
	waitUntil(t, "WaitEmpty is parked", q.IsAsleep)
	proxy.Cut()
	check(t, direct.Delete(t.Context(), take(t, direct, "m").Receipt))
	check(t, emptied())
}

// holdLock takes the lock of the schema's one queue, as a slow round would, until release is called.
func holdLock(t *testing.T, schema string) (isAwaited func() bool, release func()) {
	tx := beginTx(t)
	check(t, errOf(tx.Exec(t.Context(), "SELECT pg_advisory_xact_lock(id) FROM "+schema+".queues")))
	isAwaited = func() (waits bool) {
		check(t, tx.QueryRow(t.Context(), "SELECT count(*) > 0 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))").Scan(&waits))
		return waits
	}
	return isAwaited, func() { check(t, tx.Rollback(t.Context())) }
}

func TestACallerThatGivesUpDuringARoundIsToldTheTruth(t *testing.T) {
	schema := pgtest.Schema(t)
	q := open(t, newClient(t, schema, nil), leaseq.Config{})
	giveUp := func(call func(context.Context) error) error {
		ctx, cancel := context.WithCancel(t.Context())
		isAwaited, release := holdLock(t, schema)
		defer release()
		result := inBackground(t, func() error { return call(ctx) })
		waitUntil(t, "the round waits for the lock", isAwaited)
		queued := inBackground(t, func() error { return errOf(q.Send(ctx, "never sent")) })
		cancel()
		if err := queued(); !errors.Is(err, context.Canceled) || errors.Is(err, postgres.ErrOutcomeUnknown) {
			t.Errorf("a send that was not in the round returned %v", err)
		}
		return result()
	}

	err := giveUp(func(ctx context.Context) error { return errOf(q.Send(ctx, "m")) })
	wantErr(t, err, postgres.ErrOutcomeUnknown)
	wantErr(t, err, context.Canceled)
	wantEqual(t, countsOf(t, q).Active, 1)

	wantErr(t, giveUp(func(ctx context.Context) error { return errOf(q.Receive(ctx)) }), context.Canceled)
	waitUntil(t, "the unwanted lease is released", func() bool { return countsOf(t, q).Totals.Released == 1 })
	wantEqual(t, take(t, q, "m").DequeueCount, 1)
}

func TestADroppedSchemaIsAFatalError(t *testing.T) {
	schema := pgtest.Schema(t)
	q := open(t, newClient(t, schema, nil), leaseq.Config{})
	exec(t, pgtest.Pool(t), "DROP SCHEMA "+schema+" CASCADE")
	wantErr(t, errOf(q.Send(t.Context(), "m")), leaseq.ErrQueueNotFound)
	open(t, newClient(t, schema, nil), leaseq.Config{}) // another queue, with the same name
	wantErr(t, errOf(q.Send(t.Context(), "m")), leaseq.ErrQueueNotFound)
}

func TestAnErrorHoldsNoPassword(t *testing.T) {
	const password = "a-secret-password"
	refuse := func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("no route") }
	for _, adjust := range []func(*pgx.ConnConfig){
		func(c *pgx.ConnConfig) { c.User, c.Password = "nobody_at_all", password },
		func(c *pgx.ConnConfig) { c.DialFunc, c.Password = refuse, password },
	} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		_, err := postgres.New(ctx, poolWith(t, pgtest.URL(t), adjust), postgres.Config{})
		if cancel(); err == nil || strings.Contains(err.Error(), password) {
			t.Errorf("New returned %v", err)
		}
	}
}
