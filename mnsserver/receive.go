package mnsserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/limits"
	"github.com/leaseq/leaseq/internal/mns"
)

// prepareFetch reads the parameters of a receive or a peek, and reserves the memory for its messages.
func (x *exchange) prepareFetch(h *servedQueue) (n int, wait time.Duration, err error) {
	n, errCount := x.query.get(mns.ParamNumOfMessages).number(mns.BatchRange, 1)
	waitSeconds, errWait := x.query.get(mns.ParamWaitSeconds).number(mns.WaitRange, h.Attributes.PollingWaitSeconds)
	if err := cmp.Or(errCount, errWait); err != nil {
		return 0, 0, err
	}
	return n, seconds(waitSeconds), x.reserve(n * h.fetchMemory())
}

// fetchMemory returns the most bytes that it takes to get one message from the queue. In memory, its text is shared.
func (h *servedQueue) fetchMemory() int {
	const attributeBytes = 12 << 10
	if h.queue.Storage() == nil {
		return attributeBytes
	}
	return attributeBytes + 2*limits.BodySize
}

func (s *Server) receiveMessages(x *exchange, h *servedQueue) error {
	n, wait, err := x.prepareFetch(h)
	if err != nil {
		return err
	}
	ctx := x.r.Context()
	deliveries, err := s.receiveEncodable(ctx, h, n, 0)
	waited := errors.Is(err, leaseq.ErrEmpty) && wait > 0
	if waited {
		// A poll holds nothing while it waits. Once it has leases it cannot be refused, since the queue will read the bodies.
		// It takes the memory for all its bodies in one step, or polls that each held a part could wait for each other for ever.
		x.unreserve()
		deliveries, err = s.longPoll(ctx, h, n, wait, leaseq.NotifyLeased(func(leaseq.ID) {
			_ = x.reserveWithin(context.WithoutCancel(ctx), n*h.fetchMemory(), math.MaxInt64)
		}))
	}
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return errNoMessage
	case err != nil:
		return err
	case ctx.Err() != nil, waited && clientDisconnected(ctx):
		s.release(ctx, h, deliveries)
		return errNoMessage
	}
	messages := make([]mns.Message, len(deliveries))
	for i, d := range deliveries {
		messages[i] = toWireMessage(d.Message)
		messages[i].ReceiptHandle, messages[i].NextVisibleTime = d.Receipt.String(), d.NextVisibleTime.UnixMilli()
	}
	messages = x.readablePart(messages)
	s.release(ctx, h, deliveries[len(messages):])
	if err = x.replyMessages(messages); err != nil || !x.flush() {
		s.release(ctx, h, deliveries[:len(messages)])
	}
	return err
}

// longPoll waits for messages. The wait times out in real time as well as on the queue's clock,
// so that a frozen mock clock cannot hang a client.
func (s *Server) longPoll(ctx context.Context, h *servedQueue, n int, wait time.Duration, opts ...leaseq.ReceiveOption) ([]leaseq.Delivery[string], error) {
	defer s.longPolls.Add(-1)
	if s.longPolls.Add(1) > int64(s.cfg.MaxLongPolls) {
		return nil, leaseq.ErrEmpty
	}
	conn := connectionOf(ctx)
	conn.setPolling(true)
	defer conn.setPolling(false)
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	deliveries, err := s.receiveEncodable(ctx, h, n, wait, opts...)
	if errors.Is(err, leaseq.ErrClosed) && s.registry.closed() {
		return nil, leaseq.ErrEmpty
	}
	return deliveries, err
}

// receiveEncodable receives from 1 to n messages that XML can carry. It makes any other message
// Dead, which keeps that message unchanged and stops it from being received again.
func (s *Server) receiveEncodable(ctx context.Context, h *servedQueue, n int, wait time.Duration, opts ...leaseq.ReceiveOption) ([]leaseq.Delivery[string], error) {
	for deadline := s.registry.now().Add(wait); ; wait = max(0, deadline.Sub(s.registry.now())) {
		deliveries, err := h.queue.ReceiveBatch(ctx, n, append(opts, leaseq.WithWait(wait))...)
		if errors.As(err, new(*leaseq.DecodeError)) { // the other messages of the batch are good
			s.cfg.Logger.Error("a message cannot be read, and stays in the queue", "queue", h.Name, "error", err)
		} else if err != nil {
			return nil, err
		}
		encodable := deliveries[:0]
		for _, d := range deliveries {
			cause := checkText(d.Message)
			if cause == nil {
				encodable = append(encodable, d)
				continue
			}
			s.cfg.Logger.Warn("a message cannot be sent over HTTP and is now Dead", "queue", h.Name, "id", d.ID, "reason", cause)
			s.logLeaseError(h, h.queue.DeadLetter(context.WithoutCancel(ctx), d.Receipt, cause.Error()))
		}
		if len(encodable) > 0 {
			return encodable, nil
		}
	}
}

