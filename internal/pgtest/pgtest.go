// Package pgtest gives tests a PostgreSQL server.
//
// Tests use the server at LEASEQ_POSTGRES_URL if that is set. Otherwise they share a throwaway
// cluster, if PostgreSQL is installed. Otherwise they are skipped, or they fail if
// LEASEQ_REQUIRE_POSTGRES is 1.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	urlVariable     = "LEASEQ_POSTGRES_URL"
	requireVariable = "LEASEQ_REQUIRE_POSTGRES"
)

// shared is the cluster of this test binary. The first test that needs it starts it.
var shared struct {
	once    sync.Once
	cluster *Cluster
	err     error
}

// Main runs the tests, stops the shared cluster if one was started, and exits. Call it from TestMain.
func Main(m *testing.M) {
	code := m.Run()
	if shared.cluster != nil {
		if err := shared.cluster.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

// URL returns the connection string of the shared server. It skips the test if there is none.
func URL(tb testing.TB) string {
	tb.Helper()
	if url := os.Getenv(urlVariable); url != "" {
		return url
	}
	shared.once.Do(func() { shared.cluster, shared.err = Start() })
	switch {
	case errors.Is(shared.err, ErrNotInstalled) && os.Getenv(requireVariable) != "1":
		tb.Skipf("%v: install it, or set %s", shared.err, urlVariable)
	case shared.err != nil:
		tb.Fatal(shared.err)
	}
	return shared.cluster.URL
}

// Pool returns a new pool of connections to the shared server. It is closed when the test ends.
func Pool(tb testing.TB) *pgxpool.Pool {
	tb.Helper()
	pool, err := pgxpool.New(context.Background(), URL(tb))
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(pool.Close)
	return pool
}

// Schema returns a schema name that is not in use on the shared server, and needs no quoting.
// If the test creates the schema, it is dropped when the test ends.
func Schema(tb testing.TB) string {
	tb.Helper()
	url, name := URL(tb), "test_"+strings.ToLower(rand.Text()[:16])
	tb.Cleanup(func() {
		if err := dropSchema(url, name); err != nil {
			tb.Errorf("pgtest: drop schema %s: %v", name, err)
		}
	})
	return name
}

func dropSchema(url, name string) error {
	// A transaction that the test left open would block this for ever.
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, "DROP SCHEMA IF EXISTS "+name+" CASCADE")
	return err
}
