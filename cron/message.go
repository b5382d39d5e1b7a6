package cron

import (
	"strconv"
	"strings"
	"time"

	"github.com/leaseq/leaseq"
)

// These names are stored in queues, and so are shared with other releases.
const (
	tickPrefix    = "cron/tick/"   // begins a tick's dedup key
	markerPrefix  = "cron/marker/" // begins a marker's coalesce key, which no DedupWindow keeps taken
	holdAttribute = "cron.hold"    // the Unix time until which a tick was first held, or "marker"
)

// Tick returns the name of the entry that sent m, and the time for which it was scheduled, in UTC.
// That stays the same however late m is delivered. If m is not from [Run], ok is false.
func Tick[T any](m leaseq.Message[T]) (name string, scheduled time.Time, ok bool) {
	id, ok := parseKey(tickPrefix, m.DedupKey)
	if !ok {
		id, ok = parseKey(markerPrefix, m.CoalesceKey)
	}
	return id.name, id.time, ok
}

// A tickID names one tick. It leaves out the Spec, Body and Options, so that two
// versions of an entry that overlap in a deploy send one tick between them.
type tickID struct {
	name string
	time time.Time
}

func (id tickID) key(prefix string) string {
	return prefix + id.time.UTC().Format(time.RFC3339) + "/" + id.name
}

func parseKey(prefix, key string) (tickID, bool) {
	rest, ok := strings.CutPrefix(key, prefix)
	if !ok {
		return tickID{}, false
	}
	text, name, _ := strings.Cut(rest, "/")
	t, err := time.Parse(time.RFC3339, text)
	if err != nil || name == "" {
		return tickID{}, false
	}
	return tickID{name, t}, true
}

// markerOptions leave out the group, which the marker would block. The attribute makes
// a marker count against the queue's limits as a tick does.
func (e *entry[T]) markerOptions(t time.Time, hold time.Duration) []leaseq.SendOption {
	return append(e.Options,
		leaseq.WithGroup(""),
		leaseq.WithCoalesceKey(tickID{e.Name, t}.key(markerPrefix)),
		leaseq.WithDelay(hold),
		leaseq.WithAttributes(map[string]string{holdAttribute: "marker"}))
}

func (e *entry[T]) tickOptions(t, holdEnd time.Time) []leaseq.SendOption {
	return append(e.Options,
		leaseq.WithDedupKey(tickID{e.Name, t}.key(tickPrefix)),
		leaseq.WithDeliveryTime(holdEnd),
		leaseq.WithAttributes(map[string]string{holdAttribute: strconv.FormatInt(holdEnd.Unix(), 10)}))
}

// A phase is how far a tick's message has got. It is recorded in the delivery time,
// because that is the only part of a stored message that can be changed.
type phase uint8

const (
	released phase = iota // it belongs to the consumers, and may be Delayed for a retry or by its group
	proposed              // it is held until the time in its holdAttribute, and may be a repeat
	approved              // it is held until a second before that, and is not a repeat
)

// phaseOf returns a tick's phase, and the delivery time that means approved.
func phaseOf[T any](m leaseq.Message[T]) (_ phase, approvedTime time.Time) {
	holdEnd, err := strconv.ParseInt(m.Attributes[holdAttribute], 10, 64)
	if err != nil || m.State != leaseq.Delayed {
		return released, time.Time{}
	}
	approvedTime = time.Unix(holdEnd-1, 0)
	switch m.VisibleTime.Sub(approvedTime).Round(100 * time.Millisecond) { // a queue may round what it stores
	case time.Second:
		return proposed, approvedTime
	case 0:
		return approved, approvedTime
	}
	return released, time.Time{}
}
