package leaseq_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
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

func TestOnEventHearsEachTransitionAtItsTimeThoughNobodyPolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var heard []string
		start := time.Now()
		q := newQueue(t, leaseq.Config{MaxDequeueCount: 1, Retention: time.Hour, OnEvent: func(e leaseq.Event) {
			sameTime(t, e.Time, time.Now())
			heard = append(heard, strings.TrimSpace(fmt.Sprint(e.Kind, " ", e.DequeueCount, " ", e.Group, " ", e.DeadReason)))
		}})
		expect := func(after time.Duration, want ...string) {
			t.Helper()
			time.Sleep(time.Until(start.Add(after)))
			synctest.Wait()
			equal(t, strings.Join(heard, ", "), strings.Join(want, ", "))
			heard = nil
			q.Stats() // orders this goroutine before the next timer's, for the race detector
		}
		id := send(q, "a", leaseq.WithDelay(time.Hour), leaseq.WithDedupKey("k"), groupA).ID
		send(q, "a", leaseq.WithDedupKey("k"))
		check(t, q.Reschedule(ctx, id, start.Add(time.Second)))
		expect(time.Second, "sent 0 A", "duplicate 0", "rescheduled 0 A", "due 0 A")
		check(t, q.Release(ctx, receive(q).Receipt))
		must(q.ChangeVisibility(ctx, receive(q).Receipt, time.Second))
		expect(2*time.Second, "received 1 A", "released 0 A", "received 1 A", "visibility_changed 1 A", "lapsed 1 A",
			"dead 1 A the last lease that MaxDequeueCount allows has ended")
		check(t, q.Redrive(ctx, id))
		consume(t, q)
		check(t, q.Remove(ctx, send(q, "b").ID))
		send(q, "c")
		expect(2*time.Hour, "redriven 0 A", "received 1 A", "deleted 1 A", "sent 0", "removed 0", "sent 0", "expired 0")
	})
}

func TestOnEventMayCallTheQueue(t *testing.T) {
	var q *queue
	q = newQueue(t, leaseq.Config{OnEvent: func(e leaseq.Event) {
		if e.Kind == leaseq.EventDead {
			check(t, q.Remove(ctx, e.ID))
			send(q, "alert: "+e.DeadReason)
		}
	}})
	send(q, "a")
	check(t, q.DeadLetter(ctx, receive(q).Receipt, "bad"))
	equal(t, peekAll(q), "alert: bad")
	wantCounts(t, q, 1, 0, 0, 0)
}

func TestStatsCanBeReadUnderALockThatOnEventTakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock, heard := newManualClock(), make(chan leaseq.EventKind, 1)
		q := newQueue(t, leaseq.Config{Clock: clock, OnEvent: func(e leaseq.Event) { heard <- e.Kind }})
		send(q, "a", leaseq.WithDelay(time.Second)) // fills the channel, so the next event blocks
		clock.jump(time.Second)
		wantCounts(t, q, 1, 0, 0, 0)
		equal(t, [2]leaseq.EventKind{<-heard, <-heard}, [2]leaseq.EventKind{leaseq.EventSent, leaseq.EventDue})
	})
}

func TestAMessageIsAnnouncedAsDueWhenItsTurnComes(t *testing.T) {
	var due []leaseq.ID
	q := newQueue(t, leaseq.Config{OnEvent: func(e leaseq.Event) {
		if e.Kind == leaseq.EventDue {
			due = append(due, e.ID)
		}
	}})
	sent := must(q.SendBatch(ctx, batchOf("1 2 3", groupA)))
	consume(t, q)
	equal(t, fmt.Sprint(due), fmt.Sprint([]leaseq.ID{sent[1].ID}))
}
