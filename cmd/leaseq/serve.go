package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"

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

	Config       string `placeholder:"FILE" help:"Read RAM users, FIFO and dead-letter queues, and the hosts for pushes from this JSON file."`
	TLSCert      string `name:"tls-cert" placeholder:"FILE" and:"tls" help:"Serve HTTPS with this PEM certificate."`
	TLSKey       string `name:"tls-key" placeholder:"FILE" and:"tls" help:"The certificate's PEM key."`
	MaxStored    int64  `placeholder:"MIB" default:"1024" help:"Refuse sends while the messages take this many MiB of memory. Default: ${default}."`
	MaxLongPolls int    `placeholder:"N" default:"4000" help:"Let this many receives wait at once, and take 1,000 connections more. Default: ${default}."`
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
	if c.MaxLongPolls < 1 {
		return fmt.Errorf("--max-long-polls is %d; it must be at least 1", c.MaxLongPolls)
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

	dashboard, err := admin.New(admin.Config{Authorize: authorizeByKey(&cfg)})
	if err != nil {
		return err
	}
	store := &watchedStore{TopicStore: mnsserver.MemoryStore, dashboard: dashboard, logger: slog.New(slog.NewTextHandler(std.err, nil))}
	if c.Data != "" {
		dir, openErr := openDataDir(ctx, c.Data, store.logger)
		if openErr != nil {
			return openErr
		}
		defer func() { err = errors.Join(err, dir.Close()) }()
		store.TopicStore = dir
	}
	listener, err := net.ListenTCP("tcp", addr)
	if err != nil {
		return err
	}
	defer listener.Close()
	url := "http://" + listener.Addr().String()
	if cfg.TLS != nil {
		url = "https://" + listener.Addr().String()
	}
	if addr.Port == 0 && addr.IP.IsLoopback() { // the port by which a subscriber once came is of no use now
		cfg.URL = cmp.Or(cfg.URL, url)
	}
	cfg.Store, cfg.Logger = store, store.logger
	server, err := mnsserver.New(cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	if os.Getenv("GOMEMLIMIT") == "" {
		go limitGarbage(ctx, server.MemoryUse)
	}
	if err := createMissingQueues(server, c.Queue); err != nil {
		return err
	}

	fmt.Fprintf(std.out, "listening on %s\n", url)
	store.logger.Info("the dashboard is ready", "url", url+"/admin/")
	return server.ServeHandler(ctx, listener, withDashboard(server, dashboard))
}

func (c *serveCommand) serverConfig() (cfg mnsserver.Config, err error) {
	if cfg, err = readConfigFile(c.Config); err == nil {
		cfg.Keys, err = keysFromEnvironment()
	}
	cfg.Unsigned, cfg.MaxStoredBytes, cfg.MaxLongPolls = len(cfg.Keys)+len(cfg.Users) == 0, c.MaxStored<<20, c.MaxLongPolls
	if err != nil || c.TLSCert == "" {
		return cfg, err
	}
	certificate, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
	if err != nil {
		return cfg, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	cfg.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	return cfg, nil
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
