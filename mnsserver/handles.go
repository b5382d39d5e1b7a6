package mnsserver

import (
	"bytes"
	"errors"
	"net/http"
	"strings"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/human"
	"github.com/leaseq/leaseq/internal/mns"
)

// maxHandleBytes is the most of a handle that an error repeats. No receipt is longer.
const maxHandleBytes = 1024

var errNoHandle = mns.Errorf(mns.MissingReceiptHandle, "the request has no %s", mns.ParamReceiptHandle)

// parseHandle converts a receipt handle to a Receipt. A malformed handle gives the zero Receipt,
// which the queue then rejects with ErrInvalidReceipt.
func parseHandle(handle string) (r leaseq.Receipt) {
	if r.UnmarshalText([]byte(handle)) != nil {
		return leaseq.Receipt{}
	}
	return r
}

// deleteMessages answers DeleteMessage, which has its handle in the query, and
// BatchDeleteMessage, which has them in the body.
func (*Server) deleteMessages(x *exchange, h *servedQueue) error {
	handle, hasBody := x.query.get(mns.ParamReceiptHandle).value, len(bytes.TrimSpace(x.body)) > 0
	switch {
	case handle != "" && hasBody:
		return mns.Errorf(mns.InvalidArgument, "the request has both a %s in its query and a body; send one", mns.ParamReceiptHandle)
	case handle != "":
		return x.noContent(h.queue.Delete(x.r.Context(), parseHandle(handle)))
	case hasBody:
		return deleteBatch(x, h.queue)
	default:
		return errNoHandle
	}
}

func deleteBatch(x *exchange, q *leaseq.Queue[string]) error {
	var batch mns.ReceiptHandles
	if _, err := mns.DecodeRequest(x.body, &batch); err != nil {
		return err
	}
	if err := mns.BatchRange.Check("the number of receipt handles", len(batch.Handles)); err != nil {
		return err
	}
	receipts := make([]leaseq.Receipt, len(batch.Handles))
	for i, handle := range batch.Handles {
		receipts[i] = parseHandle(handle)
	}
	var partial *leaseq.BatchError
	if err := q.DeleteBatch(x.r.Context(), receipts); !errors.As(err, &partial) {
		return x.noContent(err)
	}
	var reply mns.DeleteErrors
	for i, err := range partial.Errs {
		if err == nil {
			continue
		}
		wire := clientError(err)
		if wire == nil {
			return err
		}
		reply.Errors = append(reply.Errors, mns.DeleteError{
			ErrorCode: wire.Code, ErrorMessage: wire.Message, ReceiptHandle: human.Cut(strings.TrimSpace(batch.Handles[i]), maxHandleBytes),
		})
	}
	x.reply(http.StatusNotFound, &reply)
	return nil
}

func (*Server) changeVisibility(x *exchange, h *servedQueue) error {
	handle, timeout := x.query.get(mns.ParamReceiptHandle), x.query.get(mns.ParamVisibilityTimeout)
	if handle.value == "" {
		return errNoHandle
	}
	if timeout.value == "" {
		return mns.Errorf(mns.MissingVisibilityTimeout, "the request has no %s", mns.ParamVisibilityTimeout)
	}
	n, err := timeout.number(mns.VisibilityRange, 0)
	if err != nil {
		return err
	}
	lease, err := h.queue.ChangeVisibility(x.r.Context(), parseHandle(handle.value), seconds(n))
	if err != nil {
		return err
	}
	x.reply(http.StatusOK, &mns.ChangeVisibility{ReceiptHandle: lease.Receipt.String(), NextVisibleTime: lease.NextVisibleTime.UnixMilli()})
	return nil
}
