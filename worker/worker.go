package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/leaseq/leaseq"
)

const (
	// Slots are added while fewer than minReceivers are receiving, and retire
	// when maxReceivers are. That hides a remote queue's latency without opening
	// a long poll for every idle handler, and the gap keeps slots from churning.
	minReceivers = 16
	maxReceivers = 64

	// In real time, after the grace: for cancelled handlers to return, and then
	// for the queue to record the last outcomes.
	unwindTime   = 250 * time.Millisecond
	lastCallTime = 2 * time.Second
)

// Run calls handle for each message of q until ctx ends, and returns nil after
// a clean stop. A handler's context carries the values of ctx but not its
// cancellation, and ends when the handler returns.
//
// Passing errors of the queue are logged and retried. A lasting one
// ([leaseq.ErrClosed], [leaseq.ErrQueueNotFound], [leaseq.ErrDenied],
// [leaseq.ErrStorage]) cancels the handlers at once, and Run returns it. Work
// left unfinished at shutdown is reported in an [*AbandonedError], and a bad
// argument as [leaseq.ErrInvalidArgument].
func Run[T any](ctx context.Context, q leaseq.Interface[T], handle func(context.Context, leaseq.Message[T]) error, cfg Config) error {
	local, isLocal := q.(*leaseq.Queue[T])
	switch {
	case q == nil || isLocal && local == nil:
		return invalid("the queue is nil")
	case handle == nil:
		return invalid("the handler is nil")
	}
	queueCfg := configOf(q)
	cfg, err := cfg.resolve(queueCfg)
	if err != nil {
		return err
	}
	w := &worker[T]{
		Config:   cfg,
		timeline: newTimeline(queueCfg.Clock),
		queue:    q,
		isLocal:  isLocal,
		handle:   handle,
		options:  receiveOptions(cfg, queueCfg),
		values:   context.WithoutCancel(ctx),
		slots:    map[*slot]struct{}{},
	}
	w.receiving, w.stopReceiving = context.WithCancel(ctx)
	w.working, w.stopWorking = context.WithCancel(w.values)
	defer w.stopReceiving()

	w.mu.Lock()
	w.staffLocked()
	w.mu.Unlock()
	<-w.receiving.Done()
	return w.shutDown()
}

// A worker is the state of one call of Run.
type worker[T any] struct {
	Config
	timeline
	queue   leaseq.Interface[T]
	isLocal bool // the queue is a *leaseq.Queue
	handle  func(context.Context, leaseq.Message[T]) error
	options []leaseq.ReceiveOption

	values        context.Context // Run's context without its cancellation
	receiving     context.Context // ends with Run's context, or on a lasting error
	working       context.Context // ends when no slot is left, or Run gives up on them
	stopReceiving context.CancelFunc
	stopWorking   context.CancelFunc

	mu        sync.Mutex         // guards what follows, and the fields of every slot
	slots     map[*slot]struct{} // at most Concurrency
	receivers int                // slots that hold no message
	failure   error              // the first lasting error
}

// staffLocked adds the slots that are wanted, and notices when the last has gone.
func (w *worker[T]) staffLocked() {
	for w.receivers < minReceivers && len(w.slots) < w.Concurrency && w.receiving.Err() == nil {
		s := new(slot)
		w.slots[s] = struct{}{}
		w.receivers++
		go w.serve(s)
	}
	if len(w.slots) == 0 {
		w.stopWorking()
	}
}

// fail stops the worker for a lasting error. No lease can be kept and no result
// recorded, so the handlers are told at once.
func (w *worker[T]) fail(err error) {
	w.mu.Lock()
	if w.failure == nil {
		w.failure = fmt.Errorf("worker: %w", err)
	}
	w.mu.Unlock()
	w.stopReceiving()
	w.cancelHandlers(fmt.Errorf("%w: %w", ErrShutdown, err))
}

func (w *worker[T]) cancelHandlers(cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for s := range w.slots {
		if s.phase == handling {
			s.cancel(cause)
		}
	}
}

// shutDown waits for the slots to end, and presses harder at each stage.
func (w *worker[T]) shutDown() error {
	realTime := newTimeline(nil)
	w.pause(w.working, w.ShutdownGrace)
	w.cancelHandlers(ErrShutdown)
	realTime.pause(w.working, unwindTime)
	abandoned := w.abandonHandlers()
	realTime.pause(w.working, lastCallTime)

	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopWorking()
	for s := range w.slots {
		if s.phase == settling {
			abandoned = append(abandoned, s.lease.id)
		}
	}
	if len(abandoned) > 0 {
		return errors.Join(w.failure, &AbandonedError{IDs: abandoned})
	}
	return w.failure
}

// abandonHandlers takes the messages from the handlers that still run, and
// starts to hand them back.
func (w *worker[T]) abandonHandlers() []leaseq.ID {
	w.mu.Lock()
	defer w.mu.Unlock()
	var ids []leaseq.ID
	for s := range w.slots {
		if s.phase != handling {
			continue
		}
		s.phase = abandoned
		ids = append(ids, s.lease.id)
		held := s.lease
		go func() {
			defer w.retire(s)
			w.release(held.reclaim())
		}()
	}
	return ids
}
