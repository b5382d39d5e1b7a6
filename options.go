package leaseq

import (
	"time"

	"github.com/leaseq/leaseq/internal/option"
)

// SendOption adjusts one message. Options are plain values, so passing one
// allocates nothing. Where two set the same thing, the last wins.
type SendOption option.Send

// WithDelay holds the message back for d, in place of the queue's delay. 0 makes
// it Active at once.
func WithDelay(d time.Duration) SendOption { return SendOption(option.Number(option.Delay, int64(d))) }

// WithDeliveryTime holds the message back until t, in place of the queue's delay.
// A past time means now.
func WithDeliveryTime(t time.Time) SendOption { return SendOption(option.Time(t)) }

// WithPriority sets the priority, from 1 (received first) to 16. The default is 8.
func WithPriority(p int) SendOption { return SendOption(option.Number(option.Priority, int64(p))) }

// WithAttributes attaches named strings to the message, within the queue's
// [Limits]. The send copies the map.
func WithAttributes(a map[string]string) SendOption { return SendOption(option.Map(a)) }

// WithGroup puts the message in a FIFO group. A group's messages are delivered in
// send order, whatever their priorities and delays, and each only once the one
// before it is gone or Dead. Until then it counts as Delayed.
// A key has at most 1,024 bytes, and "" means no group.
func WithGroup(key string) SendOption { return SendOption(option.Text(option.Group, key)) }

// WithDedupKey makes the send a no-op if an earlier message holds the same key:
// it returns that message's ID, with [Sent.Duplicate] set. A message holds its key
// while it is stored, and until [Config.DedupWindow] after its send.
// A key has at most 1,024 bytes, and "" means no key.
func WithDedupKey(key string) SendOption { return SendOption(option.Text(option.DedupKey, key)) }

// FailIfFull makes the send give [ErrFull] in place of waiting for room. On any
// message of a batch, it applies to the whole batch.
func FailIfFull() SendOption { return SendOption(option.Number(option.FailIfFull, 0)) }

// ReceiveOption adjusts one receive.
type ReceiveOption option.Receive

// WithWait makes the receive give [ErrEmpty] after d on the queue's clock, in place
// of the queue's PollingWait. 0 does not wait.
func WithWait(d time.Duration) ReceiveOption { return ReceiveOption(option.Duration(option.Wait, d)) }

// WithVisibility leases for d, which must be positive, in place of the queue's
// VisibilityTimeout.
func WithVisibility(d time.Duration) ReceiveOption {
	return ReceiveOption(option.Duration(option.Visibility, d))
}
