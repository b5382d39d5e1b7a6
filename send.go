package leaseq

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/leaseq/leaseq/internal/limits"
	"github.com/leaseq/leaseq/internal/rules"
	"github.com/leaseq/leaseq/storage"
)

// SendOption adjusts one message. Options are plain values, so passing one allocates
// nothing. If two set the same thing, the last wins. [SendSettings] reads them.
type SendOption struct {
	kind       sendOptionKind
	number     int64
	text       string
	attributes map[string]string
	time       time.Time
}

type sendOptionKind uint8

const (
	optionDelay sendOptionKind = iota + 1 // the zero SendOption sets nothing
	optionDeliveryTime
	optionPriority
	optionAttributes
	optionGroup
	optionDedupKey
	optionCoalesceKey
	optionFailIfFull
)

// WithDelay holds the message back for d, in place of the queue's delay. With 0 it is
// Active at once. The delay does not follow steps of the wall clock.
func WithDelay(d time.Duration) SendOption { return SendOption{kind: optionDelay, number: int64(d)} }

// WithDeliveryTime holds the message back until the wall clock shows t, in place of the
// queue's delay. That holds even if the clock is stepped or the machine sleeps. A past time means now.
func WithDeliveryTime(t time.Time) SendOption { return SendOption{kind: optionDeliveryTime, time: t} }

// WithPriority sets the priority, from 1 (received first) to 16. The default is 8.
func WithPriority(p int) SendOption { return SendOption{kind: optionPriority, number: int64(p)} }

// WithAttributes attaches named strings to the message, within the queue's [Limits].
// The send copies the map. Several WithAttributes are merged, and the last value of a name wins.
func WithAttributes(a map[string]string) SendOption {
	return SendOption{kind: optionAttributes, attributes: a}
}

// WithGroup puts the message in a FIFO group. A group's messages are delivered in send
// order, whatever their priorities and delays, and each only once the one before it is
// gone or Dead. Until then it counts as Delayed.
// A key has at most 1,024 bytes, and "" means no group.
func WithGroup(key string) SendOption { return SendOption{kind: optionGroup, text: key} }

// WithDedupKey means "do this once". If an earlier message holds the same key, the send
// stores nothing, and returns that message's ID with [Sent.Duplicate] set.
//
// A message holds its key until it is deleted, expired or Dead, and in any case until
// [Config.DedupWindow] after its send. Remove, Cancel and Purge free the key at once.
// A key has at most 1,024 bytes, and "" means no key.
func WithDedupKey(key string) SendOption { return SendOption{kind: optionDedupKey, text: key} }

// WithCoalesceKey means "do this again if anything has changed". If a message with the
// same key has not been received yet, the send stores nothing, and returns that message's
// ID with [Sent.Duplicate] set. That message keeps its own body and delay. Once it has
// been received, the next send is stored. Add [WithGroup] to keep the two from overlapping.
//
// [Config.DedupWindow] does not apply. A key has at most 1,024 bytes, and "" means no key.
func WithCoalesceKey(key string) SendOption { return SendOption{kind: optionCoalesceKey, text: key} }

// FailIfFull makes the send return [ErrFull] in place of waiting for room. On any
// message of a batch, it applies to the whole batch.
func FailIfFull() SendOption { return SendOption{kind: optionFailIfFull} }

// SendSettings is what a send's options add up to. It is for those who implement or wrap
// [Interface]. Apply checks nothing.
type SendSettings struct {
	// These are true if an option has set the field, even to zero.
	// At most one of HasDelay and HasDeliveryTime is true.
	HasDelay, HasDeliveryTime, HasPriority bool

	FailIfFull   bool
	Delay        time.Duration
	DeliveryTime time.Time
	Priority     int
	Attributes   map[string]string // may be the sender's own map, so do not change or keep it
	Group        string
	DedupKey     string
	CoalesceKey  string
}

// Apply adds opts to s, in order.
func (s *SendSettings) Apply(opts ...SendOption) {
	merged := false
	for i := range opts {
		switch o := &opts[i]; o.kind {
		case optionDelay:
			s.HasDelay, s.HasDeliveryTime, s.Delay = true, false, time.Duration(o.number)
		case optionDeliveryTime:
			s.HasDelay, s.HasDeliveryTime, s.DeliveryTime = false, true, o.time
		case optionPriority:
			s.HasPriority, s.Priority = true, int(o.number)
		case optionAttributes:
			if len(s.Attributes) == 0 {
				s.Attributes = o.attributes
				continue
			}
			if !merged {
				s.Attributes, merged = maps.Clone(s.Attributes), true
			}
			maps.Copy(s.Attributes, o.attributes)
		case optionGroup:
			s.Group = o.text
		case optionDedupKey:
			s.DedupKey = o.text
		case optionCoalesceKey:
			s.CoalesceKey = o.text
		case optionFailIfFull:
			s.FailIfFull = true
		}
	}
}

// maxKeySize is the most bytes in a group key, a dedup key or a coalesce key.
const maxKeySize = 1024

