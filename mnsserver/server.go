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
	cfg       Config
	registry  *registry
	longPolls atomic.Int64 // receives that are waiting now
}

// New returns a Server with the queues that cfg.Store lists, all open.
func New(cfg Config) (*Server, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	cfg = cfg.withDefaults()
	r, err := openRegistry(cfg)
	if err != nil {
		return nil, err
	}
	return &Server{cfg: cfg, registry: r}, nil
}

// CreateQueue creates a queue and returns it, as [Server.Queue] would. If the
// queue exists with the same attributes, it returns that one. Other attributes,
// an invalid name or attribute, and one queue too many give an error that wraps
// [leaseq.ErrInvalidArgument].
func (s *Server) CreateQueue(name string, a Attributes) (*leaseq.Queue[string], error) {
	h, _, err := s.registry.create(name, a.withDefaults())
	if err != nil {
		return nil, goError(err)
	}
	return h.queue, nil
}

// Queue returns the queue that HTTP clients know by that name, or an error that
// wraps [leaseq.ErrQueueNotFound].
//
// The Server owns the queue and closes it. Use Reconfigure only for what
// [Attributes] does not cover, such as MaxDequeueCount, starting from the
// queue's own Config; the Store does not keep such changes.
func (s *Server) Queue(name string) (*leaseq.Queue[string], error) {
	h, err := s.registry.get(name)
	if err != nil {
		return nil, goError(err)
	}
	return h.queue, nil
}

// DeleteQueue closes a queue and removes it with its messages. A queue that
// does not exist is no error.
func (s *Server) DeleteQueue(name string) error {
	return goError(s.registry.remove(name))
}

// Close closes every queue, which ends the long polls. Later requests get
// InternalError. Close is idempotent.
func (s *Server) Close() error { return s.registry.close() }

// goError gives an MNS error the sentinel that a Go caller expects.
func goError(err error) error {
	var refusal *mns.Error
	switch {
	case !errors.As(err, &refusal):
		return err
	case refusal.Code == mns.QueueNotExist:
		return fmt.Errorf("%w: %s", leaseq.ErrQueueNotFound, refusal.Message)
	default:
		return fmt.Errorf("%w: %s", leaseq.ErrInvalidArgument, refusal.Message)
	}
}
