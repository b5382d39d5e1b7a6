package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/rules"
)

const (
	verbPurge   = "purge"
	verbRedrive = "redrive"
)

// Remove drops a message that is not leased, and frees its keys.
func (q *Queue[T]) Remove(ctx context.Context, id leaseq.ID) error {
	return q.changeByID(ctx, id, change{verb: "remove"})
}

// Cancel is [Queue.Remove] for a message in any state. Its holder, in whichever process, gets [leaseq.ErrCancelled] from its next call.
func (q *Queue[T]) Cancel(ctx context.Context, id leaseq.ID) error {
	return q.changeByID(ctx, id, change{verb: "cancel"})
}

// Reschedule makes an Active or Delayed message come due when the database's clock shows t. A past time means now.
func (q *Queue[T]) Reschedule(ctx context.Context, id leaseq.ID, t time.Time) error {
	cfg := q.config.Load()
	if _, err := rules.CheckDeliveryTime(t, cfg.Clock.Now(), cfg.Limits.Delay); err != nil {
		return err
	}
	return q.changeByID(ctx, id, change{verb: "reschedule", number: unixMicros(t)})
}

// Redrive makes a Dead message Active in its old position, with a fresh start.
func (q *Queue[T]) Redrive(ctx context.Context, id leaseq.ID) error {
	return q.changeByID(ctx, id, change{verb: verbRedrive})
}

// seqOf returns 0, which no message has, for an ID from elsewhere.
func (q *Queue[T]) seqOf(id leaseq.ID) int64 {
	if h := parseHandle(id.String()); h.nonce == q.combiner.id {
		return h.seq
	}
	return 0
}

func (q *Queue[T]) changeByID(ctx context.Context, id leaseq.ID, wanted change) error {
	wanted.target.seq = q.seqOf(id)
	c := call{changes: []change{wanted}}
	switch err := q.combiner.do(ctx, &c, 0); {
	case err != nil || c.changes[0].outcome == "ok":
		return err
	case c.changes[0].outcome == "not found":
		return rules.NotFound(id)
	}
	switch m := c.changes[0].refused.unpack(); m.state {
	case leaseq.Inactive:
		return rules.InFlight(id, m.visibleAt)
	case leaseq.Dead:
		return rules.IsDead(id)
	default:
		return rules.NotDead(id, m.state)
	}
}

// redriveStep is how many messages RedriveAll moves in one round.
const redriveStep = 500

// RedriveAll redrives the messages that are Dead when it is called, and returns their number.
// It works in steps, between which other calls go on. After an error, the number is of those known to be done.
func (q *Queue[T]) RedriveAll(ctx context.Context) (redriven int, err error) {
	if _, err := q.catchUp(ctx); err != nil {
		return 0, err
	}
	seqs, err := queryWithin[int64](ctx, q.client, overhaulTimeout, "SELECT leaseq.dead_seqs($1::bigint)", q.combiner.id)
	if err != nil {
		return 0, err
	}
	for step := range slices.Chunk(seqs, redriveStep) {
		var c call
		for _, seq := range step {
			c.changes = append(c.changes, change{verb: verbRedrive, target: handle{seq: seq}})
		}
		if err := q.combiner.do(ctx, &c, 0); err != nil {
			return redriven, err
		}
		for i := range c.changes {
			if c.changes[i].outcome == "ok" {
				redriven++
			}
		}
	}
	return redriven, nil
}

// Purge drops every message, and frees every key and group. It is one transaction, which other calls wait for.
func (q *Queue[T]) Purge(ctx context.Context) error { return q.changeQueue(ctx, verbPurge) }

// Pause stops deliveries, in every process.
func (q *Queue[T]) Pause(ctx context.Context) error { return q.changeQueue(ctx, "pause") }

// Resume undoes [Queue.Pause].
func (q *Queue[T]) Resume(ctx context.Context) error { return q.changeQueue(ctx, "resume") }

func (q *Queue[T]) changeQueue(ctx context.Context, verb string) error {
	return q.combiner.do(ctx, &call{changes: []change{{verb: verb}}}, 0)
}
