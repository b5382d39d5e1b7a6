package leaseqtest

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"testing"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/push"
	"github.com/leaseq/leaseq/mnsserver"
)

// A Server is an MNS endpoint on loopback that lasts as long as a test.
type Server struct {
	// URL is the endpoint to give an SDK, of the form http://127.0.0.1:PORT.
	URL string

	// AccessKeyID and AccessKeySecret are a key that the server accepts. Neither
	// is empty, even if it checks no signatures, since SDKs insist on a key.
	AccessKeyID, AccessKeySecret string

	// Clock is the clock of every queue. It moves only when the test moves it.
	Clock *clock.Mock

	t      testing.TB
	server *mnsserver.Server
}

// NewServer starts a Server that checks signatures against a random key, and
// has the named queues with the service's default attributes. It listens on a
// real socket, so it cannot be used inside a synctest bubble.
func NewServer(t testing.TB, queues ...string) *Server {
	t.Helper()
	return NewServerWith(t, mnsserver.Config{}, queues...)
}

// NewServerWith is [NewServer] with a configuration. Use it to set your own keys, to turn
// signature checks off (Unsigned), or to lower the limits. cfg.Clock must be nil or a mock.
// The default Logger writes to the test's output, and the default AllowPush is loopback.
func NewServerWith(t testing.TB, cfg mnsserver.Config, queues ...string) *Server {
	t.Helper()
	s := &Server{AccessKeyID: "leaseqtest", AccessKeySecret: rand.Text(), t: t}
	if len(cfg.Keys) > 0 {
		s.AccessKeyID = slices.Min(slices.Collect(maps.Keys(cfg.Keys)))
		s.AccessKeySecret = cfg.Keys[s.AccessKeyID]
	} else if !cfg.Unsigned {
		cfg.Keys = map[string]string{s.AccessKeyID: s.AccessKeySecret}
	}
	if cfg.Clock == nil {
		cfg.Clock = clock.NewMock()
	}
	if s.Clock, _ = cfg.Clock.(*clock.Mock); s.Clock == nil {
		t.Fatalf("leaseqtest.NewServerWith: Config.Clock is a %T, want nil or a *clock.Mock", cfg.Clock)
	}
	if cfg.AllowPush == nil {
		cfg.AllowPush = push.Loopback
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}

	var err error
	if s.server, err = mnsserver.New(cfg); err != nil {
		t.Fatalf("leaseqtest.NewServer: %v", err)
	}
	s.listen()
	for _, name := range queues {
		s.CreateQueue(name, mnsserver.Attributes{})
	}
	return s
}

func (s *Server) listen() {
	s.t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		s.t.Fatalf("leaseqtest.NewServer: %v", errors.Join(err, s.server.Close()))
	}
	s.URL = "http://" + l.Addr().String()

	// t.Context would end too soon: the clean-ups that run after it may still use the server.
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- s.server.Serve(ctx, l) }()
	s.t.Cleanup(func() {
		stop()
		if err := errors.Join(<-served, s.server.Close()); err != nil {
			s.t.Errorf("leaseqtest.Server: %v", err)
		}
	})
}

// CreateQueue creates a queue and returns it, or fails the test.
func (s *Server) CreateQueue(name string, a mnsserver.Attributes) *leaseq.Queue[string] {
	s.t.Helper()
	q, err := s.server.CreateQueue(name, a)
	if err != nil {
		s.t.Fatalf("leaseqtest.Server.CreateQueue: %v", err)
	}
	return q
}

// Queue returns the named queue, whether Go or an SDK created it, or fails the
// test. See [mnsserver.Server.Queue] for what may be done with it.
func (s *Server) Queue(name string) *leaseq.Queue[string] {
	s.t.Helper()
	q, err := s.server.Queue(name)
	if err != nil {
		s.t.Fatalf("leaseqtest.Server.Queue: %v", err)
	}
	return q
}
