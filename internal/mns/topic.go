package mns

// TopicAttributes is the request of CreateTopic and SetTopicAttributes. A nil field is an absent element.
type TopicAttributes struct {
	MaximumMessageSize *int
	LoggingEnabled     *Bool
}

// Topic is the reply to GetTopicAttributes. Times are in seconds.
type Topic struct {
	TopicName                  string
	CreateTime, LastModifyTime int64
	TopicAttributes
	MessageRetentionPeriod, MessageCount int
}

// SubscriptionAttributes is the request of Subscribe and SetSubscriptionAttributes.
type SubscriptionAttributes struct {
	Endpoint, NotifyStrategy, NotifyContentFormat string
	FilterTag                                     *string // nil if it is absent
}

// Subscription is the reply to GetSubscriptionAttributes. Times are Unix seconds.
type Subscription struct {
	SubscriptionName, Subscriber, TopicOwner, TopicName      string
	Endpoint, FilterTag, NotifyStrategy, NotifyContentFormat string
	CreateTime, LastModifyTime                               int64
}

// The values of NotifyStrategy and NotifyContentFormat.
const (
	BackoffRetry          = "BACKOFF_RETRY"
	ExponentialDecayRetry = "EXPONENTIAL_DECAY_RETRY"

	FormatXML        = "XML"
	FormatJSON       = "JSON"
	FormatSimplified = "SIMPLIFIED"
)

// Publication is the request of PublishMessage. The reply is a [Sent].
type Publication struct {
	MessageBody *string
	MessageTag  string
	Properties
}

// A Notification is what a subscription in the format XML or JSON gets.
type Notification struct {
	TopicOwner, TopicName, Subscriber, SubscriptionName string

	MessageID   string `json:"MessageId" xml:"MessageId"`
	Message     string
	MessageMD5  string
	MessageTag  string `json:",omitempty"`
	PublishTime string // Unix milliseconds
}

// Account is the request of SetAccountAttributes, and the reply to GetAccountAttributes.
type Account struct{ LoggingBucket *string }

// OpenService is the reply to the operation of that name.
type OpenService struct {
	OrderID string `xml:"OrderId"`
}

// A List is the reply to ListTopic or ListSubscriptionByTopic.
type List struct {
	Kind       string // "Topic" or "Subscription"
	Entries    []ListEntry
	NextMarker string
}

// A ListEntry is one entry of a [List].
type ListEntry struct {
	URL  string
	Meta Document // nil unless HeaderWithMeta asked for it
}

func (*TopicAttributes) root() string        { return "Topic" }
func (*SubscriptionAttributes) root() string { return "Subscription" }
func (*Subscription) root() string           { return "Subscription" }
func (*Publication) root() string            { return "Message" }
func (*Notification) root() string           { return "Notification" }
func (*Account) root() string                { return "Account" }
func (*OpenService) root() string            { return "OpenService" }
func (l *List) root() string                 { return l.Kind + "s" }

func (a *TopicAttributes) appendContent(b buffer) buffer {
	return b.optionalNumber("MaximumMessageSize", a.MaximumMessageSize).optionalBool("LoggingEnabled", a.LoggingEnabled)
}

func (t *Topic) appendContent(b buffer) buffer {
	b = b.text("TopicName", t.TopicName).number("CreateTime", t.CreateTime).number("LastModifyTime", t.LastModifyTime)
	return t.TopicAttributes.appendContent(b).
		number("MessageRetentionPeriod", int64(t.MessageRetentionPeriod)).
		number("MessageCount", int64(t.MessageCount))
}

// An empty element is left out, because the Python SDK fails on one in a list.
func (s *Subscription) appendContent(b buffer) buffer {
	return b.text("SubscriptionName", s.SubscriptionName).text("Subscriber", s.Subscriber).
		text("TopicOwner", s.TopicOwner).text("TopicName", s.TopicName).
		text("Endpoint", s.Endpoint).optionalText("FilterTag", s.FilterTag).
		text("NotifyStrategy", s.NotifyStrategy).text("NotifyContentFormat", s.NotifyContentFormat).
		number("CreateTime", s.CreateTime).number("LastModifyTime", s.LastModifyTime)
}

func (n *Notification) appendContent(b buffer) buffer {
	return b.text("TopicOwner", n.TopicOwner).text("TopicName", n.TopicName).
		text("Subscriber", n.Subscriber).text("SubscriptionName", n.SubscriptionName).
		text("MessageId", n.MessageID).text("Message", n.Message).text("MessageMD5", n.MessageMD5).
		optionalText("MessageTag", n.MessageTag).text("PublishTime", n.PublishTime)
}

func (a *Account) appendContent(b buffer) buffer     { return b.text("LoggingBucket", *a.LoggingBucket) }
func (o *OpenService) appendContent(b buffer) buffer { return b.text("OrderId", o.OrderID) }

func (l *List) appendContent(b buffer) buffer {
	return appendEach(b, l.Kind, l.Entries, func(e *ListEntry, b buffer) buffer {
		if b = b.text(l.Kind+"URL", e.URL); e.Meta == nil {
			return b
		}
		return e.Meta.appendContent(b)
	}).optionalText("NextMarker", l.NextMarker)
}
