package mnsserver

import (
	"context"
	"errors"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
)

// A backlog is the queue of what one subscription has yet to get. Each has its own worker, so a slow endpoint holds up no other.
type backlog struct {
	queue      *leaseq.Queue[string] // nil if it is unavailable
	stopWorker context.CancelFunc
}

// backlogName has a slash, and so is no queue's name.
func backlogName(topic, subscription string) string { return topic + "/" + subscription }

const (
	backlogLease    = 10 * time.Second // how long a crash holds up the deliveries that were in flight
	maxNotification = 1 << 20          // above a body in its envelope, even with every byte escaped
)

func (s *topicSet) openBacklog(topicName string, sub *subscription) (*backlog, error) {
	limits := propertyLimits
	limits.BodySize = maxNotification
	q, err := s.store.Open(backlogName(topicName, sub.Name), leaseq.Config{Clock: s.queues.cfg.Clock, Limits: limits, VisibilityTimeout: backlogLease, Retention: seconds(mns.TopicRetention)})
	if err != nil {
		return nil, err
	}
	return &backlog{q, s.courier.start(s, topicName, sub, q)}, nil
}

// reopenBacklog gives sub the backlog that the Store has listed, or an unavailable one if listErr says why not.
func (s *topicSet) reopenBacklog(topicName string, sub *subscription, listErr error) {
	name, err := backlogName(topicName, sub.Name), listErr
	if err == nil {
		sub.backlog, err = s.openBacklog(topicName, sub)
	}
	if err != nil {
		s.queues.cfg.Logger.Error("a subscription's backlog cannot be opened; restore it, or unsubscribe", "subscription", name, "error", err)
		sub.backlog = &backlog{}
	}
	s.backlogs[name] = sub.backlog
}

// createBacklog makes an empty backlog. The caller holds changeMu.
func (s *topicSet) createBacklog(topicName string, sub *subscription) (*backlog, error) {
	name := backlogName(topicName, sub.Name)
	if err := s.removeBacklog(name); err != nil { // an Unsubscribe may have failed halfway
		return nil, err
	}
	b, err := s.openBacklog(topicName, sub)
	if err != nil {
		return nil, err
	}
	now := s.queues.now()
	if err := s.store.Save(QueueInfo{Name: name, CreateTime: now, LastModifyTime: now}); err != nil {
		return nil, errors.Join(err, b.close())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.backlogs[name] = b
	return b, nil
}

// removeBacklog drops a backlog with its messages, if there is one. The caller holds changeMu.
func (s *topicSet) removeBacklog(name string) error {
	if b := s.backlogs[name]; b != nil {
		_ = b.close() // whatever it failed to write is about to be removed
	}
	if err := s.store.Remove(name); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.backlogs, name)
	return nil
}

// waiting returns how many messages are still to be delivered, and whether an operator has paused that.
func (b *backlog) waiting() (messages int, paused bool) {
	if b.queue == nil {
		return 0, false
	}
	stats := b.queue.Stats()
	return stats.Active + stats.Inactive + stats.Delayed, stats.Paused
}

func (b *backlog) close() error {
	if b.queue == nil {
		return nil
	}
	b.stopWorker()
	return b.queue.Close()
}
