// Package outside implements and wraps leaseq.Interface with only the public API.
// The script .ci/outside-module copies it into a module of its own and tests it there.
package outside

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
)

// The defaults and limits of the hosted service, which the contract requires.
const (
	defaultPriority   = 8
	defaultVisibility = 30 * time.Second
	lowestPriority    = 16
	maxBatch          = 16
	maxBody           = 64 << 10
	maxDelay          = 7 * 24 * time.Hour
	maxVisibility     = 12 * time.Hour
)

// pollInterval is how often a blocked receive looks for a message.
const pollInterval = 5 * time.Millisecond

// Queue is a queue of strings in a slice. It is meant to be read, and is not fast.
type Queue struct {
	Clock clock.Clock // clock.New() for real time, or a mock in a test

	mu      sync.Mutex
	entries []*entry // by priority, and then in send order
}

var _ leaseq.Interface[string] = (*Queue)(nil)

// Config implements leaseq.Configured, from which the worker and the conformance suite learn the clock.
func (q *Queue) Config() leaseq.Config {
	return leaseq.Config{Clock: q.Clock, VisibilityTimeout: defaultVisibility}
}

// An entry is a stored message. It is hidden, and its receipt is valid, until NextVisibleTime.
type entry struct {
	leaseq.Message[string]
	leaseq.Lease
}

// hide starts a lease or a delay, with a new receipt.
func (e *entry) hide(until time.Time) {
	e.Receipt, _ = leaseq.ParseReceipt(rand.Text()) // base32 text is always valid
	e.NextVisibleTime = until
}

func (q *Queue) isHidden(e *entry) bool { return q.Clock.Now().Before(e.NextVisibleTime) }

// message returns a copy that the caller may keep.
func (e *entry) message(state leaseq.State) leaseq.Message[string] {
	m := e.Message
	m.State, m.Attributes = state, maps.Clone(m.Attributes)
	return m
}

func newEntry(m leaseq.Outgoing[string], now time.Time) (*entry, error) {
	s := leaseq.SendSettings{Priority: defaultPriority}
	s.Apply(m.Options...)
	if s.Group != "" || s.DedupKey != "" || s.CoalesceKey != "" {
		return nil, fmt.Errorf("outside: groups and keys: %w", errors.ErrUnsupported)
	}
	if s.HasDeliveryTime {
		s.Delay = max(0, s.DeliveryTime.Sub(now))
	}
	if err := cmp.Or(
		checkRange("the body's size", len(m.Body), 0, maxBody),
		checkRange("the priority", s.Priority, 1, lowestPriority),
		checkRange("the delay", s.Delay, 0, maxDelay),
	); err != nil {
		return nil, err
	}
	e := &entry{Message: leaseq.Message[string]{
		Body: m.Body, Priority: s.Priority, Attributes: maps.Clone(s.Attributes), EnqueueTime: now, FirstDequeueTime: now,
	}}
	e.ID, _ = leaseq.ParseID(rand.Text()) // base32 text is always valid
	if s.Delay > 0 {
		e.hide(now.Add(s.Delay))
	}
	return e, nil
}

func (q *Queue) Send(ctx context.Context, body string, opts ...leaseq.SendOption) (leaseq.Sent, error) {
	return first(q.SendBatch(ctx, []leaseq.Outgoing[string]{{Body: body, Options: opts}}))
}

