package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/internal/pgtest"
	"github.com/leaseq/leaseq/postgres"
)

// ownServer starts a server that only this test uses, so that it can look at all the schemas.
func ownServer(t *testing.T) (url string, pool *pgxpool.Pool) {
	t.Helper()
	cluster, err := pgtest.Start()
	if errors.Is(err, pgtest.ErrNotInstalled) {
		pgtest.URL(t) // This fails the test if a server is required and there is none at all.
		t.Skip(err)
	}
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Stop()) })
	pool, err = pgxpool.New(t.Context(), cluster.URL)
	must(t, err)
	t.Cleanup(pool.Close)
	return cluster.URL, pool
}

func TestBenchOnPostgres(t *testing.T) {
	url, pool := ownServer(t)
	client, err := postgres.New(t.Context(), pool, postgres.Config{})
	must(t, err)
	defer client.Close()
	users, err := postgres.Open(t.Context(), client, "bench", codec.String(), leaseq.Config{})
	must(t, err)
	_, err = users.Send(t.Context(), "a user's")
	must(t, err)
	benchSchemas := func() (n int, err error) {
		err = pool.QueryRow(t.Context(), "SELECT count(*) FROM pg_namespace WHERE starts_with(nspname, $1)", benchSchemaPrefix).Scan(&n)
		return n, err
	}
	subtest := func(name string, test func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			test(t)
			if n, err := benchSchemas(); n > 0 || err != nil {
				t.Errorf("%d schemas are left: %v", n, err)
			}
			if stats, err := users.Counts(t.Context()); stats.Totals != (leaseq.Totals{Sent: 1}) {
				t.Errorf("the user's queue has seen %+v: %v", stats.Totals, err)
			}
		})
	}

	subtest("it handles every message", func(t *testing.T) {
		r := benchJSON(t.Context(), t, "--postgres", url, "--batch", "32", "--body-size", "70000", "--consumers", "2", "--failure-rate", "0.2", "--delay", "20ms")
		if r.Queue != "postgres" {
			t.Errorf("the queue is %q", r.Queue)
		}
	})

	subtest("it prints a result when interrupted", func(t *testing.T) {
		ctx, interrupt := context.WithCancel(t.Context())
		go func() {
			defer interrupt()
			for n, err := benchSchemas(); n == 0 && err == nil; n, err = benchSchemas() {
				time.Sleep(time.Millisecond)
			}
		}()
		if r := benchJSON(ctx, t, "--postgres", url, "--duration", "1h"); !r.Interrupted {
			t.Error("the run was not interrupted")
		}
	})

	_, err = pool.Exec(t.Context(), "CREATE ROLE guest LOGIN PASSWORD 'secret-right'")
	must(t, err)
	for password, wantText := range map[string]string{"secret-wrong": "authentication failed", "secret-right": "permission denied"} {
		subtest("it reports "+wantText+" without the password", func(t *testing.T) {
			server := pool.Config().ConnConfig
			url := fmt.Sprintf("postgres://guest:%s@%s:%d/postgres", password, server.Host, server.Port)
			var output strings.Builder
			status := run(t.Context(), []string{"bench", "--postgres", url}, streams{out: &output, err: &output})
			if text := output.String(); status != 1 || !strings.Contains(text, wantText) || strings.Contains(text, "secret") {
				t.Errorf("status %d: %s", status, text)
			}
		})
	}
}

func TestAMistakeInTheCommandLineShowsNoPassword(t *testing.T) {
	for _, c := range []struct {
		wantText string
		args     []string
	}{
		{"%40", []string{"--postgres", "postgres://me:a@secret@127.0.0.1/db"}},
		{"%2F", []string{"--postgres", "postgres://me:1/secret@127.0.0.1/db"}},
		{"valid connection string", []string{"--postgres", "postgres://me:secret%zz@127.0.0.1/db"}},
		{"valid connection string", []string{"--postgres", "host=127.0.0.1 password=a secret"}},
		{"missing.pem", []string{"--postgres", "host=127.0.0.1 password=secret sslmode=verify-full sslrootcert=missing.pem"}},
		{"unexpected argument", []string{"postgres://me:secret@127.0.0.1/db"}},
		{"unexpected argument", []string{"--postgres", "host=127.0.0.1", `password="secret"`}},
		{"-rate", []string{"--rate", "--postgres=postgres://me:secret@127.0.0.1/db"}},
	} {
		for _, command := range []string{"bench", "stats"} {
			if text := (operator{t, nil}).expect(2, append([]string{command}, c.args...), c.wantText); strings.Contains(text, "secret") {
				t.Errorf("%s %q: %s", command, c.args, text)
			}
		}
	}
}

func TestSpecialCharactersInAPasswordAreAcceptedWhereTheyAreValid(t *testing.T) {
	for _, url := range []string{"postgres://me:a%3A%2F%2Fb%40c%40@127.0.0.1/db", "host=127.0.0.1 password=a://b@c@"} {
		if cfg, err := parsePostgresURL(url); err != nil || cfg.ConnConfig.Password != "a://b@c@" {
			t.Errorf("%s: the password was not parsed: %v", url, err)
		}
	}
}

func TestTheSchemaCommandPrintsWhatManualMigrationNeeds(t *testing.T) {
	pool, name := pgtest.Pool(t), pgtest.Schema(t)
	var sql strings.Builder
	if status := run(t.Context(), []string{"schema", "--schema", name}, streams{out: &sql, err: io.Discard}); status != 0 {
		t.Fatalf("the status is %d", status)
	}
	_, err := pool.Exec(t.Context(), sql.String())
	must(t, err)
	client, err := postgres.New(t.Context(), pool, postgres.Config{Schema: name, ManualMigration: true})
	must(t, err)
	must(t, client.Close())
	expectExit(t, 2, "1 to 63 bytes", "schema", "--schema", strings.Repeat("x", 64))
}
