// Package option is the inside of leaseq.SendOption and leaseq.ReceiveOption,
// for the packages that implement leaseq.Interface. Convert an option to read it:
//
//	settings.Apply(option.Send(opt))
package option

import "time"

// Kind says what an option sets. The zero option sets nothing.
type Kind uint8

// The kinds of option, named after the functions that make them.
const (
	Delay Kind = iota + 1
	DeliveryTime
	Priority
	Attributes
	Group
	DedupKey
	FailIfFull
	Wait
	Visibility
)

// Send is one option of a send.
type Send struct {
	kind       Kind
	number     int64
	text       string
	attributes map[string]string
	time       time.Time
}

// Number returns an option that carries a priority, nanoseconds, or nothing.
func Number(k Kind, n int64) Send { return Send{kind: k, number: n} }

// Text returns an option that carries a key.
func Text(k Kind, s string) Send { return Send{kind: k, text: s} }

// Map returns the Attributes option.
func Map(a map[string]string) Send { return Send{kind: Attributes, attributes: a} }

// Time returns the DeliveryTime option.
func Time(t time.Time) Send { return Send{kind: DeliveryTime, time: t} }

// SendSettings is what a send's options add up to. Nothing in it is checked.
type SendSettings struct {
	Timing       Kind // Delay, DeliveryTime, or 0 for the queue's own delay
	HasPriority  bool
	FailIfFull   bool
	Priority     int
	Delay        time.Duration
	DeliveryTime time.Time
	Attributes   map[string]string // the caller's map, not a copy
	Group        string
	DedupKey     string
}

// Apply adds o to s. The last option of a kind wins, and so does the last of
// Delay and DeliveryTime.
func (s *SendSettings) Apply(o Send) {
	switch o.kind {
	case Delay:
		s.Timing, s.Delay = Delay, time.Duration(o.number)
	case DeliveryTime:
		s.Timing, s.DeliveryTime = DeliveryTime, o.time
	case Priority:
		s.HasPriority, s.Priority = true, int(o.number)
	case Attributes:
		s.Attributes = o.attributes
	case Group:
		s.Group = o.text
	case DedupKey:
		s.DedupKey = o.text
	case FailIfFull:
		s.FailIfFull = true
	}
}

// Receive is one option of a receive.
type Receive struct {
	kind     Kind
	duration time.Duration
}

// Duration returns the Wait or the Visibility option.
func Duration(k Kind, d time.Duration) Receive { return Receive{k, d} }

// ReceiveSettings is what a receive's options add up to. Nothing in it is checked.
type ReceiveSettings struct {
	HasWait, HasVisibility bool
	Wait, Visibility       time.Duration
}

// Apply adds o to s. The last option of a kind wins.
func (s *ReceiveSettings) Apply(o Receive) {
	switch o.kind {
	case Wait:
		s.HasWait, s.Wait = true, o.duration
	case Visibility:
		s.HasVisibility, s.Visibility = true, o.duration
	}
}
