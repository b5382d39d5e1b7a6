package leaseq_test

import (
	"context"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
)

var groupA, groupB = leaseq.WithGroup("A"), leaseq.WithGroup("B")

func TestAGroupHasOneMessageOutAndGroupsRunTogether(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 2}, func(t *testing.T, q *queue) {
		must(q.SendBatch(ctx, append(batchOf("A1 A2 A3", groupA), batchOf("B1", groupB)...)))
		equal(t, peekAll(q), "A1 B1")
		wantCounts(t, q, 2, 0, 2, 0)
		equal(t, q.Stats().Blocked, 2)
		equal(t, bodies(q.Messages(leaseq.Delayed)), "A2 A3")
		check(t, q.Delete(ctx, must(q.ReceiveBatch(ctx, 16))[1].Receipt))

		equal(t, must(q.Receive(ctx)).Body, "A1") // its retry
		second := must(q.Receive(ctx))            // once it is Dead
		equal(t, second.Body+second.Group, "A2A")
		check(t, q.Delete(ctx, second.Receipt))
		equal(t, peekAll(q), "A3")
	})
}

func TestAGroupKeepsSendOrderWhateverThePrioritiesAndDelays(t *testing.T) {
	inBubble(t, leaseq.Config{Retention: time.Minute}, func(t *testing.T, q *queue) {
		start := time.Now()
		send(q, "1", groupA, leaseq.WithDelay(time.Hour), leaseq.WithPriority(16))
		send(q, "2", groupA, leaseq.WithPriority(1)) // does not expire while it cannot be received
		send(q, "3", groupA, leaseq.WithDelay(2*time.Hour))
		for i, after := range []time.Duration{time.Hour, time.Hour, 2 * time.Hour} {
			d := must(q.Receive(ctx))
			equal(t, d.Body, "123"[i:i+1])
			equal(t, time.Since(start), after)
			check(t, q.Delete(ctx, d.Receipt))
		}
	})
}

func TestARedrivenMessageGoesNextButNotBesideOneThatIsOut(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		sent := must(q.SendBatch(ctx, batchOf("1 2 3", groupA)))
		check(t, q.DeadLetter(ctx, receive(q).Receipt, "bad"))
		out := receive(q)
		check(t, q.Redrive(ctx, sent[0].ID))
		equal(t, peekAll(q), "")
		check(t, q.Release(ctx, out.Receipt))
		for _, want := range []string{"1", "2", "3"} {
			equal(t, peekAll(q), want)
			consume(t, q)
		}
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

func TestADeadMessageHoldsItsKeyOnlyToTheEndOfItsWindow(t *testing.T) {
	inBubble(t, leaseq.Config{DedupWindow: time.Minute}, func(t *testing.T, q *queue) {
		key := leaseq.WithDedupKey("hourly")
		first := send(q, "first", key).ID
		check(t, q.DeadLetter(ctx, receive(q).Receipt, "an outage"))
		time.Sleep(time.Minute - 1)
		equal(t, send(q, "early", key), leaseq.Sent{ID: first, Duplicate: true})
		time.Sleep(time.Nanosecond)
		second := send(q, "second", key).ID

		check(t, q.Redrive(ctx, first))
		equal(t, peekAll(q), "first second")
		consume(t, q)
		equal(t, send(q, "again", key), leaseq.Sent{ID: second, Duplicate: true})
	})
}

func TestARedrivenMessageTakesItsKeyBackIfThatIsFree(t *testing.T) {
	q, key := newQueue(t, leaseq.Config{}), leaseq.WithDedupKey("k")
	id := send(q, "a", key).ID
	check(t, q.DeadLetter(ctx, receive(q).Receipt, "bad"))
	check(t, q.Redrive(ctx, id))
	equal(t, send(q, "again", key), leaseq.Sent{ID: id, Duplicate: true})
}

func TestRemoveAndCancelFreeAKeyAtOnceInEveryState(t *testing.T) {
	for name, remove := range map[string]func(*queue, context.Context, leaseq.ID) error{"Remove": (*queue).Remove, "Cancel": (*queue).Cancel} {
		t.Run(name, func(t *testing.T) {
			q := newQueue(t, leaseq.Config{DedupWindow: time.Hour})
			for state, id := range oneInEachState(t, q) {
				refused := remove(q, ctx, id) != nil
				equal(t, refused, name == "Remove" && state == leaseq.Inactive)
				equal(t, send(q, "again", leaseq.WithDedupKey(state.String())).Duplicate, refused)
			}
		})
	}
}

func TestACoalesceKeyMergesSendsOnlyUntilTheMessageIsReceived(t *testing.T) {
	q := newQueue(t, leaseq.Config{DedupWindow: time.Hour})
	reindex := func(body string) leaseq.Sent { return send(q, body, leaseq.WithCoalesceKey("doc-1"), groupA) }
	first := reindex("1")
	equal(t, reindex("2"), leaseq.Sent{ID: first.ID, Duplicate: true})
	equal(t, send(q, "another namespace", leaseq.WithDedupKey("doc-1"), leaseq.WithDelay(week)).Duplicate, false)
	running := receive(q)
	next := reindex("3")
	equal(t, next.Duplicate, false)
	equal(t, reindex("4").ID, next.ID)
	equal(t, peekAll(q), "")
	check(t, q.Delete(ctx, running.Receipt))
	equal(t, receive(q).Body, "3")
}
