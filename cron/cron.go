// Package cron sends messages to a queue on a schedule.
//
// Call [Run] in every replica of your program. Each tick is sent once, across restarts and with
// any number of replicas. There is no leader, and all the state is in the queue.
//
// That state is one Delayed message for each entry, called a marker, which says that the entry's next
// tick has not been sent yet. Run keeps putting it off, so handlers do not see it. But a queue holds
// a message back only for its Limits.Delay, which is 7 days by default. If no Run is active for
// six days or more, each marker is delivered in place of its tick. Raise the limit to cover longer downtime.
//
// docs/schedules.md is the manual.
package cron

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/leaseq/leaseq"
)

// Entry is one schedule.
type Entry[T any] struct {
	// Name identifies the schedule among all those on the queue, from one release to the next. It is required.
	Name string

	// Spec says when to send. It is five fields, as in "30 2 * * MON-FRI"; a word such as "@hourly" or
	// "@daily"; or "@every" and a whole number of seconds, as in "@every 1h30m", which counts from the Unix epoch.
	// Times are in UTC, unless Spec begins with a zone, as in "CRON_TZ=Europe/Berlin 30 2 * * *".
	Spec string

	// Body is the body of each tick.
	Body T

	// Options may give each tick a priority, attributes and a group. In a group, ticks do not overlap.
	// A delay, a delivery time, a dedup key or a coalesce key is an error, because Run sets those.
	Options []leaseq.SendOption
}

// Run sends each entry's ticks until ctx ends, and then returns nil. After downtime it sends
// the first tick that each entry missed, and skips the others. It follows the queue's clock.
//
// It fails at the start with [leaseq.ErrInvalidArgument] if an entry is not valid, and with
// [errors.ErrUnsupported] if q is not a [leaseq.Admin]. Later it fails only if a call to the queue returns
// [leaseq.ErrClosed], [leaseq.ErrStorage], [leaseq.ErrQueueNotFound] or [leaseq.ErrDenied].
// Other errors are logged to [log/slog.Default], and the call is retried.
//
// Several Runs with different entries can share a queue. A Run with no entries removes every marker
// from the queue, which is the way to stop using this package.
func Run[T any](ctx context.Context, q leaseq.Interface[T], entries ...Entry[T]) error {
	r, err := newRunner(q, entries)
	if err != nil {
		return fmt.Errorf("cron: %w", err)
	}
	r.running, r.stop = context.WithCancel(ctx)
	defer r.stop()
	calls, release := withGrace(r.running)
	defer release()

	// The sweep may have a long list to read, so ticks do not wait for it.
	var sweeper sync.WaitGroup
	r.probeAll(calls)
	wake := r.advanceDue(calls)
	sweeper.Go(func() { r.keepSweeping(calls) })
	for r.clock.sleepUntil(r.running, wake) {
		wake = r.advanceDue(calls)
	}
	sweeper.Wait()
	return r.err
}

// A runner is the state of one Run.
type runner[T any] struct {
	queue   queue[T]
	clock   *queueClock
	entries []*entry[T]
	byName  map[string]*entry[T]

	running  context.Context // ends when no more work should begin
	stop     context.CancelFunc
	failOnce sync.Once
	err      error // the first fatal error
}

func newRunner[T any](q leaseq.Interface[T], entries []Entry[T]) (*runner[T], error) {
	checked, err := newQueue(q)
	if err != nil {
		return nil, err
	}
	if capacity := checked.config().MaxMessages; capacity > 0 && capacity <= len(entries) {
		return nil, fmt.Errorf("%w: MaxMessages is %d; it must be more than the %d entries, which each keep a message in the queue",
			leaseq.ErrInvalidArgument, capacity, len(entries))
	}
	checked.entries = len(entries)
	r := &runner[T]{queue: checked, clock: checked.clock, byName: make(map[string]*entry[T], len(entries))}
	parser := newParser()
	for _, given := range entries {
		e := &entry[T]{Entry: given}
		e.Options = slices.Clip(e.Options) // so that appending to them makes a copy
		if err = r.checkEntry(given); err == nil {
			e.schedule, err = parseSpec(parser, e.Spec)
		}
		if err != nil {
			return nil, fmt.Errorf("entry %q: %w: %w", e.Name, leaseq.ErrInvalidArgument, err)
		}
		r.entries, r.byName[e.Name] = append(r.entries, e), e
	}
	return r, nil
}

// maxGroupSize is the queue's limit. The queue checks the rest of an entry when
// it is sent the first marker, but a marker has no group.
const maxGroupSize = 1024

func (r *runner[T]) checkEntry(e Entry[T]) error {
	var s leaseq.SendSettings
	s.Apply(e.Options...)
	_, reserved := s.Attributes[holdAttribute]
	switch {
	case e.Name == "":
		return errors.New("it has no Name")
	case r.byName[e.Name] != nil:
		return errors.New("another entry has the same Name")
	case s.HasDelay || s.HasDeliveryTime:
		return errors.New("its Options set a delay or a delivery time")
	case s.DedupKey != "" || s.CoalesceKey != "":
		return errors.New("its Options set a dedup key or a coalesce key")
	case reserved:
		return fmt.Errorf("its Options set the attribute %q, which is reserved", holdAttribute)
	case len(s.Group) > maxGroupSize:
		return fmt.Errorf("its group has %d bytes; the limit is %d", len(s.Group), maxGroupSize)
	}
	return nil
}

// fail ends the Run with err, unless it has failed already.
func (r *runner[T]) fail(err error) {
	r.failOnce.Do(func() { r.err = fmt.Errorf("cron: %w", err) })
	r.stop()
}
