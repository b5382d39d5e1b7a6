package mnsclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/limits"
	"github.com/leaseq/leaseq/internal/mns"
)

// Send stores a message. A failed Send has stored nothing, unless its error wraps
// [ErrUnknownOutcome]. Send never waits for room, so [leaseq.FailIfFull] makes no difference.
func (q *Queue[T]) Send(ctx context.Context, body T, opts ...leaseq.SendOption) (leaseq.Sent, error) {
	if q.err != nil {
		return leaseq.Sent{}, q.err
	}
	out, err := q.outgoing(body, opts)
	if err != nil {
		return leaseq.Sent{}, err
	}
	var answer mns.Sent
	r := q.request("SendMessage", http.MethodPost, sendRequest)
	r.body, r.accepts = mns.Append(nil, &out), []mns.Document{&answer}
	result, err := q.client.do(ctx, r)
	if err != nil {
		return leaseq.Sent{}, err
	}
	return result.sent(&out, &answer)
}

// SendBatch stores 1 to 16 messages, with 64 KiB of encoded bodies in all. If one
// is invalid, none is sent. The service can fail a batch in part: the error is
// then a [*leaseq.BatchError], and the results of the other entries are returned too.
func (q *Queue[T]) SendBatch(ctx context.Context, msgs []leaseq.Outgoing[T]) ([]leaseq.Sent, error) {
	if err := q.checkBatch(len(msgs)); err != nil {
		return nil, err
	}
	out, size := make([]mns.Outgoing, len(msgs)), 0
	for i, m := range msgs {
		var err error
		if out[i], err = q.outgoing(m.Body, m.Options); err != nil {
			return nil, fmt.Errorf("%w (index %d of the batch)", err, i)
		}
		size += len(*out[i].MessageBody)
	}
	if size > limits.BodySize {
		return nil, invalidArgument("the batch's encoded bodies have %d bytes; the limit is %d", size, limits.BodySize)
	}

	var answer mns.SentBatch
	r := q.request("BatchSendMessage", http.MethodPost, sendRequest)
	r.body, r.accepts, r.partial = mns.Append(nil, &mns.OutgoingBatch{Messages: out}), []mns.Document{&answer}, &answer
	result, err := q.client.do(ctx, r)
	if err != nil {
		return nil, err
	}
	if len(answer.Messages) != len(out) {
		return nil, result.badReply(fmt.Sprintf("it has %d entries for %d messages", len(answer.Messages), len(out)))
	}
	sent, errs := make([]leaseq.Sent, len(out)), make([]error, len(out))
	for i := range out {
		sent[i], errs[i] = result.sent(&out[i], &answer.Messages[i])
	}
	return sent, batchError(errs)
}

// outgoing checks a message and converts it to the wire format.
func (q *Queue[T]) outgoing(body T, opts []leaseq.SendOption) (mns.Outgoing, error) {
	var s leaseq.SendSettings
	s.Apply(opts...)
	switch {
	case s.Group != "" && !q.fifo:
		return mns.Outgoing{}, fmt.Errorf("mnsclient: WithGroup: only a queue from NewFIFOQueue has groups: %w", errors.ErrUnsupported)
	case s.Group == "" && q.fifo:
		return mns.Outgoing{}, invalidArgument("a send to a FIFO queue needs WithGroup")
	case mns.CheckText(s.Group) != nil:
		return mns.Outgoing{}, invalidArgument("the group cannot be sent: %w", mns.CheckText(s.Group))
	case s.DedupKey != "":
		return mns.Outgoing{}, fmt.Errorf("mnsclient: WithDedupKey: the service does not deduplicate: %w", errors.ErrUnsupported)
	case s.CoalesceKey != "":
		return mns.Outgoing{}, fmt.Errorf("mnsclient: WithCoalesceKey: the service does not merge sends: %w", errors.ErrUnsupported)
	}
	text, errBody := q.encode(body)
	delay, errDelay := delayOf(&s)
	properties, errProperties := propertiesOf(s.Attributes)
	out := mns.Outgoing{MessageBody: &text, DelaySeconds: delay, Properties: mns.Properties{UserProperties: properties, MessageGroupID: s.Group}}
	var errPriority error
	if s.HasPriority {
		out.Priority, errPriority = &s.Priority, asInvalidArgument(mns.PriorityRange.Check("the priority", s.Priority))
	}
	return out, cmp.Or(errBody, errDelay, errPriority, errProperties, asInvalidArgument(out.CheckSize(limits.BodySize)))
}

func (q *Queue[T]) encode(body T) (string, error) {
	data, err := q.codec.Encode(body)
	if err != nil {
		return "", invalidArgument("the body cannot be encoded: %w", err)
	}
	if len(data) > limits.BodySize {
		return "", invalidArgument("the encoded body has %d bytes; the limit is %d", len(data), limits.BodySize)
	}
	text := string(data)
	if err := mns.CheckText(text); err != nil {
		return "", invalidArgument("the body cannot be sent: %w; wrap the queue's codec in codec.Base64", err)
	}
	return text, nil
}

// delayOf returns the message's delay in seconds, or nil if the queue's own delay applies. The
// service has no delivery times, so one is converted to a delay from now.
func delayOf(s *leaseq.SendSettings) (*int, error) {
	field, d := "the delay", s.Delay
	switch {
	case s.HasDelay:
	case s.HasDeliveryTime:
		field, d = "the time until delivery", max(0, time.Until(s.DeliveryTime.Round(0)))
	default:
		return nil, nil
	}
	n, err := wholeSeconds(field, d, mns.DelayRange)
	return &n, err
}

func propertiesOf(attributes map[string]string) (properties []mns.Property, err error) {
	if len(attributes) > limits.Attributes {
		return nil, invalidArgument("there are %d attributes; the limit is %d", len(attributes), limits.Attributes)
	}
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		p := mns.Property{Name: name, Value: attributes[name], Type: mns.String}
		if err := p.Check(); err != nil {
			return nil, asInvalidArgument(err)
		}
		if err := mns.CheckText(p.Value); err != nil {
			return nil, invalidArgument("attribute %q cannot be sent: %w", name, err)
		}
		properties = append(properties, p)
	}
	return properties, nil
}

// sent converts the service's result for one message.
func (r *reply) sent(out *mns.Outgoing, answer *mns.Sent) (sent leaseq.Sent, err error) {
	if answer.ErrorCode != "" {
		return sent, r.entryError(answer.ErrorCode, answer.ErrorMessage)
	}
	err = cmp.Or(sent.ID.UnmarshalText([]byte(answer.MessageID)), sent.Receipt.UnmarshalText([]byte(answer.ReceiptHandle)))
	if err != nil || sent.ID.IsZero() {
		return leaseq.Sent{}, r.badReply("its MessageId or ReceiptHandle is missing or malformed")
	}
	if !matchesMD5(*out.MessageBody, answer.MessageBodyMD5, out.Properties) {
		return sent, r.badReply(errChecksum.Error())
	}
	return sent, nil
}

// matchesMD5 checks a body against the service's MD5. It passes any message that has properties,
// because the service's formula for that case is not published.
func matchesMD5(body, md5 string, p mns.Properties) bool {
	md5 = strings.TrimSpace(md5)
	return md5 == "" || len(p.UserProperties)+len(p.SystemProperties) > 0 || strings.EqualFold(md5, mns.BodyMD5(body))
}
