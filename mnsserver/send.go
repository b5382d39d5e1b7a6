package mnsserver

import (
	"context"
	"net/http"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
)

// decodeSend reads the body of SendMessage or BatchSendMessage, which differ only in its root element.
func (x *exchange) decodeSend() (isBatch bool, err error) {
	x.outgoing, err = mns.DecodeRequest(x.body, new(mns.Outgoing), new(mns.OutgoingBatch))
	_, isBatch = x.outgoing.(*mns.OutgoingBatch)
	return isBatch, err
}

// send answers SendMessage and BatchSendMessage.
func (s *Server) send(x *exchange, h *servedQueue) error {
	// Ignore cancellation. A send never blocks here, and a complete request is carried out even
	// if its client has disconnected.
	ctx := context.WithoutCancel(x.r.Context())
	single, isSingle := x.outgoing.(*mns.Outgoing)
	if !isSingle {
		return sendBatch(ctx, x, h, x.outgoing.(*mns.OutgoingBatch).Messages)
	}
	m, err := fromWireMessage(single, h)
	if err == nil {
		err = s.checkRoom(1, textSize(single))
	}
	if err != nil {
		return err
	}
	sent, err := h.queue.Send(ctx, m.Body, m.Options...)
	if err != nil {
		return err
	}
	reply := toWireSent(sent, single)
	if !sent.Receipt.IsZero() {
		reply.ReceiptHandle = sent.Receipt.String()
	}
	x.reply(http.StatusCreated, &reply)
	return nil
}

func sendBatch(ctx context.Context, x *exchange, h *servedQueue, entries []mns.Outgoing) error {
	err := mns.BatchRange.Check("the number of messages", len(entries))
	if err != nil {
		return err
	}
	batch, text := make([]leaseq.Outgoing[string], len(entries)), 0
	for i := range entries {
		if batch[i], err = fromWireMessage(&entries[i], h); err != nil {
			wire := clientError(err)
			return mns.Errorf(wire.Code, "message %d of %d: %s", i+1, len(entries), wire.Message)
		}
		text += textSize(&entries[i])
	}
	if err := x.server.checkRoom(len(batch), text); err != nil {
		return err
	}
	sent, err := h.queue.SendBatch(ctx, batch)
	if err != nil {
		return err
	}
	reply := mns.SentBatch{Messages: make([]mns.Sent, len(sent))}
	for i := range sent {
		reply.Messages[i] = toWireSent(sent[i], &entries[i])
	}
	x.reply(http.StatusCreated, &reply)
	return nil
}

// textSize returns an upper bound on the bytes of m's body, group and attributes.
func textSize(m *mns.Outgoing) int { return len(*m.MessageBody) + labelSize(m) }

// labelSize is textSize without the body. An attribute for a property's type repeats its name.
func labelSize(m *mns.Outgoing) int { return 2*len(m.MessageGroupID) + 4*m.Size() }

// fromWireMessage checks a message from a request, and converts it to a body and send options.
// It leaves the check of a plain body's size to the queue. Every error is an *mns.Error.
func fromWireMessage(m *mns.Outgoing, h *servedQueue) (leaseq.Outgoing[string], error) {
	var none leaseq.Outgoing[string]
	if m.MessageBody == nil {
		return none, errNoBody
	}
	options := []leaseq.SendOption{leaseq.FailIfFull()}
	if group, err := h.declared.group(m.MessageGroupID); err != nil {
		return none, err
	} else if group != "" {
		options = append(options, leaseq.WithGroup(group))
	}
	if m.DelaySeconds != nil {
		if err := mns.DelayRange.Check("DelaySeconds", *m.DelaySeconds); err != nil {
			return none, err
		}
		options = append(options, leaseq.WithDelay(seconds(*m.DelaySeconds)))
	}
	if m.Priority != nil {
		if err := mns.PriorityRange.Check("Priority", *m.Priority); err != nil {
			return none, err
		}
		options = append(options, leaseq.WithPriority(*m.Priority))
	}
	attributes, err := propertiesToAttributes(m.Properties)
	if err != nil {
		return none, err
	}
	if len(attributes) > 0 {
		if err := m.CheckSize(h.queue.Config().Limits.BodySize); err != nil {
			return none, err
		}
		options = append(options, leaseq.WithAttributes(attributes))
	}
	return leaseq.Outgoing[string]{Body: *m.MessageBody, Options: options}, nil
}

func toWireSent(sent leaseq.Sent, m *mns.Outgoing) mns.Sent {
	return mns.Sent{MessageID: sent.ID.String(), MessageBodyMD5: mns.BodyMD5(*m.MessageBody), MessageGroupID: m.MessageGroupID}
}
