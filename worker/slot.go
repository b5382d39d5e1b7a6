package worker

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/leaseq/leaseq"
)

// A slot is the right to hold one message. Its goroutine receives, handles and settles
// one message after another, so no message is leased while it waits for a free handler.
type slot struct {
	round  *round
	values context.Context // the parent of its handlers' contexts

	mu     sync.Mutex // guards the rest
	phase  phase
	lease  lease                   // while idle, at most the ID is set; see setLeasedID
	cancel context.CancelCauseFunc // of the handler's context, while handling

	// stopRenewalTimer is set while a timer runs that fires no later than the lease is due for
	// renewal. Those times only grow, so the timer is left running from one message to the
	// next, and a quick handler needs none of its own.
	stopRenewalTimer func()
}

type phase uint8

const (
	idle      phase = iota // it is receiving
	handling               // the handler is running
	settling               // the outcome is being recorded
	abandoned              // shutdown has taken the message, and will retire the slot
)

// setLeasedID records a message that Receive has leased but not yet returned.
func (s *slot) setLeasedID(id leaseq.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lease.id = id
}

// emptyPause keeps the worker from spinning on a queue that returns ErrEmpty without waiting.
const emptyPause = 100 * time.Millisecond

// serve is a slot's goroutine.
func (p *pool[T]) serve(s *slot) {
	mine := true
	defer func() { // this also runs if a handler calls runtime.Goexit
		if mine {
			p.retire(s)
		}
	}()
	options := append(slices.Clip(s.round.options), leaseq.NotifyLeased(s.setLeasedID))
	var d leaseq.Delivery[T]
	for {
		held, ok := p.receive(s, &d, options)
		if !ok {
			return
		}
		if ctx, started := p.start(s, held); started {
			p.invoke(ctx, &d.Message, func(err error) { mine = p.finish(ctx, s, err) })
		} else {
			p.release(held)
		}
		if !mine || !p.resume(s) {
			return
		}
	}
}

// receive waits for a message. It returns false when the round has ended.
func (p *pool[T]) receive(s *slot, d *leaseq.Delivery[T], options []leaseq.ReceiveOption) (lease, bool) {
	r := s.round
	for failures := 0; r.receiving.Err() == nil; {
		var err error
		asked := p.now()
		if *d, err = p.queue.Receive(r.receiving, options...); err == nil {
			now := p.now()
			held := lease{id: d.ID, attempt: d.DequeueCount, receipt: d.Receipt, began: p.leaseStart(asked, now, &d.Lease)}
			if now < held.began+p.VisibilityTimeout {
				return held, true
			}
			p.warn(held, "lease lost before its handler could start", ErrLeaseLost)
			continue
		}
		var undecodable *leaseq.DecodeError
		switch {
		case errors.As(err, &undecodable): // a later release may be able to read it
			failures = 0
			p.settleFailure(lease{id: undecodable.ID, attempt: undecodable.DequeueCount, receipt: undecodable.Lease.Receipt}, undecodable)
			s.setLeasedID(leaseq.ID{})
		case r.receiving.Err() != nil:
		case errors.Is(err, leaseq.ErrSuspect), errors.Is(err, leaseq.ErrEmpty) && r.isolated:
			r.end()
		case errors.Is(err, leaseq.ErrEmpty):
			failures = 0
			p.pause(r.receiving, emptyPause-(p.now()-asked))
		case isFatal(err) || isNotRetryable(err):
			p.fail(fmt.Errorf("receive: %w", err))
		default:
			failures++
			delay := queueBackoff.delay(failures)
			p.Logger.WarnContext(p.values, "worker: cannot receive; will try again", "error", err, "delay", delay)
			p.pause(r.receiving, delay)
		}
	}
	return lease{}, false
}

// start gives the slot its message, and returns the handler's context. It returns
// false if the round has ended meanwhile, and the message must then be handed back.
func (p *pool[T]) start(s *slot, held lease) (context.Context, bool) {
	if p.receivers.Add(-1) < minReceivers && !p.full.Load() {
		p.resize(nil)
	}
	if leaseq.HandlerContext(s.values, held.id) != s.values { // it is the slot's first message, or is from another queue
		s.values = leaseq.HandlerContext(p.values, held.id)
	}
	ctx, cancel := context.WithCancelCause(s.values)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lease, s.cancel = held, cancel
	if s.round.receiving.Err() != nil { // under the lock, so that cancelHandlers misses nobody
		s.phase = settling
		return nil, false
	}
	s.phase = handling
	if s.stopRenewalTimer == nil {
		p.setRenewalTimerLocked(s)
	}
	return ctx, true
}

var errNeverReturned = errors.New("never returned")

// invoke runs the handler and passes its result to done, however the handler ends.
func (p *pool[T]) invoke(ctx context.Context, m *leaseq.Message[T], done func(error)) {
	var err error
	returned := false
	defer func() {
		if !returned {
			text := "the handler called runtime.Goexit"
			if v := recover(); v != nil {
				text = fmt.Sprint("panic: ", v)
			}
			err = &panicError{text, string(debug.Stack())}
		}
		done(err)
	}()
	if err = p.handle(ctx, *m); err != nil {
		// The error's methods are the handler's code too. If they panic, as on a nil pointer, let it be here.
		_, _ = err.Error(), errors.Is(err, errNeverReturned)
	}
	returned = true
}

// finish records a handler's result. It returns false if the handler was abandoned.
func (p *pool[T]) finish(ctx context.Context, s *slot, err error) bool {
	s.mu.Lock()
	if s.phase == abandoned {
		s.mu.Unlock()
		return false
	}
	s.phase = settling
	held, cancel := s.lease, s.cancel
	s.mu.Unlock()

	cancel(nil)
	p.settle(ctx, held.stopHeartbeat(), err)
	return true
}

// resume makes the slot a receiver again, and reports whether it is needed as one.
func (p *pool[T]) resume(s *slot) bool {
	s.mu.Lock()
	s.phase, s.lease.id = idle, leaseq.ID{}
	s.mu.Unlock()
	return p.receivers.Add(1) <= maxReceivers
}

func (p *pool[T]) retire(s *slot) {
	s.mu.Lock()
	if s.phase == idle {
		p.receivers.Add(-1)
	}
	s.clearRenewalTimerLocked()
	s.mu.Unlock()
	p.resize(s)
}
