package leaseq_test

import (
	"context"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
)

func TestCapacityCoversEveryState(t *testing.T) {
	inBubble(t, leaseq.Config{MaxMessages: 4}, func(t *testing.T, q *queue) {
		ids := oneInEachState(t, q)
		wantErr(t, errOf(q.Send(ctx, "x", leaseq.FailIfFull())), leaseq.ErrFull, "MaxMessages is 4")
		equal(t, send(q, "x", leaseq.WithDedupKey("Active")).Duplicate, true) // a duplicate needs no room
		blocked := beginSend(ctx, q, "x")
		blocked.wantBlocked(t)
		check(t, q.Remove(ctx, ids[leaseq.Dead]))
		blocked.wantDone(t, nil)
		wantCounts(t, q, 2, 1, 1, 0)
	})
}

func TestSendersGetRoomInOrderAndACancelledOneGivesWay(t *testing.T) {
	inBubble(t, leaseq.Config{MaxMessages: 2}, func(t *testing.T, q *queue) {
		must(q.SendBatch(ctx, batchOf("a b")))
		cancellable, cancel := context.WithCancel(ctx)
		large, small, last := beginSend(cancellable, q, "c d"), beginSend(ctx, q, "e"), beginSend(ctx, q, "f")
		consume(t, q)
		small.wantBlocked(t)
		wantErr(t, errOf(q.Send(ctx, "x", leaseq.FailIfFull())), leaseq.ErrFull, "3 senders waiting")
		cancel()
		large.wantDone(t, context.Canceled)
		small.wantDone(t, nil)
		last.wantBlocked(t)
		equal(t, peekAll(q), "b e")
		check(t, q.Reconfigure(leaseq.Config{}))
		last.wantDone(t, nil)
	})
}

func TestASendThatCouldNeverGetRoomFailsEvenIfItWasWaiting(t *testing.T) {
	inBubble(t, leaseq.Config{MaxMessages: 2, MaxDequeueCount: 1}, func(t *testing.T, q *queue) {
		beginSend(ctx, q, "a b c").wantDone(t, leaseq.ErrFull, "batch of 3", "MaxMessages is 2")
		must(q.SendBatch(ctx, batchOf("a b")))
		single, pair := beginSend(ctx, q, "c"), beginSend(ctx, q, "d e")
		check(t, q.DeadLetter(ctx, receive(q).Receipt, "bad"))
		pair.wantDone(t, leaseq.ErrFull, "1 Dead")
		single.wantBlocked(t)
		receive(q)
		time.Sleep(30 * time.Second)
		single.wantDone(t, leaseq.ErrFull, "2 Dead")
		beginSend(ctx, q, "f").wantDone(t, leaseq.ErrFull, "2 Dead")
	})
}

func TestAHandlersSendToItsOwnQueueNeverWaits(t *testing.T) {
	inBubble(t, leaseq.Config{MaxMessages: 2}, func(t *testing.T, q *queue) {
		must(q.SendBatch(ctx, batchOf("a b")))
		producer, d := beginSend(ctx, q, "outside"), receive(q)
		other := newQueue(t, leaseq.Config{})
		foreign := leaseq.HandlerContext(ctx, send(other, "x").ID)
		wantErr(t, errOf(q.Send(foreign, "x", leaseq.FailIfFull())), leaseq.ErrFull)

		handler, cancel := context.WithCancel(leaseq.HandlerContext(foreign, d.ID))
		defer cancel()
		must(q.Send(handler, "in the room of the leased", leaseq.FailIfFull()))
		wantErr(t, errOf(q.Send(handler, "x", leaseq.FailIfFull())), leaseq.ErrFull)
		must(q.SendBatch(handler, batchOf("over the limit")))
		check(t, q.Delete(ctx, d.Receipt))
		for range 4 {
			producer.wantBlocked(t)
			consume(t, q)
		}
		producer.wantDone(t, nil)
	})
}

func TestFailIfFullBoundsTheFollowUpsOfAJobThatKeepsFailing(t *testing.T) {
	q := newQueue(t, leaseq.Config{MaxMessages: 4})
	fill(t, q, 4)
	for range 100 {
		d := receive(q)
		_, _ = q.Send(leaseq.HandlerContext(ctx, d.ID), "follow-up", leaseq.FailIfFull())
		check(t, q.Retry(ctx, d.Receipt, 0, "it failed after its send"))
	}
	wantCounts(t, q, 8, 0, 0, 0)
}

func TestFollowUpsWithDedupKeysLetJobsFinishAtTheBound(t *testing.T) {
	q := newQueue(t, leaseq.Config{MaxMessages: 4})
	fill(t, q, 4)
	finished := 0
	for attempt := range 200 {
		d := receive(q)
		_, err := q.Send(leaseq.HandlerContext(ctx, d.ID), "follow-up", leaseq.FailIfFull(), leaseq.WithDedupKey("after "+d.ID.String()))
		if err != nil || attempt < 100 {
			check(t, q.Retry(ctx, d.Receipt, 0, "it failed"))
			continue
		}
		check(t, q.Delete(ctx, d.Receipt))
		finished++
	}
	if finished < 90 {
		t.Errorf("%d of the 100 attempts that did not fail by themselves finished", finished)
	}
}
