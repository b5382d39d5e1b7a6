package mnsserver

import (
	"time"

	"github.com/leaseq/leaseq"
)

// A Store opens a Server's queues and remembers them from one run to the next.
// The Server makes one call at a time, and only with valid queue names. Names
// that differ in case belong to different queues.
type Store interface {
	// List returns what was last saved for each queue. New calls it once.
	List() ([]QueueInfo, error)

	// Open returns the named queue with the messages it had, or a new empty
	// one. The Server closes it. If Open fails for a listed queue, that queue is
	// unavailable, and the others are served.
	Open(name string, cfg leaseq.Config) (*leaseq.Queue[string], error)

	// Save stores the QueueInfo of an open queue. A queue exists from its first Save on.
	Save(info QueueInfo) error

	// Remove deletes a queue that is not open, with its messages. It returns nil if the queue
	// does not exist.
	Remove(name string) error
}

// QueueInfo is what a Store keeps about a queue besides its messages.
type QueueInfo struct {
	Name           string
	Attributes     Attributes
	CreateTime     time.Time
	LastModifyTime time.Time

	// Err, in a result of List, makes the queue unavailable for this reason. Only Name need be set with it.
	Err error
}

// MemoryStore is the default [Store]. Its queues are in memory, and it remembers nothing.
var MemoryStore Store = memoryStore{}

type memoryStore struct{}

func (memoryStore) List() ([]QueueInfo, error) { return nil, nil }
func (memoryStore) Save(QueueInfo) error       { return nil }
func (memoryStore) Remove(string) error        { return nil }

func (memoryStore) Open(_ string, cfg leaseq.Config) (*leaseq.Queue[string], error) {
	return leaseq.New[string](cfg)
}
