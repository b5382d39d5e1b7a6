package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
	"github.com/leaseq/leaseq/mnsserver"
)

const (
	keyIDVariable     = "LEASEQ_ACCESS_KEY_ID"
	keySecretVariable = "LEASEQ_ACCESS_KEY_SECRET"
)

const serveIntro = `Usage: leaseq serve [--addr HOST:PORT] [--data DIR] [--queue NAME]...

Serves queues over the API of Alibaba Cloud MNS, until SIGINT or SIGTERM. When
the server is ready it prints "listening on URL". Use that URL as an SDK's endpoint.

Environment:
  ` + keyIDVariable + `, ` + keySecretVariable + `
      The access key that every request must be signed with. If neither is set,
      the server checks no signatures, and --addr must be a loopback address.

Example:
  leaseq serve --queue jobs &
  curl -d '<Message><MessageBody>hi</MessageBody></Message>' localhost:8910/queues/jobs/messages
  curl localhost:8910/queues/jobs/messages
`

type serveOptions struct {
	addr    string
	dataDir string
	queues  []string
}

func parseServeOptions(args []string, stdout io.Writer) (o serveOptions, err error) {
	flags := flag.NewFlagSet("serve", flag.ContinueOnError)
	flags.StringVar(&o.addr, "addr", "127.0.0.1:8910", "listen on `HOST:PORT`; port 0 picks a free one")
	flags.Func("data", "keep queues and messages in `DIR`, across restarts and crashes (default: in memory only)", func(dir string) error {
		if o.dataDir = dir; dir == "" { // an unset shell variable must not mean "in memory"
			return errors.New("it must name a directory")
		}
		return nil
	})
	flags.Func("queue", "create the queue `NAME` unless it exists; may be repeated", func(name string) error {
		o.queues = append(o.queues, name)
		return mns.CheckQueueName(name)
	})
	err = parseFlags(flags, args, serveIntro, stdout)
	return o, err
}

func serve(ctx context.Context, args []string, stdout, stderr io.Writer) (err error) {
	options, err := parseServeOptions(args, stdout)
	if err != nil {
		return err
	}
	keys, err := keysFromEnvironment()
	if err != nil {
		return err
	}
	addr, err := net.ResolveTCPAddr("tcp", options.addr)
	if err != nil {
		return usageError{fmt.Errorf("--addr must be HOST:PORT: %w", err)}
	}
	if keys == nil && !addr.IP.IsLoopback() {
		return fmt.Errorf("%q is not a loopback address; to serve on it, set %s and %s", options.addr, keyIDVariable, keySecretVariable)
	}

	cfg := mnsserver.Config{Keys: keys, Unsigned: keys == nil, Logger: slog.New(slog.NewTextHandler(stderr, nil))}
	if options.dataDir != "" {
		dir, openErr := openDataDir(ctx, options.dataDir, cfg.Logger)
		if openErr != nil {
			return openErr
		}
		defer func() { err = errors.Join(err, dir.Close()) }()
		cfg.Store = dir
	}
	server, err := mnsserver.New(cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	if err := createMissingQueues(server, options.queues); err != nil {
		return err
	}

	listener, err := net.ListenTCP("tcp", addr)
	if err != nil {
		return err
	}
	fmt.Fprintf(stdout, "listening on http://%s\n", listener.Addr())
	return server.Serve(ctx, listener)
}

// keysFromEnvironment returns the access key as a map from its ID to its secret, or nil if no
// key is set.
func keysFromEnvironment() (map[string]string, error) {
	switch id, secret := os.Getenv(keyIDVariable), os.Getenv(keySecretVariable); {
	case id == "" && secret == "":
		return nil, nil
	case id == "" || secret == "":
		return nil, fmt.Errorf("set both %s and %s, or neither", keyIDVariable, keySecretVariable)
	default:
		return map[string]string{id: secret}, nil
	}
}

// createMissingQueues creates each named queue that does not exist yet. A queue that does exist
// keeps its attributes.
func createMissingQueues(server *mnsserver.Server, names []string) error {
	for _, name := range names {
		_, err := server.Queue(name)
		if errors.Is(err, leaseq.ErrQueueNotFound) {
			_, err = server.CreateQueue(name, mnsserver.Attributes{})
		}
		if err != nil && !errors.Is(err, mnsserver.ErrUnavailable) {
			return fmt.Errorf("--queue %s: %w", name, err)
		}
	}
	return nil
}
