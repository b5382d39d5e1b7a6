package mnsclient

import (
	"time"

	"github.com/leaseq/leaseq/internal/mns"
)

// QueueInfo is a queue's attributes and counts. See [Attribute] for the settings.
type QueueInfo struct {
	Name                       string
	CreateTime, LastModifyTime time.Time

	VisibilityTimeout, Delay, Retention, PollingWait time.Duration
	MaxBodySize                                      int
	Logging                                          bool

	Active, Inactive, Delayed int // messages in each state
}

// An Attribute is one setting for [Client.CreateQueue] or
// [Client.SetQueueAttributes]. Durations round up to whole seconds.
type Attribute struct {
	set func(*mns.QueueAttributes) error
}

// VisibilityTimeout is how long a received message stays hidden: 1 s to 12 hours.
// Default: 30 s.
func VisibilityTimeout(d time.Duration) Attribute {
	return durationAttribute("VisibilityTimeout", d, mns.VisibilityRange, func(a *mns.QueueAttributes, n *int) { a.VisibilityTimeout = n })
}

// Delay holds back messages that are sent with no delay of their own: up to 7 days.
// Default: 0.
func Delay(d time.Duration) Attribute {
	return durationAttribute("Delay", d, mns.DelayRange, func(a *mns.QueueAttributes, n *int) { a.DelaySeconds = n })
}

// Retention is how long a message is kept: 1 minute to 7 days. Default: 4 days.
func Retention(d time.Duration) Attribute {
	return durationAttribute("Retention", d, mns.RetentionRange, func(a *mns.QueueAttributes, n *int) { a.MessageRetentionPeriod = n })
}

// PollingWait is how long a receive waits if its request gives no wait: up to 30 s. It affects
// only other clients, because this package always gives one. Default: 0.
func PollingWait(d time.Duration) Attribute {
	return durationAttribute("PollingWait", d, mns.WaitRange, func(a *mns.QueueAttributes, n *int) { a.PollingWaitSeconds = n })
}

// MaxBodySize limits an encoded body: 1,024 to 65,536 bytes. Default: 65,536.
func MaxBodySize(bytes int) Attribute {
	return Attribute{func(a *mns.QueueAttributes) error {
		a.MaximumMessageSize = &bytes
		return asInvalidArgument(mns.MessageSizeRange.Check("MaxBodySize", bytes))
	}}
}

// Logging turns the service's log of the queue's operations on or off. Default: off.
func Logging(on bool) Attribute {
	return Attribute{func(a *mns.QueueAttributes) error {
		a.LoggingEnabled = (*mns.Bool)(&on)
		return nil
	}}
}

func durationAttribute(field string, d time.Duration, limits mns.Range, set func(*mns.QueueAttributes, *int)) Attribute {
	return Attribute{func(a *mns.QueueAttributes) error {
		n, err := wholeSeconds(field, d, limits)
		set(a, &n)
		return err
	}}
}
