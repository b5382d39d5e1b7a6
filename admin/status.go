package admin

import (
	"context"
	"errors"
	"iter"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/adminapi"
	"github.com/leaseq/leaseq/internal/rules"
)

// A status is a queue's counts at one time, or the reason why there are none.
type status struct {
	queue *queue
	at    time.Time
	stats leaseq.Stats
	err   error
}

// read returns the queue's status, and adds it to the history.
func (q *queue) read(ctx context.Context) status {
	s := status{queue: q, err: q.unavailable}
	if s.err == nil {
		s.stats, s.err = q.Counts(ctx)
	}
	if s.at = time.Now(); s.err == nil {
		q.history.add(s.sample())
	} else if errors.Is(s.err, context.DeadlineExceeded) {
		s.err = errors.New("the queue did not answer in time")
	}
	return s
}

// maxParallelCalls lets the calls to a database share their round trips, and those to a file their syncs.
const maxParallelCalls = 128

func readAll(ctx context.Context, queues []*queue) []status {
	all := make([]status, len(queues))
	var reads errgroup.Group
	reads.SetLimit(maxParallelCalls)
	for i, q := range queues {
		reads.Go(func() error {
			all[i] = q.read(ctx)
			return nil
		})
	}
	_ = reads.Wait() // each status has its own error
	return all
}

func (s *status) count(state adminapi.State) int {
	switch n := &s.stats; state {
	case adminapi.Ready:
		return n.Active
	case adminapi.Running:
		return n.Inactive
	case adminapi.Scheduled:
		return n.Delayed - n.Retrying - n.Blocked
	case adminapi.Retrying:
		return n.Retrying
	case adminapi.Blocked:
		return n.Blocked
	default:
		return n.Dead
	}
}

func (s *status) stored() int {
	return s.stats.Active + s.stats.Inactive + s.stats.Delayed + s.stats.Dead
}

// trouble lists the worst first.
func (s *status) trouble() []adminapi.Trouble {
	all := []adminapi.Trouble{}
	add := func(t adminapi.Trouble, applies bool) {
		if applies {
			all = append(all, t)
		}
	}
	damaged := errors.Is(s.err, leaseq.ErrStorage) || errors.Is(s.err, rules.ErrDamaged)
	add(adminapi.Damaged, damaged)
	add(adminapi.Unavailable, s.err != nil && !damaged)
	add(adminapi.DiskFull, s.stats.DiskFull || errors.Is(s.err, leaseq.ErrDiskFull))
	add(adminapi.Paused, s.stats.Paused)
	add(adminapi.DeadLetters, s.stats.Dead > 0)
	return all
}

// totals yields each total under the name of its kind of event.
func (s *status) totals() iter.Seq2[string, uint64] {
	t := &s.stats.Totals
	return func(yield func(string, uint64) bool) {
		for _, total := range [...]struct {
			kind leaseq.EventKind
			n    uint64
		}{
			{leaseq.EventSent, t.Sent}, {leaseq.EventDuplicate, t.Duplicates}, {leaseq.EventReceived, t.Received}, {leaseq.EventDeleted, t.Deleted},
			{leaseq.EventRetried, t.Retried}, {leaseq.EventSnoozed, t.Snoozed}, {leaseq.EventReleased, t.Released}, {leaseq.EventLapsed, t.Lapsed},
			{leaseq.EventDead, t.DeadLettered}, {leaseq.EventRedriven, t.Redriven}, {leaseq.EventRemoved, t.Removed}, {leaseq.EventExpired, t.Expired},
		} {
			if !yield(total.kind.String(), total.n) {
				return
			}
		}
	}
}

func (s *status) describe() adminapi.Queue {
	q := adminapi.Queue{Name: s.queue.name, Trouble: s.trouble()}
	if s.err != nil {
		q.Error = s.err.Error()
		return q
	}
	q.Counts, q.Totals, q.Rates = map[adminapi.State]int{}, maps.Collect(s.totals()), s.queue.history.rates(s.sample())
	for _, state := range adminapi.States {
		q.Counts[state] = s.count(state)
	}
	q.OldestReadySeconds, q.WaitingReceivers, q.WaitingSenders = s.stats.OldestActive.Seconds(), s.stats.Waiting, s.stats.WaitingSenders
	return q
}
