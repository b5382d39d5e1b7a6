package mnsclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
)

var (
	errZeroReceipt      = fmt.Errorf("%w: it is the zero Receipt", leaseq.ErrInvalidReceipt)
	errDuplicateReceipt = fmt.Errorf("%w: the same receipt appears earlier in the batch", leaseq.ErrStaleReceipt)
)

// Delete removes the message that r refers to. If a reply is lost and the retry finds r stale,
// the first attempt may have deleted the message. The error then wraps both
// [leaseq.ErrStaleReceipt] and [ErrUnknownOutcome].
func (q *Queue[T]) Delete(ctx context.Context, r leaseq.Receipt) error {
	if err := q.checkReceipt(r); err != nil {
		return err
	}
	ctx, release := withReceiptGrace(ctx)
	defer release()
	return q.delete(ctx, r)
}

func (q *Queue[T]) delete(ctx context.Context, r leaseq.Receipt) error {
	req := q.request("DeleteMessage", http.MethodDelete, idempotentRequest)
	req.query = url.Values{mns.ParamReceiptHandle: {r.String()}}
	_, err := q.doWithReceipt(ctx, req)
	return err
}

// DeleteBatch deletes what it can of 1 to 16 messages, and returns a
// [*leaseq.BatchError] for the rest. Any other error is about the whole batch.
func (q *Queue[T]) DeleteBatch(ctx context.Context, rs []leaseq.Receipt) error {
	if err := q.checkBatch(len(rs)); err != nil {
		return err
	}
	// The service identifies each failure by its handle, so send no handle twice.
	errs, indexOf := make([]error, len(rs)), make(map[string]int, len(rs))
	var handles []string
	for i, r := range rs {
		switch {
		case r.IsZero():
			errs[i] = errZeroReceipt
		case slices.Contains(rs[:i], r):
			errs[i] = errDuplicateReceipt
		default:
			handle := r.String()
			handles, indexOf[handle] = append(handles, handle), i
		}
	}
	if len(handles) == 0 {
		return batchError(errs)
	}

	ctx, release := withReceiptGrace(ctx)
	defer release()
	var answer mns.DeleteErrors
	req := q.request("BatchDeleteMessage", http.MethodDelete, idempotentRequest)
	req.body, req.partial = mns.Append(nil, &mns.ReceiptHandles{Handles: handles}), &answer
	result, err := q.doWithReceipt(ctx, req)
	switch {
	case errors.Is(err, leaseq.ErrInvalidReceipt) && !errors.Is(err, ErrUnknownOutcome):
		// The service may reject a whole batch because of one handle, without saying which.
		// Delete the messages one by one to find out.
		for _, handle := range handles {
			i := indexOf[handle]
			errs[i] = q.delete(ctx, rs[i])
		}
		return batchError(errs)
	case err != nil:
		return err
	case result.doc != nil && len(answer.Errors) == 0:
		return result.badReply("it reports a failure but names no handle")
	}
	for _, failure := range answer.Errors {
		i, known := indexOf[strings.TrimSpace(failure.ReceiptHandle)]
		if !known {
			return result.badReply("it names a handle that was not sent")
		}
		errs[i] = result.entryError(failure.ErrorCode, failure.ErrorMessage)
	}
	return batchError(errs)
}

// ChangeVisibility makes the lease or the delay that r refers to end d from now, and replaces r
// with a new receipt. A d of 0 means 1 s. If the reply is lost, the new receipt is lost with it
// and the lease lapses. The error is then the same as for [Queue.Delete].
func (q *Queue[T]) ChangeVisibility(ctx context.Context, r leaseq.Receipt, d time.Duration) (leaseq.Lease, error) {
	n, err := wholeSeconds("the visibility timeout", d, mns.Range{Max: mns.VisibilityRange.Max})
	if err = cmp.Or(err, q.checkReceipt(r)); err != nil {
		return leaseq.Lease{}, err
	}
	var (
		answer     mns.ChangeVisibility
		documented mns.Message // Alibaba's reference shows this root element instead
	)
	req := q.request("ChangeMessageVisibility", http.MethodPut, idempotentRequest)
	req.query = url.Values{
		mns.ParamReceiptHandle:     {r.String()},
		mns.ParamVisibilityTimeout: {strconv.Itoa(max(n, mns.VisibilityRange.Min))},
	}
	req.accepts = []mns.Document{&answer, &documented}
	ctx, release := withReceiptGrace(ctx)
	defer release()
	result, err := q.doWithReceipt(ctx, req)
	if err != nil {
		return leaseq.Lease{}, err
	}
	return result.lease(cmp.Or(answer.ReceiptHandle, documented.ReceiptHandle), cmp.Or(answer.NextVisibleTime, documented.NextVisibleTime))
}

func (q *Queue[T]) checkReceipt(r leaseq.Receipt) error {
	if q.err == nil && r.IsZero() {
		return errZeroReceipt
	}
	return q.err
}

// doWithReceipt sends a request that uses up a receipt.
func (q *Queue[T]) doWithReceipt(ctx context.Context, r *request) (*reply, error) {
	r.noMessageErr = leaseq.ErrStaleReceipt
	return q.client.do(ctx, r)
}

func (r *reply) lease(handle string, nextVisibleTime int64) (leaseq.Lease, error) {
	lease := leaseq.Lease{NextVisibleTime: time.UnixMilli(nextVisibleTime)}
	if lease.Receipt.UnmarshalText([]byte(handle)) != nil || lease.Receipt.IsZero() {
		return leaseq.Lease{}, r.badReply("its ReceiptHandle is missing or malformed")
	}
	return lease, nil
}
