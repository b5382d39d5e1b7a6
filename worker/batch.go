package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/limits"
)

// A BatchHandler does the work for one or more messages.
type BatchHandler[T any] = func(context.Context, []leaseq.Message[T]) error

// BatchConfig tunes [RunBatch]. The zero BatchConfig works.
type BatchConfig struct {
	// Config's Concurrency, Timeout and Limiter count calls of the handler, and not messages.
	Config

	// Size is the most messages in one call. It may be above the queue's own limit on batches. Default: 16.
	Size int

	// Wait is how long a batch that is not full waits for more, from its first message.
	// Default: it takes only what is there.
	Wait time.Duration

	// ReuseSlice lets a later batch overwrite the slice of messages once the handler has returned. That saves
	// an allocation, which matters only in memory and with a very quick handler. Default: the handler may keep its slice.
	ReuseSlice bool
}

// RunBatch is [Run] for a handler that takes several messages at once, in the order received.
//
// The handler's result applies to each of its messages. To fail only some, it returns a
// [*leaseq.BatchError] with one entry for each message, and leaves the slice in its order. An entry
// may be anything that a [Handler] could return.
//
// If one message loses its lease or is cancelled, the handler's context ends. The others that
// fail then are handed back, which uses up no attempt.
func RunBatch[T any](ctx context.Context, q leaseq.Interface[T], handle BatchHandler[T], cfg BatchConfig) error {
	switch {
	case handle == nil:
		return invalid("the handler is nil")
	case cfg.Size < 0:
		return invalid("Size is %d, want 0 or more", cfg.Size)
	case cfg.Wait < 0:
		return invalid("Wait is %v, want 0 or more", cfg.Wait)
	}
	p := &pool[T]{
		queue: q, handleBatch: withTimeout(cfg.Timeout, handle),
		batchSize: cmp.Or(cfg.Size, limits.BatchSize), batchWait: min(cfg.Wait, longestPause), reuseSlice: cfg.ReuseSlice,
	}
	return p.run(ctx, cfg.Config)
}

// batchState is the part of a slot that only RunBatch uses. Only the slot's goroutine changes it.
type batchState[T any] struct {
	batch         []leaseq.Message[T]
	lastBatchSize int // a guess at the size of the next

	// These are reused.
	buffer    []leaseq.Delivery[T]
	succeeded []*lease
	receipts  []leaseq.Receipt // of succeeded
}

// queueBatchSize returns the most messages or receipts that one call to the queue takes.
func (p *pool[T]) queueBatchSize() int {
	return cmp.Or(configOf(p.queue).Limits.BatchSize, limits.BatchSize)
}

// room returns how many more messages the slot's batch may take. A suspect runs alone.
func (p *pool[T]) room(s *slot[T]) int {
	if s.round.isolated {
		return 1 - len(s.batch)
	}
	return p.batchSize - len(s.batch)
}

// fetchBatch is fetch for RunBatch.
func (p *pool[T]) fetchBatch(ctx context.Context, s *slot[T], options []leaseq.ReceiveOption) (err error) {
	var deliveries []leaseq.Delivery[T]
	if n := min(p.room(s), p.queueBatchSize()); p.local != nil {
		deliveries, err = p.local.ReceiveInto(ctx, s.buffer, n, options...)
		s.buffer = deliveries
	} else {
		deliveries, err = p.queue.ReceiveBatch(ctx, n, options...)
	}
	s.arrivedAt = p.now()
	if s.batch == nil && len(deliveries) > 0 {
		s.batch = make([]leaseq.Message[T], 0, max(len(deliveries), s.lastBatchSize))
	}
	for i := range deliveries {
		if p.accept(s, &deliveries[i]) {
			s.batch = slices.Grow(s.batch, 1)[:len(s.batch)+1] // append would copy the message twice
			s.batch[len(s.batch)-1] = deliveries[i].Message
		}
	}
	if err != nil {
		return p.settleUndecodable(s, err)
	}
	return nil
}

// fillBatch receives until the slot's batch is full, and then returns true; or until its wait is over.
// After an error the batch goes as it is, and the slot's next receive deals with the error.
func (p *pool[T]) fillBatch(s *slot[T]) (full bool) {
	end := s.arrivedAt + p.batchWait
	for p.room(s) > 0 {
		sizeIfMore, isLate := len(s.batch)+min(p.room(s), p.queueBatchSize()), p.now() >= end
		err := p.fetch(s.round.receiving, s, append(s.options, leaseq.WithWait(max(0, end-p.now()))))
		if !p.holdArrived(s) || err != nil || isLate && len(s.batch) < sizeIfMore { // a trickle must not hold the batch past its wait
			return false
		}
	}
	return true
}

