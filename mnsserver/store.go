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

// A TopicStore is a Store that keeps topics too. With any other Store, the Server refuses to create one.
//
// Each subscription has a queue for what it has yet to get, which the Server keeps with the
// methods of Store. Its name is TOPIC/SUBSCRIPTION, of up to 376 bytes. All else is in small
// records, whose names are up to 126 letters, digits and hyphens.
type TopicStore interface {
	Store

	// Records returns every record by its name. One that cannot be read is nil. New calls it once.
	Records() (map[string][]byte, error)

	// SaveRecord creates or replaces a record, in one step.
	SaveRecord(name string, record []byte) error

	// RemoveRecord returns nil if the record does not exist.
	RemoveRecord(name string) error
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
var MemoryStore TopicStore = memoryStore{}

type memoryStore struct{}

func (memoryStore) List() ([]QueueInfo, error) { return nil, nil }
func (memoryStore) Save(QueueInfo) error       { return nil }
func (memoryStore) Remove(string) error        { return nil }

func (memoryStore) Records() (map[string][]byte, error) { return nil, nil }
func (memoryStore) SaveRecord(string, []byte) error     { return nil }
func (memoryStore) RemoveRecord(string) error           { return nil }

func (memoryStore) Open(_ string, cfg leaseq.Config) (*leaseq.Queue[string], error) {
	return leaseq.New[string](cfg)
}