// release returns messages to the queue when their client has disconnected.
func (s *Server) release(ctx context.Context, h *servedQueue, deliveries []leaseq.Delivery[string]) {
	for _, d := range deliveries {
		s.logLeaseError(h, h.queue.Release(context.WithoutCancel(ctx), d.Receipt))
	}
}

// logLeaseError logs an unexpected error from Release or DeadLetter. No message is lost by such
// an error, because the lease lapses later.
func (s *Server) logLeaseError(h *servedQueue, err error) {
	if err != nil && !errors.Is(err, leaseq.ErrStaleReceipt) && !errors.Is(err, leaseq.ErrClosed) {
		s.cfg.Logger.Error("a lease could not be ended", "queue", h.Name, "error", err)
	}
}

func (*Server) peekMessages(x *exchange, h *servedQueue) error {
	n, _, err := x.prepareFetch(h)
	if err != nil {
		return err
	}
	head, err := h.queue.PeekBatch(context.WithoutCancel(x.r.Context()), n)
	if err != nil && !errors.As(err, new(*leaseq.DecodeError)) {
		return err
	}
	messages := firstEncodable(slices.Values(head), n)
	if len(messages) < len(head) || err != nil {
		messages = firstEncodable(h.queue.Messages(leaseq.Active), n)
	}
	if len(messages) == 0 {
		return errNoMessage
	}
	return x.replyMessages(x.readablePart(messages))
}

// firstEncodable returns the first n messages that XML can carry.
func firstEncodable(all iter.Seq[leaseq.Message[string]], n int) (encodable []mns.Message) {
	for m := range all {
		if m.DecodeError == nil && checkText(m) == nil {
			encodable = append(encodable, toWireMessage(m))
		}
		if len(encodable) == n {
			break
		}
	}
	return encodable
}

// checkText returns an error if XML cannot carry the body or an attribute of m.
func checkText(m leaseq.Message[string]) error {
	if err := mns.CheckText(m.Body); err != nil {
		return fmt.Errorf("body: %w", err)
	}
	for name, value := range m.Attributes {
		if err := cmp.Or(mns.CheckText(name), mns.CheckText(value)); err != nil {
			return fmt.Errorf("attribute %.64q: %w", name, err)
		}
	}
	return nil
}

func toWireMessage(m leaseq.Message[string]) mns.Message {
	properties := attributesToProperties(m.Attributes)
	if m.Group != "" && mns.CheckText(m.Group) == nil { // Go code may have sent it
		properties.MessageGroupID = cmp.Or(properties.MessageGroupID, m.Group)
	}
	return mns.Message{
		MessageID:        m.ID.String(),
		MessageBodyMD5:   mns.BodyMD5(m.Body),
		MessageBody:      m.Body,
		EnqueueTime:      m.EnqueueTime.UnixMilli(),
		FirstDequeueTime: m.FirstDequeueTime.UnixMilli(),
		DequeueCount:     m.DequeueCount,
		Priority:         m.Priority,
		Properties:       properties,
	}
}

// readablePart ends a batch at the first message with user properties, if the client is the PHP SDK.
// Its parser would give that message the properties of all the later ones, and drop those.
func (x *exchange) readablePart(messages []mns.Message) []mns.Message {
	if len(messages) > 1 && strings.HasPrefix(x.r.UserAgent(), "aliyun-sdk-php/") {
		if i := slices.IndexFunc(messages, func(m mns.Message) bool { return len(m.UserProperties) > 0 }); i >= 0 {
			return messages[:i+1]
		}
	}
	return messages
}

// replyMessages writes a batch if the request gave a number of messages, even 1.
func (x *exchange) replyMessages(messages []mns.Message) error {
	size := 0
	for i := range messages {
		size += messages[i].MaxEncodedSize()
	}
	if err := x.reserve(2 * size); err != nil { // the text itself counts too: it may be deleted meanwhile
		return err
	}
	if x.replySize = size; x.query.get(mns.ParamNumOfMessages).present {
		x.reply(http.StatusOK, &mns.MessageBatch{Messages: messages})
	} else {
		x.reply(http.StatusOK, &messages[0])
	}
	return nil
}
