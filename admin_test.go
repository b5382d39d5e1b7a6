package leaseq_test

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
)

func TestMessagesListsEachStateAndChangesNothing(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		ids := oneInEachState(t, q)
		before := q.Stats()
		for state := range ids {
			equal(t, bodies(q.Messages(state)), state.String())
		}
		equal(t, bodies(q.Messages(99)), "")
		equal(t, leaseq.State(99).String(), "State(99)")
		equal(t, q.Stats(), before)
	})
}

func TestALoopOverMessagesMayCallTheQueueAndStillEnds(t *testing.T) {
	inBubble(t, leaseq.Config{Delay: time.Hour}, func(t *testing.T, q *queue) {
		fill(t, q, 1000)
		last := send(q, "removed before its turn")
		seen := map[leaseq.ID]int{}
		for m := range q.Messages(leaseq.Delayed) {
			if len(seen) == 0 {
				check(t, q.Remove(ctx, last.ID))
			}
			seen[m.ID]++
			equal(t, seen[m.ID], 1)
			check(t, q.Reschedule(ctx, m.ID, m.VisibleTime.Add(time.Hour)))
			send(q, "new")
		}
		equal(t, len(seen), 1000)
	})
}

func TestListingIsSafeBesideTraffic(t *testing.T) {
	q := newQueue(t, leaseq.Config{})
	fill(t, q, 10_000)
	fill(t, q, 1000, leaseq.WithDelay(week))
	var wg sync.WaitGroup
	wg.Go(func() {
		for range 10_000 {
			cycle(t, q, "a")
			check(t, q.Delete(ctx, send(q, "b", leaseq.WithDelay(time.Hour)).Receipt))
		}
	})
	for range 3 {
		equal(t, strings.Count(bodies(q.Messages(leaseq.Delayed)), body64), 1000)
		bodies(q.Messages(leaseq.Active))
	}
	wg.Wait()
	check(t, q.CheckInvariants())
}

func TestOldestActiveLooksAcrossPrioritiesAndLeavesOutDelays(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		equal(t, q.Stats().OldestActive, 0)
		send(q, "starved", leaseq.WithPriority(16), leaseq.WithDelay(time.Hour))
		time.Sleep(time.Hour + time.Minute)
		send(q, "urgent", leaseq.WithPriority(1))
		equal(t, q.Stats().OldestActive, time.Minute)
	})
}

func TestChangesByIDDependOnTheState(t *testing.T) {
	reschedule := func(q *queue, ctx context.Context, id leaseq.ID) error { return q.Reschedule(ctx, id, time.Now()) }
	for name, c := range map[string]struct {
		change func(*queue, context.Context, leaseq.ID) error
		want   [4]error // for Active, Inactive, Delayed, Dead
	}{
		"Remove":     {(*queue).Remove, [4]error{nil, leaseq.ErrInFlight, nil, nil}},
		"Cancel":     {(*queue).Cancel, [4]error{}},
		"Reschedule": {reschedule, [4]error{nil, leaseq.ErrInFlight, nil, leaseq.ErrInvalidArgument}},
		"Redrive":    {(*queue).Redrive, [4]error{leaseq.ErrNotFound, leaseq.ErrInFlight, leaseq.ErrNotFound, nil}},
	} {
		t.Run(name, func(t *testing.T) {
			q, other := newQueue(t, leaseq.Config{}), newQueue(t, leaseq.Config{})
			oneInEachState(t, other)
			for state, id := range oneInEachState(t, q) {
				wantErr(t, c.change(other, ctx, id), leaseq.ErrNotFound, id.String())
				wantErr(t, c.change(q, ctx, id), c.want[state])
			}
			wantErr(t, c.change(q, ctx, leaseq.ID{}), leaseq.ErrNotFound)
		})
	}
}

func TestARescheduledMessageIsDeliveredOnceAtItsNewTime(t *testing.T) {
	for _, in := range []time.Duration{2 * time.Hour, time.Minute} {
		inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
			id, at := send(q, "a", leaseq.WithDelay(time.Hour)).ID, time.Now().Add(in)
			blocked := beginReceive(ctx, q, leaseq.WithVisibility(12*time.Hour))
			check(t, q.Reschedule(ctx, id, at))
			time.Sleep(3 * time.Hour)
			equal(t, blocked.wantDone(t, nil).ID, id)
			sameTime(t, blocked.at, at)
			wantCounts(t, q, 0, 1, 0, 0)
		})
	}
}

func TestOldestActiveIsNotHiddenByAnEarlierMessageThatComesDue(t *testing.T) {
	for name, hideForAnHour := range map[string]func(q *queue){
		"a delay": func(q *queue) { send(q, "early", leaseq.WithDelay(time.Hour)) },
		"a retry": func(q *queue) { send(q, "early"); check(t, q.Retry(ctx, receive(q).Receipt, time.Hour, "")) },
		"a time":  func(q *queue) { send(q, "early", leaseq.WithDeliveryTime(time.Now().Add(time.Hour))) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
				hideForAnHour(q)
				fill(t, q, 200, leaseq.WithDelay(time.Hour))
				waiting := send(q, "waiting").ID
				time.Sleep(time.Hour + time.Second)
				equal(t, q.Stats().OldestActive, time.Hour+time.Second)
				check(t, q.Remove(ctx, waiting))
				equal(t, q.Stats().OldestActive, time.Second)
			})
		})
	}
}

