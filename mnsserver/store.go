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
	// one. The Server closes it.
	Open(name string, cfg leaseq.Config) (*leaseq.Queue[string], error)

	// Save records a queue that is open. From its first Save, a queue exists.
	Save(info QueueInfo) error

	// Remove forgets a queue that is not open, and its messages. A queue that
	// does not exist is no error.
	Remove(name string) error
}

// QueueInfo is what a Store keeps about a queue beside its messages.
type QueueInfo struct {
	Name           string
	Attributes     Attributes
	CreateTime     time.Time
	LastModifyTime time.Time
}

type memoryStore struct{}

func (memoryStore) List() ([]QueueInfo, error) { return nil, nil }
func (memoryStore) Save(QueueInfo) error       { return nil }
func (memoryStore) Remove(string) error        { return nil }

func (memoryStore) Open(_ string, cfg leaseq.Config) (*leaseq.Queue[string], error) {
	return leaseq.New[string](cfg)
}