// Check returns an [ErrInvalidArgument] for the first field that is out of range, apart from DeliveryTime.
func (s *SendSettings) Check(l *Limits) error {
	switch {
	case s.HasDelay && (s.Delay < 0 || s.Delay > l.Delay):
		return rules.OutOfRange("the delay", s.Delay, 0, l.Delay)
	case s.HasPriority && (s.Priority < limits.HighestPriority || s.Priority > limits.LowestPriority):
		return rules.OutOfRange("the priority", s.Priority, limits.HighestPriority, limits.LowestPriority)
	case len(s.Group) > maxKeySize:
		return rules.OutOfRange("the group's size in bytes", len(s.Group), 0, maxKeySize)
	case len(s.DedupKey) > maxKeySize:
		return rules.OutOfRange("the dedup key's size in bytes", len(s.DedupKey), 0, maxKeySize)
	case len(s.CoalesceKey) > maxKeySize:
		return rules.OutOfRange("the coalesce key's size in bytes", len(s.CoalesceKey), 0, maxKeySize)
	case len(s.Attributes) > l.Attributes:
		return rules.OutOfRange("the number of attributes", len(s.Attributes), 0, l.Attributes)
	case len(s.Attributes) == 0:
		return nil
	}
	for name, value := range s.Attributes {
		if err := cmp.Or(
			rules.InRange("the name's size in bytes", len(name), 1, l.AttributeName),
			rules.InRange("the value's size in bytes", len(value), 0, l.AttributeValue),
		); err != nil {
			return fmt.Errorf("%w (attribute %.64q)", err, name)
		}
	}
	return nil
}

// unsent is a message on its way in. It is checked, copied and encoded before the
// lock is taken, so that storing it cannot fail.
type unsent[T any] struct {
	body    T
	encoded []byte // in place of body, if the queue is durable
	labels
	timeOfDay  deadline      // if it is on the wall clock
	delay      time.Duration // otherwise
	priority   uint8
	failIfFull bool
}

// prepare completes u, which has its body, from opts and the queue's defaults.
func (q *Queue[T]) prepare(u *unsent[T], opts []SendOption, cfg *Config) (err error) {
	if size := q.bodies.Size(&u.body); size > cfg.Limits.BodySize {
		return rules.BodyTooLarge(size, cfg.Limits.BodySize)
	}
	u.priority, u.delay = limits.DefaultPriority, cfg.Delay
	if len(opts) > 0 {
		if err := q.applyOptions(u, opts, &cfg.Limits); err != nil {
			return err
		}
	}
	if q.journal == nil {
		q.bodies.Unshare(&u.body)
		return nil
	}
	if u.encoded, err = q.journal.Encode(u.body); err != nil {
		return rules.Unstorable(err)
	}
	var none T
	u.body = none
	return nil
}

func (q *Queue[T]) applyOptions(u *unsent[T], opts []SendOption, l *Limits) (err error) {
	s := SendSettings{Priority: limits.DefaultPriority}
	s.Apply(opts...)
	if err := s.Check(l); err != nil {
		return err
	}
	u.priority, u.failIfFull = uint8(s.Priority), s.FailIfFull
	// The text is copied, because it may be a slice of something large that should not stay in memory.
	u.labels = labels{storage.PackAttributes(s.Attributes), strings.Clone(s.Group), strings.Clone(s.DedupKey), strings.Clone(s.CoalesceKey)}
	switch {
	case s.HasDelay:
		u.delay = s.Delay
	case s.HasDeliveryTime:
		u.delay = 0
		u.timeOfDay, err = q.deadlineFor(s.DeliveryTime, l)
	}
	return err
}

// deadlineFor checks a delivery time and returns its deadline, which is not on the wall
// clock if the time has passed.
func (q *Queue[T]) deadlineFor(t time.Time, l *Limits) (deadline, error) {
	if ahead, err := rules.CheckDeliveryTime(t, q.clock.source.Now(), l.Delay); err != nil || ahead <= 0 {
		return deadline{at: math.MinInt64}, err
	}
	q.watchWallOnce.Do(func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.clock.watchWall()
	})
	return q.clock.timeOfDay(t), nil
}

// storeLocked stores the messages, for which there must be room, and fills in sent.
func (q *Queue[T]) storeLocked(messages []unsent[T], sent []Sent) {
	for i := range messages {
		u := &messages[i]
		if u.dedupKey != "" || u.coalesceKey != "" {
			if seq := q.store.duplicateOf(&u.labels); seq != 0 {
				q.store.emitDuplicate(seq)
				sent[i] = Sent{ID: makeID(q.id, seq), Duplicate: true}
				continue
			}
		}
		due := u.timeOfDay
		if !due.onWallClock {
			due = q.store.after(u.delay)
		}
		var token uint64
		if q.store.isAhead(due) {
			token = rules.NewNonce()
		}
		seq := q.store.add(&u.body, u.priority, &u.labels, due, token)
		if q.journal != nil {
			q.journal.AddBody(seq, u.encoded)
		}
		sent[i].ID.h.nonce, sent[i].ID.h.seq = q.id, seq
		if token != 0 {
			sent[i].Receipt = makeReceipt(token, seq)
		}
	}
}

// canSendAheadLocked reports whether the changes that the store has yet to make can neither affect this send nor be affected by it.
// They only free room and keys, unless senders are waiting for those. A receiver that is still
// blocked may get this message in place of one that is due, as it would if the send had come a little earlier.
func (q *Queue[T]) canSendAheadLocked(batch []unsent[T]) bool {
	capacity := q.config.Load().MaxMessages
	q.clock.checkWall()
	return q.senders.len == 0 && q.emptyWaiters.len == 0 && q.clock.wallShift() == q.store.wallShift &&
		(capacity == 0 || len(batch) <= capacity-q.store.len()) &&
		!slices.ContainsFunc(batch, func(u unsent[T]) bool { return q.store.duplicateOf(&u.labels) != 0 })
}

// sendAhead is the rest of a send that holds the lock while the store is behind. It leaves the waiters to whoever catches up.
func (q *Queue[T]) sendAhead(batch []unsent[T], sent []Sent) error {
	q.store.addAhead(q.clock.now, func() { q.storeLocked(batch, sent) })
	if q.caughtUp == nil {
		go q.onTimer()
	}
	return q.unlockAndFlush(nil, nil)
}
