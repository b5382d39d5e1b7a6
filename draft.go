package leaseq

import (
	"cmp"
	"fmt"
	"time"

	"github.com/leaseq/leaseq/internal/option"
)

// draft is a message on its way in. It is checked, copied and encoded before the
// lock is taken, so that storing it cannot fail.
type draft[T any] struct {
	body T
	option.SendSettings
	deliverAt instant // if Timing is DeliveryTime
	encoded   []byte  // if the queue is durable
}

// prepare completes d from its body and opts.
func (q *Queue[T]) prepare(d *draft[T], opts []SendOption, limits *Limits) error {
	if size := q.body.size(&d.body); size > limits.BodySize {
		return outOfRange("the body's size in bytes", size, 0, limits.BodySize)
	}
	d.Priority = defaultPriority
	if len(opts) > 0 {
		if err := q.applyOptions(d, opts, limits); err != nil {
			return err
		}
	}
	q.body.detach(&d.body, &d.Attributes)
	if q.mirror != nil {
		var err error
		if d.encoded, d.body, err = q.mirror.journal.Encode(d.body); err != nil {
			return fmt.Errorf("%w: the body cannot be stored: %w", ErrInvalidArgument, err)
		}
	}
	return nil
}

func (q *Queue[T]) applyOptions(d *draft[T], opts []SendOption, limits *Limits) (err error) {
	for i := range opts {
		d.Apply(option.Send(opts[i]))
	}
	switch d.Timing {
	case option.Delay:
		err = checkRange("the delay", d.Delay, 0, limits.Delay)
	case option.DeliveryTime:
		d.deliverAt, err = q.deliveryInstant(d.DeliveryTime, limits)
	}
	switch {
	case err != nil:
		return err
	case d.Priority < bestPriority || d.Priority > worstPriority:
		return outOfRange("the priority", d.Priority, bestPriority, worstPriority)
	case len(d.Group) > maxKeySize:
		return outOfRange("the group's size in bytes", len(d.Group), 0, maxKeySize)
	case len(d.DedupKey) > maxKeySize:
		return outOfRange("the dedup key's size in bytes", len(d.DedupKey), 0, maxKeySize)
	case len(d.Attributes) == 0:
		d.Attributes = nil
		return nil
	}
	return checkAttributes(d.Attributes, limits)
}

func (q *Queue[T]) deliveryInstant(t time.Time, limits *Limits) (instant, error) {
	reading, wall := q.clock.readWall()
	ahead := t.Sub(wall)
	if ahead > limits.Delay {
		return 0, fmt.Errorf("%w: the delivery time %s is %v ahead; the limit is %v",
			ErrInvalidArgument, t.Format(time.RFC3339), ahead, limits.Delay)
	}
	return reading.Add(ahead), nil
}

func checkAttributes(attributes map[string]string, limits *Limits) error {
	if err := checkRange("the number of attributes", len(attributes), 0, limits.Attributes); err != nil {
		return err
	}
	for name, value := range attributes {
		if err := cmp.Or(
			checkRange("the name's size in bytes", len(name), 1, limits.AttributeName),
			checkRange("the value's size in bytes", len(value), 0, limits.AttributeValue),
		); err != nil {
			return fmt.Errorf("%w (attribute %.64q)", err, name)
		}
	}
	return nil
}

// enqueueLocked stores the drafts, for which there must be room, and fills in sent.
func (q *Queue[T]) enqueueLocked(drafts []draft[T], sent []Sent) {
	s := &q.store
	for i := range drafts {
		d := &drafts[i]
		if seq := s.holder(d.DedupKey); seq != 0 {
			s.report(EventDuplicate, seq, &record{})
			sent[i] = Sent{ID: q.idOf(seq), Duplicate: true}
			continue
		}
		visible := d.deliverAt
		switch d.Timing {
		case option.Delay:
			visible = s.now.Add(d.Delay)
		case option.DeliveryTime:
		default:
			visible = s.now.Add(s.config.Delay)
		}
		if visible <= s.now {
			sent[i].ID = q.idOf(s.add(d, visible, 0))
			continue
		}
		token := newNonce()
		seq := s.add(d, visible, token)
		sent[i].ID, sent[i].Receipt = q.idOf(seq), Receipt{handle{nonce: token, seq: seq}}
	}
}