// holdArrived adds the messages that have arrived to the slot's leases. It returns false if the slot has been abandoned.
func (p *pool[T]) holdArrived(s *slot[T]) bool {
	s.mu.Lock()
	if s.phase == abandoned {
		s.mu.Unlock()
		p.forEach(len(s.arrived), func(i int) { p.release(&s.arrived[i]) })
		s.arrived = nil
		return false
	}
	defer s.mu.Unlock()
	if len(s.arrived) > 0 {
		p.watchLocked(s, p.renewalTime(s.arrived[0].began))
	}
	s.leases, s.arrived, s.incoming = append(s.leases, s.arrived...), s.arrived[:0], s.incoming[:0]
	return true
}

// invokeBatch calls the handler, and works out which messages its error is about.
func (p *pool[T]) invokeBatch(ctx context.Context, s *slot[T]) result {
	s.lastBatchSize = len(s.batch)
	err := p.handleBatch(ctx, s.batch)
	if err == nil {
		return result{}
	}
	exercise(err)
	partial, wanted := asBatchError(err)
	if partial == nil {
		return result{err: err}
	}
	// A guess at which messages it means could delete one whose work has failed.
	if len(partial.Errs) != len(s.batch) {
		return result{err: fmt.Errorf("the handler's BatchError has %d entries for %d messages: %w", len(partial.Errs), len(s.batch), err)}
	}
	var timeout *timeoutError
	errs, timedOut := slices.Clone(partial.Errs), errors.As(err, &timeout) && errors.Is(timeout.err, partial)
	for i := range errs {
		if s.batch[i].ID != s.leases[i].id {
			return result{err: fmt.Errorf("the handler reordered its messages, so its BatchError is ambiguous: %w", err)}
		}
		if errs[i] == nil {
			continue
		}
		if exercise(errs[i]); timedOut {
			errs[i] = &timeoutError{timeout.limit, errs[i]}
		}
		if wanted != nil {
			errs[i] = &handlerError{errs[i], wanted.action, wanted.delay}
		}
	}
	return result{errs: errs}
}

// asBatchError returns the BatchError that err wraps, and the outermost handlerError around that.
// It does not look into joined errors, because the others may mean that the whole batch has failed.
func asBatchError(err error) (_ *leaseq.BatchError, wanted *handlerError) {
	for ; err != nil; err = errors.Unwrap(err) {
		switch e := err.(type) { //nolint:errorlint // errors.As would look into joined errors
		case *leaseq.BatchError:
			return e, wanted
		case *handlerError:
			wanted = cmp.Or(wanted, e)
		}
	}
	return nil, nil
}

// settleBatch is settle for the messages of a batch. It deletes as many in each call as the queue allows.
func (p *pool[T]) settleBatch(ctx context.Context, s *slot[T]) {
	var failed []*lease
	s.succeeded, s.receipts = s.succeeded[:0], s.receipts[:0]
	for i := range s.leases {
		if l := &s.leases[i]; l.failure != nil {
			failed = append(failed, l)
		} else {
			l.stopHeartbeat()
			s.succeeded, s.receipts = append(s.succeeded, l), append(s.receipts, l.receipt)
		}
	}
	size := p.queueBatchSize()
	chunks := (len(s.receipts) + size - 1) / size
	p.forEach(chunks+len(failed), func(i int) {
		if i >= chunks {
			p.settle(ctx, failed[i-chunks])
			return
		}
		from, to := i*size, min(i*size+size, len(s.receipts))
		p.deleteBatch(s.succeeded[from:to], s.receipts[from:to])
	})
}

// deleteBatch makes one try for all the messages, and goes on with each that fails by itself.
func (p *pool[T]) deleteBatch(leases []*lease, receipts []leaseq.Receipt) {
	ctx, done := p.callContext()
	err := p.queue.DeleteBatch(ctx, receipts)
	if done(); err == nil {
		return
	}
	var partial *leaseq.BatchError
	isPartial := errors.As(err, &partial) && len(partial.Errs) == len(leases)
	p.forEach(len(leases), func(i int) {
		switch {
		case !isPartial:
			p.delete(leases[i], nil) // it will meet the error again, unless that was transient or about the batch
		case partial.Errs[i] != nil:
			p.delete(leases[i], partial.Errs[i])
		}
	})
}
