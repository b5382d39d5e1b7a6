package leaseq

import (
	"cmp"
	"fmt"
	"reflect"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq/internal/limits"
)

// Config sets up a queue. The zero Config works, and never drops a message.
type Config struct {
	// VisibilityTimeout is how long a received message stays hidden, unless the
	// receive has [WithVisibility]. 0 means 30 s, or the limit if that is lower.
	VisibilityTimeout time.Duration

	// Delay holds back messages sent without [WithDelay] or [WithDeliveryTime].
	Delay time.Duration

	// PollingWait is how long a receive without [WithWait] waits before it returns
	// [ErrEmpty]. 0 means until its context ends.
	PollingWait time.Duration

	// Retention drops a message this long after it could first be received, even if it is
	// leased, waiting for a retry or Dead by then. 0 keeps messages until they are deleted.
	Retention time.Duration

	// Limits bounds the arguments of each call.
	Limits Limits

	// Clock is the source of time; a *clock.Mock fits. Nil means real time.
	Clock clock.Clock

	// MaxMessages is the capacity, over all states, Dead included. A send to a full
	// queue waits for room unless it has [FailIfFull] or a [HandlerContext].
	// 0 means no limit.
	MaxMessages int

	// MaxDequeueCount is how many attempts a message gets. When the last one fails or
	// its lease lapses, the message is [Dead]. 0 means no limit.
	MaxDequeueCount int

	// DedupWindow keeps a dedup key taken until this long after its send, even if the
	// message is deleted or Dead sooner. With 0 the key is free as soon as that happens.
	DedupWindow time.Duration

	// OnEvent, if set, is called for every transition. It runs outside the queue's lock and
	// may call the queue, but a send from it needs [FailIfFull] if there is a capacity.
	//
	// A call that does not block runs it for the transitions that the call makes, before it
	// returns. Those of a blocked call, and those that time makes, may be reported on any
	// goroutine, but never within a call that only looks.
	// So OnEvent must be safe for concurrent use, and events
	// can arrive out of order. A panic in it is recovered, and written to the standard logger.
	OnEvent func(Event)
}

// Limits bounds the arguments of each call. A zero field takes the limit that the hosted
// service documents. Only bodies that are strings or byte slices are measured.
type Limits struct {
	BatchSize         int           // messages or receipts in one batch; 16
	BodySize          int           // bytes in a string or byte-slice body, of a named type too; 65,536
	BatchBytes        int           // bytes in one batch's bodies; the larger of 65,536 and BodySize
	Delay             time.Duration // 7 days
	VisibilityTimeout time.Duration // 12 hours
	Attributes        int           // attributes on one message; 50
	AttributeName     int           // bytes in an attribute's name; 256
	AttributeValue    int           // bytes in an attribute's value; 4,096
}

var realClock = clock.New()

// resolve returns c with its defaults filled in, or an error for the first field that is out of range.
func (c Config) resolve() (*Config, error) {
	l := &c.Limits
	l.BatchSize = cmp.Or(l.BatchSize, limits.BatchSize)
	l.BodySize = cmp.Or(l.BodySize, limits.BodySize)
	l.BatchBytes = cmp.Or(l.BatchBytes, max(limits.BodySize, l.BodySize))
	l.Delay = cmp.Or(l.Delay, limits.Delay)
	l.VisibilityTimeout = cmp.Or(l.VisibilityTimeout, limits.VisibilityTimeout)
	l.Attributes = cmp.Or(l.Attributes, limits.Attributes)
	l.AttributeName = cmp.Or(l.AttributeName, limits.AttributeName)
	l.AttributeValue = cmp.Or(l.AttributeValue, limits.AttributeValue)
	c.VisibilityTimeout = cmp.Or(c.VisibilityTimeout, min(limits.DefaultVisibilityTimeout, l.VisibilityTimeout))
	if c.Clock == nil {
		c.Clock = realClock
	}
	if v := reflect.ValueOf(c.Clock); v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, fmt.Errorf("%w: Clock is a nil %T", ErrInvalidArgument, c.Clock)
	}
	return &c, cmp.Or(
		checkNotNegative("Limits.BatchSize", l.BatchSize),
		checkNotNegative("Limits.BodySize", l.BodySize),
		checkNotNegative("Limits.BatchBytes", l.BatchBytes),
		checkNotNegative("Limits.Delay", l.Delay),
		checkNotNegative("Limits.VisibilityTimeout", l.VisibilityTimeout),
		checkNotNegative("Limits.Attributes", l.Attributes),
		checkNotNegative("Limits.AttributeName", l.AttributeName),
		checkNotNegative("Limits.AttributeValue", l.AttributeValue),
		checkRange("VisibilityTimeout", c.VisibilityTimeout, 0, l.VisibilityTimeout),
		checkRange("Delay", c.Delay, 0, l.Delay),
		checkNotNegative("PollingWait", c.PollingWait),
		checkNotNegative("Retention", c.Retention),
		checkNotNegative("MaxMessages", c.MaxMessages),
		checkNotNegative("MaxDequeueCount", c.MaxDequeueCount),
		checkNotNegative("DedupWindow", c.DedupWindow),
	)
}

func (c *Config) policy() policy {
	return policy{retention: c.Retention, dedupWindow: c.DedupWindow, maxDequeues: c.MaxDequeueCount, buffersEvents: c.OnEvent != nil}
}

func (l *Limits) checkBatchSize(n int) error {
	return checkRange("the batch size", n, 1, l.BatchSize)
}

// Config returns the queue's configuration, with every default filled in.
func (q *Queue[T]) Config() Config { return *q.config.Load() }

// Reconfigure replaces the whole configuration of a live queue, and reads cfg as [New] does.
// To change one field, start from [Queue.Config]. The clock cannot change, and nil keeps it.
//
// Leases, delays and waits that have begun keep their deadlines. Retention and
// DedupWindow apply at once to what is stored, and turning Retention on visits
// every message. A lower MaxMessages drops nothing, and a lower MaxDequeueCount
// takes effect on a message when its next lease ends.
func (q *Queue[T]) Reconfigure(cfg Config) error {
	if cfg.Clock != nil && !sameClock(cfg.Clock, q.clock.source) {
		return fmt.Errorf("%w: Clock cannot change; pass the queue's own, or nil", ErrInvalidArgument)
	}
	cfg.Clock = q.clock.source
	resolved, err := cfg.resolve()
	if err != nil {
		return err
	}
	if err := q.lock(); err != nil {
		return err
	}
	q.config.Store(resolved)
	q.store.setPolicy(resolved.policy())
	return q.unlock(nil)
}

// sameClock is a == b. That panics for two values of one type that is not comparable, and they count as the same.
func sameClock(a, b clock.Clock) (same bool) {
	defer func() { same = recover() != nil || same }()
	return a == b
}
