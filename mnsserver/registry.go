package mnsserver

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
)

// A servedQueue is a queue together with its MNS name, attributes and times. It is immutable: a
// change replaces the whole value.
type servedQueue struct {
	QueueInfo
	queue        *leaseq.Queue[string] // nil if the queue is unavailable
	declared     QueueConfig
	moversIn     []*mover      // of the queues whose dead-letter queue this is
	deliveryTurn chan struct{} // has one slot; see enqueue
}

func (h *servedQueue) close() error {
	if h.queue == nil {
		return nil
	}
	return h.queue.Close()
}

// A registry is the set of queues, kept in step with the Store.
type registry struct {
	cfg      Config
	declared map[string]QueueConfig
	movers   []*mover

	// changeMu serializes creating, changing and deleting queues, and is held during the Store's
	// I/O. Message operations never take it.
	changeMu sync.Mutex

	// mu guards queues. Every writer also holds changeMu, so code that holds changeMu may read
	// queues without mu.
	mu     sync.RWMutex
	queues map[string]*servedQueue // nil once closed
}

var errStopped = fmt.Errorf("mnsserver: the server has stopped: %w", leaseq.ErrClosed)

func openRegistry(cfg Config, declared map[string]QueueConfig, infos []QueueInfo) *registry {
	r := &registry{cfg: cfg, declared: declared, queues: make(map[string]*servedQueue, len(infos))}
	for _, q := range cfg.Queues {
		if q.DeadLetterQueue != "" {
			r.movers = append(r.movers, &mover{queues: r, source: q, wake: make(chan struct{}, 1)})
		}
	}
	for _, info := range infos {
		h, err := r.open(info)
		if err != nil {
			cfg.Logger.Error("a queue cannot be opened, and is unavailable", "queue", info.Name, "error", err)
			h = &servedQueue{QueueInfo: info}
		}
		r.queues[info.Name] = h
	}
	return r
}

func (r *registry) open(info QueueInfo) (h *servedQueue, err error) {
	if err := cmp.Or(info.Err, mns.CheckQueueName(info.Name), info.Attributes.check()); err != nil {
		return nil, err
	}
	h = &servedQueue{QueueInfo: info, declared: r.declared[info.Name], deliveryTurn: make(chan struct{}, 1)}
	cfg := info.Attributes.applyTo(leaseq.Config{Clock: r.cfg.Clock, Limits: propertyLimits, MaxDequeueCount: h.declared.MaxReceiveCount})
	for _, m := range r.movers {
		switch info.Name {
		case m.source.Name:
			cfg.OnEvent = m.onEvent
		case m.source.DeadLetterQueue:
			h.moversIn = append(h.moversIn, m)
		}
	}
	h.queue, err = r.cfg.Store.Open(info.Name, cfg)
	return h, err
}

func (r *registry) now() time.Time {
	if r.cfg.Clock == nil {
		return time.Now()
	}
	return r.cfg.Clock.Now()
}

func (r *registry) get(name string) (*servedQueue, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if h, ok := r.queues[name]; ok && h.queue == nil {
		return nil, errUnavailable("queue", name)
	} else if ok {
		return h, nil
	}
	if r.queues == nil {
		return nil, errStopped
	}
	return nil, cmp.Or(mns.CheckQueueName(name), errNoQueue(name))
}

// ErrUnavailable means that a queue exists, but that its Store could not open it when the Server
// started. Every operation on it fails, except deleting it. The Server's log has the cause.
var ErrUnavailable = errors.New("mnsserver: the queue is unavailable")

func errUnavailable(kind, name string) error {
	return mns.Errorf(mns.InternalError, "%s %q is unavailable, because its stored data cannot be opened; the server's log has the cause", kind, name)
}

func errNoQueue(name string) error {
	return mns.Errorf(mns.QueueNotExist, "queue %.128q does not exist", name)
}

// sorted returns the queues in the order of their names.
func (r *registry) sorted() ([]*servedQueue, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.queues == nil {
		return nil, errStopped
	}
	return slices.SortedFunc(maps.Values(r.queues), func(a, b *servedQueue) int { return cmp.Compare(a.Name, b.Name) }), nil
}

func (r *registry) memoryUse() (bytes int64) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, h := range r.queues {
		if h.queue != nil {
			bytes += h.queue.MemoryUse()
		}
	}
	return bytes
}

func (r *registry) put(h *servedQueue) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queues[h.Name] = h
}

// create makes a queue, or finds the one that has that name and those attributes.
func (r *registry) create(name string, a Attributes) (h *servedQueue, isNew bool, err error) {
	if err := cmp.Or(mns.CheckQueueName(name), a.check()); err != nil {
		return nil, false, err
	}
	r.changeMu.Lock()
	defer r.changeMu.Unlock()
	switch existing, ok := r.queues[name]; {
	case r.queues == nil:
		return nil, false, errStopped
	case ok && existing.queue == nil:
		return nil, false, errUnavailable("queue", name)
	case ok && existing.Attributes == a:
		return existing, false, nil
	case ok:
		return nil, false, mns.Errorf(mns.QueueAlreadyExist, "queue %q exists with other attributes", name)
	case len(r.queues) >= r.cfg.MaxQueues:
		return nil, false, mns.Errorf(mns.QueueNumExceededLimit, "there are %d queues; the limit is %d", len(r.queues), r.cfg.MaxQueues)
	}
	now := r.now()
	if h, err = r.open(QueueInfo{Name: name, Attributes: a, CreateTime: now, LastModifyTime: now}); err != nil {
		return nil, false, err
	}
	if err := r.cfg.Store.Save(h.QueueInfo); err != nil {
		return nil, false, errors.Join(err, h.queue.Close())
	}
	r.put(h)
	return h, true, nil
}

func (r *registry) change(name string, change *mns.QueueAttributes) error {
	r.changeMu.Lock()
	defer r.changeMu.Unlock()
	old, err := r.get(name)
	if err != nil {
		return err
	}
	h := *old
	h.Attributes, h.LastModifyTime = old.Attributes.with(change), r.now()
	if err := h.Attributes.check(); err != nil {
		return err
	}
	// Save before Reconfigure. A shorter retention drops messages, and that could not be undone
	// if Save then failed.
	if err := r.cfg.Store.Save(h.QueueInfo); err != nil {
		return err
	}
	if err := h.queue.Reconfigure(h.Attributes.applyTo(h.queue.Config())); err != nil {
		return errors.Join(err, r.cfg.Store.Save(old.QueueInfo))
	}
	r.put(&h)
	return nil
}

func (r *registry) remove(name string) error {
	if err := mns.CheckQueueName(name); err != nil {
		return err
	}
	r.changeMu.Lock()
	defer r.changeMu.Unlock()
	if r.queues == nil {
		return errStopped
	}
	if h, ok := r.queues[name]; ok {
		r.mu.Lock()
		delete(r.queues, name)
		r.mu.Unlock()
		_ = h.close() // whatever it failed to write is about to be removed
	}
	// Call Remove even for an unknown name, so that a client can retry a deletion that failed.
	return r.cfg.Store.Remove(name)
}

func (r *registry) close() error {
	r.changeMu.Lock()
	defer r.changeMu.Unlock()
	r.mu.Lock()
	queues := r.queues
	r.queues = nil
	r.mu.Unlock()
	var errs []error
	for _, h := range queues {
		errs = append(errs, h.close())
	}
	return errors.Join(errs...)
}

func (r *registry) closed() bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.queues == nil
}
