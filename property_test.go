package leaseq_test

import (
	"cmp"
	"errors"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/index"
	"github.com/leaseq/leaseq/internal/model"
)

// Each property below must hold for any queue that a random history of calls can produce.
// The two tests at the end compare every step of such a history with a specification.

func init() { model.SetDefaults("100") }

func TestPropertyEveryMessageIsInExactlyOneState(t *testing.T) {
	forAnyQueue(t, func(_ *rapid.T, q anyQueue) {
		s, seen := q.Stats(), map[leaseq.ID]bool{}
		for state, count := range []int{leaseq.Active: s.Active, leaseq.Inactive: s.Inactive, leaseq.Delayed: s.Delayed, leaseq.Dead: s.Dead} {
			listed := q.list(leaseq.State(state))
			q.require(len(listed) == count, "the count of each state is the length of its list")
			for _, m := range listed {
				q.require(!seen[m.ID] && q.stateOf(m.ID) == leaseq.State(state), "no message is in two states")
				seen[m.ID] = true
			}
		}
		q.require(s.Totals.Sent == uint64(len(seen))+s.Totals.Deleted+s.Totals.Removed+s.Totals.Expired, "every message sent is stored or accounted for")
	})
}

func TestPropertyADelayedMessageBecomesActiveAtItsTimeAndNotBefore(t *testing.T) {
	forAnyQueue(t, func(t *rapid.T, q anyQueue) {
		d := anyDuration.Draw(t, "delay")
		q.requireHiddenFor(send(q.queue, "new", leaseq.WithDelay(d)).ID, leaseq.Delayed, d)
	})
}

func TestPropertyActiveMessagesLeaveByPriorityAndThenInSendOrder(t *testing.T) {
	forAnyQueue(t, func(_ *rapid.T, q anyQueue) {
		want := q.list(leaseq.Active)
		slices.SortFunc(want, func(a, b leaseq.Message[string]) int { // the IDs of one queue sort in send order
			return cmp.Or(a.Priority-b.Priority, cmp.Compare(a.ID.String(), b.ID.String()))
		})
		for _, m := range want {
			q.require(receive(q.queue).ID == m.ID, "the next message is the first in that order")
		}
		q.require(errors.Is(errOf(q.Receive(ctx, noWait)), leaseq.ErrEmpty), "only Active messages can be received")
	})
}

func TestPropertyAReceivedMessageIsInactiveUntilItsLeaseEndsAndThenActive(t *testing.T) {
	forAnyQueue(t, func(t *rapid.T, q anyQueue) {
		d := anyDuration.Draw(t, "lease")
		leased := q.lease(d)
		q.requireHiddenFor(leased.ID, leaseq.Inactive, d)
		q.require(must(q.Get(ctx, leased.ID)).DequeueCount == leased.DequeueCount, "a lapsed attempt counts")
		q.require(errors.Is(q.Delete(ctx, leased.Receipt), leaseq.ErrStaleReceipt), "a lapsed receipt is stale")
	})
}

func TestPropertyChangeVisibilityMovesTheEndOfALeaseAndReplacesItsReceipt(t *testing.T) {
	forAnyQueue(t, func(t *rapid.T, q anyQueue) {
		leased, d := q.lease(anyDuration.Draw(t, "lease")), anyDuration.Draw(t, "new lease")
		must(q.ChangeVisibility(ctx, leased.Receipt, d))
		q.require(errors.Is(q.Delete(ctx, leased.Receipt), leaseq.ErrStaleReceipt), "the old receipt is stale")
		q.requireHiddenFor(leased.ID, leaseq.Inactive, d)
	})
}

func TestPropertyARetriedMessageIsDelayedWithItsErrorAndThenActive(t *testing.T) {
	forAnyQueue(t, func(t *rapid.T, q anyQueue) {
		leased, d := q.lease(time.Hour), anyDuration.Draw(t, "retry delay")
		q.require(q.Retry(ctx, leased.Receipt, d, "it failed") == nil, "a live receipt is good")
		q.requireHiddenFor(leased.ID, leaseq.Delayed, d)
		q.require(must(q.Get(ctx, leased.ID)).LastError == "it failed", "it keeps its error")
	})
}

