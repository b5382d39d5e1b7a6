package mnsserver

import (
	"context"
	"net/http"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
)

// send answers SendMessage and BatchSendMessage, which differ in their root element.
func send(x *exchange, q *leaseq.Queue[string]) error {
	var (
		single mns.Outgoing
		batch  mns.OutgoingBatch
	)
	doc, err := mns.Decode(x.body, &single, &batch)
	if err != nil {
		return err
	}
	// A send never waits, and a request that arrived whole counts even if its client has left.
	ctx := context.WithoutCancel(x.r.Context())
	if doc == &batch {
		return sendBatch(ctx, x, q, batch.Messages)
	}
	m, err := outgoing(&single)
	if err != nil {
		return err
	}
	sent, err := q.Send(ctx, m.Body, m.Options...)
	if err != nil {
		return err
	}
	reply := sentOnWire(sent, &single)
	if !sent.Receipt.IsZero() {
		reply.ReceiptHandle = sent.Receipt.String()
	}
	x.reply(http.StatusCreated, &reply)
	return nil
}

func sendBatch(ctx context.Context, x *exchange, q *leaseq.Queue[string], entries []mns.Outgoing) error {
	err := mns.BatchRange.Check("the number of messages", len(entries))
	if err != nil {
		return err
	}
	batch := make([]leaseq.Outgoing[string], len(entries))
	for i := range entries {
		if batch[i], err = outgoing(&entries[i]); err != nil {
			return mns.Errorf(mns.InvalidArgument, "message %d of %d: %s", i+1, len(entries), refusal(err).Message)
		}
	}
	sent, err := q.SendBatch(ctx, batch)
	if err != nil {
		return err
	}
	reply := mns.SentBatch{Messages: make([]mns.Sent, len(sent))}
	for i := range sent {
		reply.Messages[i] = sentOnWire(sent[i], &entries[i])
	}
	x.reply(http.StatusCreated, &reply)
	return nil
}

// outgoing checks a message from the wire and puts it in the queue's terms. The
// queue checks the size of its body. Every error is an *mns.Error.
func outgoing(m *mns.Outgoing) (leaseq.Outgoing[string], error) {
	var none leaseq.Outgoing[string]
	if m.MessageBody == nil {
		return none, mns.Errorf(mns.InvalidArgument, "the message has no MessageBody")
	}
	options := []leaseq.SendOption{leaseq.FailIfFull()}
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
	attributes, err := attributesOf(m.Properties)
	if err != nil {
		return none, err
	}
	if len(attributes) > 0 {
		options = append(options, leaseq.WithAttributes(attributes))
	}
	return leaseq.Outgoing[string]{Body: *m.MessageBody, Options: options}, nil
}

func sentOnWire(sent leaseq.Sent, m *mns.Outgoing) mns.Sent {
	return mns.Sent{MessageID: sent.ID.String(), MessageBodyMD5: mns.BodyMD5(*m.MessageBody), MessageGroupID: m.MessageGroupID}
}
