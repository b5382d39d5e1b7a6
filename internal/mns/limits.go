package mns

import (
	"strings"
	"time"

	"github.com/leaseq/leaseq/internal/limits"
)

// The service's limits on queues. Package limits has those on messages.
const (
	MaxQueues    = 1000
	maxQueueName = 120
)

// A Range is the interval, including both ends, that the service allows for a number.
type Range struct{ Min, Max int }

// The ranges of the numbers in requests. Times are in seconds.
var (
	BatchRange       = Range{1, limits.BatchSize}
	DelayRange       = Range{0, int(limits.Delay / time.Second)}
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
	if name == "" || len(name) > maxQueueName {
		return Errorf(QueueNameLengthError, "the queue name is %d bytes long; it must be from 1 to %d", len(name), maxQueueName)
	}
	if name[0] == '-' || !onlyAlphanumericOr("-", name) {
		return Errorf(InvalidQueueName, "queue name %q must be letters, digits and hyphens, and not start with a hyphen", name)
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
