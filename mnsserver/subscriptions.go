package mnsserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/leaseq/leaseq/internal/mns"
	"github.com/leaseq/leaseq/internal/push"
)

const maxEndpointBytes = 1024

// queueName returns the queue of an endpoint such as acs:mns:REGION:ACCOUNT:queues/NAME.
// It ignores the region and the account, because SDKs make them up from the server's host name.
func (s *subscriptionSettings) queueName() (name string, isQueue bool) {
	if !strings.HasPrefix(s.Endpoint, "acs:mns:") {
		return "", false
	}
	return strings.CutPrefix(strings.TrimPrefix(s.Endpoint[strings.LastIndexByte(s.Endpoint, ':')+1:], "/"), "queues/")
}

// requestedSubscription returns old with each attribute that the request has.
func (x *exchange) requestedSubscription(old subscriptionSettings) (subscriptionSettings, error) {
	var requested mns.SubscriptionAttributes
	err := x.decodeOptional(&requested)
	s := subscriptionSettings{
		Endpoint:  cmp.Or(strings.TrimSpace(requested.Endpoint), old.Endpoint),
		FilterTag: strings.TrimSpace(*cmp.Or(requested.FilterTag, &old.FilterTag)),
		Strategy:  cmp.Or(strings.ToUpper(strings.TrimSpace(requested.NotifyStrategy)), old.Strategy),
		Format:    cmp.Or(strings.ToUpper(strings.TrimSpace(requested.NotifyContentFormat)), old.Format),
	}
	return s, cmp.Or(err, mns.CheckTag("FilterTag", s.FilterTag),
		checkOneOf("NotifyStrategy", s.Strategy, mns.BackoffRetry, mns.ExponentialDecayRetry),
		checkOneOf("NotifyContentFormat", s.Format, mns.FormatXML, mns.FormatJSON, mns.FormatSimplified))
}

func checkOneOf(field, value string, allowed ...string) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return mns.Errorf(mns.InvalidArgument, "%s is %.40q; it must be one of %s", field, value, strings.Join(allowed, ", "))
}

// checkEndpoint returns why the topic's messages could not reach the endpoint.
func (s *Server) checkEndpoint(ctx context.Context, t *topic, settings *subscriptionSettings) error {
	scheme, _, _ := strings.Cut(strings.ToLower(settings.Endpoint), ":")
	switch queueName, toQueue := settings.queueName(); {
	case len(settings.Endpoint) > maxEndpointBytes:
		return fmt.Errorf("it is longer than %d bytes", maxEndpointBytes)
	case toQueue:
		if h, err := s.registry.get(queueName); err == nil && h.Attributes.MaximumMessageSize < t.MaximumMessageSize {
			return fmt.Errorf("the queue's MaximumMessageSize, %d, is below the topic's, %d", h.Attributes.MaximumMessageSize, t.MaximumMessageSize)
		}
		return mns.CheckQueueName(queueName)
	case scheme == "http" || scheme == "https":
		u, err := push.ParseEndpoint(settings.Endpoint)
		if err != nil {
			return err
		}
		return s.pushHosts.Check(ctx, u.Hostname())
	case slices.Contains([]string{"mail", "sms", "push", "smq-ep"}, scheme):
		return errors.New("this server sends no mail, SMS or mobile push; subscribe a queue or a URL")
	default:
		return errors.New("it must be acs:mns:REGION:ACCOUNT:queues/NAME, or an http or https URL")
	}
}

