package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime/debug"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/admin"
	"github.com/leaseq/leaseq/internal/mns"
	"github.com/leaseq/leaseq/mnsserver"
)

const (
	keyIDVariable     = "LEASEQ_ACCESS_KEY_ID"
	keySecretVariable = "LEASEQ_ACCESS_KEY_SECRET"
)

type serveCommand struct {
	Addr  string   `placeholder:"HOST:PORT" default:"127.0.0.1:8910" help:"Listen here; port 0 picks a free one. Default: ${default}."`
	Data  string   `placeholder:"DIR" help:"Keep queues and messages here, across restarts and crashes. Default: in memory only."`
	Queue []string `placeholder:"NAME" sep:"none" help:"Create this queue unless it exists. May be repeated."`

	Config    string `placeholder:"FILE" help:"Read RAM users and their policies from this JSON file."`
	TLSCert   string `name:"tls-cert" placeholder:"FILE" and:"tls" help:"Serve HTTPS with this PEM certificate."`
	TLSKey    string `name:"tls-key" placeholder:"FILE" and:"tls" help:"The certificate's PEM key."`
	MaxStored int64  `placeholder:"MIB" default:"1024" help:"Refuse sends while the messages take this many MiB of memory. Default: ${default}."`
}

func (*serveCommand) Help() string {
	return `It speaks the API of Alibaba Cloud MNS, until SIGINT or SIGTERM. When it is ready it prints "listening on URL".
Use that URL as an SDK's endpoint. The dashboard is at /admin/, beside /metrics and /healthz.

` + keyIDVariable + ` and ` + keySecretVariable + ` are the access key that every request must be signed with. A browser
signs in with them. If neither is set and --config has no users, the server checks no signatures, and --addr must be a loopback address.

Example:

    leaseq serve --queue jobs &
    curl -d '<Message><MessageBody>hi</MessageBody></Message>' localhost:8910/queues/jobs/messages
    curl localhost:8910/queues/jobs/messages`
}

func (c *serveCommand) Validate() error {
	if c.MaxStored < 1 || c.MaxStored > 1<<30 {
		return fmt.Errorf("--max-stored is %d; it must be from 1 to %d MiB", c.MaxStored, 1<<30)
	}
	for _, name := range c.Queue {
		if err := mns.CheckQueueName(name); err != nil {
			return fmt.Errorf("--queue: %w", err)
		}
	}
	return nil
}

func (c *serveCommand) Run(ctx context.Context, std streams) (err error) {
	cfg, err := c.serverConfig()
	if err != nil {
		return err
	}
	addr, err := net.ResolveTCPAddr("tcp", c.Addr)
	if err != nil {
		return usageError{fmt.Errorf("--addr must be HOST:PORT: %w", err)}
	}
	if cfg.Unsigned && !addr.IP.IsLoopback() {
		return fmt.Errorf("%q is not a loopback address; to serve on it, set %s and %s", c.Addr, keyIDVariable, keySecretVariable)
	}
	scheme, secure, err := c.transport()
	if err != nil {
		return err
	}

	dashboard, err := admin.New(admin.Config{Authorize: authorizeByKey(&cfg)})
	if err != nil {
		return err
	}
	store := &watchedStore{Store: mnsserver.MemoryStore, dashboard: dashboard, logger: slog.New(slog.NewTextHandler(std.err, nil))}
	if c.Data != "" {
		dir, openErr := openDataDir(ctx, c.Data, store.logger)
		if openErr != nil {
			return openErr
		}
		defer func() { err = errors.Join(err, dir.Close()) }()
		store.Store = dir
	}
	if os.Getenv("GOMEMLIMIT") == "" { // or garbage could take as much again as the messages; an eighth is the allocator's rounding
		defer debug.SetMemoryLimit(debug.SetMemoryLimit((c.MaxStored + c.MaxStored/8 + 256) << 20))
	}
	cfg.Store, cfg.Logger = store, store.logger
	server, err := mnsserver.New(cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	if err := createMissingQueues(server, c.Queue); err != nil {
		return err
	}

	listener, err := net.ListenTCP("tcp", addr)
	if err != nil {
		return err
	}
	fmt.Fprintf(std.out, "listening on %s://%s\n", scheme, listener.Addr())
	store.logger.Info("the dashboard is ready", "url", fmt.Sprintf("%s://%s/admin/", scheme, listener.Addr()))
	return server.ServeHandler(ctx, secure(listener), withDashboard(server, dashboard))
}

func (c *serveCommand) serverConfig() (cfg mnsserver.Config, err error) {
	if cfg, err = readConfigFile(c.Config); err == nil {
		cfg.Keys, err = keysFromEnvironment()
	}
	cfg.Unsigned, cfg.MaxStoredBytes = len(cfg.Keys)+len(cfg.Users) == 0, c.MaxStored<<20
	return cfg, err
}

// transport returns the server's scheme, and what to wrap its listener in.
func (c *serveCommand) transport() (scheme string, wrap func(net.Listener) net.Listener, err error) {
	if c.TLSCert == "" {
		return "http", func(l net.Listener) net.Listener { return l }, nil
	}
	certificate, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
	if err != nil {
		return "", nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return "https", func(l net.Listener) net.Listener {
		return tls.NewListener(l, &tls.Config{Certificates: []tls.Certificate{certificate}})
	}, nil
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
