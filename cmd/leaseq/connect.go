package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
)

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

func connectPostgres(ctx context.Context, url string) (*pgxpool.Pool, error) {
	cfg, err := parsePostgresURL(url)
	if err != nil {
		return nil, usageError{err}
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