func (s *Server) subscribe(x *exchange, t *topic) error {
	settings, err := x.requestedSubscription(subscriptionSettings{Strategy: mns.BackoffRetry, Format: mns.FormatXML})
	if err := cmp.Or(mns.CheckSubscriptionName(x.subscriptionName), err); err != nil {
		return err
	}
	if queueName, toQueue := settings.queueName(); toQueue && s.isDeniedSending(x, queueName) {
		return mns.Errorf(mns.AccessDenied, "the key's policies deny mns:SendMessage on the endpoint's queue")
	}
	if err := s.checkEndpoint(x.r.Context(), t, &settings); err != nil { // before the lock, since it may look up a host
		return mns.Errorf(mns.EndpointInvalid, "the endpoint %.200q is refused: %.500v", settings.Endpoint, err)
	}
	isNew := false
	err = s.topics.change(x.topicName, func(t *topic) error {
		i, exists := t.find(x.subscriptionName)
		switch {
		case exists && t.Subscriptions[i].subscriptionSettings != settings:
			return mns.Errorf(mns.SubscriptionAlreadyExist, "subscription %q exists with other attributes", x.subscriptionName)
		case exists:
			return nil
		case len(t.Subscriptions) >= mns.MaxSubscriptions || len(s.topics.backlogs) >= s.cfg.MaxQueues:
			return mns.Errorf(mns.SubscriptionNumExceededLimit, "the topic has %d subscriptions and the server %d; the limits are %d and %d",
				len(t.Subscriptions), len(s.topics.backlogs), mns.MaxSubscriptions, s.cfg.MaxQueues)
		}
		now := s.registry.now()
		sub := subscription{Name: x.subscriptionName, subscriptionSettings: settings, ServerURL: x.baseURL(), times: times{now, now}}
		if sub.backlog, err = s.topics.createBacklog(t.name, &sub); err != nil {
			return err
		}
		t.Subscriptions = slices.Insert(t.Subscriptions, i, sub)
		isNew = true
		return s.topics.put(t) // if this fails, the record may have been saved all the same, so the backlog stays
	})
	return x.created(isNew, err)
}

func (s *Server) setSubscription(x *exchange) error {
	return x.noContent(s.topics.change(x.topicName, func(t *topic) error {
		sub, err := t.subscription(x.subscriptionName)
		if err != nil {
			return err
		}
		settings, err := x.requestedSubscription(sub.subscriptionSettings)
		if err != nil {
			return err
		}
		if settings.Endpoint != sub.Endpoint || settings.Format != sub.Format {
			return mns.Errorf(mns.InvalidArgument, "a subscription's Endpoint and NotifyContentFormat cannot change; unsubscribe first")
		}
		sub.subscriptionSettings, sub.LastModifyTime = settings, s.registry.now()
		return s.topics.put(t)
	}))
}

func (s *Server) unsubscribe(x *exchange) error {
	err := s.topics.change(x.topicName, func(t *topic) error {
		if i, exists := t.find(x.subscriptionName); exists {
			t.Subscriptions = slices.Delete(t.Subscriptions, i, i+1)
			if err := s.topics.put(t); err != nil {
				return err
			}
		} else if err := mns.CheckSubscriptionName(x.subscriptionName); err != nil {
			return err
		}
		return s.topics.removeBacklog(backlogName(t.name, x.subscriptionName))
	})
	return x.noContent(ignoreCode(err, mns.TopicNotExist))
}

func (s *Server) getSubscription(x *exchange, t *topic) error {
	sub, err := t.subscription(x.subscriptionName)
	if err == nil {
		x.reply(http.StatusOK, s.describeSubscription(t, sub))
	}
	return err
}

func (s *Server) listSubscriptions(x *exchange, t *topic) error {
	p, err := pageOf(x, t.Subscriptions, func(sub subscription) string { return sub.Name })
	if err != nil {
		return err
	}
	list := mns.List{Kind: "Subscription", NextMarker: p.nextMarker}
	for _, sub := range p.items {
		entry := mns.ListEntry{URL: x.entryURL(sub.Name)}
		if p.withMeta {
			entry.Meta = s.describeSubscription(t, &sub)
		}
		list.Entries = append(list.Entries, entry)
	}
	x.reply(http.StatusOK, &list)
	return nil
}

func (s *Server) describeSubscription(t *topic, sub *subscription) *mns.Subscription {
	return &mns.Subscription{
		SubscriptionName: sub.Name, Subscriber: s.cfg.owner(), TopicOwner: s.cfg.owner(), TopicName: t.name,
		Endpoint: sub.Endpoint, FilterTag: sub.FilterTag, NotifyStrategy: sub.Strategy, NotifyContentFormat: sub.Format,
		CreateTime: sub.CreateTime.Unix(), LastModifyTime: sub.LastModifyTime.Unix(),
	}
}
