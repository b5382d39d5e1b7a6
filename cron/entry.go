package cron

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/leaseq/leaseq"
)

// recheck is how long before a tick its marker is sent again, in case an operator has removed it or run it.
const recheck = 5 * time.Second

// An entry is an Entry and its progress. The queue has the lasting record, so none of this has to survive a restart.
type entry[T any] struct {
	Entry[T]
	schedule schedule

	// validMarker is the leaseq.ID of the last marker that was seen to be valid. The sweep reads it too.
	// A step of the wall clock moves a local queue's EnqueueTimes, and the marker must not turn void.
	validMarker atomic.Value

	accepted  bool      // the queue has taken the Body and Options
	tick      time.Time // the next tick to commit; zero before the first advance
	committed leaseq.ID // the message of the last tick that was committed
	unsettled time.Time // the time of that tick, until it is settled
	wake      time.Time // when to advance again
	backoff   backoff
}

// advanceDue advances the entries whose time has come, and returns when the next one's will.
func (r *runner[T]) advanceDue(ctx context.Context) time.Time {
	var due []*entry[T]
	now := r.clock.now()
	for _, e := range r.entries {
		if !e.wake.After(now) {
			due = append(due, e)
		}
	}
	r.attempt(len(due), func(i int) error { return r.advanceOrBackOff(ctx, due[i]) })
	wake := now.Add(longestHold)
	for _, e := range r.entries {
		wake = earliest(wake, e.wake)
	}
	return wake
}

func (r *runner[T]) advanceOrBackOff(ctx context.Context, e *entry[T]) error {
	err := r.advance(ctx, e)
	if err == nil {
		e.backoff = 0
		return nil
	}
	e.wake = r.clock.now().Add(e.backoff.next())
	if errors.Is(err, errEarly) {
		return nil
	}
	err = fmt.Errorf("entry %q: %w", e.Name, err)
	if !e.accepted && errors.Is(err, leaseq.ErrInvalidArgument) {
		r.fail(err)
	}
	return err
}

// advance sends the entry's tick if that is due, and prepares for the next.
func (r *runner[T]) advance(ctx context.Context, e *entry[T]) error {
	if err := r.settleCommitted(ctx, e); err != nil {
		return err
	}
	if now := r.clock.now(); e.tick.IsZero() {
		e.tick = e.schedule.next(now)
	} else if !now.Before(e.tick) {
		id, err := r.commit(ctx, e, e.tick)
		if err != nil {
			return err
		}
		e.committed, e.unsettled = id, e.tick
		e.tick = e.schedule.next(latest(e.tick, r.clock.now()))
	}
	// The next marker goes first. Then, wherever the program stops, a restart finds a tick to send.
	return cmp.Or(r.prepare(overCapacity(ctx, e.committed), e), r.settleCommitted(ctx, e))
}

func (r *runner[T]) settleCommitted(ctx context.Context, e *entry[T]) error {
	if e.unsettled.IsZero() {
		return nil
	}
	if err := r.settle(ctx, e.committed, e.unsettled); err != nil {
		return err
	}
	e.unsettled = time.Time{}
	return nil
}

// prepare marks the entry's next tick, and sets the time to wake.
func (r *runner[T]) prepare(ctx context.Context, e *entry[T]) error {
	now := r.clock.now()
	if inReach := r.inReach(e.tick); now.Before(inReach) {
		if !e.accepted {
			if err := r.probe(ctx, e); err != nil {
				return err
			}
		}
		e.accepted, e.wake = true, inReach
		return nil
	}

	id, valid, err := r.mark(ctx, e, e.tick)
	if err != nil {
		return err
	}
	if valid {
		e.validMarker.Store(id)
	}
	e.accepted, e.wake = true, e.tick
	if lastCheck := e.tick.Add(-recheck); now.Before(lastCheck) {
		e.wake = lastCheck
	}
	return nil
}

// inReach returns when a tick can be given its marker. A marker must not be able to come due before its tick.
func (r *runner[T]) inReach(tick time.Time) time.Time { return tick.Add(-r.queue.hold()) }

// probe makes the queue check an entry and show its clock. It sends a marker for a time long past, which
// is void and so is removed at once. The time is random, because a duplicate would not show the clock.
func (r *runner[T]) probe(ctx context.Context, e *entry[T]) error {
	for range probeTries {
		longAgo := time.Unix(-1<<30-rand.Int64N(1<<30), 0)
		m, found, err := r.queue.send(ctx, e.Body, e.markerOptions(longAgo, r.queue.hold()))
		if err != nil {
			return err
		}
		if found {
			return r.queue.remove(ctx, m.ID)
		}
	}
	return nil
}

// probeTries allows for other replicas' sweeps, which can remove a probe before it has been read.
const probeTries = 5

// probeAll reads the queue's clock, and fails the Run if the queue refuses an entry, before any marker is left in it.
// If the queue is full or out of reach, later sends do both.
func (r *runner[T]) probeAll(ctx context.Context) {
	if _, _, err := r.queue.get(ctx, leaseq.ID{}); isFatal(err) { // a wrapper can be an Admin although its queue is not
		r.report(err, 1)
	}
	var unreachable atomic.Bool
	r.attempt(len(r.entries), func(i int) error {
		if unreachable.Load() {
			return nil
		}
		e := entry[T]{Entry: r.entries[i].Entry}
		e.Options = append(e.Options, leaseq.FailIfFull())
		switch err := r.probe(ctx, &e); {
		case errors.Is(err, leaseq.ErrInvalidArgument):
			r.fail(fmt.Errorf("entry %q: %w", e.Name, err))
		case isFatal(err):
			return err
		case err != nil && !errors.Is(err, leaseq.ErrFull):
			unreachable.Store(true)
		}
		return nil
	})
}