func TestPropertyADeletedMessageNeverReturns(t *testing.T) {
	forAnyQueue(t, func(t *rapid.T, q anyQueue) {
		leased := q.lease(anyDuration.Draw(t, "lease"))
		q.require(q.Delete(ctx, leased.Receipt) == nil, "a live receipt is good")
		q.require(errors.Is(q.Delete(ctx, leased.Receipt), leaseq.ErrStaleReceipt), "a used receipt is stale")
		time.Sleep(time.Hour)
		q.require(!slices.ContainsFunc(q.list(leaseq.Active), func(m leaseq.Message[string]) bool { return m.ID == leased.ID }), "it is not Active again")
		q.require(errors.Is(errOf(q.Get(ctx, leased.ID)), leaseq.ErrNotFound), "it is not found")
	})
}

func TestEveryStepAgreesWithTheModel(t *testing.T) {
	checkHistories(t, model.Subject{Sequential: true})
}

func TestBlockedCallsCancellationAndCloseAgreeWithTheModel(t *testing.T) {
	checkHistories(t, model.Subject{})
}

// checkHistories runs random histories on trees of degree 2, whose nodes split early.
func checkHistories(t *testing.T, subject model.Subject) {
	defer func(degree int) { index.Degree = degree }(index.Degree)
	index.Degree = 2
	subject.Check = (*queue).CheckInvariants
	rapid.Check(t, func(t *rapid.T) {
		step := rapid.SampledFrom([]int{1, 3, 1000}).Draw(t, "the step of catching up")
		subject.Open = func(cfg leaseq.Config) (*queue, error) {
			q, err := leaseq.New[string](cfg)
			if err == nil {
				q.SetCatchUpStep(step)
			}
			return q, err
		}
		model.Run(t, subject)
	})
}

var anyDuration = rapid.Map(rapid.Int64Range(1, int64(time.Minute)), func(n int64) time.Duration { return time.Duration(n) })

// anyQueue is a queue with a random history. It is not paused, and now has the zero Config, so it drops nothing.
type anyQueue struct {
	*queue

	t *rapid.T
}

func forAnyQueue(t *testing.T, property func(*rapid.T, anyQueue)) {
	checkHistories(t, model.Subject{Sequential: true, Then: func(t *rapid.T, q *queue) {
		if err := cmp.Or(q.Reconfigure(leaseq.Config{}), q.Resume(ctx)); err != nil {
			t.Fatal(err)
		}
		property(t, anyQueue{q, t})
	}})
}

func (q anyQueue) require(ok bool, claim string) {
	if q.t.Helper(); !ok {
		q.t.Fatalf("it is not true that %s", claim)
	}
}

func (q anyQueue) list(s leaseq.State) []leaseq.Message[string] { return slices.Collect(q.Messages(s)) }

func (q anyQueue) stateOf(id leaseq.ID) leaseq.State { return must(q.Get(ctx, id)).State }

// lease receives a message that is in no group, since a group can hold a message back for longer.
func (q anyQueue) lease(d time.Duration) leaseq.Delivery[string] {
	send(q.queue, "new")
	for {
		if leased := receive(q.queue, leaseq.WithVisibility(d)); leased.Group == "" {
			return leased
		}
	}
}

// requireHiddenFor requires a message to be in a state until just before d has passed, and Active from then on.
func (q anyQueue) requireHiddenFor(id leaseq.ID, state leaseq.State, d time.Duration) {
	q.t.Helper()
	time.Sleep(d - time.Nanosecond)
	q.require(q.stateOf(id) == state, "it is "+state.String()+" a nanosecond before its time")
	time.Sleep(time.Nanosecond)
	q.require(q.stateOf(id) == leaseq.Active, "it is Active at its time")
}
