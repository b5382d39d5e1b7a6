package worker

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/leaseq/leaseq"
)

// A slot is the right to hold one message. Its goroutine receives, handles and
// settles one message after another, so none waits leased for a free handler.
type slot struct {
	mu     sync.Mutex // guards the rest
	phase  phase
	lease  lease                   // unless idle
	cancel context.CancelCauseFunc // of the handler's context, while handling

	// stopAlarm is set while a timer runs that rings no later than the lease is
	// due for renewal. Those times only grow, so the timer is left running from
	// one message to the next, and quick handlers cost none.
	stopAlarm func()
}

type phase uint8

const (
	idle      phase = iota // receiving
	handling               // the handler runs
	settling               // the outcome is being recorded
	abandoned              // shutdown took the message, and retires the slot
)

// emptyPause keeps the worker from spinning on a queue that says ErrEmpty without waiting.
const emptyPause = 100 * time.Millisecond

func receiveOptions(cfg Config, queue leaseq.Config) []leaseq.ReceiveOption {
	options := []leaseq.ReceiveOption{leaseq.WithVisibility(cfg.VisibilityTimeout)}
	if queue.PollingWait > 0 { // which would wake an idle worker for nothing
		options = append(options, leaseq.WithWait(time.Hour))
	}
	return options
}

// serve is a slot's goroutine.
func (w *worker[T]) serve(s *slot) {
	mine := true
	defer func() { // also runs if a handler calls runtime.Goexit
		if mine {
			w.retire(s)
		}
	}()
	var d leaseq.Delivery[T]
	for {
		held, ok := w.receive(&d)
		if !ok {
			return
		}
		if ctx, started := w.start(s, held); started {
			w.invoke(ctx, d.Message, func(err error) { mine = w.finish(ctx, s, err) })
		} else {
			w.release(held)
		}
		if !mine || !w.resume(s) {
			return
		}
	}
}

// receive waits for a message. It reports false when the worker is stopping.
func (w *worker[T]) receive(d *leaseq.Delivery[T]) (lease, bool) {
	for failures := 0; w.receiving.Err() == nil; {
		var err error
		asked := w.now()
		if *d, err = w.queue.Receive(w.receiving, w.options...); err == nil {
			now := w.now()
			held := lease{id: d.ID, attempt: d.DequeueCount, receipt: d.Receipt, began: w.leaseStart(asked, now, d.Lease)}
			if now < held.began+w.VisibilityTimeout {
				return held, true
			}
			w.warn(held, "lease lost before its handler could start", ErrLeaseLost)
			continue
		}
		var undecodable *leaseq.DecodeError
		switch {
		case errors.As(err, &undecodable):
			failures = 0
			w.Logger.ErrorContext(w.values, "worker: cannot decode a message; it stays in the queue",
				"id", undecodable.ID, "attempt", undecodable.DequeueCount, "error", undecodable.Err)
		case w.receiving.Err() != nil:
		case errors.Is(err, leaseq.ErrEmpty):
			failures = 0
			w.pause(w.receiving, emptyPause-(w.now()-asked))
		case isLasting(err) || isRefusal(err):
			w.fail(fmt.Errorf("receive: %w", err))
		default:
			failures++
			delay := queueBackoff.delay(failures)
			w.Logger.WarnContext(w.values, "worker: cannot receive; will try again", "error", err, "delay", delay)
			w.pause(w.receiving, delay)
		}
	}
	return lease{}, false
}

// start gives the slot its message and returns the handler's context. It
// reports false if the delivery raced the stop: the message must go back.
func (w *worker[T]) start(s *slot, held lease) (context.Context, bool) {
	if w.receivers.Add(-1) < minReceivers && !w.full.Load() {
		w.staff(nil)
	}
	ctx, cancel := context.WithCancelCause(w.values)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lease, s.cancel = held, cancel
	if w.receiving.Err() != nil { // under the lock, so that cancelHandlers misses nobody
		s.phase = settling
		return nil, false
	}
	s.phase = handling
	if s.stopAlarm == nil {
		w.setAlarmLocked(s)
	}
	return ctx, true
}

var errNever = errors.New("never returned")

// invoke runs the handler and passes done its result, however it ends.
func (w *worker[T]) invoke(ctx context.Context, m leaseq.Message[T], done func(error)) {
	var err error
	returned := false
	defer func() {
		if !returned {
			what := "the handler called runtime.Goexit"
			if v := recover(); v != nil {
				what = fmt.Sprint("panic: ", v)
			}
			err = &crash{what, string(debug.Stack())}
		}
		done(err)
	}()
	if err = w.handle(ctx, m); err != nil {
		// The error's methods are the handler's code too. A nil pointer panics here, where that is caught.
		_, _ = err.Error(), errors.Is(err, errNever)
	}
	returned = true
}

// finish records a handler's result. It reports false if the handler was abandoned.
func (w *worker[T]) finish(ctx context.Context, s *slot, err error) bool {
	s.mu.Lock()
	if s.phase == abandoned {
		s.mu.Unlock()
		return false
	}
	s.phase = settling
	held, cancel := s.lease, s.cancel
	s.mu.Unlock()

	cancel(nil)
	w.settle(ctx, held.reclaim(), err)
	return true
}

// resume makes the slot a receiver again, and reports whether it is needed as one.
func (w *worker[T]) resume(s *slot) bool {
	s.mu.Lock()
	s.phase = idle
	s.mu.Unlock()
	return w.receivers.Add(1) <= maxReceivers
}

func (w *worker[T]) retire(s *slot) {
	s.mu.Lock()
	if s.phase == idle {
		w.receivers.Add(-1)
	}
	s.clearAlarmLocked()
	s.mu.Unlock()
	w.staff(s)
}
