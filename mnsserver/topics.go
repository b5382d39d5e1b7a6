package mnsserver

import (
	"cmp"
	"net/http"

	"github.com/leaseq/leaseq/internal/mns"
)

// requestedSettings returns old with each attribute that the request has.
func (x *exchange) requestedSettings(old topicSettings) (topicSettings, error) {
	var requested mns.TopicAttributes
	err := x.decodeOptional(&requested)
	settings := topicSettings{
		*cmp.Or(requested.MaximumMessageSize, &old.MaximumMessageSize),
		*cmp.Or((*bool)(requested.LoggingEnabled), &old.LoggingEnabled),
	}
	return settings, cmp.Or(err, mns.MessageSizeRange.Check("MaximumMessageSize", settings.MaximumMessageSize))
}

func (s *Server) createTopic(x *exchange) error {
	settings, err := x.requestedSettings(topicSettings{MaximumMessageSize: mns.MessageSizeRange.Max})
	if err != nil {
		return err
	}
	return x.created(s.topics.create(x.topicName, settings))
}

func (s *Server) setTopic(x *exchange) error {
	return x.noContent(s.topics.change(x.topicName, func(t *topic) (err error) {
		if t.topicSettings, err = x.requestedSettings(t.topicSettings); err != nil {
			return err
		}
		t.LastModifyTime = s.registry.now()
		return s.topics.put(t)
	}))
}

func (*Server) getTopic(x *exchange, t *topic) error {
	x.reply(http.StatusOK, t.describe())
	return nil
}

func (s *Server) deleteTopic(x *exchange) error { return x.noContent(s.topics.remove(x.topicName)) }

func (s *Server) listTopics(x *exchange) error {
	topics, err := s.topics.sorted()
	if err != nil {
		return err
	}
	p, err := pageOf(x, topics, func(t *topic) string { return t.name })
	if err != nil {
		return err
	}
	list := mns.List{Kind: "Topic", NextMarker: p.nextMarker}
	for _, t := range p.items {
		entry := mns.ListEntry{URL: x.entryURL(t.name)}
		if p.withMeta && !t.unavailable {
			entry.Meta = t.describe()
		}
		list.Entries = append(list.Entries, entry)
	}
	x.reply(http.StatusOK, &list)
	return nil
}

func (t *topic) describe() *mns.Topic {
	waiting := 0
	for _, sub := range t.Subscriptions {
		n, _ := sub.backlog.waiting()
		waiting += n
	}
	return &mns.Topic{
		TopicName: t.name, CreateTime: t.CreateTime.Unix(), LastModifyTime: t.LastModifyTime.Unix(),
		TopicAttributes:        mns.TopicAttributes{MaximumMessageSize: &t.MaximumMessageSize, LoggingEnabled: (*mns.Bool)(&t.LoggingEnabled)},
		MessageRetentionPeriod: mns.TopicRetention, MessageCount: waiting,
	}
}
