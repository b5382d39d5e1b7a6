package worker

import (
	"context"
	"fmt"
	"time"

	"github.com/leaseq/leaseq"
)

// A lease is the worker's hold on one message.
type lease struct {
	id      leaseq.ID
	attempt int
	receipt leaseq.Receipt
	began   instant // no later than the queue's own count began
	keeper  *keeper // if set, it has the current receipt
}

// A keeper is the goroutine that extends a lease. Only a slow handler gets one.
type keeper struct {
	stop   context.CancelFunc
	result chan lease
}

// reclaim returns the lease with its current receipt. It waits out an extension
// in flight, whose reply is the only source of that receipt.
func (l lease) reclaim() lease {
	if l.keeper == nil {
		return l
	}
	l.keeper.stop()
	return <-l.keeper.result
}

// leaseStart dates a lease that has just arrived. It began after the call did,
// but a long poll may have begun hours ago: the reply is then taken to have
// spent a quarter of the lease on its way, which brings the first renewal forward.
// A *leaseq.Queue shares the worker's clock, and can show that it is older still.
func (w *worker[T]) leaseStart(asked, now instant, l leaseq.Lease) instant {
	began := now - w.VisibilityTimeout/4
	if began > asked && w.isLocal {
		began = min(began, l.NextVisibleTime.Sub(w.epoch)-w.VisibilityTimeout)
	}
	return max(asked, began)
}

// renewalTime leaves room for an extension that hangs, and then for another.
func (w *worker[T]) renewalTime(l lease) instant { return l.began + w.VisibilityTimeout/3 }

// lossTime is just short of the lease's end, so that a handler is cancelled
// before its message can go to another.
func (w *worker[T]) lossTime(l lease) instant {
	return l.began + w.VisibilityTimeout - w.retryInterval()
}

func (w *worker[T]) retryInterval() time.Duration { return w.VisibilityTimeout / 20 }

func (w *worker[T]) setAlarmLocked(s *slot) {
	s.stopAlarm = w.at(w.renewalTime(s.lease), func() { w.ring(s) })
}

func (s *slot) clearAlarmLocked() {
	if s.stopAlarm != nil {
		s.stopAlarm()
		s.stopAlarm = nil
	}
}

// ring starts a keeper if the slot's lease is due for renewal. A spurious call is harmless.
func (w *worker[T]) ring(s *slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clearAlarmLocked()
	if s.phase != handling || s.lease.keeper != nil {
		return
	}
	if w.now() < w.renewalTime(s.lease) {
		w.setAlarmLocked(s)
		return
	}
	ctx, stop := context.WithCancel(w.working)
	held, cancel, result := s.lease, s.cancel, make(chan lease, 1)
	s.lease.keeper = &keeper{stop, result}
	go func() { result <- w.keep(ctx, held, cancel) }()
}

// keep extends l until ctx ends or the queue refuses, and returns its last
// state. It goes on after lossTime, since a lease that proves to be alive still
// keeps others off the message while the handler winds down.
func (w *worker[T]) keep(ctx context.Context, l lease, cancelHandler context.CancelCauseFunc) lease {
	// The loss has a timer of its own, so that a call that hangs cannot delay it.
	lapse := func() { cancelHandler(fmt.Errorf("%w: it could not be extended in time", ErrLeaseLost)) }
	stopLoss := w.at(w.lossTime(l), lapse)
	defer func() { stopLoss() }()

	for next := w.renewalTime(l); w.sleepUntil(ctx, next); {
		asked := w.now()
		call, done := w.callContext()
		extended, err := w.queue.ChangeVisibility(call, l.receipt, w.VisibilityTimeout)
		done()
		switch {
		case err == nil:
			l.receipt, l.began = extended.Receipt, asked
			stopLoss()
			stopLoss = w.at(w.lossTime(l), lapse)
			next = w.renewalTime(l)
		case isLasting(err):
			w.fail(fmt.Errorf("extend a lease: %w", err))
			return l
		case isRefusal(err):
			// Also the end of an extension that took effect but reported an
			// error: without its receipt the message cannot be deleted.
			cancelHandler(fmt.Errorf("%w: %w", ErrLeaseLost, err))
			w.warn(l, "lease lost", err)
			return l
		default:
			w.warn(l, "cannot extend a lease; will try again", err)
			next = w.now() + w.retryInterval()
		}
	}
	return l
}
