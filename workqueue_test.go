package leaseq_test

import (
	"context"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/leaseq/leaseq"
)

func beginDrain(ctx context.Context, q *queue) *pending[struct{}] {
	return begin(func() (struct{}, error) { return struct{}{}, q.Drain(ctx) })
}

// oneInEachState sends a message, named and keyed after it, into each state.
func oneInEachState(t *testing.T, q *queue) map[leaseq.State]leaseq.ID {
	ids := map[leaseq.State]leaseq.ID{}
	for _, state := range []leaseq.State{leaseq.Dead, leaseq.Inactive, leaseq.Active, leaseq.Delayed} {
		opts := []leaseq.SendOption{leaseq.WithDedupKey(state.String())}
		if state == leaseq.Delayed {
			opts = append(opts, leaseq.WithDelay(time.Hour))
		}
		ids[state] = send(q, state.String(), opts...).ID
	}
	check(t, q.DeadLetter(ctx, receive(q).Receipt, "bad"))
	receive(q)
	return ids
}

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

func TestChangesByIDDependOnTheState(t *testing.T) {
	reschedule := func(q *queue, ctx context.Context, id leaseq.ID) error { return q.Reschedule(ctx, id, time.Now()) }
	for name, c := range map[string]struct {
		change func(*queue, context.Context, leaseq.ID) error
		want   [4]error // for Active, Inactive, Delayed, Dead
	}{
		"Remove":     {(*queue).Remove, [4]error{nil, leaseq.ErrInFlight, nil, nil}},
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

func TestDrainWaitsForActiveAndInactiveMessagesAndObeysItsContext(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 1}, func(t *testing.T, q *queue) {
		oneInEachState(t, q)
		cancellable, cancel := context.WithCancel(ctx)
		patient, impatient := beginDrain(ctx, q), beginDrain(cancellable, q)
		cancel()
		impatient.wantDone(t, context.Canceled)
		check(t, q.Delete(ctx, receive(q).Receipt))
		patient.wantBlocked(t)
		time.Sleep(30 * time.Second) // the other lease lapses, and it was the last allowed
		patient.wantDone(t, nil)
		wantCounts(t, q, 0, 0, 1, 2)
	})
}

func TestARepeatedKeyIsCaughtInEveryStateUntilAPurge(t *testing.T) {
	q := newQueue(t, leaseq.Config{DedupWindow: time.Hour})
	ids := oneInEachState(t, q)
	consume(t, q)
	for state, id := range ids {
		equal(t, send(q, "again", leaseq.WithDedupKey(state.String())), leaseq.Sent{ID: id, Duplicate: true})
	}
	check(t, q.Purge(ctx))
	wantCounts(t, q, 0, 0, 0, 0)
	equal(t, q.Stats().Totals, leaseq.Totals{Sent: 4, Duplicates: 4, Received: 3, Deleted: 1, DeadLettered: 1, Removed: 3})
	for state := range ids {
		equal(t, send(q, "again", leaseq.WithDedupKey(state.String())).Duplicate, false)
	}
}

func TestAKeyIsHeldWhileStoredAndUntilTheWindowAfterTheSend(t *testing.T) {
	inBubble(t, leaseq.Config{DedupWindow: time.Minute}, func(t *testing.T, q *queue) {
		repeats := func() bool { return send(q, "a", leaseq.WithDedupKey("k")).Duplicate }
		sent := must(q.SendBatch(ctx, batchOf("a a", leaseq.WithDedupKey("k"))))
		equal(t, sent[1], leaseq.Sent{ID: sent[0].ID, Duplicate: true})
		time.Sleep(time.Second)
		consume(t, q)
		time.Sleep(59*time.Second - 1)
		equal(t, repeats(), true)
		time.Sleep(time.Nanosecond)
		equal(t, repeats(), false)
		time.Sleep(time.Hour)
		equal(t, repeats(), true)
		consume(t, q)
		equal(t, repeats(), false)
	})
}
