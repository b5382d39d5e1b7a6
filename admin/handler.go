package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/leaseq/leaseq"
)

// Config sets up a [Handler].
type Config struct {
	// Authorize is called for every request, and refuses it by returning an error, whose text the client sees.
	// It is required. [LoopbackOnly] and [BasicAuth] are two choices.
	Authorize func(*http.Request) error

	// ReadOnly refuses every change, and leaves out the buttons for them.
	ReadOnly bool

	// HideBodies keeps the messages' bodies out of every reply, and so refuses backups.
	// Attributes, keys and errors are still shown.
	HideBodies bool
}

// Handler serves the queues that have been added to it. It is safe for concurrent use.
//
// It reads each queue's counts every 10 s, for its charts. It needs no closing: that ends when it is garbage.
type Handler struct {
	cfg Config

	mu     sync.Mutex
	queues map[string]*queue
}

// New returns a handler with no queues.
func New(cfg Config) (*Handler, error) {
	if cfg.Authorize == nil {
		return nil, fmt.Errorf("%w: admin.Config.Authorize is nil; admin.LoopbackOnly and admin.BasicAuth are two choices", leaseq.ErrInvalidArgument)
	}
	h := &Handler{cfg: cfg, queues: map[string]*queue{}}
	h.startSampling()
	return h, nil
}

// Add shows q under a name, in place of any queue that had it. The name "" stands for "default".
//
// Bodies that are strings or byte slices are shown as they are, and others as JSON. So the handler reads the
// bodies that a queue in memory shares with its receivers, who must not change them.
func Add[T any](h *Handler, name string, q leaseq.Admin[T]) {
	if q == nil {
		h.AddUnavailable(name, errors.New("the queue is nil"))
		return
	}
	h.put(newQueue(cleanName(name), q, h.cfg.HideBodies))
}

// AddUnavailable is [Add] for a queue that could not be opened, so that operators see the cause.
func (h *Handler) AddUnavailable(name string, cause error) {
	h.put(&queue{name: cleanName(name), unavailable: cmp.Or(cause, errors.New("the queue could not be opened"))})
}

// Remove takes a queue off the dashboard. It does nothing to the queue.
func (h *Handler) Remove(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.queues, cleanName(name))
}

// cleanName returns a name that survives a trip through JSON.
func cleanName(name string) string { return cmp.Or(strings.ToValidUTF8(name, "\uFFFD"), "default") }

func (h *Handler) put(q *queue) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.queues[q.name] = q
}

// sorted returns the queues in the order of their names.
func (h *Handler) sorted() []*queue {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.SortedFunc(maps.Values(h.queues), func(a, b *queue) int { return cmp.Compare(a.name, b.name) })
}

// find returns the queue that a request names. It need name none if there is only one.
func (h *Handler) find(r *http.Request) (*queue, error) {
	name := r.URL.Query().Get("queue")
	h.mu.Lock()
	defer h.mu.Unlock()
	if name == "" {
		if len(h.queues) != 1 {
			return nil, invalid("name a queue, since there are %d", len(h.queues))
		}
		for name = range h.queues {
			break
		}
	}
	if q := h.queues[name]; q != nil {
		return q, nil
	}
	return nil, refuse(http.StatusNotFound, "there is no queue named %.200q", name)
}

// namedOrAll returns the queue that a request names, or else all.
func (h *Handler) namedOrAll(r *http.Request) ([]*queue, error) {
	if r.URL.Query().Get("queue") == "" {
		return h.sorted(), nil
	}
	q, err := h.find(r)
	if err != nil {
		return nil, err
	}
	return []*queue{q}, nil
}

// findOpen is find for a request that needs the queue itself.
func (h *Handler) findOpen(r *http.Request) (*queue, error) {
	q, err := h.find(r)
	if err != nil {
		return nil, err
	}
	return q, q.unavailable
}

// readTimeout bounds a request that only looks, so that a database that hangs shows as unavailable.
const readTimeout = 4 * time.Second

// Health returns an error if a queue's storage has failed, is out of reach or is full. The error names
// the queue. It is no failure that a queue is paused, has dead letters, or has been closed.
func (h *Handler) Health(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	for _, s := range readAll(ctx, h.sorted()) {
		if s.stats.DiskFull {
			s.err = leaseq.ErrDiskFull
		}
		if s.err != nil && !errors.Is(s.err, leaseq.ErrClosed) {
			return fmt.Errorf("queue %q: %w", s.queue.name, s.err)
		}
	}
	return nil
}
