package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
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

// A Handler does the work for one message. Middleware is a function from one Handler to another.
type Handler[T any] = func(context.Context, leaseq.Message[T]) error

// Run calls handle for each message of q until ctx ends, and returns nil after a clean stop.
// A handler's context has the values of ctx but not its cancellation, and ends when the
// handler returns. It is a [leaseq.HandlerContext], so a send with it cannot deadlock a full queue.
//
// Transient errors of the queue are logged, and the call is retried. A fatal one
// ([leaseq.ErrClosed], [leaseq.ErrQueueNotFound], [leaseq.ErrDenied], [leaseq.ErrStorage])
// cancels the handlers as soon as a call meets it, and Run returns it. Work that is left
// unfinished at shutdown is reported in an [*AbandonedError], and a bad argument as
// [leaseq.ErrInvalidArgument].
func Run[T any](ctx context.Context, q leaseq.Interface[T], handle Handler[T], cfg Config) error {
	if handle == nil {
		return invalid("the handler is nil")
	}
	p := &pool[T]{queue: q, handle: withTimeout(cfg.Timeout, handle), batchSize: 1}
	if d, ok := q.(leaseq.DeleteReceiver[T]); ok && cfg.Limiter == nil && d.Is(q) {
		p.deleteReceiver = d
	}
	return p.run(ctx, cfg)
}

// run completes a pool that has its queue and its handler, and runs it.
func (p *pool[T]) run(ctx context.Context, cfg Config) (err error) {
	switch {
	case p.queue == nil || isNilPointer(p.queue):
		return invalid("the queue is nil")
	case ctx == nil:
		return invalid("the context is nil")
	}
	queueCfg := configOf(p.queue)
	if p.Config, err = cfg.resolve(queueCfg); err != nil {
		return err
	}
	p.local, _ = p.queue.(*leaseq.Queue[T])
	p.inMemory = p.local != nil && p.local.Storage() == nil
	p.workerClock, p.slots, p.runsAlone = newWorkerClock(queueCfg.Clock), map[*slot[T]]struct{}{}, map[leaseq.ID]int{}
	p.values = context.WithValue(context.WithoutCancel(ctx), runKey{}, &runInfo{p.workerClock, p.makeWayFor, p.logIfOverdue})
	p.running, p.stopRunning = context.WithCancel(ctx)
	p.working, p.stopWorking = context.WithCancel(p.values)
	defer p.stopRunning()

	for p.runRound(false) {
		p.makeWayForSuspects()
		p.runRound(true)
	}
	return p.shutDown()
}

// A pool is the state of one call of Run or RunBatch.
type pool[T any] struct {
	Config
	workerClock
	queue          leaseq.Interface[T]
	local          *leaseq.Queue[T]         // the queue, if it is one of these
	inMemory       bool                     // it is local, and has no storage
	deleteReceiver leaseq.DeleteReceiver[T] // the queue, if a slot may take its next message as it deletes the last

	handle      Handler[T]      // for Run
	handleBatch BatchHandler[T] // for RunBatch
	batchSize   int
	batchWait   time.Duration
	reuseSlice  bool

	values  context.Context // Run's context without its cancellation
	running context.Context // ends with Run's context, or on a fatal error
	working context.Context // ends when Run returns

	stopRunning, stopWorking context.CancelFunc

	// Slots read these two for each message, so they are kept outside the lock.
	receivers atomic.Int32 // slots that hold no message
	full      atomic.Bool  // no slot can be added

	mu        sync.Mutex // guards the rest, and is taken before a slot's
	round     *round     // the latest
	slots     map[*slot[T]]struct{}
	onResize  func()            // if set, it is called after each change of the slots
	runsAlone map[leaseq.ID]int // see makeWayFor
	fatalErr  error             // the first one
}

// waitUntil returns a context that ends when the slots meet a condition. The caller calls end when it is done waiting.
func (p *pool[T]) waitUntil(parent context.Context, condition func() bool) (busy context.Context, end context.CancelFunc) {
	p.mu.Lock()
	defer p.mu.Unlock()
	busy, end = context.WithCancel(parent)
	p.onResize = func() {
		if condition() {
			end()
		}
	}
	p.onResize()
	return busy, end
}

// loseReceiver is for a slot that is no longer receiving. It adds another if that is needed.
func (p *pool[T]) loseReceiver() {
	if p.receivers.Add(-1) < minReceivers && !p.full.Load() {
		p.resize(nil)
	}
}

// resize drops the slot that has ended, if any, and adds those that are needed.
func (p *pool[T]) resize(ended *slot[T]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if ended != nil {
		delete(p.slots, ended)
		ended.round.slots--
	}
	r := p.round
	isFull := func() bool { return len(p.slots) == p.Concurrency || r.isolated && r.slots > 0 }
	// This clears full before it reads receivers, and loseReceiver changes receivers before
	// it reads full. So at least one of the two sees a shortage.
	p.full.Store(false)
	for p.receivers.Load() < minReceivers && !isFull() && r.receiving.Err() == nil {
		s := &slot[T]{round: r, values: p.values}
		p.slots[s] = struct{}{}
		r.slots++
		p.receivers.Add(1)
		go p.serve(s)
	}
	p.full.Store(isFull())
	if p.onResize != nil {
		p.onResize()
	}
}

// eachSlot calls f for the slots in a phase, with the slot locked.
func (p *pool[T]) eachSlot(in phase, f func(*slot[T])) {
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
	p.eachSlot(handling, func(s *slot[T]) { s.context.cancel(cause) })
}

// shutDown waits for the slots to end. It cancels the handlers that outlast the grace
// period, and then abandons those that ignore it.
func (p *pool[T]) shutDown() error {
	busy, end := p.waitUntil(p.working, func() bool { return len(p.slots) == 0 })
	defer end()
	p.pause(busy, p.ShutdownGrace)
	p.cancelHandlers(ErrShutdown)

	realTime := newWorkerClock(nil)
	realTime.pause(busy, unwindTime)
	var unfinished []leaseq.ID
	report := func(s *slot[T]) {
		unfinished = s.appendIDsLocked(unfinished)
	}
	p.eachSlot(handling, func(s *slot[T]) {
		report(s)
		s.phase = abandoned
		go func(held []lease) {
			p.forEach(len(held), func(i int) {
				held[i].stopHeartbeat()
				p.release(&held[i])
			})
			p.retire(s)
		}(slices.Clone(s.leases))
	})

	realTime.pause(busy, lastCallTime)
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
