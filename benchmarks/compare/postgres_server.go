package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/jackc/pgx/v5"

	"github.com/leaseq/leaseq/internal/pgtest"
)

const serverVariable = "LEASEQ_POSTGRES_URL"

// A postgresServer is the server that all the peers of a comparison share.
type postgresServer struct {
	url, version string
	stop         func() error
}

// findServer returns the server that the environment names, or starts a throwaway one.
func findServer(ctx context.Context) (*postgresServer, error) {
	s := &postgresServer{url: os.Getenv(serverVariable), stop: func() error { return nil }}
	if s.url == "" {
		cluster, err := pgtest.Start()
		if err != nil {
			return nil, fmt.Errorf("%w; to use a server of your own, set %s", err, serverVariable)
		}
		s.url, s.stop = cluster.URL, cluster.Stop
	}
	conn, err := pgx.Connect(ctx, s.url)
	if err != nil {
		return nil, errors.Join(err, s.stop())
	}
	defer conn.Close(ctx)
	s.version = conn.PgConn().ParameterStatus("server_version")
	return s, nil
}
