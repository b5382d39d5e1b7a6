package cron

import (
	"context"
	"sync"
	"time"

	"github.com/leaseq/leaseq"
)

// overCapacity returns a context whose sends to the queue that issued id do not wait for room. It is
// for markers, which would be void if they waited too long, and of which each entry has only one.
func overCapacity(ctx context.Context, id leaseq.ID) context.Context {
	return leaseq.HandlerContext(ctx, id)
}

// sendUnlessStuck waits for room like any sender, but goes over capacity if the queue is stuck: it is full
// only for the sake of scheduled messages, which no worker can take. Markers can fill it for days: those
// of removed entries, of other Runs and of missed ticks. The excess is bounded, because ticks count as work.
func (q queue[T]) sendUnlessStuck(ctx context.Context, body T, opts []leaseq.SendOption) (leaseq.Sent, error) {
	capacity := q.config().MaxMessages
	if capacity == 0 {
		return q.sender.Send(ctx, body, opts...)
	}
	var (
		watcher   sync.WaitGroup
		scheduled []leaseq.Message[T]
	)
	waiting, stopWaiting := context.WithCancel(ctx)
	watcher.Go(func() {
		defer stopWaiting()
		for delay := backoff(0); len(scheduled) == 0; {
			select {
			case <-time.After(delay.next()):
				scheduled = q.oneIfStuck(waiting, capacity)
			case <-waiting.Done():
				return
			}
		}
	})
	sent, err := q.sender.Send(waiting, body, opts...)
	stopWaiting()
	if watcher.Wait(); err == nil || len(scheduled) == 0 {
		return sent, err
	}
	return q.sender.Send(overCapacity(ctx, scheduled[0].ID), body, opts...) // it has a key, so a repeat is harmless
}

// oneIfStuck returns a Delayed message, if the queue is full with less work than the entries' own markers leave room for.
// It leaves errors for the waiting send to report.
func (q queue[T]) oneIfStuck(ctx context.Context, capacity int) []leaseq.Message[T] {
	s, err := q.admin.Counts(ctx)
	work, scheduled := s.Active+s.Inactive+s.Retrying+s.Blocked+s.Dead, s.Delayed-s.Retrying-s.Blocked
	if err != nil || work+scheduled < capacity || work >= max(1, capacity-q.entries) {
		return nil
	}
	page, _, _ := q.admin.List(ctx, leaseq.Delayed, "", 1)
	return page
}
