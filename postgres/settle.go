package postgres

import (
	"cmp"
	"context"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/rules"
)

func parseReceipt(r leaseq.Receipt) (handle, error) {
	text := r.String()
	if h := parseHandle(text); h.nonce != 0 {
		return h, nil
	}
	return handle{}, rules.BadReceipt(text, false)
}

func deleteError(r leaseq.Receipt, outcome deleteOutcome) error {
	switch outcome {
	case deleted:
		return nil
	case wasCancelled:
		return leaseq.ErrCancelled
	}
	return rules.BadReceipt(r.String(), true)
}

// Delete removes the message that r is good for. Like every call that takes a receipt, it goes through even if ctx
// is done. It then waits for the reply for only a second, after which it returns [ErrOutcomeUnknown].
func (q *Queue[T]) Delete(ctx context.Context, r leaseq.Receipt) error {
	errs, err := q.delete(ctx, []leaseq.Receipt{r})
	if err != nil {
		return err
	}
	return errs[0]
}

// DeleteBatch deletes what it can, and returns a [*leaseq.BatchError] for the rest.
func (q *Queue[T]) DeleteBatch(ctx context.Context, rs []leaseq.Receipt) error {
	if err := rules.CheckBatchSize(len(rs), q.config.Load().Limits.BatchSize); err != nil {
		return err
	}
	errs, err := q.delete(ctx, rs)
	if cmp.Or(errs...) != nil {
		return &leaseq.BatchError{Errs: errs}
	}
	return err
}

// delete returns an error for each receipt, or else one for the call.
func (q *Queue[T]) delete(ctx context.Context, rs []leaseq.Receipt) ([]error, error) {
	c, errs := call{deletes: make([]handle, len(rs)), mustGoOn: true}, make([]error, len(rs))
	for i, r := range rs {
		c.deletes[i], errs[i] = parseReceipt(r) // the zero handle deletes nothing
	}
	if err := q.combiner.do(ctx, &c, 0); err != nil {
		return nil, err
	}
	for i, r := range rs {
		errs[i] = cmp.Or(errs[i], deleteError(r, c.deleted[i]))
	}
	return errs, nil
}

// ChangeVisibility makes the lease, or the delay, that r is good for end d from now, and replaces r with a new receipt.
func (q *Queue[T]) ChangeVisibility(ctx context.Context, r leaseq.Receipt, d time.Duration) (leaseq.Lease, error) {
	if err := rules.CheckNewVisibility(d, q.config.Load().Limits.VisibilityTimeout); err != nil {
		return leaseq.Lease{}, err
	}
	c, err := q.changeByReceipt(ctx, r, change{verb: "change visibility", number: micros(d)})
	if err != nil {
		return leaseq.Lease{}, err
	}
	return leaseq.Lease{Receipt: handle{c.token, c.changes[0].target.seq}.receipt(), NextVisibleTime: c.state.now.Add(fromMicros(micros(d)))}, nil
}

const verbRelease = "release"

// Release ends a lease and does not count the attempt.
func (q *Queue[T]) Release(ctx context.Context, r leaseq.Receipt) error {
	return q.endLease(ctx, r, change{verb: verbRelease}, nil)
}

// Retry ends a lease whose attempt has failed. The message is Delayed for d, or Dead after its last allowed attempt.
func (q *Queue[T]) Retry(ctx context.Context, r leaseq.Receipt, d time.Duration, reason string) error {
	return q.endLease(ctx, r, change{verb: "retry", number: micros(d), reason: bytesOrNil(rules.CopyReason(reason))}, rules.CheckRetryDelay(d))
}

// Snooze is [Queue.Retry] for work that cannot be done yet. It does not count the attempt.
func (q *Queue[T]) Snooze(ctx context.Context, r leaseq.Receipt, d time.Duration) error {
	return q.endLease(ctx, r, change{verb: "snooze", number: micros(d)}, rules.CheckSnoozeDelay(d))
}

// DeadLetter ends a lease and makes the message Dead.
func (q *Queue[T]) DeadLetter(ctx context.Context, r leaseq.Receipt, reason string) error {
	return q.endLease(ctx, r, change{verb: "dead letter", reason: bytesOrNil(rules.CopyReason(reason))}, nil)
}

// endLease makes the change, unless its arguments are invalid.
func (q *Queue[T]) endLease(ctx context.Context, r leaseq.Receipt, wanted change, invalid error) (err error) {
	if invalid == nil {
		_, err = q.changeByReceipt(ctx, r, wanted)
	}
	return cmp.Or(invalid, err)
}

func (q *Queue[T]) changeByReceipt(ctx context.Context, r leaseq.Receipt, wanted change) (_ *call, err error) {
	if wanted.target, err = parseReceipt(r); err != nil {
		return nil, err
	}
	c := &call{changes: []change{wanted}, mustGoOn: true}
	if err := q.combiner.do(ctx, c, 0); err != nil {
		return nil, err
	}
	switch c.changes[0].outcome {
	case "stale":
		return nil, deleteError(r, staleReceipt)
	case "cancelled":
		return nil, leaseq.ErrCancelled
	case "not a lease":
		return nil, rules.ErrNotALease
	}
	return c, nil
}
