package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/leaseq/leaseq"
)

// emptyPause keeps the worker from spinning on a queue that returns ErrEmpty without waiting.
const emptyPause = 100 * time.Millisecond

// receive waits until a message has arrived. It returns false when the round has ended.
func (p *pool[T]) receive(s *slot[T]) bool {
	r := s.round
	for failures := 0; r.receiving.Err() == nil; {
		options := s.options
		if s.skipsTurn {
			options = append(options, leaseq.WithWait(0))
		} else if r.turn != nil && !s.takeTurn() {
			break
		}
		err := p.fetch(r.receiving, s, options)
		switch {
		case len(s.arrived) > 0:
			return true
		case err == nil:
			failures = 0
		case r.receiving.Err() != nil:
		case errors.Is(err, leaseq.ErrSuspect), errors.Is(err, leaseq.ErrEmpty) && r.isolated:
			r.end()
		case errors.Is(err, leaseq.ErrEmpty) && s.skipsTurn:
		case errors.Is(err, leaseq.ErrEmpty):
			failures = 0
			p.pause(r.receiving, emptyPause-(p.now()-s.askedAt))
		case isFatal(err) || isNotRetryable(err):
			p.fail(fmt.Errorf("receive: %w", err))
		default:
			failures++
			delay := queueBackoff.delay(failures)
			p.Logger.WarnContext(p.values, "worker: cannot receive; will try again", "error", err, "delay", delay)
			p.pause(r.receiving, delay)
		}
		s.skipsTurn = false
	}
	s.endTurn()
	return false
}

// fetch makes one call to the queue. It may return nil though no message has arrived.
func (p *pool[T]) fetch(ctx context.Context, s *slot[T], options []leaseq.ReceiveOption) (err error) {
	if s.askedAt = p.now(); p.handleBatch != nil {
		return p.fetchBatch(ctx, s, options)
	}
	if s.delivery, err = p.queue.Receive(ctx, options...); err != nil {
		return p.settleUndecodable(s, err)
	}
	s.arrivedAt = p.now()
	p.accept(s, &s.delivery)
	return nil
}

// deleteAndReceive deletes the slot's message, and takes the next one if there is one.
func (p *pool[T]) deleteAndReceive(s *slot[T], l *lease) {
	l.stopHeartbeat()
	ctx, done := p.callContext()
	var err error
	if p.local == nil { // otherwise an older time will do; see leaseStart
		s.askedAt = p.now()
	}
	// In memory and without OnEvent, the call can wait only for the queue's lock, and more slots would only wait there too.
	if p.inMemory && !p.full.Load() && p.local.Config().OnEvent == nil {
		p.receivers.Add(1)
		defer p.loseReceiver()
	}
	s.delivery, err = p.deleteReceiver.DeleteAndReceive(ctx, l.receipt, s.options...)
	done()
	switch {
	case err == nil:
		s.arrivedAt = p.now()
		p.accept(s, &s.delivery)
	case errors.Is(err, leaseq.ErrEmpty), errors.Is(err, leaseq.ErrSuspect), p.settleUndecodable(s, err) == nil:
	case errors.Is(err, leaseq.ErrInvalidArgument): // only the receive is at fault, and the next one will report it
		p.delete(l, nil)
	default:
		p.delete(l, err)
	}
}

// accept adds a delivery to those that have arrived. It returns false if the lease has run out already.
func (p *pool[T]) accept(s *slot[T], d *leaseq.Delivery[T]) bool {
	s.arrived = append(s.arrived, lease{})
	l := &s.arrived[len(s.arrived)-1]
	l.id, l.attempt, l.enqueued, l.receipt = d.ID, d.DequeueCount, d.EnqueueTime, d.Receipt
	if l.began = p.leaseStart(s.askedAt, s.arrivedAt, &d.Lease); s.arrivedAt < l.began+p.VisibilityTimeout {
		return true
	}
	p.warn(l, "lease lost before its handler could start", ErrLeaseLost)
	s.arrived = s.arrived[:len(s.arrived)-1]
	s.forgetIncoming(d.ID)
	return false
}

// settleUndecodable fails the attempt of each message that a receive could not decode, since
// a later release may be able to. It returns nil if there was one, and otherwise err.
func (p *pool[T]) settleUndecodable(s *slot[T], err error) error {
	var undecodable *leaseq.DecodeError
	if !errors.As(err, &undecodable) {
		return err
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok && len(joined.Unwrap()) > 1 {
		for _, err := range joined.Unwrap() {
			_ = p.settleUndecodable(s, err)
		}
		return nil
	}
	p.settleFailure(&lease{id: undecodable.ID, attempt: undecodable.DequeueCount, receipt: undecodable.Lease.Receipt}, undecodable)
	s.forgetIncoming(undecodable.ID)
	return nil
}

func (s *slot[T]) forgetIncoming(id leaseq.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.incoming = slices.DeleteFunc(s.incoming, func(other leaseq.ID) bool { return other == id })
}
