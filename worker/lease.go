package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/leaseq/leaseq"
)

// A lease is the worker's hold on one message.
type lease struct {
	id        leaseq.ID
	attempt   int
	receipt   leaseq.Receipt
	began     instant    // no later than when the queue began to count
	heartbeat *heartbeat // if set, it has the current receipt
}

// A heartbeat is the goroutine that extends a lease. Only a slow handler gets one.
type heartbeat struct {
	stop   context.CancelFunc
	result chan lease
}

// stopHeartbeat returns the lease with its current receipt. It waits for an extension
// that is in flight, because only its reply has that receipt.
func (l lease) stopHeartbeat() lease {
	if l.heartbeat == nil {
		return l
	}
	l.heartbeat.stop()
	return <-l.heartbeat.result
}

// leaseStart estimates when a lease that has just arrived began. That was after the call
// was made, but a long poll may have been made hours ago. The reply is then assumed to have
// spent a quarter of the lease on its way, which brings the first renewal forward.
// A *leaseq.Queue shares the worker's clock, so it can show that the lease is older still.
func (p *pool[T]) leaseStart(asked, now instant, l *leaseq.Lease) instant {
	began := now - p.VisibilityTimeout/4
	if began > asked && p.isLocal {
		began = min(began, l.NextVisibleTime.Sub(p.epoch)-p.VisibilityTimeout)
	}
	return max(asked, began)
}

// renewalTime leaves room for an extension that hangs, and then for another.
func (p *pool[T]) renewalTime(l lease) instant { return l.began + p.VisibilityTimeout/3 }

// lossTime is just short of the lease's end, so that a handler is cancelled before its
// message can go to another.
func (p *pool[T]) lossTime(l lease) instant {
	return l.began + p.VisibilityTimeout - p.retryInterval()
}

func (p *pool[T]) retryInterval() time.Duration { return p.VisibilityTimeout / 20 }

func (p *pool[T]) setRenewalTimerLocked(s *slot) {
	s.stopRenewalTimer = p.at(p.renewalTime(s.lease), func() { p.onRenewalDue(s) })
}

func (s *slot) clearRenewalTimerLocked() {
	if s.stopRenewalTimer != nil {
		s.stopRenewalTimer()
		s.stopRenewalTimer = nil
	}
}

// onRenewalDue starts a heartbeat if the slot's lease is due for renewal. A spurious call is harmless.
func (p *pool[T]) onRenewalDue(s *slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clearRenewalTimerLocked()
	if s.phase != handling || s.lease.heartbeat != nil {
		return
	}
	if p.now() < p.renewalTime(s.lease) {
		p.setRenewalTimerLocked(s)
		return
	}
	ctx, stop := context.WithCancel(p.working)
	held, cancel, result := s.lease, s.cancel, make(chan lease, 1)
	s.lease.heartbeat = &heartbeat{stop, result}
	go func() { result <- p.runHeartbeat(ctx, held, cancel) }()
}

// runHeartbeat extends l until ctx ends or the queue refuses, and returns its last state.
// It goes on after the handler has been cancelled, because the lease keeps other
// consumers off the message, and off its group, until the handler has returned.
func (p *pool[T]) runHeartbeat(ctx context.Context, l lease, cancelHandler context.CancelCauseFunc) lease {
	// The loss has a timer of its own, so that a call that hangs cannot delay it.
	onLoss := func() { cancelHandler(fmt.Errorf("%w: it could not be extended in time", ErrLeaseLost)) }
	stopLossTimer := p.at(p.lossTime(l), onLoss)
	defer func() { stopLossTimer() }()

	for next := p.renewalTime(l); p.sleepUntil(ctx, next); {
		asked := p.now()
		call, done := p.callContext()
		extended, err := p.queue.ChangeVisibility(call, l.receipt, p.VisibilityTimeout)
		done()
		switch {
		case err == nil:
			l.receipt, l.began = extended.Receipt, asked
			stopLossTimer()
			stopLossTimer = p.at(p.lossTime(l), onLoss)
			next = p.renewalTime(l)
		case errors.Is(err, leaseq.ErrCancelled): // the lease was extended all the same
			cancelHandler(fmt.Errorf("%w: %w", ErrLeaseLost, err))
			l.began = asked
			next = p.renewalTime(l)
		case isFatal(err):
			p.fail(fmt.Errorf("extend a lease: %w", err))
			return l
		case isNotRetryable(err):
			// An extension that took effect but reported an error ends here too:
			// without its receipt, the message cannot be deleted.
			cancelHandler(fmt.Errorf("%w: %w", ErrLeaseLost, err))
			p.warn(l, "lease lost", err)
			return l
		default:
			p.warn(l, "cannot extend a lease; will try again", err)
			next = p.now() + p.retryInterval()
		}
	}
	return l
}
