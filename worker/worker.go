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
	// Slots are added while fewer than minReceivers are receiving, and retire when
	// maxReceivers are. That hides a remote queue's latency without opening a long poll
	// for every idle handler. The gap between the two keeps slots from coming and going.
	minReceivers = 16
	maxReceivers = 64

	// These follow the grace period, in real time.
	unwindTime   = 250 * time.Millisecond // for cancelled handlers to return
	lastCallTime = 2 * time.Second        // for the queue to record the last outcomes
)

// Run calls handle for each message of q until ctx ends, and returns nil after a clean stop.
// A handler's context has the values of ctx but not its cancellation, and ends when the
// handler returns. It is a [leaseq.HandlerContext], so a send with it cannot deadlock a full queue.
//
// Transient errors of the queue are logged, and the call is retried. A fatal one
// ([leaseq.ErrClosed], [leaseq.ErrQueueNotFound], [leaseq.ErrDenied], [leaseq.ErrStorage])
// cancels the handlers as soon as a call meets it, and Run returns it. Work that is left
// unfinished at shutdown is reported in an [*AbandonedError], and a bad argument as
// [leaseq.ErrInvalidArgument].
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
	cfg, err := cfg.resolve(configOf(q))
	if err != nil {
		return err
	}
	// A full pool runs until it meets a suspect. A pool of one then handles that message, and so on in turn.
	for isolated := false; err == nil && ctx.Err() == nil; isolated = !isolated {
		err = newPool(ctx, q, handle, cfg, isolated).run()
	}
	return err
}

// A pool is a set of slots that handle messages until something stops them.
type pool[T any] struct {
	Config
	workerClock
	queue    leaseq.Interface[T]
	isLocal  bool // the queue is a *leaseq.Queue
	isolated bool // the pool handles at most one message, which may be a suspect
	handle   func(context.Context, leaseq.Message[T]) error
	options  []leaseq.ReceiveOption

	values    context.Context // Run's context without its cancellation
	running   context.Context // ends with Run's context, or on a fatal error
	receiving context.Context // ends with running, or when it is another pool's turn
	working   context.Context // ends when no slot is left, or when Run gives up on them

	stopRunning, stopReceiving, stopWorking context.CancelFunc

	// Slots read these two for each message, so they are kept outside the lock.
	receivers atomic.Int32 // slots that hold no message
	full      atomic.Bool  // len(slots) == Concurrency

	mu       sync.Mutex // guards the rest, and is taken before a slot's
	slots    map[*slot]struct{}
	fatalErr error // the first one
}

func newPool[T any](ctx context.Context, q leaseq.Interface[T], handle func(context.Context, leaseq.Message[T]) error, cfg Config, isolated bool) *pool[T] {
	queueCfg := configOf(q)
	p := &pool[T]{
		Config: cfg, workerClock: newWorkerClock(queueCfg.Clock), queue: q, isolated: isolated, handle: handle,
		options: []leaseq.ReceiveOption{leaseq.WithVisibility(cfg.VisibilityTimeout)},
		values:  context.WithoutCancel(ctx), slots: map[*slot]struct{}{},
	}
	_, p.isLocal = q.(*leaseq.Queue[T])
	if queueCfg.PollingWait > 0 { // it would wake an idle worker for nothing
		p.options = append(p.options, leaseq.WithWait(time.Hour))
	}
	// Without Retry, every failed attempt ends in a lapse, and would make a suspect.
	if _, canRetry := q.(leaseq.Retrier); isolated {
		p.Concurrency, p.options = 1, append(p.options, leaseq.WithWait(0))
	} else if canRetry && cfg.Concurrency > 1 {
		p.options = append(p.options, leaseq.RefuseSuspects())
	}
	p.running, p.stopRunning = context.WithCancel(ctx)
	p.receiving, p.stopReceiving = context.WithCancel(p.running)
	p.working, p.stopWorking = context.WithCancel(p.values)
	return p
}

// run returns when the pool has stopped receiving and its handlers have ended.
func (p *pool[T]) run() error {
	defer p.stopRunning()
	p.resize(nil)
	<-p.receiving.Done()
	if p.running.Err() == nil {
		p.giveWay()
	}
	return p.shutDown()
}

var errGivingWay = fmt.Errorf("%w the other handlers, so that a suspect can run alone", ErrShutdown)

// giveWay waits for the slots to end so that the next pool can start, unless Run is told to stop first.
// It abandons no handler, since the next pool could then be given that handler's message.
func (p *pool[T]) giveWay() {
	busy, stop := context.WithCancel(p.working)
	defer stop()
	defer context.AfterFunc(p.running, stop)()
	if !p.isolated {
		p.Logger.WarnContext(p.values, "worker: a message whose lease lapsed has one attempt left; waiting to run it alone")
		if p.pause(busy, p.ShutdownGrace) {
			p.cancelHandlers(errGivingWay)
		}
	}
	<-busy.Done()
}

// resize drops the slot that has ended, if any, and adds those that are needed.
func (p *pool[T]) resize(ended *slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.slots, ended)
	// This clears full before it reads receivers, and start changes receivers before
	// it reads full. So at least one of the two sees a shortage.
	p.full.Store(false)
	for p.receivers.Load() < minReceivers && len(p.slots) < p.Concurrency && p.receiving.Err() == nil {
		s := &slot{values: p.values}
		p.slots[s] = struct{}{}
		p.receivers.Add(1)
		go p.serve(s)
	}
	p.full.Store(len(p.slots) == p.Concurrency)
	if len(p.slots) == 0 {
		p.stopWorking()
	}
}

// eachSlot calls f for the slots in a phase, with the slot locked.
func (p *pool[T]) eachSlot(in phase, f func(*slot)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for s := range p.slots {
		s.mu.Lock()
		if s.phase == in {
			f(s)
		}
		s.mu.Unlock()
	}
}

// fail stops the worker because of a fatal error. No lease can be kept and no outcome
// recorded, so the handlers are cancelled at once.
func (p *pool[T]) fail(err error) {
	p.mu.Lock()
	first := p.fatalErr == nil
	if first {
		p.fatalErr = fmt.Errorf("worker: %w", err)
	}
	p.mu.Unlock()
	p.stopRunning()
	if first { // every slot may fail, and each need not visit all the others
		p.cancelHandlers(fmt.Errorf("%w: %w", ErrShutdown, err))
	}
}

func (p *pool[T]) cancelHandlers(cause error) {
	p.eachSlot(handling, func(s *slot) { s.cancel(cause) })
}

// shutDown waits for the slots to end. It cancels the handlers that outlast the grace
// period, and then abandons those that ignore it.
func (p *pool[T]) shutDown() error {
	p.pause(p.working, p.ShutdownGrace)
	p.cancelHandlers(ErrShutdown)

	realTime := newWorkerClock(nil)
	realTime.pause(p.working, unwindTime)
	var unfinished []leaseq.ID
	report := func(s *slot) {
		if !s.lease.id.IsZero() {
			unfinished = append(unfinished, s.lease.id)
		}
	}
	p.eachSlot(handling, func(s *slot) {
		report(s)
		s.phase = abandoned
		go func(held lease) {
			p.release(held.stopHeartbeat())
			p.retire(s)
		}(s.lease)
	})

	realTime.pause(p.working, lastCallTime)
	p.eachSlot(settling, report)
	p.eachSlot(idle, report) // stuck in a Receive that has already leased a message
	p.stopWorking()

	p.mu.Lock()
	defer p.mu.Unlock()
	if len(unfinished) > 0 {
		return errors.Join(p.fatalErr, &AbandonedError{IDs: unfinished})
	}
	return p.fatalErr
}
