package leaseq

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// Release ends a lease and does not count the delivery: the message is Active again,
// in its old place. It goes through even if ctx is done.
func (q *Queue[T]) Release(_ context.Context, r Receipt) error {
	if err := q.lock(); err != nil {
		return err
	}
	held, err := q.store.leased(r)
	if err == nil {
		q.store.release(r.h.seq, held)
	}
	return q.unlock(err)
}

// DeadLetter ends a lease and makes the message Dead, with the first 4,096 bytes of
// reason. It goes through even if ctx is done.
func (q *Queue[T]) DeadLetter(_ context.Context, r Receipt, reason string) error {
	if len(reason) > maxReasonSize {
		reason = strings.Clone(strings.ToValidUTF8(reason[:maxReasonSize], ""))
	}
	if err := q.lock(); err != nil {
		return err
	}
	held, err := q.store.leased(r)
	if err == nil {
		q.store.bury(r.h.seq, held, reason)
	}
	return q.unlock(err)
}

// Redrive makes a Dead message Active in its old place, with a DequeueCount of 0 and
// its retention started again. In a group it goes next, once no other is out.
// A message that is not Dead gives [ErrNotFound], or [ErrInFlight] if it is leased.
func (q *Queue[T]) Redrive(ctx context.Context, id ID) error {
	return q.change(ctx, id, func(r *record) error {
		if r.place != dead {
			return fmt.Errorf("%w: %s is %s, not Dead", ErrNotFound, id, r.state())
		}
		q.store.redrive(id.h.seq, r)
		return nil
	})
}

// Remove drops a message by its ID. A leased one gives [ErrInFlight].
func (q *Queue[T]) Remove(ctx context.Context, id ID) error {
	return q.change(ctx, id, func(r *record) error {
		q.store.drop(id.h.seq, r, EventRemoved)
		return nil
	})
}

// Reschedule makes an Active or Delayed message come due at t, within Limits.Delay;
// a past time means now. Its retention counts from then. A leased message gives
// [ErrInFlight], and a Dead one [ErrInvalidArgument].
func (q *Queue[T]) Reschedule(ctx context.Context, id ID, t time.Time) error {
	visible, err := q.deliveryInstant(t, &q.config.Load().Limits)
	if err != nil {
		return err
	}
	return q.change(ctx, id, func(r *record) error {
		if r.place == dead {
			return fmt.Errorf("%w: %s is Dead; redrive it first", ErrInvalidArgument, id)
		}
		q.store.reschedule(id.h.seq, r, visible)
		return nil
	})
}

// change runs apply, under the lock, on a message that is stored and not leased.
func (q *Queue[T]) change(ctx context.Context, id ID, apply func(*record) error) error {
	if err := q.enter(ctx); err != nil {
		return err
	}
	switch e := q.store.get(id.h.seq); {
	case e == nil || id.h.nonce != q.id:
		return q.unlock(fmt.Errorf("%w: this queue holds no ID %q", ErrNotFound, id))
	case e.place == inactive:
		return q.unlock(fmt.Errorf("%w: %s is leased until %s", ErrInFlight, id, q.clock.time(e.visible).Format(time.RFC3339)))
	default:
		return q.unlock(apply(&e.record))
	}
}

// Purge drops every message, leased and Dead ones too, and forgets every dedup key.
// Senders that were waiting for room then get it.
func (q *Queue[T]) Purge(ctx context.Context) error {
	if err := q.enter(ctx); err != nil {
		return err
	}
	q.store.purge()
	return q.unlock(nil)
}

// Drain waits until no message is Active or Inactive. It does not wait for Delayed
// or Dead messages, and does not stop sends.
func (q *Queue[T]) Drain(ctx context.Context) error {
	if err := q.enter(ctx); err != nil {
		return err
	}
	if q.store.count[active]+q.store.count[inactive] == 0 {
		return q.unlock(nil)
	}
	w := q.joinLocked(ctx, &q.drainers)
	err := q.await(ctx, w)
	q.recycle(w)
	return err
}
