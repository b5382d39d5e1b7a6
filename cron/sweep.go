package cron

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/leaseq/leaseq"
)

// The sweep looks after the held messages that no entry is following: it sends missed ticks, finishes
// those that a crash interrupted, and clears away what old entries left. It also keeps markers from coming due.
//
// A marker with an unknown name may be a removed entry's, or another Run's. It does no harm
// while it is held, so it stays until it is clear that nobody is going to send its tick.

// abandonAfter is how long another Run has to send a tick, before the marker is removed.
const abandonAfter = 7 * 24 * time.Hour

// A held is a marker, or a tick that has not been released.
type held struct {
	tickID
	id                leaseq.ID
	isMarker          bool
	enqueued, visible time.Time
}

func asHeld[T any](m leaseq.Message[T]) (held, bool) {
	h := held{id: m.ID, enqueued: m.EnqueueTime, visible: m.VisibleTime}
	if h.tickID, h.isMarker = parseKey(markerPrefix, m.CoalesceKey); h.isMarker {
		return h, m.DequeueCount == 0
	}
	var ok bool
	if h.tickID, ok = parseKey(tickPrefix, m.DedupKey); !ok {
		return h, false
	}
	phase, _ := phaseOf(m)
	return h, phase != released
}

// sweepGap returns the time between sweeps.
func (r *runner[T]) sweepGap() time.Duration { return min(r.queue.hold(), defaultHold) / 14 }

func (r *runner[T]) keepSweeping(ctx context.Context) {
	for {
		next := r.clock.now().Add(r.sweepGap())
		r.sweep(ctx, next)
		if !r.clock.sleepUntil(r.running, next) {
			return
		}
	}
}

// sweep tends each held message. It retries failures until the next sweep is due.
func (r *runner[T]) sweep(ctx context.Context, next time.Time) {
	var delay backoff
	for todo := r.listHeld(); ; {
		var again []held
		for _, i := range r.attempt(len(todo), func(i int) error { return r.tend(ctx, todo[i]) }) {
			again = append(again, todo[i])
		}
		retry := r.clock.now().Add(delay.next())
		if todo = again; len(todo) == 0 || retry.After(next) || !r.clock.sleepUntil(r.running, retry) {
			return
		}
	}
}

// listHeld reads all the Delayed messages, since a queue cannot be searched by key.
func (r *runner[T]) listHeld() (all []held) {
	var delay backoff
	for cursor := ""; ; {
		page, next, err := r.queue.listDelayed(r.running, cursor)
		if err != nil {
			r.report(fmt.Errorf("listing the Delayed messages: %w", err), 1)
			if !r.clock.sleepUntil(r.running, r.clock.now().Add(delay.next())) {
				return nil
			}
			continue
		}
		for _, m := range page {
			if h, ok := asHeld(m); ok {
				all = append(all, h)
			}
		}
		if cursor, delay = next, 0; cursor == "" {
			return all
		}
	}
}

func (r *runner[T]) tend(ctx context.Context, h held) (err error) {
	e, now, hold := r.byName[h.name], r.clock.now(), r.queue.hold()
	switch {
	case e == nil && r.isAbandoned(h, now):
		if err = r.queue.remove(ctx, h.id); err == nil {
			slog.InfoContext(ctx, "cron: dropped a tick of an entry that is no longer scheduled", "entry", h.name, "tick", h.time)
		}
	case e != nil && !isTick(e.schedule, h.time): // the Spec has changed
		err = r.queue.remove(ctx, h.id)
	case e != nil && !now.Before(h.time):
		err = r.sendHeld(ctx, e, h.time)
	case h.isMarker && h.visible.Sub(now) < hold-hold/28: // otherwise it is new, or another replica has just done this
		err = r.queue.reschedule(ctx, h.id, r.queue.holdEnd())
	}
	if err != nil {
		return fmt.Errorf("entry %q: %w", h.name, err)
	}
	return nil
}

// sendHeld sends the tick at t. The entry may be about to do so too, and not have marked its next tick yet.
// As in advance, that marker goes first.
func (r *runner[T]) sendHeld(ctx context.Context, e *entry[T], t time.Time) error {
	id, err := r.commit(ctx, e, t)
	if err != nil {
		return err
	}
	now := r.clock.now()
	if next := e.schedule.next(now); !now.Before(r.inReach(next)) {
		_, _, err = r.mark(overCapacity(ctx, id), e, next)
	}
	return cmp.Or(err, r.settle(ctx, id, t))
}

// isAbandoned reports whether to remove a held message whose name this Run does not know.
func (r *runner[T]) isAbandoned(h held, now time.Time) bool {
	switch {
	case len(r.entries) == 0:
		return h.isMarker || now.Sub(h.enqueued) > callTimeout
	case h.isMarker:
		return now.Sub(h.time) > abandonAfter
	}
	return now.Sub(h.enqueued) > r.sweepGap() // a held tick blocks its group, so it gets less time
}
