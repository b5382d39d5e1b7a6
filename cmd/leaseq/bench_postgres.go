package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/postgres"
)

// benchSchemaPrefix starts the name of every schema that bench makes. The name needs no quoting.
const benchSchemaPrefix = "leaseq_bench_"

// parsePostgresURL returns errors that quote no part of url. Those of pgx can show a password
// that is not where it expects one.
func parsePostgresURL(url string) (*pgxpool.Config, error) {
	if hasStrayAt(url) {
		return nil, errors.New("--postgres has an @ that does not end the user and password; write @ as %40 and / as %2F in a value")
	}
	cfg, err := pgxpool.ParseConfig(url)
	var unreadable *fs.PathError
	switch {
	case errors.As(err, &unreadable): // such as a certificate
		return nil, fmt.Errorf("--postgres: %w", unreadable)
	case err != nil:
		return nil, errors.New("--postgres must be a valid connection string, such as postgres://USER@HOST:5432/DATABASE?sslmode=require")
	}
	cfg.ConnConfig.ConnectTimeout = cmp.Or(cfg.ConnConfig.ConnectTimeout, serverTimeout)
	return cfg, nil
}

// hasStrayAt reports whether a URL's password may have an unescaped @ or /. The rest of the
// password would be taken for the host or the database, which errors name.
func hasStrayAt(url string) bool {
	scheme, rest, _ := strings.Cut(url, "://")
	end := strings.IndexAny(rest, "@/")
	return !strings.Contains(scheme, "=") && strings.Contains(rest[end+1:], "@")
}

func openPostgresTarget(ctx context.Context, url string, cfg leaseq.Config) (benchTarget, error) {
	pool, err := connectPostgres(ctx, url)
	if err != nil {
		return benchTarget{}, err
	}
	schema := benchSchemaPrefix + strings.ToLower(rand.Text()) // 128 random bits, so no existing schema has this name
	dropSchema := func() error {
		defer pool.Close()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), serverTimeout)
		defer cancel()
		if _, err := pool.Exec(ctx, "DROP SCHEMA IF EXISTS "+schema+" CASCADE"); err != nil {
			return fmt.Errorf("schema %s may be left in the database: %w", schema, err)
		}
		return nil
	}

	// If Ctrl-C could interrupt the schema's creation, that might commit after the drop.
	creating, cancel := context.WithTimeout(context.WithoutCancel(ctx), serverTimeout)
	defer cancel()
	client, err := postgres.New(creating, pool, postgres.Config{Schema: schema})
	if err != nil {
		return benchTarget{}, errors.Join(err, dropSchema())
	}
	remove := func() error { return errors.Join(client.Close(), dropSchema()) }
	q, err := postgres.Open(creating, client, "bench", codec.String(), cfg)
	if err != nil {
		return benchTarget{}, errors.Join(err, remove())
	}
	return benchTarget{"postgres", q, remove}, nil
}

func connectPostgres(ctx context.Context, url string) (*pgxpool.Pool, error) {
	cfg, err := parsePostgresURL(url)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		return nil, err
	}
	if err := pool.Ping(ctx); err != nil {
		pool.Close()
		return nil, err
	}
	return pool, nil
}
