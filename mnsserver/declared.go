package mnsserver

import (
	"errors"
	"fmt"

	"github.com/leaseq/leaseq/internal/mns"
)

// A QueueConfig has the settings of a queue that the hosted service takes only in its console.
// They go with the name, also if a client deletes the queue and creates it again, and are not stored.
type QueueConfig struct {
	Name string

	// FIFO makes each message need a MessageGroupId, and delivers each group in order, one message at a time.
	FIFO bool

	// MaxReceiveCount is how often a message is delivered. When its last lease lapses, it is Dead. Default: no limit.
	MaxReceiveCount int

	// DeadLetterQueue is another of [Config.Queues], to which Dead messages move. Default: they stay where they are.
	DeadLetterQueue string
}

// readDeclared returns the configurations by name.
func readDeclared(given []QueueConfig) (map[string]QueueConfig, error) {
	declared := map[string]QueueConfig{}
	for i, q := range given {
		if _, repeated := declared[q.Name]; repeated {
			return nil, fmt.Errorf("queue %d (%.128q): another queue has the same name", i+1, q.Name)
		}
		declared[q.Name] = q
	}
	for i, q := range given {
		if err := q.check(declared); err != nil {
			return nil, fmt.Errorf("queue %d (%.128q): %w", i+1, q.Name, err)
		}
	}
	return declared, nil
}

func (q QueueConfig) check(declared map[string]QueueConfig) error {
	switch _, targetDeclared := declared[q.DeadLetterQueue]; {
	case q.MaxReceiveCount < 0:
		return errors.New("its MaxReceiveCount is negative")
	case q.DeadLetterQueue == "":
	case q.leadsBack(declared):
		return errors.New("it cannot be its own DeadLetterQueue, not even by way of others")
	case !targetDeclared:
		return fmt.Errorf("its DeadLetterQueue %.128q is not one of the queues in the configuration", q.DeadLetterQueue)
	case q.MaxReceiveCount == 0:
		return errors.New("a DeadLetterQueue needs a MaxReceiveCount")
	}
	return mns.CheckQueueName(q.Name)
}

func (q QueueConfig) leadsBack(declared map[string]QueueConfig) bool {
	next := q
	for range declared {
		if next = declared[next.DeadLetterQueue]; next.Name == q.Name {
			return true
		}
	}
	return false
}

// group returns the group of a message with that MessageGroupId.
func (q QueueConfig) group(groupID string) (string, error) {
	switch {
	case !q.FIFO:
		return "", nil
	case groupID == "":
		return "", mns.Errorf(mns.FIFOMissingMessageGroupID, "queue %q is a FIFO queue, so a message needs a MessageGroupId", q.Name)
	default:
		return groupID, mns.GroupRange.Check("the length of MessageGroupId", len(groupID))
	}
}

// createDeclared creates each declared queue that does not exist, with the default attributes.
func (r *registry) createDeclared() error {
	for _, q := range r.cfg.Queues {
		if hasCode(errOf(r.get(q.Name)), mns.QueueNotExist) {
			if _, _, err := r.create(q.Name, Attributes{}.withDefaults()); err != nil {
				return fmt.Errorf("creating queue %s: %w", q.Name, toSentinel(err))
			}
		}
	}
	return nil
}
