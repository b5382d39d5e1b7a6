package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/admin"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/durable"
	"github.com/leaseq/leaseq/postgres"
)

// A target is the flags that say where the queues are. Every target is reached through the JSON
// API of package admin: a file or a database gets a handler in this process.
type target struct {
	URL      string   `placeholder:"URL" xor:"target" group:"Where the queue is" help:"A running program: the URL of its dashboard, or of leaseq serve."`
	File     string   `placeholder:"FILE" xor:"target" group:"Where the queue is" help:"A queue file that no program has open."`
	Postgres string   `placeholder:"URL" xor:"target" group:"Where the queue is" help:"A PostgreSQL database."`
	Schema   string   `placeholder:"NAME" group:"Where the queue is" help:"The schema, for --postgres. Default: leaseq."`
	Header   []string `placeholder:"'NAME: VALUE'" sep:"none" group:"Where the queue is" help:"A header for --url, such as a token. May be repeated."`
	Queue    string   `short:"q" placeholder:"NAME" group:"Where the queue is" help:"The queue. It may be left out if there is only one."`
	JSON     bool     `help:"Print JSON."`
}

// An access says whether a command may change the queue.
type access bool

const (
	looking  access = false
	changing access = true
)

// with connects to the target, and calls use.
func (t *target) with(ctx context.Context, std streams, a access, use func(*apiClient) error) (err error) {
	switch {
	case t.URL == "" && t.File == "" && t.Postgres == "":
		return usageError{errors.New("say where the queue is, with --url, --file or --postgres")}
	case t.Schema != "" && t.Postgres == "":
		return usageError{errors.New("--schema goes with --postgres")}
	case t.Queue != "" && t.File != "":
		return usageError{errors.New("a file has only one queue, so leave out --queue")}
	case strings.Contains(t.File, "://"): // an error about the file would show any password
		return usageError{errors.New("--file takes a path; for a URL, use --url or --postgres")}
	case t.Header != nil && t.URL == "":
		return usageError{errors.New("--header goes with --url")}
	case t.URL != "":
		client, err := newRemoteClient(t.URL, t.Header, t.Queue)
		if err != nil {
			return err
		}
		defer client.http.CloseIdleConnections()
		return use(client)
	}
	h, err := admin.New(admin.Config{Authorize: func(*http.Request) error { return nil }, ReadOnly: a == looking})
	if err != nil {
		return err
	}
	useLocal := func() error { return use(newLocalClient(h, t.Queue)) }
	if t.Postgres != "" {
		return t.withPostgres(ctx, h, useLocal)
	}
	stop := newProgressLine(std.err).showWhile("reading the file")
	q, err := openFile(t.File, a)
	if stop(); err != nil {
		return err
	}
	admin.Add(h, filepath.Base(t.File), q)
	return errors.Join(useLocal(), q.Close())
}

func openFile(path string, a access) (*leaseq.Queue[[]byte], error) {
	open := durable.Inspect[[]byte]
	if a == changing {
		open = durable.OpenExisting[[]byte]
	}
	q, err := open(path, codec.Bytes())
	if errors.Is(err, durable.ErrLocked) {
		err = fmt.Errorf("%w; for a program that is running, use --url", err)
	}
	return q, err
}

// withPostgres creates neither a schema nor a queue, and leaves the stored settings as they are.
func (t *target) withPostgres(ctx context.Context, h *admin.Handler, use func() error) error {
	pool, err := connectPostgres(ctx, t.Postgres)
	if err != nil {
		return err
	}
	defer pool.Close()
	client, err := postgres.New(ctx, pool, postgres.Config{Schema: t.Schema, ManualMigration: true, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer client.Close()
	names, err := client.Queues(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		if t.Queue != "" && name != t.Queue {
			continue
		}
		q, err := postgres.Open(ctx, client, name, codec.Bytes(), leaseq.Config{})
		if err != nil {
			return err
		}
		admin.Add(h, name, q)
	}
	return use()
}
