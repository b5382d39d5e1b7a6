package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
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
// [leaseq.ErrStorage]) cancels the handlers as soon as a call meets it, and Run
// returns it. Work left unfinished at shutdown is reported in an
// [*AbandonedError], and a bad argument as [leaseq.ErrInvalidArgument].
func Run[T any](ctx context.Context, q leaseq.Interface[T], handle func(context.Context, leaseq.Message[T]) error, cfg Config) error {
	local, isLocal := q.(*leaseq.Queue[T])
	switch {
	case q == nil || isLocal && local == nil:
		return invalid("the queue is nil")
	case ctx == nil:
		return invalid("the context is nil")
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

	w.staff(nil)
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

	// Slots read these two for each message, so they are kept outside the lock.
	receivers atomic.Int32 // slots that hold no message
	full      atomic.Bool  // len(slots) == Concurrency

	mu      sync.Mutex // guards what follows; taken before a slot's
	slots   map[*slot]struct{}
	failure error // the first lasting error
}

// staff drops the slot that has gone, if any, and adds those that are wanted.
func (w *worker[T]) staff(gone *slot) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.slots, gone)
	// full is cleared before receivers is read, and start changes receivers before
	// it reads full, so at least one of the two sees a shortage.
	w.full.Store(false)
	for w.receivers.Load() < minReceivers && len(w.slots) < w.Concurrency && w.receiving.Err() == nil {
		s := new(slot)
		w.slots[s] = struct{}{}
		w.receivers.Add(1)
		go w.serve(s)
	}
	w.full.Store(len(w.slots) == w.Concurrency)
	if len(w.slots) == 0 {
		w.stopWorking()
	}
}

// each calls f for the slots in a phase, with the slot locked.
func (w *worker[T]) each(p phase, f func(*slot)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for s := range w.slots {
		s.mu.Lock()
		if s.phase == p {
			f(s)
		}
		s.mu.Unlock()
	}
}

// fail stops the worker for a lasting error. No lease can be kept and no result
// recorded, so the handlers are told at once.
func (w *worker[T]) fail(err error) {
	w.mu.Lock()
	first := w.failure == nil
	if first {
		w.failure = fmt.Errorf("worker: %w", err)
	}
	w.mu.Unlock()
	w.stopReceiving()
	if first { // every slot may fail, and each need not visit all the others
		w.cancelHandlers(fmt.Errorf("%w: %w", ErrShutdown, err))
	}
}

func (w *worker[T]) cancelHandlers(cause error) {
	w.each(handling, func(s *slot) { s.cancel(cause) })
}

// shutDown waits for the slots to end, and presses harder at each stage.
func (w *worker[T]) shutDown() error {
	w.pause(w.working, w.ShutdownGrace)
	w.cancelHandlers(ErrShutdown)

	realTime := newTimeline(nil)
	realTime.pause(w.working, unwindTime)
	var unfinished []leaseq.ID
	w.each(handling, func(s *slot) {
		unfinished = append(unfinished, s.lease.id)
		s.phase = abandoned
		go func(held lease) {
			w.release(held.reclaim())
			w.retire(s)
		}(s.lease)
	})

	realTime.pause(w.working, lastCallTime)
	w.each(settling, func(s *slot) { unfinished = append(unfinished, s.lease.id) })
	w.stopWorking()

	w.mu.Lock()
	defer w.mu.Unlock()
	if len(unfinished) > 0 {
		return errors.Join(w.failure, &AbandonedError{IDs: unfinished})
	}
	return w.failure
}
