package mns

import (
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/leaseq/leaseq/internal/limits"
)

// The service's limits on queues and topics. Package limits has those on messages.
const (
	MaxQueues        = 1000
	MaxSubscriptions = 100    // of one topic
	TopicRetention   = 86_400 // seconds

	maxName             = 120 // of a queue or a topic
	maxSubscriptionName = 255
	maxTag              = 16 // characters
)

// A Range is the interval, including both ends, that the service allows for a number.
type Range struct{ Min, Max int }

// The ranges of the numbers in requests. Times are in seconds.
var (
	BatchRange       = Range{1, limits.BatchSize}
	DelayRange       = Range{0, int(limits.Delay / time.Second)}
	GroupRange       = Range{1, 1024} // bytes in a FIFO queue's MessageGroupId; the service's limit is unknown
	MessageSizeRange = Range{1024, limits.BodySize}
	PageRange        = Range{1, 1000}
	PriorityRange    = Range{limits.HighestPriority, limits.LowestPriority}
	RetentionRange   = Range{60, 604800}
	VisibilityRange  = Range{1, int(limits.VisibilityTimeout / time.Second)}
	WaitRange        = Range{0, 30}
)

// Check returns an InvalidArgument error that names the field if n is outside r.
func (r Range) Check(field string, n int) error {
	if n < r.Min || n > r.Max {
		return Errorf(InvalidArgument, "%s is %d; it must be from %d to %d", field, n, r.Min, r.Max)
	}
	return nil
}

// CheckQueueName returns the error that the service gives for name, if any.
func CheckQueueName(name string) error {
	return checkName("queue", name, maxName, QueueNameLengthError, InvalidQueueName)
}

// CheckTopicName returns the error that the service gives for name, if any.
func CheckTopicName(name string) error {
	return checkName("topic", name, maxName, TopicNameLengthError, TopicNameInvalid)
}

// CheckSubscriptionName returns the error that the service gives for name, if any.
func CheckSubscriptionName(name string) error {
	return checkName("subscription", name, maxSubscriptionName, SubscriptionNameLengthError, SubscriptionNameInvalid)
}

func checkName(kind, name string, maxLength int, wrongLength, invalid Code) error {
	if name == "" || len(name) > maxLength {
		return Errorf(wrongLength, "the %s name is %d bytes long; it must be from 1 to %d", kind, len(name), maxLength)
	}
	if name[0] == '-' || !onlyAlphanumericOr("-", name) {
		return Errorf(invalid, "%s name %q must be letters, digits and hyphens, and not start with a hyphen", kind, name)
	}
	return nil
}

// CheckTag returns an InvalidArgument error unless tag is short enough, and fit for a push's header.
func CheckTag(field, tag string) error {
	if utf8.RuneCountInString(tag) > maxTag || strings.ContainsFunc(tag, unicode.IsControl) {
		return Errorf(InvalidArgument, "%s is %.40q; it may have up to %d characters, and no control character", field, tag, maxTag)
	}
	return nil
}

// onlyAlphanumericOr reports whether s has only ASCII letters, digits and characters of extra.
func onlyAlphanumericOr(extra, s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool {
		alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		return !alphanumeric && !strings.ContainsRune(extra, r)
	})
}
