package worker

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/leaseq/leaseq"
)

// A lease is the worker's hold on one message.
type lease struct {
	id        leaseq.ID
	attempt   int
	enqueued  time.Time // on the queue's clock
	receipt   leaseq.Receipt
	began     instant    // no later than when the queue began to count
	heartbeat *heartbeat // if set, it has the current receipt
	failure   error      // the handler's result for this message
}

// A heartbeat is the goroutine that extends a lease. Only a slow handler gets one.
type heartbeat struct {
	stop   context.CancelFunc
	result chan leaseq.Receipt
	lost   atomic.Bool // the lease is gone, or was for a moment
}

// stopHeartbeat brings the receipt up to date, and must be called once only. It waits for
// an extension that is in flight, because only its reply has that receipt.
func (l *lease) stopHeartbeat() {
	if l.heartbeat != nil {
		l.heartbeat.stop()
		l.receipt = <-l.heartbeat.result
	}
}

func (l *lease) isLost() bool { return l.heartbeat != nil && l.heartbeat.lost.Load() }

// leaseStart estimates when a lease that has just arrived began. That was after the call
// was made, but a long poll may have been made hours ago. The reply is then assumed to have
// spent a quarter of the lease on its way, which brings the first renewal forward.
// A *leaseq.Queue shares the worker's clock, so it can tell the true time.
func (p *pool[T]) leaseStart(asked, now instant, l *leaseq.Lease) instant {
	began := now - p.VisibilityTimeout/4
	if p.local != nil {
		began = min(now, l.NextVisibleTime.Sub(p.epoch)-p.VisibilityTimeout)
	}
	return max(asked, began)
}

// renewalTime leaves room for an extension that hangs, and then for another.
func (p *pool[T]) renewalTime(began instant) instant { return began + p.VisibilityTimeout/3 }

// lossTime is just short of the lease's end, so that a handler is cancelled before its
// message can go to another.
func (p *pool[T]) lossTime(began instant) instant {
	return began + p.VisibilityTimeout - p.retryInterval()
}

func (p *pool[T]) retryInterval() time.Duration { return p.VisibilityTimeout / 20 }

// startHeartbeat gives l a heartbeat. If the lease is lost, that calls cancelHandler.
func (p *pool[T]) startHeartbeat(l *lease, cancelHandler context.CancelCauseFunc) {
	ctx, stop := context.WithCancel(p.working)
	l.heartbeat = &heartbeat{stop: stop, result: make(chan leaseq.Receipt, 1)}
	go func(l lease) { l.heartbeat.result <- p.runHeartbeat(ctx, &l, cancelHandler) }(*l)
}

// runHeartbeat extends l until ctx ends or the queue refuses, and returns its last receipt.
// It goes on after the handler has been cancelled, because the lease keeps other
// consumers off the message, and off its group, until the handler has returned.
func (p *pool[T]) runHeartbeat(ctx context.Context, l *lease, cancelHandler context.CancelCauseFunc) leaseq.Receipt {
	// The loss has a timer of its own, so that a call that hangs cannot delay it.
	onLoss := func() {
		l.heartbeat.lost.Store(true)
		cancelHandler(fmt.Errorf("%w: it could not be extended in time", ErrLeaseLost))
	}
	stopLossTimer := p.at(p.lossTime(l.began), onLoss)
	defer func() { stopLossTimer() }()

	for next := p.renewalTime(l.began); p.sleepUntil(ctx, next); {
		asked := p.now()
		call, done := p.callContext()
		extended, err := p.queue.ChangeVisibility(call, l.receipt, p.VisibilityTimeout)
		done()
		switch {
		case err == nil, errors.Is(err, leaseq.ErrCancelled): // a cancelled lease is extended all the same
			if err == nil {
				l.receipt = extended.Receipt
			} else {
				cancelHandler(fmt.Errorf("%w: %w", ErrLeaseLost, err))
			}
			stopLossTimer()
			stopLossTimer = p.at(p.lossTime(asked), onLoss)
			next = p.renewalTime(asked)
		case isFatal(err):
			p.fail(fmt.Errorf("extend a lease: %w", err))
			return l.receipt
		case isNotRetryable(err):
			// An extension that took effect but reported an error ends here too:
			// without its receipt, the message cannot be deleted.
			l.heartbeat.lost.Store(true)
			cancelHandler(fmt.Errorf("%w: %w", ErrLeaseLost, err))
			p.warn(l, "lease lost", err)
			return l.receipt
		default:
			p.warn(l, "cannot extend a lease; will try again", err)
			next = p.now() + p.retryInterval()
		}
	}
	return l.receipt
}
