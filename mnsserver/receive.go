package mnsserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
)

// getMessages answers ReceiveMessage, PeekMessage and their batch forms.
func (s *Server) getMessages(x *exchange, h *hosted) error {
	n, errCount := x.query.get(mns.ParamNumOfMessages).number(mns.BatchRange, 1)
	wait, errWait := x.query.get(mns.ParamWaitSeconds).number(mns.WaitRange, h.Attributes.PollingWaitSeconds)
	peekOnly, errPeek := x.query.get(mns.ParamPeekOnly).flag()
	if err := cmp.Or(errCount, errWait, errPeek); err != nil {
		return err
	}
	if peekOnly {
		return peek(x, h.queue, n)
	}
	return s.receive(x, h, n, seconds(wait))
}

func (s *Server) receive(x *exchange, h *hosted, n int, wait time.Duration) error {
	ctx := x.r.Context()
	deliveries, err := s.take(ctx, h, n, 0)
	waited := errors.Is(err, leaseq.ErrEmpty) && wait > 0
	if waited {
		deliveries, err = s.longPoll(ctx, h, n, wait)
	}
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return errNoMessage
	case err != nil:
		return err
	case ctx.Err() != nil, waited && clientLeft(ctx):
		s.release(ctx, h, deliveries)
		return errNoMessage
	}
	messages := make([]mns.Message, len(deliveries))
	for i, d := range deliveries {
		messages[i] = messageOnWire(d.Message)
		messages[i].ReceiptHandle, messages[i].NextVisibleTime = d.Receipt.String(), d.NextVisibleTime.UnixMilli()
	}
	x.replyMessages(messages)
	if !x.delivered() {
		s.release(ctx, h, deliveries)
	}
	return nil
}

// longPoll waits in real time as well as on the queue's clock, so that a frozen
// mock cannot hang a client.
func (s *Server) longPoll(ctx context.Context, h *hosted, n int, wait time.Duration) ([]leaseq.Delivery[string], error) {
	defer s.longPolls.Add(-1)
	if s.longPolls.Add(1) > int64(s.cfg.MaxLongPolls) {
		return nil, leaseq.ErrEmpty
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	deliveries, err := s.take(ctx, h, n, wait)
	if errors.Is(err, leaseq.ErrClosed) && s.registry.closed() {
		return nil, leaseq.ErrEmpty
	}
	return deliveries, err
}

// take receives from 1 to n messages that XML can carry. It makes any other
// Dead, where it is kept whole and is in nobody's way.
func (s *Server) take(ctx context.Context, h *hosted, n int, wait time.Duration) ([]leaseq.Delivery[string], error) {
	for deadline := s.registry.now().Add(wait); ; wait = max(0, deadline.Sub(s.registry.now())) {
		deliveries, err := h.queue.ReceiveBatch(ctx, n, leaseq.WithWait(wait))
		if err != nil {
			return nil, err
		}
		fit := deliveries[:0]
		for _, d := range deliveries {
			cause := checkText(d.Message)
			if cause == nil {
				fit = append(fit, d)
				continue
			}
			s.cfg.Logger.Warn("a message cannot be sent over HTTP and is now Dead", "queue", h.Name, "id", d.ID, "reason", cause)
			s.logUnexpected(h, h.queue.DeadLetter(context.WithoutCancel(ctx), d.Receipt, cause.Error()))
		}
		if len(fit) > 0 {
			return fit, nil
		}
	}
}

// release gives back what a client did not stay for.
func (s *Server) release(ctx context.Context, h *hosted, deliveries []leaseq.Delivery[string]) {
	for _, d := range deliveries {
		s.logUnexpected(h, h.queue.Release(context.WithoutCancel(ctx), d.Receipt))
	}
}

// logUnexpected takes the result of ending a lease early. If that failed, the
// lease lapses in its own time, so nothing is lost.
func (s *Server) logUnexpected(h *hosted, err error) {
	if err != nil && !errors.Is(err, leaseq.ErrStaleReceipt) && !errors.Is(err, leaseq.ErrClosed) {
		s.cfg.Logger.Error("a lease could not be ended", "queue", h.Name, "error", err)
	}
}

func peek(x *exchange, q *leaseq.Queue[string], n int) error {
	head, err := q.PeekBatch(context.WithoutCancel(x.r.Context()), n)
	if err != nil {
		return err
	}
	messages := firstFit(slices.Values(head), n)
	if len(messages) < len(head) {
		messages = firstFit(q.Messages(leaseq.Active), n)
	}
	if len(messages) == 0 {
		return errNoMessage
	}
	x.replyMessages(messages)
	return nil
}

// firstFit returns the first n messages that XML can carry.
func firstFit(all iter.Seq[leaseq.Message[string]], n int) (fit []mns.Message) {
	for m := range all {
		if checkText(m) == nil {
			fit = append(fit, messageOnWire(m))
		}
		if len(fit) == n {
			break
		}
	}
	return fit
}

// checkText says why XML cannot carry m, if it cannot.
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

func messageOnWire(m leaseq.Message[string]) mns.Message {
	return mns.Message{
		MessageID:        m.ID.String(),
		MessageBodyMD5:   mns.BodyMD5(m.Body),
		MessageBody:      m.Body,
		EnqueueTime:      m.EnqueueTime.UnixMilli(),
		FirstDequeueTime: m.FirstDequeueTime.UnixMilli(),
		DequeueCount:     m.DequeueCount,
		Priority:         m.Priority,
		Properties:       propertiesOf(m.Attributes),
	}
}

// replyMessages writes a batch if the request gave a number of messages, even 1.
func (x *exchange) replyMessages(messages []mns.Message) {
	if x.query.get(mns.ParamNumOfMessages).present {
		x.reply(http.StatusOK, &mns.MessageBatch{Messages: messages})
	} else {
		x.reply(http.StatusOK, &messages[0])
	}
}
