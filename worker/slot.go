package worker

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/rules"
)

// A slot is the right to run one handler. Its goroutine receives, handles and settles one
// message or batch after another, so no message is leased while it waits for a free handler.
type slot[T any] struct {
	round  *round
	values context.Context // the parent of its handlers' contexts

	// Only the slot's goroutine uses these.
	options   []leaseq.ReceiveOption // with room for one more
	delivery  leaseq.Delivery[T]     // for Run
	arrived   []lease                // received, and not yet in leases
	askedAt   instant                // when the latest receive began
	arrivedAt instant                // and when it returned messages
	hasTurn   bool
	skipsTurn bool // see takeTurn
	batchState[T]

	mu       sync.Mutex // guards the rest
	phase    phase
	leases   []lease         // one for each message of the handler, in order
	incoming []leaseq.ID     // leased by a receive that has not returned yet
	context  *handlerContext // while handling
	watch
}

type phase uint8

const (
	idle      phase = iota // it is receiving
	handling               // the handler is running, or its messages are waiting for the limiter or for a fuller batch
	settling               // the outcome is being recorded
	abandoned              // shutdown has taken the messages, and will retire the slot
)

func (s *slot[T]) addIncoming(id leaseq.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.incoming = append(s.incoming, id)
}

// appendIDsLocked appends the IDs of the messages that the slot is responsible for.
func (s *slot[T]) appendIDsLocked(ids []leaseq.ID) []leaseq.ID {
	for i := range s.leases {
		ids = append(ids, s.leases[i].id)
	}
	return append(ids, s.incoming...)
}

// serve is a slot's goroutine.
func (p *pool[T]) serve(s *slot[T]) {
	mine := true
	defer func() { // this also runs if a handler calls runtime.Goexit
		if mine {
			p.retire(s)
		}
	}()
	s.options = append(slices.Grow(slices.Clone(s.round.options), 2), leaseq.NotifyLeased(s.addIncoming))
	for len(s.arrived) > 0 || p.receive(s) {
		ctx, live := p.start(s)
		if s.round.turn != nil {
			live = live && p.prepare(ctx, s)
			s.endTurn()
		}
		if s.round.isolated && s.round.forPolicy && s.delivery.LastError != rules.LapsedError { // the suspects are done
			s.round.end()
		}
		if live {
			p.invoke(ctx, s, func(result result) { mine = p.finish(ctx, s, result) })
		} else {
			mine = p.finish(ctx, s, result{err: errNotStarted})
		}
		if !mine || len(s.arrived) == 0 && !p.resume(s) {
			return
		}
	}
}

// start takes charge of the messages that have arrived, and returns the handler's context.
// It returns false if the round has ended meanwhile, and they must then be handed back.
func (p *pool[T]) start(s *slot[T]) (_ context.Context, live bool) {
	// No other goroutine changes the phase of a slot that is not handling.
	if s.phase == idle {
		p.loseReceiver()
	}
	if id := s.arrived[0].id; leaseq.HandlerContext(s.values, id) != s.values { // it is the slot's first message, or is from another queue
		s.values = leaseq.HandlerContext(p.values, id)
	}
	ctx := &handlerContext{values: s.values}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.phase, s.context = handling, ctx
	s.leases, s.arrived, s.incoming = s.arrived, s.leases[:0], s.incoming[:0]
	if s.nextWarning = never; s.round.turn == nil {
		p.noteStartLocked(s, s.arrivedAt)
	}
	p.watchLocked(s, min(s.nextWarning, p.renewalTime(s.leases[0].began)))
	return ctx, s.round.receiving.Err() == nil // under the lock, so that cancelHandlers misses nobody
}

// A result is what a handler made of its messages.
type result struct {
	err  error   // for all of them,
	errs []error // unless this has one for each
}

// invoke runs the handler and passes its result to done, however the handler ends.
func (p *pool[T]) invoke(ctx context.Context, s *slot[T], done func(result)) {
	var r result
	returned := false
	defer func() {
		if !returned {
			r = result{err: newPanicError(recover())}
		}
		done(r)
	}()
	if p.handleBatch != nil {
		r = p.invokeBatch(ctx, s)
	} else if r.err = p.handle(ctx, s.delivery.Message); r.err != nil {
		exercise(r.err)
	}
	returned = true
}

// exercise calls an error's methods. They are the handler's code too, so if they
// panic, as on a nil pointer, that must happen where the handler's panics are recovered.
func exercise(err error) { _, _ = err.Error(), errors.Is(err, errNotStarted) }

// finish records a handler's result. It returns false if the handler was abandoned.
func (p *pool[T]) finish(ctx context.Context, s *slot[T], r result) bool {
	s.mu.Lock()
	if s.phase == abandoned {
		s.mu.Unlock()
		return false
	}
	s.phase = settling // from here on, other goroutines read only the IDs of the leases
	s.mu.Unlock()

	s.context.cancel(nil)
	if s.batch = s.batch[:0]; !p.reuseSlice {
		s.batch = nil
	}
	for i := range s.leases {
		if s.leases[i].failure = r.err; r.errs != nil {
			s.leases[i].failure = r.errs[i]
		}
	}
	switch l := &s.leases[0]; {
	case len(s.leases) > 1:
		p.settleBatch(ctx, s)
	case l.failure == nil && p.deleteReceiver != nil && s.round.receiving.Err() == nil:
		p.deleteAndReceive(s, l)
	default:
		p.settle(ctx, l)
	}
	return true
}

// resume makes the slot a receiver again, and reports whether it is needed as one.
func (p *pool[T]) resume(s *slot[T]) bool {
	s.delivery = leaseq.Delivery[T]{} // an idle slot must not keep a body in memory
	s.mu.Lock()
	s.phase, s.leases = idle, s.leases[:0]
	s.mu.Unlock()
	return p.receivers.Add(1) <= maxReceivers
}

func (p *pool[T]) retire(s *slot[T]) {
	s.mu.Lock()
	if s.phase == idle {
		p.receivers.Add(-1)
	}
	s.stopWatchLocked()
	s.mu.Unlock()
	p.resize(s)
}
