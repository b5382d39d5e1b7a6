package mnsserver

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
)

// A Server answers the MNS queue API. It is safe for concurrent use.
type Server struct {
	cfg       Config // its Keys have those of the users too
	users     map[string]*user
	registry  *registry
	longPolls atomic.Int64 // receives that are waiting now
	budget    budget
	stored    storedMeter
}

// New returns a Server with the queues that cfg.Store lists, all open.
func New(cfg Config) (*Server, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	cfg = cfg.withDefaults()
	users, err := readUsers(cfg.Users, cfg.account(), cfg.Keys)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", leaseq.ErrInvalidArgument, err)
	}
	r, err := openRegistry(cfg)
	if err != nil {
		return nil, err
	}
	s := &Server{cfg: cfg, users: users, registry: r, budget: budget{byQueue: map[string]int{}}}
	s.stored.bound.Store(r.memoryUse())
	return s, nil
}

// CreateQueue creates a queue and returns it, as [Server.Queue] would. If the queue already
// exists with the same attributes, it returns that queue.
//
// The error wraps [leaseq.ErrInvalidArgument] if the queue exists with other attributes, if the
// name or an attribute is invalid, or if there are already [Config.MaxQueues] queues.
func (s *Server) CreateQueue(name string, a Attributes) (*leaseq.Queue[string], error) {
	h, _, err := s.registry.create(name, a.withDefaults())
	if err != nil {
		return nil, toSentinel(err)
	}
	return h.queue, nil
}

// Queue returns the queue that HTTP clients know by that name, or an error that
// wraps [leaseq.ErrQueueNotFound].
//
// The Server owns the queue and closes it. You may call Reconfigure for settings that
// [Attributes] does not cover, such as MaxDequeueCount. Start from the queue's own Config, and
// note that the Store does not save such changes.
func (s *Server) Queue(name string) (*leaseq.Queue[string], error) {
	h, err := s.registry.get(name)
	if err != nil {
		return nil, toSentinel(err)
	}
	return h.queue, nil
}

// DeleteQueue closes a queue and removes it with its messages. It returns nil if the queue does
// not exist.
func (s *Server) DeleteQueue(name string) error {
	return toSentinel(s.registry.remove(name))
}

// Close closes every queue, which ends the long polls. Later requests get
// InternalError. Close is idempotent.
func (s *Server) Close() error { return s.registry.close() }

// toSentinel converts an MNS error to the leaseq sentinel error that a Go caller expects.
func toSentinel(err error) error {
	var mnsErr *mns.Error
	switch {
	case !errors.As(err, &mnsErr):
		return err
	case mnsErr.Code == mns.QueueNotExist:
		return fmt.Errorf("%w: %s", leaseq.ErrQueueNotFound, mnsErr.Message)
	case mnsErr.Code == mns.InternalError:
		return fmt.Errorf("%w: %s", ErrUnavailable, mnsErr.Message)
	default:
		return fmt.Errorf("%w: %s", leaseq.ErrInvalidArgument, mnsErr.Message)
	}
}