func (q *Queue) SendBatch(ctx context.Context, msgs []leaseq.Outgoing[string]) ([]leaseq.Sent, error) {
	if err := cmp.Or(ctx.Err(), checkBatch(len(msgs))); err != nil {
		return nil, err
	}
	var entries []*entry
	var sent []leaseq.Sent
	for _, m := range msgs {
		e, err := newEntry(m, q.Clock.Now())
		if err != nil {
			return nil, err
		}
		entries, sent = append(entries, e), append(sent, leaseq.Sent{ID: e.ID, Receipt: e.Receipt})
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.entries = append(q.entries, entries...)
	slices.SortStableFunc(q.entries, func(a, b *entry) int { return a.Priority - b.Priority })
	return sent, nil
}

func (q *Queue) Receive(ctx context.Context, opts ...leaseq.ReceiveOption) (leaseq.Delivery[string], error) {
	return first(q.ReceiveBatch(ctx, 1, opts...))
}

func (q *Queue) ReceiveBatch(ctx context.Context, n int, opts ...leaseq.ReceiveOption) ([]leaseq.Delivery[string], error) {
	s := leaseq.ReceiveSettings{Visibility: defaultVisibility}
	s.Apply(opts...)
	if s.Wait < 0 {
		return nil, fmt.Errorf("%w: the wait is negative", leaseq.ErrInvalidArgument)
	}
	if err := cmp.Or(checkBatch(n), checkRange("the visibility", s.Visibility, 1, maxVisibility)); err != nil {
		return nil, err
	}
	for start := q.Clock.Now(); ctx.Err() == nil; time.Sleep(pollInterval) {
		if ds := q.lease(n, s.Visibility); len(ds) > 0 {
			return ds, nil
		}
		if s.HasWait && q.Clock.Since(start) >= s.Wait {
			return nil, leaseq.ErrEmpty
		}
	}
	return nil, ctx.Err()
}

func (q *Queue) lease(n int, visibility time.Duration) (ds []leaseq.Delivery[string]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, e := range q.visibleLocked(n) {
		if e.DequeueCount++; e.DequeueCount == 1 {
			e.FirstDequeueTime = q.Clock.Now()
		}
		e.hide(q.Clock.Now().Add(visibility))
		ds = append(ds, leaseq.Delivery[string]{Message: e.message(leaseq.Inactive), Lease: e.Lease})
	}
	return ds
}

func (q *Queue) Peek(ctx context.Context) (leaseq.Message[string], error) {
	return first(q.PeekBatch(ctx, 1))
}

func (q *Queue) PeekBatch(ctx context.Context, n int) (ms []leaseq.Message[string], err error) {
	if err := cmp.Or(ctx.Err(), checkBatch(n)); err != nil {
		return nil, err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, e := range q.visibleLocked(n) {
		ms = append(ms, e.message(leaseq.Active))
	}
	if len(ms) == 0 {
		return nil, leaseq.ErrEmpty
	}
	return ms, nil
}

// Delete ignores its context, like every call that takes a receipt.
func (q *Queue) Delete(_ context.Context, r leaseq.Receipt) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	i, err := q.findLocked(r)
	if err == nil {
		q.entries = slices.Delete(q.entries, i, i+1)
	}
	return err
}

func (q *Queue) DeleteBatch(ctx context.Context, rs []leaseq.Receipt) error {
	if err := checkBatch(len(rs)); err != nil {
		return err
	}
	errs := make([]error, len(rs))
	for i, r := range rs {
		errs[i] = q.Delete(ctx, r)
	}
	if errors.Join(errs...) != nil {
		return &leaseq.BatchError{Errs: errs}
	}
	return nil
}

func (q *Queue) ChangeVisibility(_ context.Context, r leaseq.Receipt, d time.Duration) (leaseq.Lease, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	i, err := q.findLocked(r)
	if err := cmp.Or(checkRange("the visibility", d, 0, maxVisibility), err); err != nil {
		return leaseq.Lease{}, err
	}
	q.entries[i].hide(q.Clock.Now().Add(d))
	return q.entries[i].Lease, nil
}

// visibleLocked returns the first n entries that can be received.
func (q *Queue) visibleLocked(n int) []*entry {
	visible := slices.DeleteFunc(slices.Clone(q.entries), q.isHidden)
	return visible[:min(n, len(visible))]
}

// findLocked returns the index of the entry for which r is valid.
func (q *Queue) findLocked(r leaseq.Receipt) (int, error) {
	if r.IsZero() {
		return 0, leaseq.ErrInvalidReceipt
	}
	i := slices.IndexFunc(q.entries, func(e *entry) bool { return e.Receipt == r && q.isHidden(e) })
	if i < 0 {
		return 0, leaseq.ErrStaleReceipt
	}
	return i, nil
}

func checkBatch(n int) error { return checkRange("the batch size", n, 1, maxBatch) }

func checkRange[N cmp.Ordered](what string, n, least, most N) error {
	if n < least || n > most {
		return fmt.Errorf("%w: %s is %v, want %v to %v", leaseq.ErrInvalidArgument, what, n, least, most)
	}
	return nil
}

// first turns the result of a batch of one into the result of a single call.
func first[R any](results []R, err error) (result R, _ error) {
	if err != nil {
		return result, err
	}
	return results[0], nil
}
