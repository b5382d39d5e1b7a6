package mnsserver

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/push"
)

// A Server answers the MNS API. It is safe for concurrent use.
type Server struct {
	cfg       Config // its Keys have those of the users too
	users     map[string]*user
	pushHosts push.Hosts
	registry  *registry
	topics    *topicSet
	courier   *courier
	account   atomic.Pointer[account]
	longPolls atomic.Int64 // receives that are waiting now
	budget    budget
	stored    storedMeter
}

// New returns a Server with the queues and topics that cfg.Store has, all open. It delivers to their subscriptions until it is closed.
func New(cfg Config) (*Server, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	cfg = cfg.withDefaults()
	users, errUsers := readUsers(cfg.Users, cfg.account(), cfg.Keys)
	declared, errQueues := readDeclared(cfg.Queues)
	pushHosts, errHosts := push.ParseHosts(cfg.AllowPush)
	if errHosts != nil {
		errHosts = fmt.Errorf("AllowPush: %w", errHosts)
	}
	if err := cmp.Or(errUsers, errQueues, errHosts); err != nil {
		return nil, fmt.Errorf("%w: %w", leaseq.ErrInvalidArgument, err)
	}
	queues, backlogs, records, err := readStore(cfg.Store)
	if err != nil {
		return nil, err
	}
	s := &Server{cfg: cfg, users: users, pushHosts: pushHosts, budget: budget{byQueue: map[string]int{}}}
	s.registry = openRegistry(cfg, declared, queues)
	if err := s.registry.createDeclared(); err != nil {
		return nil, errors.Join(err, s.registry.close())
	}
	s.courier = newCourier(s.registry, &s.budget, pushHosts)
	s.topics = openTopics(s.registry, s.courier, records, backlogs)
	s.loadAccount(records)
	s.stored.bound.Store(s.MemoryUse())
	return s, nil
}

func readStore(store Store) (queues, backlogs []QueueInfo, records map[string][]byte, _ error) {
	infos, err := store.List()
	topicStore, keepsTopics := store.(TopicStore)
	if err != nil || !keepsTopics {
		return infos, nil, nil, err
	}
	for _, info := range infos {
		if strings.Contains(info.Name, "/") {
			backlogs = append(backlogs, info)
		} else {
			queues = append(queues, info)
		}
	}
	records, err = topicStore.Records()
	return queues, backlogs, records, err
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
// InternalError. It gives deliveries to subscriptions a second to finish. Close is idempotent.
func (s *Server) Close() error { return errors.Join(s.topics.close(), s.registry.close()) }
