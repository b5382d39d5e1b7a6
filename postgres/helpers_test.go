package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/internal/pgtest"
	"github.com/leaseq/leaseq/postgres"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

type queue = postgres.Queue[string]

// A testClock is a mock that the database follows, in each schema for which a client has been made with it.
type testClock struct {
	tb   testing.TB
	mock *clock.Mock
	pool *pgxpool.Pool

	mu     sync.Mutex
	tables map[string]bool // that hold the time
}

func newClock(tb testing.TB) *testClock {
	c := &testClock{tb: tb, mock: clock.NewMock(), pool: pgtest.Pool(tb), tables: map[string]bool{}}
	c.mock.Set(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	return c
}

func (c *testClock) Now() time.Time { return c.mock.Now() }

// Add moves the database first, so that a timer that fires finds the time there too.
func (c *testClock) Add(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for table := range c.tables {
		exec(c.tb, c.pool, "UPDATE "+table+" SET now = $1", c.Now().Add(d))
	}
	c.mock.Add(d)
}

// drive replaces the schema's one function that tells the time.
func (c *testClock) drive(schema string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	table := pgx.Identifier{schema, "test_clock"}.Sanitize()
	if c.tables[table] {
		return
	}
	c.tables[table] = true
	exec(c.tb, c.pool, "CREATE UNLOGGED TABLE IF NOT EXISTS "+table+" (now timestamptz)")
	exec(c.tb, c.pool, "TRUNCATE "+table)
	exec(c.tb, c.pool, "INSERT INTO "+table+" VALUES ($1)", c.Now())
	exec(c.tb, c.pool, "CREATE OR REPLACE FUNCTION "+pgx.Identifier{schema, "now"}.Sanitize()+"() RETURNS timestamptz LANGUAGE sql VOLATILE RETURN (SELECT now FROM "+table+")")
}

func exec(tb testing.TB, pool *pgxpool.Pool, sql string, args ...any) {
	tb.Helper()
	if _, err := pool.Exec(context.Background(), sql, args...); err != nil {
		tb.Fatalf("%s: %v", sql, err)
	}
}

// newClient stands for one process. With a nil clock it runs in real time.
func newClient(tb testing.TB, schema string, clock *testClock) *postgres.Client {
	tb.Helper()
	return connect(tb, pgtest.Pool(tb), postgres.Config{Schema: schema}, clock)
}

func connect(tb testing.TB, pool *pgxpool.Pool, cfg postgres.Config, clock *testClock) *postgres.Client {
	tb.Helper()
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	c, err := postgres.New(tb.Context(), pool, cfg)
	check(tb, err)
	tb.Cleanup(func() { check(tb, c.Close()) })
	if clock != nil {
		c.SetClock(clock.mock)
		clock.drive(cfg.Schema)
	}
	return c
}

// open returns the queue "jobs".
func open(tb testing.TB, c *postgres.Client, cfg leaseq.Config) *queue {
	tb.Helper()
	q, err := postgres.Open(tb.Context(), c, "jobs", codec.String(), cfg)
	check(tb, err)
	return q
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func errOf[V any](_ V, err error) error { return err }

func wantErr(tb testing.TB, got, want error, phrases ...string) {
	tb.Helper()
	if !errors.Is(got, want) {
		tb.Fatalf("the error is %v, want %v", got, want)
	}
	for _, phrase := range phrases {
		if !strings.Contains(got.Error(), phrase) {
			tb.Fatalf("the error %q lacks %q", got, phrase)
		}
	}
}

func wantEqual[V comparable](tb testing.TB, got, want V) {
	tb.Helper()
	if got != want {
		tb.Fatalf("got %v, want %v", got, want)
	}
}

// replicas returns the same queue as two processes see it.
func replicas(tb testing.TB, cfg leaseq.Config, clock *testClock) (a, b *queue) {
	schema := pgtest.Schema(tb)
	return open(tb, newClient(tb, schema, clock), cfg), open(tb, newClient(tb, schema, clock), cfg)
}

func mustSend(tb testing.TB, q *queue, body string, opts ...leaseq.SendOption) leaseq.Sent {
	tb.Helper()
	sent, err := q.Send(tb.Context(), body, opts...)
	check(tb, err)
	return sent
}

// take receives a message that must be there.
func take(tb testing.TB, q *queue, want string) leaseq.Delivery[string] {
	tb.Helper()
	d, err := q.Receive(tb.Context(), leaseq.WithWait(0))
	check(tb, err)
	wantEqual(tb, d.Body, want)
	return d
}

func wantNothing(tb testing.TB, q *queue) {
	tb.Helper()
	wantErr(tb, errOf(q.Receive(tb.Context(), leaseq.WithWait(0))), leaseq.ErrEmpty)
}

func countsOf(tb testing.TB, q *queue) leaseq.Stats {
	tb.Helper()
	stats, err := q.Counts(tb.Context())
	check(tb, err)
	return stats
}

// patience bounds a wait for the real server. It is below the 30 s after which a queue looks for itself.
const patience = 20 * time.Second

// waitUntil polls a condition that depends on the real server.
func waitUntil(tb testing.TB, what string, condition func() bool) {
	tb.Helper()
	for end, poll := time.Now().Add(patience), time.Tick(2*time.Millisecond); !condition(); <-poll {
		if time.Now().After(end) {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}

// inBackground starts a call, and returns a function that waits for its error.
func inBackground(tb testing.TB, call func() error) (result func() error) {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return func() error {
		tb.Helper()
		select {
		case err := <-done:
			return err
		case <-time.After(patience):
			tb.Fatal("the call is still blocked")
			return nil
		}
	}
}

// blockReceive starts a Receive that must get the body want, and returns once that is parked.
func blockReceive(tb testing.TB, q *queue, want string) (result func() error) {
	tb.Helper()
	result = inBackground(tb, func() error {
		d, err := q.Receive(tb.Context())
		if err == nil && d.Body != want {
			return fmt.Errorf("received %q, want %q", d.Body, want)
		}
		return err
	})
	waitUntil(tb, "the Receive is parked", q.IsAsleep)
	return result
}
