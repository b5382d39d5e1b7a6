package leaseq_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/leaseq/leaseq"
)

func TestADeadLetterKeepsItsBodyCountAndReasonUntilRedriven(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 2}, func(t *testing.T, q *queue) {
		id := send(q, "a").ID
		for range 2 { // the allowance is fresh each time
			for want := 1; want <= 2; want++ {
				equal(t, receive(q).DequeueCount, want)
				time.Sleep(week)
			}
			wantCounts(t, q, 0, 0, 0, 1)
			for m := range q.Messages(leaseq.Dead) {
				equal(t, m.Body, "a")
				equal(t, m.DequeueCount, 2)
				equal(t, m.DeadReason, "the last lease that MaxDequeueCount allows has ended")
			}
			check(t, q.Redrive(ctx, id))
		}
	})
}

func TestALongReasonIsCutBetweenCharacters(t *testing.T) {
	q := newQueue(t, leaseq.Config{})
	send(q, "a")
	check(t, q.DeadLetter(ctx, receive(q).Receipt, strings.Repeat("世", 2000)))
	wantCounts(t, q, 0, 0, 0, 1)
	for m := range q.Messages(leaseq.Dead) {
		equal(t, len(m.DeadReason), 4095)
		equal(t, utf8.ValidString(m.DeadReason), true)
	}
}

func TestReleaseUsesUpNoAttempt(t *testing.T) {
	q := newQueue(t, leaseq.Config{MaxDequeueCount: 1})
	must(q.SendBatch(ctx, batchOf("a b")))
	check(t, q.Release(ctx, receive(q).Receipt))
	equal(t, peekAll(q), "a b")
	equal(t, receive(q).DequeueCount, 1)
}

func TestAJobBetweenAttemptsIsDelayedWithItsErrorAndCanBeMovedOrRemoved(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		id := must(q.SendBatch(ctx, batchOf("failing next", groupA)))[0].ID
		d := receive(q)
		check(t, q.Retry(ctx, d.Receipt, 1000*week, "it is down"))
		wantErr(t, q.Delete(ctx, d.Receipt), leaseq.ErrStaleReceipt)
		m, s := get(q, id), q.Stats()
		equal(t, fmt.Sprint(m.State, m.DequeueCount, m.LastError), fmt.Sprint(leaseq.Delayed, 1, "it is down"))
		sameTime(t, m.VisibleTime, time.Now().Add(1000*week))
		equal(t, [3]int{s.Delayed, s.Retrying, s.Blocked}, [3]int{2, 1, 1})
		equal(t, s.Totals, leaseq.Totals{Sent: 2, Received: 1, Retried: 1})

		check(t, q.Reschedule(ctx, id, time.Now().Add(time.Hour)))
		equal(t, q.Stats().Retrying, 1)
		check(t, q.Remove(ctx, id))
		equal(t, peekAll(q), "next")
	})
}

func TestRetryCountsTheAttemptAndSnoozeDoesNot(t *testing.T) {
	q := newQueue(t, leaseq.Config{MaxDequeueCount: 2})
	id := send(q, "a").ID
	check(t, q.Retry(ctx, receive(q).Receipt, 0, "first"))
	for range 5 {
		d := receive(q)
		equal(t, fmt.Sprint(d.DequeueCount, d.LastError), "2first")
		wantErr(t, q.Snooze(ctx, d.Receipt, -1), leaseq.ErrInvalidArgument, "-1ns")
		wantErr(t, q.Retry(ctx, d.Receipt, -1, ""), leaseq.ErrInvalidArgument, "-1ns")
		check(t, q.Snooze(ctx, d.Receipt, 0))
	}
	check(t, q.Retry(ctx, receive(q).Receipt, time.Hour, "second"))
	m := get(q, id)
	equal(t, fmt.Sprintln(m.State, m.LastError, m.DeadReason), "Dead second second\n")
	equal(t, q.Stats().Totals, leaseq.Totals{Sent: 1, Received: 7, Retried: 1, Snoozed: 5, DeadLettered: 1})
}

func TestARetryDoesNotRestartRetention(t *testing.T) {
	inBubble(t, leaseq.Config{Retention: time.Hour}, func(t *testing.T, q *queue) {
		send(q, "a")
		time.Sleep(30 * time.Minute)
		check(t, q.Retry(ctx, receive(q).Receipt, week, "down"))
		time.Sleep(30*time.Minute - 1)
		wantCounts(t, q, 0, 0, 1, 0)
		time.Sleep(time.Nanosecond)
		wantCounts(t, q, 0, 0, 0, 0)
	})
}

func TestOnlyAMessageWhoseLeaseLapsedIsASuspectAndOnlyOnItsLastAttempt(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 3}, func(t *testing.T, q *queue) {
		refuse := leaseq.RefuseSuspects()
		send(q, "crashes")
		for range 2 {
			receive(q, refuse)
			time.Sleep(time.Minute)
		}
		wantErr(t, errOf(q.Receive(ctx, refuse)), leaseq.ErrSuspect)
		send(q, "urgent", leaseq.WithPriority(1))
		equal(t, len(must(q.ReceiveBatch(ctx, 16, refuse))), 1)

		send(q, "more urgent work", leaseq.WithPriority(1))
		d := receive(q, leaseq.OnlySuspects())
		equal(t, d.DequeueCount == 3 && strings.Contains(d.LastError, "lapsed"), true)
		wantErr(t, errOf(q.Receive(ctx, leaseq.OnlySuspects())), leaseq.ErrEmpty)
		check(t, q.Snooze(ctx, d.Receipt, 0)) // it has not done its work yet, so it is not cleared
		equal(t, receive(q, leaseq.OnlySuspects()).ID, d.ID)
	})
}
