package mnsserver

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"strings"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
	"github.com/leaseq/leaseq/internal/push"
	"github.com/leaseq/leaseq/internal/ram"
)

// Config configures a Server. It needs Keys or Users, or else Unsigned.
type Config struct {
	// Keys maps each access key ID to its secret. Every key has full access.
	// Default: none.
	Keys map[string]string

	// Users are keys whose access is limited by RAM policies. Default: none.
	Users []User

	// Region and Account are the server's in the names of resources, as in acs:mns:REGION:ACCOUNT:/queues.
	// Default: none, and a policy must have * in their place.
	Region, Account string

	// Unsigned serves requests with any signature or none. Use it only where
	// everyone who can connect is trusted. Default: false.
	Unsigned bool

	// Queues are created unless they exist, and may be FIFO queues or have dead-letter queues. Default: none.
	Queues []QueueConfig

	// AllowPush has the IP addresses, the networks such as 10.0.0.0/8, and the host names to which topics
	// may push over HTTP. Default: none, or loopback if the Server is Unsigned.
	AllowPush []string

	// URL is where the receivers of pushes can reach the Server, to get the certificate
	// for their signatures. Default: the scheme and host of each subscription's Subscribe request.
	URL string

	// TLS makes [Server.Serve] speak HTTP/1.1 over TLS, so leave its NextProtos empty. Default: plain HTTP.
	TLS *tls.Config

	// Store opens the queues and keeps them across restarts. Default: the queues are in memory,
	// and are lost when the Server is closed.
	Store Store

	// Clock is the clock of every queue. The date of a signed request is always checked against
	// real time. Default: real time.
	Clock clock.Clock

	// MaxQueues is how many queues may exist. Creating another fails with QueueNumExceededLimit.
	// There may be as many topics, and as many subscriptions in all.
	// Default: 1,000, as on the service.
	MaxQueues int

	// MaxLongPolls is how many receives may wait at once, over all queues. Beyond that, a
	// receive on an empty queue gets MessageNotExist without waiting.
	// [Server.Serve] takes 1,000 connections more than this. Default: 4,000.
	MaxLongPolls int

	// MaxStoredBytes is the most memory that the messages of all queues may take; see [leaseq.Queue.MemoryUse].
	// Beyond that, a send over HTTP gets TooManyRequests. Default: 1 GiB.
	MaxStoredBytes int64

	// Logger records the server's own failures, and messages that XML cannot carry. Default:
	// slog.Default().
	Logger *slog.Logger
}

const (
	defaultMaxStoredBytes = 1 << 30
	defaultMaxLongPolls   = 4000 // keeps the memory of connections, requests and replies under 256 MiB
)

var serverURL = regexp.MustCompile(`^https?://[^/\s]\S*$`)

func (c Config) check() error {
	var problem string
	switch {
	case len(c.Keys)+len(c.Users) == 0 && !c.Unsigned:
		problem = "set Keys or Users, or set Unsigned to serve without checking signatures"
	case len(c.Keys)+len(c.Users) > 0 && c.Unsigned:
		problem = "Keys or Users, and Unsigned, are both set; set one"
	case c.URL != "" && !serverURL.MatchString(c.URL):
		problem = "URL must be http:// or https://, and a host"
	case !isPlainName(c.Region) || !isPlainName(c.Account):
		problem = "Region and Account may have only letters, digits and hyphens"
	case c.MaxStoredBytes < 0:
		problem = fmt.Sprintf("MaxStoredBytes is %d; it must not be negative", c.MaxStoredBytes)
	case c.MaxQueues < 0 || c.MaxLongPolls < 0:
		problem = fmt.Sprintf("MaxQueues is %d and MaxLongPolls is %d; neither may be negative", c.MaxQueues, c.MaxLongPolls)
	}
	for id, secret := range c.Keys {
		if id == "" || secret == "" {
			problem = "Keys has an empty ID or secret"
		}
	}
	if problem != "" {
		return fmt.Errorf("%w: mnsserver.Config: %s", leaseq.ErrInvalidArgument, problem)
	}
	return nil
}

func (c Config) withDefaults() Config {
	c.Keys = maps.Collect(maps.All(c.Keys)) // a copy that is never nil
	c.MaxQueues = cmp.Or(c.MaxQueues, mns.MaxQueues)
	c.MaxLongPolls = cmp.Or(c.MaxLongPolls, defaultMaxLongPolls)
	c.MaxStoredBytes = cmp.Or(c.MaxStoredBytes, defaultMaxStoredBytes)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.URL = strings.TrimSuffix(c.URL, "/")
	if c.AllowPush == nil && c.Unsigned {
		c.AllowPush = push.Loopback
	}
	if c.Store == nil {
		c.Store = MemoryStore
	}
	return c
}

func (c Config) account() ram.Account { return ram.Account{Region: c.Region, ID: c.Account} }

// owner returns the account's ID for replies and notifications, where some SDKs fail on an empty one.
func (c Config) owner() string { return cmp.Or(c.Account, "1000000000000000") }

func isPlainName(name string) bool { return name == "" || mns.CheckQueueName(name) == nil }
