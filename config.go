package leaseq

import (
	"cmp"
	"fmt"
	"reflect"
	"time"

	"github.com/leaseq/leaseq/internal/rules"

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

// Resolve returns c with its defaults filled in, or an error for the first field that is out of range.
// It is for those who implement [Interface]; [New] calls it.
func (c Config) Resolve() (Config, error) {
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
		return c, fmt.Errorf("%w: Clock is a nil %T", ErrInvalidArgument, c.Clock)
	}
	return c, cmp.Or(
		rules.NotNegative("Limits.BatchSize", l.BatchSize),
		rules.NotNegative("Limits.BodySize", l.BodySize),
		rules.NotNegative("Limits.BatchBytes", l.BatchBytes),
		rules.NotNegative("Limits.Delay", l.Delay),
		rules.NotNegative("Limits.VisibilityTimeout", l.VisibilityTimeout),
		rules.NotNegative("Limits.Attributes", l.Attributes),
		rules.NotNegative("Limits.AttributeName", l.AttributeName),
		rules.NotNegative("Limits.AttributeValue", l.AttributeValue),
		rules.InRange("VisibilityTimeout", c.VisibilityTimeout, 0, l.VisibilityTimeout),
		rules.InRange("Delay", c.Delay, 0, l.Delay),
		rules.NotNegative("PollingWait", c.PollingWait),
		rules.NotNegative("Retention", c.Retention),
		rules.NotNegative("MaxMessages", c.MaxMessages),
		rules.NotNegative("MaxDequeueCount", c.MaxDequeueCount),
		rules.NotNegative("DedupWindow", c.DedupWindow),
	)
}

func (c *Config) policy() policy {
	return policy{retention: c.Retention, dedupWindow: c.DedupWindow, maxDequeues: c.MaxDequeueCount, buffersEvents: c.OnEvent != nil}
}

func (l *Limits) checkBatchSize(n int) error {
	return rules.CheckBatchSize(n, l.BatchSize)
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
	resolved, err := cfg.Resolve()
	if err != nil {
		return err
	}
	if err := q.lock(); err != nil {
		return err
	}
	q.config.Store(&resolved)
	q.store.setPolicy(resolved.policy())
	return q.unlock(nil)
}

// sameClock is a == b. That panics for two values of one type that is not comparable, and they count as the same.
func sameClock(a, b clock.Clock) (same bool) {
	defer func() { same = recover() != nil || same }()
	return a == b
}

// ReceiveOption adjusts one receive. [ReceiveSettings] reads them.
type ReceiveOption struct {
	kind     receiveOptionKind
	duration time.Duration
	notify   *func(ID) // a pointer, so that options stay comparable
}

type receiveOptionKind uint8

const (
	optionWait receiveOptionKind = iota + 1 // the zero ReceiveOption sets nothing
	optionVisibility
	optionRefuseSuspects
	optionOnlySuspects
	optionNotifyLeased
)

// WithWait makes the receive return [ErrEmpty] after d on the queue's clock, in place of
// the queue's PollingWait. With 0 it does not wait.
func WithWait(d time.Duration) ReceiveOption { return ReceiveOption{kind: optionWait, duration: d} }

// WithVisibility leases for d, which must be positive, in place of the queue's VisibilityTimeout.
func WithVisibility(d time.Duration) ReceiveOption {
	return ReceiveOption{kind: optionVisibility, duration: d}
}

// RefuseSuspects makes the receive return [ErrSuspect], and lease nothing, if the next message
// is a suspect. A batch ends before one. A suspect is a message whose last lease lapsed, and
// which has one attempt left: it may be what crashed its consumer, or may just have been
// running at the time. Package worker uses this option and [OnlySuspects] to run each suspect by itself.
func RefuseSuspects() ReceiveOption { return ReceiveOption{kind: optionRefuseSuspects} }

// OnlySuspects makes the receive pass over every message that is not a suspect; see [RefuseSuspects].
// It never waits, and returns [ErrEmpty] if no suspect is Active.
func OnlySuspects() ReceiveOption { return ReceiveOption{kind: optionOnlySuspects} }

// NotifyLeased lets a consumer account for the messages of a receive that has not returned.
// If the receive has leased messages, and must then wait for the disk or run OnEvent, it first
// calls f with each ID. Package worker uses this option to report such messages at shutdown.
func NotifyLeased(f func(ID)) ReceiveOption {
	return ReceiveOption{kind: optionNotifyLeased, notify: &f}
}

// ReceiveSettings is what a receive's options add up to. It is for those who implement or
// wrap [Interface]. Apply checks nothing.
type ReceiveSettings struct {
	HasWait, HasVisibility       bool // true if an option has set the field, even to zero
	RefuseSuspects, OnlySuspects bool // at most one is true; a queue that does not limit attempts has no suspects
	Wait, Visibility             time.Duration
	NotifyLeased                 func(ID) // may be ignored
}

// Apply adds opts to s, in order.
func (s *ReceiveSettings) Apply(opts ...ReceiveOption) {
	for _, o := range opts {
		switch o.kind {
		case optionWait:
			s.HasWait, s.Wait = true, o.duration
		case optionVisibility:
			s.HasVisibility, s.Visibility = true, o.duration
		case optionRefuseSuspects:
			s.RefuseSuspects, s.OnlySuspects = true, false
		case optionOnlySuspects:
			s.RefuseSuspects, s.OnlySuspects = false, true
		case optionNotifyLeased:
			s.NotifyLeased = *o.notify
		}
	}
}

// Check returns an [ErrInvalidArgument] for the first field that is out of range. Set Visibility to the default before Apply.
func (s *ReceiveSettings) Check(l *Limits) error {
	if s.Wait < 0 {
		return rules.NotNegative("the wait", s.Wait)
	}
	return rules.InRange("the visibility timeout", s.Visibility, 1, l.VisibilityTimeout)
}

func notifyLeased[T any](s *ReceiveSettings, deliveries []Delivery[T]) {
	if s.NotifyLeased != nil {
		for i := range deliveries {
			s.NotifyLeased(deliveries[i].ID)
		}
	}
}