func TestACursorSurvivesSendsAndTheRemovalOfItsMessage(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		fill(t, q, 300, leaseq.WithDelay(time.Hour))
		fill(t, q, 300, leaseq.WithDeliveryTime(time.Now().Add(time.Hour)))
		fill(t, q, 300, groupA, leaseq.WithDelay(time.Minute))
		want := slices.Collect(q.Messages(leaseq.Delayed))
		for cursor := ""; len(want) > 0; {
			page, next, err := q.List(ctx, leaseq.Delayed, cursor, 7)
			check(t, err)
			for _, m := range page {
				equal(t, m.ID, want[0].ID)
				want = want[1:]
			}
			if cursor = next; len(want) > 0 {
				check(t, q.Remove(ctx, want[0].ID)) // the one that the cursor stands at
				want = want[1:]
			}
			send(q, "before the cursor", leaseq.WithDelay(time.Second))
		}
	})
}

func TestListRefusesWhatItDidNotIssue(t *testing.T) {
	q, other := newQueue(t, leaseq.Config{}), newQueue(t, leaseq.Config{})
	fill(t, q, 2)
	list := func(q *queue, s leaseq.State, cursor string, n int) error {
		_, _, err := q.List(ctx, s, cursor, n)
		return err
	}
	_, cursor, err := q.List(ctx, leaseq.Active, "", 1)
	check(t, err)
	check(t, list(q, leaseq.Active, cursor, math.MaxInt))
	wantErr(t, list(other, leaseq.Active, cursor, 1), leaseq.ErrInvalidArgument, "cursor")
	wantErr(t, list(q, leaseq.Dead, cursor, 1), leaseq.ErrInvalidArgument, "cursor")
	wantErr(t, list(q, leaseq.Active, cursor+"\n", 1), leaseq.ErrInvalidArgument, `\n`)
	wantErr(t, list(q, leaseq.Active, "", 0), leaseq.ErrInvalidArgument, "page size is 0")
	wantErr(t, list(q, 9, "", 1), leaseq.ErrInvalidArgument, "State(9)")
	check(t, q.Close())
	wantErr(t, list(q, leaseq.Active, "", 1), leaseq.ErrClosed)
	wantErr(t, errOf(q.Counts(ctx)), leaseq.ErrClosed)
	wantErr(t, errOf(q.Get(ctx, leaseq.ID{})), leaseq.ErrClosed)
}

func TestACancelledLeaseHoldsUpItsGroupUntilItsHolderIsDone(t *testing.T) {
	for name, finish := range map[string]func(q *queue, r leaseq.Receipt){
		"Delete":  func(q *queue, r leaseq.Receipt) { wantErr(t, q.Delete(ctx, r), leaseq.ErrCancelled) },
		"Retry":   func(q *queue, r leaseq.Receipt) { wantErr(t, q.Retry(ctx, r, 0, ""), leaseq.ErrCancelled) },
		"a lapse": func(*queue, leaseq.Receipt) { time.Sleep(time.Nanosecond) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
				must(q.SendBatch(ctx, batchOf("cancelled next", groupA)))
				d := receive(q)
				check(t, q.Cancel(ctx, d.ID))
				wantErr(t, errOf(q.Get(ctx, d.ID)), leaseq.ErrNotFound)
				drain := beginDrain(ctx, q)
				wantErr(t, errOf(q.ChangeVisibility(ctx, d.Receipt, time.Hour)), leaseq.ErrStaleReceipt, "cancelled")
				time.Sleep(time.Hour - 1)
				wantCounts(t, q, 0, 0, 1, 0)
				finish(q, d.Receipt)
				equal(t, peekAll(q), "next")
				drain.wantBlocked(t)
				equal(t, q.Stats().Totals, leaseq.Totals{Sent: 2, Received: 1, Removed: 1})
			})
		})
	}
}

func TestAPausedQueueDeliversNothingWhileAllElseGoesOn(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		must(q.SendBatch(ctx, batchOf("deleted lapses")))
		leased := must(q.ReceiveBatch(ctx, 2))
		check(t, q.Pause(ctx))
		blocked := beginReceive(ctx, q)
		send(q, "delayed", leaseq.WithDelay(time.Second))
		check(t, q.Delete(ctx, leased[0].Receipt))
		wantErr(t, errOf(q.Receive(ctx, leaseq.WithWait(time.Hour))), leaseq.ErrEmpty)
		equal(t, peekAll(q), "lapses delayed")
		equal(t, must(q.Counts(ctx)).Paused, true)
		blocked.wantBlocked(t)
		check(t, q.Resume(ctx))
		equal(t, blocked.wantDone(t, nil).Body, "lapses")
	})
}
