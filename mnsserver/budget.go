package mnsserver

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/leaseq/leaseq/internal/mns"
)

const (
	budgetBytes = 64 << 20

	// freeBytes is what any request may use outside the budget, so that small ones never wait.
	freeBytes = 16 << 10

	// mostGrowth is how much a request that holds a share can always add to it in the end; see tryLocked.
	mostGrowth = 12 << 20

	// budgetWait is how long a request waits for its share before it is refused.
	budgetWait = 2 * time.Second
)

// These take the place of a queue's name in a hold, so that each kind of thing leaves room for the others.
const (
	headerHolder  = "/headers"
	pushHolder    = "/pushes"
	enqueueHolder = "/deliveries"
)

var errBusy = mns.Errorf(mns.TooManyRequests, "too many large requests and replies are in flight; try again")

// A budget bounds the memory of the requests and replies in flight. A queue's requests
// never hold more than is left free, so clients that stall on one queue leave room for the others.
type budget struct {
	mu        sync.Mutex
	used      int
	byQueue   map[string]int
	waiting   []*budgetWaiter // in order of arrival
	overdrawn *hold           // the one that has grown beyond its due, or nil
}

// A hold is one request's part of a budget.
type hold struct {
	queue string // "" for every request that is not to a queue or a topic that exists
	bytes int
}

type budgetWaiter struct {
	hold    *hold
	bytes   int
	granted chan struct{}
}

// resize makes h hold that many bytes. If that takes more than there is, it waits until ctx ends, or for as long as patience.
func (b *budget) resize(ctx context.Context, h *hold, bytes int, patience time.Duration) error {
	b.mu.Lock()
	if b.tryLocked(h, bytes) {
		b.waiting = slices.DeleteFunc(b.waiting, func(w *budgetWaiter) bool {
			granted := b.tryLocked(w.hold, w.bytes)
			if granted {
				close(w.granted)
			}
			return granted
		})
		b.mu.Unlock()
		return nil
	}
	w := &budgetWaiter{h, bytes, make(chan struct{})}
	b.waiting = append(b.waiting, w)
	b.mu.Unlock()

	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	case <-time.After(patience):
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.Index(b.waiting, w); i >= 0 {
		b.waiting = slices.Delete(b.waiting, i, i+1)
		return errBusy
	}
	return nil
}

func (b *budget) release(h *hold) {
	if h.bytes > 0 {
		_ = b.resize(context.Background(), h, 0, 0) // giving back cannot fail
	}
}

func (b *budget) tryLocked(h *hold, bytes int) bool {
	more := bytes - h.bytes
	share, free := b.byQueue[h.queue]+more, budgetBytes-b.used-more
	if h.bytes == 0 && share > more { // a newcomer leaves room for those before it to grow
		free /= 2
	}
	switch {
	case bytes == 0 && b.overdrawn == h:
		b.overdrawn = nil
	case more <= 0 || share <= free:
	case h.bytes > 0 && b.used+more <= budgetBytes+mostGrowth && (b.overdrawn == nil || b.overdrawn == h):
		b.overdrawn = h // or requests that each hold a part could all wait for each other
	default:
		return false
	}
	b.used, b.byQueue[h.queue], h.bytes = b.used+more, share, bytes
	if share == 0 {
		delete(b.byQueue, h.queue)
	}
	return true
}

// reserve makes the request hold that many bytes of the budget, or returns errBusy.
func (x *exchange) reserve(bytes int) error {
	if bytes <= freeBytes && x.hold.bytes == 0 {
		return nil
	}
	return x.reserveWithin(x.r.Context(), bytes, budgetWait)
}

func (x *exchange) reserveWithin(ctx context.Context, bytes int, patience time.Duration) error {
	switch {
	case x.hold.bytes > 0:
	case x.topicName != "" && errOf(x.server.topics.get(x.topicName)) == nil:
		x.hold.queue = backlogName(x.topicName, "")
	case errOf(x.server.registry.get(x.queueName)) == nil:
		x.hold.queue = x.queueName
	}
	return x.server.budget.resize(ctx, &x.hold, bytes, patience)
}

func (x *exchange) unreserve() { x.server.budget.release(&x.hold) }
