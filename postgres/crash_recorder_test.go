package postgres_test

import (
	"context"
	"errors"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/postgres"
)

// recordingQueue writes to the ledger each lease that a worker gets, extends or ends.
type recordingQueue struct {
	*postgres.Queue[string]

	ledger ledgerWriter
}

// Is lets the worker use DeleteAndReceive, as it would without this wrapper.
func (q *recordingQueue) Is(other leaseq.Interface[string]) bool { return other == q }

func (q *recordingQueue) granted(d leaseq.Delivery[string]) {
	if !d.Receipt.IsZero() {
		q.ledger.write(ledgerEntry{Kind: leaseGranted, Body: d.Body, ID: d.ID.String(), Group: d.Group, Receipt: d.Receipt.String(), Until: d.NextVisibleTime})
	}
}

func (q *recordingQueue) record(kind entryKind, receipts ...leaseq.Receipt) {
	for _, r := range receipts {
		q.ledger.write(ledgerEntry{Kind: kind, Receipt: r.String()})
	}
}

func (q *recordingQueue) Receive(ctx context.Context, opts ...leaseq.ReceiveOption) (leaseq.Delivery[string], error) {
	d, err := q.Queue.Receive(ctx, opts...)
	q.granted(d)
	return d, err
}

func (q *recordingQueue) ReceiveBatch(ctx context.Context, n int, opts ...leaseq.ReceiveOption) ([]leaseq.Delivery[string], error) {
	deliveries, err := q.Queue.ReceiveBatch(ctx, n, opts...)
	for _, d := range deliveries {
		q.granted(d)
	}
	return deliveries, err
}

func (q *recordingQueue) ChangeVisibility(ctx context.Context, r leaseq.Receipt, d time.Duration) (leaseq.Lease, error) {
	l, err := q.Queue.ChangeVisibility(ctx, r, d)
	if err == nil {
		q.ledger.write(ledgerEntry{Kind: leaseExtended, Receipt: r.String(), NewReceipt: l.Receipt.String(), Until: l.NextVisibleTime})
	}
	return l, err
}

func (q *recordingQueue) Delete(ctx context.Context, r leaseq.Receipt) error {
	q.record(leaseEnding, r)
	err := q.Queue.Delete(ctx, r)
	if err == nil {
		q.record(leaseDeleted, r)
	}
	return err
}

func (q *recordingQueue) DeleteBatch(ctx context.Context, receipts []leaseq.Receipt) error {
	q.record(leaseEnding, receipts...)
	err := q.Queue.DeleteBatch(ctx, receipts)
	if err == nil {
		q.record(leaseDeleted, receipts...)
	}
	return err
}

func (q *recordingQueue) DeleteAndReceive(ctx context.Context, r leaseq.Receipt, opts ...leaseq.ReceiveOption) (leaseq.Delivery[string], error) {
	q.record(leaseEnding, r)
	d, err := q.Queue.DeleteAndReceive(ctx, r, opts...)
	q.granted(d)
	if err == nil || errors.Is(err, leaseq.ErrEmpty) {
		q.record(leaseDeleted, r)
	}
	return d, err
}

func (q *recordingQueue) Retry(ctx context.Context, r leaseq.Receipt, d time.Duration, reason string) error {
	q.record(leaseEnding, r)
	return q.Queue.Retry(ctx, r, d, reason)
}

func (q *recordingQueue) Release(ctx context.Context, r leaseq.Receipt) error {
	q.record(leaseEnding, r)
	return q.Queue.Release(ctx, r)
}
