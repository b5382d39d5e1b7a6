package leaseq

import (
	"cmp"
	"fmt"
	"reflect"
	"time"

	"github.com/benbjohnson/clock"
)

// Config sets up a queue. The zero Config works, and never drops a message.
type Config struct {
	// VisibilityTimeout is how long a received message stays hidden, unless the
	// receive has [WithVisibility]. 0 means 30 s, or the limit if that is lower.
	VisibilityTimeout time.Duration

	// Delay holds back messages sent without [WithDelay] or [WithDeliveryTime].
	Delay time.Duration

	// PollingWait is how long a receive without [WithWait] waits before it gives
	// [ErrEmpty]. 0 means until its context ends.
	PollingWait time.Duration

	// Retention drops a message, whatever its state, this long after it could
	// first be received. 0 keeps messages until they are deleted.
	Retention time.Duration

	// Limits bounds the arguments of each call.
	Limits Limits

	// Clock is the source of time; a *clock.Mock fits. Nil means real time.
	Clock clock.Clock

	// MaxMessages is the capacity, over all states, Dead included. A send to a full
	// queue waits for room unless it has [FailIfFull]. 0 means unbounded.
	MaxMessages int

	// MaxDequeueCount is how many deliveries a message gets: when the last one's
	// lease ends, the message is [Dead]. 0 means no limit.
	MaxDequeueCount int

	// DedupWindow keeps a dedup key until this long after its send, even if the
	// message is gone sooner. With 0 a key is held only while its message is stored.
	DedupWindow time.Duration

	// OnEvent, if set, hears every transition. It runs outside the queue's lock and
	// may call the queue, but a send from it needs [FailIfFull] if there is a capacity.
	// It runs on the goroutine of the call or timer that made the transition, though never
	// on that of Stats or Messages. So it must be safe for concurrent use, and events of
	// different calls can arrive out of order.
	OnEvent func(Event)
}

// Limits bounds the arguments of each call. A zero field takes the limit of the
// hosted service, so that a test finds what production would refuse for its size.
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

const (
	bestPriority    = 1
	defaultPriority = 8
	worstPriority   = 16

	serviceBodySize = 64 << 10
	maxKeySize      = 1024 // bytes in a group or a dedup key
	maxReasonSize   = 4096 // bytes kept of the reason for a dead letter
)

// resolved returns c with its defaults filled in, or the first fault in it.
func (c Config) resolved() (*Config, error) {
	l := &c.Limits
	l.BatchSize = cmp.Or(l.BatchSize, 16)
	l.BodySize = cmp.Or(l.BodySize, serviceBodySize)
	l.BatchBytes = cmp.Or(l.BatchBytes, max(serviceBodySize, l.BodySize))
	l.Delay = cmp.Or(l.Delay, 7*24*time.Hour)
	l.VisibilityTimeout = cmp.Or(l.VisibilityTimeout, 12*time.Hour)
	l.Attributes = cmp.Or(l.Attributes, 50)
	l.AttributeName = cmp.Or(l.AttributeName, 256)
	l.AttributeValue = cmp.Or(l.AttributeValue, 4096)
	c.VisibilityTimeout = cmp.Or(c.VisibilityTimeout, min(30*time.Second, l.VisibilityTimeout))
	if c.Clock == nil {
		c.Clock = clock.New()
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

func (l *Limits) checkBatchSize(n int) error {
	return checkRange("the batch size", n, 1, l.BatchSize)
}

// Config returns the queue's configuration, with every default filled in.
func (q *Queue[T]) Config() Config { return *q.config.Load() }

// Reconfigure replaces the whole configuration of a live queue; to change one
// field, start from [Queue.Config]. The clock cannot change, and nil keeps it.
//
// Leases, delays and waits that have begun keep their deadlines. Retention and
// DedupWindow apply at once to what is stored, and turning Retention on visits
// every message. A lower MaxMessages drops nothing, and a lower MaxDequeueCount
// takes effect on a message when its next lease ends.
func (q *Queue[T]) Reconfigure(cfg Config) error {
	if cfg.Clock != nil && !q.clock.is(cfg.Clock) {
		return fmt.Errorf("%w: Clock cannot change; pass the queue's own, or nil", ErrInvalidArgument)
	}
	cfg.Clock = q.clock.source
	if old := q.config.Load().Limits; cfg.Limits.BodySize > old.BatchBytes &&
		cfg.Limits.BatchBytes == old.BatchBytes && old.BatchBytes == max(serviceBodySize, old.BodySize) {
		cfg.Limits.BatchBytes = 0 // Config had filled in the default, which follows BodySize
	}
	resolved, err := cfg.resolved()
	if err != nil {
		return err
	}
	if err := q.lock(); err != nil {
		return err
	}
	q.config.Store(resolved)
	q.store.configure(resolved)
	return q.unlock(nil)
}
