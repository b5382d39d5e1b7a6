package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/postgres"
)

// benchSchemaPrefix starts the name of every schema that bench makes. The name needs no quoting.
const benchSchemaPrefix = "leaseq_bench_"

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
