package mnsserver

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
)

// A parcel is a published message as one subscription gets it.
type parcel struct {
	to         *subscription
	queue      *leaseq.Queue[string] // the endpoint, if that is a queue that exists
	body       string
	attributes map[string]string // for a queue, the message's; for a push, headers
	group      string            // only for a FIFO queue
}

// publish stores a message for each subscription that it matches, and only then replies.
func (s *Server) publish(x *exchange, t *topic) error {
	var request mns.Publication
	if _, err := mns.DecodeRequest(x.body, &request); err != nil {
		return err
	}
	message := mns.Outgoing{MessageBody: request.MessageBody, Properties: request.Properties}
	tag := strings.TrimSpace(request.MessageTag)
	if err := mns.CheckTag("MessageTag", tag); err != nil {
		return err
	}
	attributes, err := checkPublication(&message, t.MaximumMessageSize)
	if err != nil {
		return err
	}
	var id [16]byte
	rand.Read(id[:])
	n := mns.Notification{
		TopicOwner: s.cfg.owner(), TopicName: t.name, Subscriber: s.cfg.owner(), MessageID: mns.UpperHex(id[:]),
		Message: *message.MessageBody, MessageMD5: mns.BodyMD5(*message.MessageBody), MessageTag: tag,
		PublishTime: strconv.FormatInt(s.registry.now().UnixMilli(), 10),
	}
	parcels, err := s.pack(x, t, n, &message, attributes)
	if err != nil {
		return err
	}
	if err := s.storeAll(context.WithoutCancel(x.r.Context()), parcels); err != nil {
		return err
	}
	x.reply(http.StatusCreated, &mns.Sent{MessageID: n.MessageID, MessageBodyMD5: n.MessageMD5, MessageGroupID: message.MessageGroupID})
	return nil
}

func checkPublication(m *mns.Outgoing, sizeLimit int) (attributes map[string]string, err error) {
	switch {
	case m.MessageBody == nil:
		return nil, errNoBody
	case len(*m.MessageBody) > sizeLimit:
		return nil, mns.Errorf(mns.InvalidArgument, "the body has %d bytes; the topic's limit is %d", len(*m.MessageBody), sizeLimit)
	}
	if attributes, err = propertiesToAttributes(m.Properties); err != nil {
		return nil, err
	}
	return attributes, m.CheckSize(sizeLimit)
}

// pack makes the parcels. It fails if any could not be delivered, so that the publisher knows, and nobody gets the message.
func (s *Server) pack(x *exchange, t *topic, n mns.Notification, m *mns.Outgoing, attributes map[string]string) (parcels []parcel, err error) {
	var matching []*subscription
	envelopes := 0
	for i, sub := range t.Subscriptions {
		if sub.FilterTag == "" || sub.FilterTag == n.MessageTag {
			matching = append(matching, &t.Subscriptions[i])
			if sub.Format != mns.FormatSimplified { // which shares the body
				envelopes += 1024 + 2*len(n.Message)
			}
		}
	}
	if err := x.reserve(max(x.hold.bytes, min(envelopes, mostGrowth))); err != nil {
		return nil, err
	}
	text := len(matching) * labelSize(m)
	for _, sub := range matching {
		if sub.backlog.queue == nil {
			return nil, errUnavailable("subscription", sub.Name)
		}
		n.SubscriptionName = sub.Name
		p := parcel{to: sub, body: render(&n, sub.Format), attributes: attributes}
		if queueName, toQueue := sub.queueName(); toQueue {
			if err := s.addressToQueue(&p, queueName, m.MessageGroupID); err != nil {
				return nil, err
			}
		} else {
			p.attributes = pushHeaders(&n, sub.Format)
		}
		parcels, text = append(parcels, p), text+len(p.body)
	}
	return parcels, s.checkRoom(len(parcels), text)
}

func render(n *mns.Notification, format string) string {
	switch format {
	case mns.FormatXML:
		return string(mns.Append(make([]byte, 0, 512+len(n.Message)), n))
	case mns.FormatJSON:
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(n) // strings cannot fail
		return strings.TrimSuffix(text.String(), "\n")
	default:
		return n.Message
	}
}

// pushHeaders returns what an envelope would have said, for a push that has none.
func pushHeaders(n *mns.Notification, format string) map[string]string {
	if format != mns.FormatSimplified {
		return nil
	}
	headers := map[string]string{
		"x-mns-topic-owner": n.TopicOwner, "x-mns-topic-name": n.TopicName, "x-mns-subscriber": n.Subscriber,
		"x-mns-subscription-name": n.SubscriptionName, "x-mns-message-id": n.MessageID, "x-mns-publish-time": n.PublishTime,
	}
	if n.MessageTag != "" {
		headers["x-mns-message-tag"] = n.MessageTag
	}
	return headers
}

func (s *Server) addressToQueue(p *parcel, queueName, groupID string) (err error) {
	if p.group, err = s.registry.declared[queueName].group(groupID); err != nil {
		return err
	}
	limit := mns.MessageSizeRange.Max // if the queue is missing, the backlog keeps the parcel until it is there
	if h, err := s.registry.get(queueName); err == nil {
		p.queue, limit = h.queue, h.Attributes.MaximumMessageSize
	}
	if len(p.body) > limit {
		return mns.Errorf(mns.InvalidArgument, "in the format %s of subscription %q the message has %d bytes, and its queue takes at most %d", p.to.Format, p.to.Name, len(p.body), limit)
	}
	return nil
}

// storeAll stores the parcels. On disk it stores several at once, since each takes a sync.
func (s *Server) storeAll(ctx context.Context, parcels []parcel) error {
	var all errgroup.Group
	all.SetLimit(16)
	for i := range parcels {
		if len(parcels) > 1 && parcels[i].to.backlog.queue.Storage() != nil {
			all.Go(func() error { return s.store(ctx, &parcels[i]) })
		} else if err := s.store(ctx, &parcels[i]); err != nil {
			return errors.Join(err, all.Wait())
		}
	}
	return all.Wait()
}

// store puts a parcel straight into its queue if it can, and otherwise into the backlog.
func (s *Server) store(ctx context.Context, p *parcel) error {
	options := []leaseq.SendOption{leaseq.WithAttributes(p.attributes), leaseq.WithGroup(p.group), leaseq.FailIfFull()}
	if p.queue != nil && p.canSkipBacklog() {
		if _, err := p.queue.Send(ctx, p.body, options...); err == nil {
			return nil
		}
	}
	_, err := p.to.backlog.queue.Send(ctx, p.body, options...)
	switch {
	case !errors.Is(err, leaseq.ErrClosed):
		return err
	case s.courier.running.Err() != nil:
		return errStopped
	default:
		return nil // the subscription has just been removed
	}
}

// canSkipBacklog reports whether the parcel would pass neither a pause nor another message of its group.
func (p *parcel) canSkipBacklog() bool {
	waiting, paused := p.to.backlog.waiting()
	return !paused && (p.group == "" || waiting == 0)
}
