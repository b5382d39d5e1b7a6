package cron

import (
	"context"
	"errors"
	"time"

	"github.com/leaseq/leaseq"
)

// This file is how a tick is sent once. A dedup key is not enough, because it is free again once the
// tick has run, and a slow replica could then repeat it. So each tick has a marker, which is the right to send it:
//
//  1. Before the tick's time, mark sends the marker. One that is stored at that time or later is void.
//  2. From that time on, commit proposes the tick: it sends it with a dedup key, held back.
//  3. If the marker is still there, commit approves the tick, and then removes the marker.
//  4. settle releases the tick if it is approved, and removes it if not.
//
// No tick is released while its marker exists, so all who find the marker in step 3 have the same
// message from step 2. The queue's clock has passed the tick's time by then, so no valid marker can
// follow, and no later message is approved. Every step can be repeated, and any replica can finish what another began.

// errEarly means that the estimate of the queue's clock was ahead. The send that showed this has corrected it.
var errEarly = errors.New("the queue's clock has not reached the tick")

// mark sends the marker for the tick at t, unless it is there, and reports whether there is now a valid one.
func (r *runner[T]) mark(ctx context.Context, e *entry[T], t time.Time) (_ leaseq.ID, valid bool, _ error) {
	m, found, err := r.queue.send(ctx, e.Body, e.markerOptions(t, r.queue.hold()))
	switch {
	case !found:
		return m.ID, false, err
	case !m.EnqueueTime.Before(t) && e.validMarker.Load() != m.ID:
		return m.ID, false, r.queue.remove(ctx, m.ID)
	}
	return m.ID, m.State == leaseq.Delayed, nil // one that has come due is delivered in place of the tick
}

// commit decides whether the tick at t is still to be sent, and returns the message to settle.
func (r *runner[T]) commit(ctx context.Context, e *entry[T], t time.Time) (leaseq.ID, error) {
	tick, _, err := r.queue.send(ctx, e.Body, e.tickOptions(t, r.queue.holdEnd()))
	phase, approvedTime := phaseOf(tick)
	if err != nil || phase == released {
		return tick.ID, err
	}
	if phase == proposed && tick.EnqueueTime.Before(t) {
		if err := r.queue.remove(ctx, tick.ID); err != nil {
			return tick.ID, err
		}
		return tick.ID, errEarly
	}
	marker, valid, err := r.mark(overCapacity(ctx, tick.ID), e, t)
	if !valid {
		return tick.ID, err
	}
	if err := r.queue.reschedule(ctx, tick.ID, approvedTime); err != nil {
		return tick.ID, err
	}
	return tick.ID, r.queue.remove(ctx, marker)
}

// settle finishes the tick at t. It must follow a commit that succeeded, after which no other message can be approved.
func (r *runner[T]) settle(ctx context.Context, id leaseq.ID, t time.Time) error {
	tick, _, err := r.queue.get(ctx, id)
	switch phase, _ := phaseOf(tick); phase {
	case approved:
		return r.queue.reschedule(ctx, id, t)
	case proposed:
		return r.queue.remove(ctx, id)
	default:
		return err
	}
}
