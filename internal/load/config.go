// Package load drives any leaseq.Interface with a made-up workload, times it, and
// accounts for every message. It is the inside of "leaseq bench".
//
// A run sends for a set time, and then drains the queue with neither handler time
// nor failures, to learn whether anything was lost. Its memory depends on the
// backlog that it allows, and not on how long it runs.
package load

import (
	"cmp"
	"fmt"
	"time"

	"github.com/leaseq/leaseq/internal/limits"
)

// The limits of a Config, beside those in Check.
const (
	maxBacklog      = 10_000_000
	maxBacklogBytes = 4 << 30
	maxWork         = time.Hour // of a batch's handlers
)

// Config is a workload. Its JSON names are those of the command's flags.
type Config struct {
	Producers   int           `json:"producers"`
	Consumers   int           `json:"consumers"`
	Duration    time.Duration `json:"duration_ns"`  // of the sending
	BodySize    int           `json:"body_size"`    // bytes
	Batch       int           `json:"batch"`        // messages in a call; 1 uses the single operations
	Delay       time.Duration `json:"delay_ns"`     // delays are spread evenly from 0 to this
	Priorities  int           `json:"priorities"`   // priorities are spread evenly from 1 to this; 1 sets none
	HandlerTime time.Duration `json:"handler_ns"`   // slept for each delivery
	FailureRate float64       `json:"failure_rate"` // the share of deliveries that are handed back
	Rate        float64       `json:"rate"`         // messages a second over all producers; 0 is as fast as they can
	Backlog     int           `json:"backlog"`      // the most messages sent and not yet handled; 0 picks one

	// DelayStep is the queue's resolution. Delays are multiples of it, so that
	// its rounding does not pass for latency. Default: 1 ns.
	DelayStep time.Duration `json:"-"`

	// Spin is how long before a send at a fixed rate its producer stops sleeping
	// and watches the clock, since a sleep can overrun by a millisecond. Default: 0.
	Spin time.Duration `json:"-"`

	// InMemory says that the queue is so fast that reading the clock would show in
	// its throughput. If nothing else sets the pace, and there are no batches to
	// share a reading, a random sixteenth of the messages is timed. Default: false.
	InMemory bool `json:"-"`

	// OnProgress is called ten times a second, on Run's goroutine. Default: nil.
	OnProgress func(Progress) `json:"-"`
}

// Check returns an error that names the first flag that is out of range.
func (c Config) Check() error {
	if err := cmp.Or(
		within("producers", c.Producers, 1, 10_000),
		within("consumers", c.Consumers, 1, 10_000),
		within("duration", c.Duration, time.Millisecond, 365*24*time.Hour),
		within("body-size", c.BodySize, ticketSize, 16<<20),
		within("batch", c.Batch, 1, 1000),
		within("delay", c.Delay, 0, 7*24*time.Hour),
		within("priorities", c.Priorities, 1, limits.LowestPriority),
		within("handler-time", c.HandlerTime, 0, maxWork/time.Duration(max(1, c.Batch))),
		within("failure-rate", c.FailureRate, 0, 0.99),
		within("rate", c.Rate, 0, 1e9),
	); err != nil {
		return err
	}
	backlog := c.backlog()
	if err := within("backlog", backlog, c.Producers*c.Batch, maxBacklog); err != nil && backlog < maxBacklog {
		return fmt.Errorf("%w, to hold a batch from each producer", err)
	} else if err != nil {
		return err
	}
	if int64(backlog)*int64(c.BodySize) > maxBacklogBytes {
		return fmt.Errorf("a backlog of %d bodies of %d bytes is over the limit of 4 GiB; lower --body-size, --backlog, --producers or --batch", backlog, c.BodySize)
	}
	return nil
}

func within[N cmp.Ordered](flag string, value, low, high N) error {
	if low <= value && value <= high { // false for NaN
		return nil
	}
	return fmt.Errorf("--%s is %v; it must be from %v to %v", flag, value, low, high)
}

// backlog is by default 10,000 messages, within 64 MiB of bodies. Many producers
// get 64 each: with fewer, waking them would cost more than the queue does.
func (c Config) backlog() int {
	wanted := min(max(10_000, 64*c.Producers), 64<<20/c.BodySize)
	return cmp.Or(c.Backlog, max(wanted, c.Producers*c.Batch))
}

// warmUp is how long the first messages may take to be handled, however idle the queue.
func (c Config) warmUp() time.Duration { return c.Delay + time.Duration(c.Batch)*c.HandlerTime }

// Lease is the visibility timeout that the queue must have: ample for a batch's handlers.
func (c Config) Lease() time.Duration {
	return 10*time.Second + 2*time.Duration(c.Batch)*c.HandlerTime
}

// ReceiveBatch is the largest batch that the queue must allow, since draining uses one.
func (c Config) ReceiveBatch() int { return max(c.Batch, limits.BatchSize) }
