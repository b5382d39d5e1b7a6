package leaseq_test

import (
	"fmt"
	"log"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
)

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

func TestAMessageIsReportedAsDueWhenItsGroupGetsToIt(t *testing.T) {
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

func TestRetriesAndSnoozesHaveEventsOfTheirOwn(t *testing.T) {
	var heard []string
	q := newQueue(t, leaseq.Config{OnEvent: func(e leaseq.Event) {
		if e.Kind != leaseq.EventReceived {
			heard = append(heard, fmt.Sprintf("%v:%.9s:%s", e.Kind, e.LastError, e.DeadReason))
		}
	}})
	send(q, "a")
	check(t, q.Retry(ctx, receive(q).Receipt, 0, "down"))
	check(t, q.Snooze(ctx, receive(q).Receipt, 0))
	must(q.ChangeVisibility(ctx, receive(q).Receipt, 0))
	equal(t, strings.Join(heard, " "), "sent:: retried:down: snoozed:down: visibility_changed:down: lapsed:the lease:")
}

func TestACallIsNotHeldUpByTheEventsOfMessagesThatCameDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 20_000
		var due atomic.Int32
		clock := newManualClock()
		q := newQueue(t, leaseq.Config{Clock: clock, OnEvent: func(e leaseq.Event) {
			if e.Kind == leaseq.EventDue {
				time.Sleep(100 * time.Microsecond)
				due.Add(1)
			}
		}})
		for _, call := range []func(){func() { consume(t, q) }, func() { send(q, "a") }} {
			fill(t, q, n, leaseq.WithDelay(time.Second))
			clock.jump(time.Second)
			start := time.Now()
			call()
			equal(t, time.Since(start) < 10*time.Millisecond, true) // in the bubble's time
			time.Sleep(time.Minute)
			equal(t, due.Swap(0), n)
		}
	})
}

func TestAPanicInOnEventIsLoggedAndCostsNoLease(t *testing.T) {
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	q := newQueue(t, leaseq.Config{OnEvent: func(leaseq.Event) { panic("in the\nhook") }})
	cycle(t, q, "a")
	equal(t, q.Stats().Totals.Deleted, 1)
	equal(t, strings.Count(logged.String(), `: "in the\nhook"`), 3)
	equal(t, strings.Contains(logged.String(), "received event") && strings.Contains(logged.String(), "event_test.go"), true)
}
