// Package load runs a synthetic workload against any leaseq.Interface, measures it, and checks
// that every message arrives. It implements "leaseq bench".
//
// A run has two phases. First it sends for a set time. Then it drains the queue, with no handler
// time and no failures, to find out whether any message was lost. Its memory use depends on the
// backlog limit, and not on how long it runs.
package load

import (
	"cmp"
	"fmt"
	"time"

	"github.com/leaseq/leaseq/internal/limits"
)

// Limits on a Config. Check has the others.
const (
	maxBacklog          = 10_000_000
	maxBacklogBytes     = 4 << 30
	maxBatchHandlerTime = time.Hour // for all the handlers of one batch
)

// Config describes a workload. Its fields correspond to the flags of "leaseq bench".
type Config struct {
	Producers   int           `json:"producers"`
	Consumers   int           `json:"consumers"`
	Duration    time.Duration `json:"duration_ns"`  // how long to send
	BodySize    int           `json:"body_size"`    // bytes
	Batch       int           `json:"batch"`        // messages in a call; 1 uses the single operations
	Delay       time.Duration `json:"delay_ns"`     // delays are spread evenly from 0 to this
	Priorities  int           `json:"priorities"`   // priorities are spread evenly from 1 to this; 1 leaves the default
	HandlerTime time.Duration `json:"handler_ns"`   // how long a consumer sleeps on each delivery
	FailureRate float64       `json:"failure_rate"` // the share of deliveries that fail and are retried
	Rate        float64       `json:"rate"`         // messages a second over all producers; 0 is as fast as they can
	Backlog     int           `json:"backlog"`      // the most messages sent and not yet handled; 0 picks a default

	// DelayStep is the resolution of the queue's delays. Every delay is a multiple of it, so
	// that the queue's rounding is not measured as latency. Default: 1 ns.
	DelayStep time.Duration `json:"-"`

	// Spin applies when Rate is set. A producer stops sleeping this long before each send and
	// busy-waits instead, because a sleep can overrun by a millisecond. Default: 0.
	Spin time.Duration `json:"-"`

	// InMemory says that the queue is so fast that reading the clock for every message would
	// lower its throughput. The run then times only a random sixteenth of the messages, provided
	// that bodies are small and that there is no batching, rate, delay or handler time. Default:
	// false.
	InMemory bool `json:"-"`

	// OnProgress is called ten times a second, on Run's goroutine. Default: nil.
	OnProgress func(Progress) `json:"-"`
}

// Check returns an error that names the first flag that is out of range.
func (c Config) Check() error {
	if err := cmp.Or(
		checkRange("producers", c.Producers, 1, 10_000),
		checkRange("consumers", c.Consumers, 1, 10_000),
		checkRange("duration", c.Duration, time.Millisecond, 365*24*time.Hour),
		checkRange("body-size", c.BodySize, keySize, 16<<20),
		checkRange("batch", c.Batch, 1, 1000),
		checkRange("delay", c.Delay, 0, limits.Delay),
		checkRange("priorities", c.Priorities, 1, limits.LowestPriority),
		checkRange("handler-time", c.HandlerTime, 0, maxBatchHandlerTime/time.Duration(max(1, c.Batch))),
		checkRange("failure-rate", c.FailureRate, 0, 0.99),
		checkRange("rate", c.Rate, 0, 1e9),
	); err != nil {
		return err
	}
	backlog := c.backlog()
	if err := checkRange("backlog", backlog, c.Producers*c.Batch, maxBacklog); err != nil && backlog < maxBacklog {
		return fmt.Errorf("%w, to hold a batch from each producer", err)
	} else if err != nil {
		return err
	}
	if int64(backlog)*int64(c.BodySize) > maxBacklogBytes {
		return fmt.Errorf("a backlog of %d bodies of %d bytes is over the limit of 4 GiB; lower --body-size, --backlog, --producers or --batch", backlog, c.BodySize)
	}
	return nil
}

func checkRange[N cmp.Ordered](flag string, value, low, high N) error {
	if low <= value && value <= high { // false for NaN
		return nil
	}
	return fmt.Errorf("--%s is %v; it must be from %v to %v", flag, value, low, high)
}

// backlog returns Backlog or its default. The default is 10,000 messages, or 64 per producer if
// that is more: with a smaller share, waking the producers would cost more than the queue's own
// work. It is capped at 64 MiB of bodies, but always holds one batch from each producer.
func (c Config) backlog() int {
	wanted := min(max(10_000, 64*c.Producers), 64<<20/c.BodySize)
	return cmp.Or(c.Backlog, max(wanted, c.Producers*c.Batch))
}

// warmUp is how long the first messages can take to be handled, even on an idle queue.
func (c Config) warmUp() time.Duration { return c.Delay + time.Duration(c.Batch)*c.HandlerTime }

// Lease returns the visibility timeout that the queue must have. It is long enough for all the
// handlers of a batch.
func (c Config) Lease() time.Duration {
	return 10*time.Second + 2*time.Duration(c.Batch)*c.HandlerTime
}

// ReceiveBatch returns the batch size that the queue must allow. It can be larger than Batch,
// because draining always receives in batches.
func (c Config) ReceiveBatch() int { return max(c.Batch, limits.BatchSize) }
