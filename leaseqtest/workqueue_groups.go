package leaseqtest

import (
	"github.com/leaseq/leaseq"
)

var inGroup = leaseq.WithGroup("g")

var groupRules = []workRule{
	{"a group delivers one message at a time in send order whatever the priorities", leaseq.Config{}, func(t *workTrial) {
		t.send("a", inGroup, leaseq.WithPriority(16))
		t.send("b", inGroup)
		t.send("c", inGroup, leaseq.WithPriority(1))
		for _, body := range []string{"a", "b", "c"} {
			d := t.take(body)
			equal(t, "Group", d.Group, "g")
			t.expectNothing("while the group has a leased message")
			t.delete(d)
		}
	}},
	{"a message that waits for its group counts as Delayed and Blocked", leaseq.Config{}, func(t *workTrial) {
		t.send("a", inGroup)
		t.expectState(t.send("b", inGroup).ID, leaseq.Delayed)
		t.expectCounts(Counts{Active: 1, Delayed: 1})
		equal(t, "Blocked", t.counts().Blocked, 1)
		t.finish("a")
		t.expectCounts(Counts{Active: 1})
		equal(t, "Blocked after the first is deleted", t.counts().Blocked, 0)
	}},
	{"a group holds up no message outside it", leaseq.Config{}, func(t *workTrial) {
		t.send("a", inGroup)
		t.send("b", inGroup)
		t.send("other group", leaseq.WithGroup("h"))
		t.send("no group")
		t.take("a")
		t.finish("other group", "no group")
	}},
	{"a batch has at most one message of a group", leaseq.Config{}, func(t *workTrial) {
		t.send("a", inGroup)
		t.send("b", inGroup)
		ds, err := t.q.ReceiveBatch(t.ctx, 2, t.shortWait())
		t.ok("ReceiveBatch", err)
		equal(t, "the number received", len(ds), 1)
	}},
	{"a delayed message holds up its group and keeps its own delay", leaseq.Config{}, func(t *workTrial) {
		t.send("a", inGroup, leaseq.WithDelay(t.span))
		t.send("b", inGroup)
		t.send("c", inGroup, leaseq.WithDelay(longTime))
		t.expectNothing("during the first message's delay")
		t.pass(t.span)
		t.finish("a", "b")
		t.expectNothing("during the last message's delay")
	}},
	{"a message stays at the head of its group between attempts", leaseq.Config{}, func(t *workTrial) {
		d := t.sendLeased("a", inGroup)
		t.send("b", inGroup)
		t.retry(d, t.span, "down")
		t.expectNothing("after Retry")
		t.pass(t.span)
		t.snooze(t.take("a"), t.span)
		t.expectNothing("after Snooze")
		t.pass(t.span)
		t.lapse(t.take("a"))
		t.finish("a", "b")
	}},
	{"a group goes on when its head is Dead or removed", leaseq.Config{MaxDequeueCount: 2}, func(t *workTrial) {
		for _, body := range []string{"dead letter", "lapses twice", "removed", "last"} {
			t.send(body, inGroup)
		}
		t.deadLetter(t.take("dead letter"))
		t.lapse(t.take("lapses twice"))
		t.lapse(t.take("lapses twice"))
		d := t.take("removed")
		t.retry(d, longTime, "down")
		t.ok("Remove between two attempts", t.q.Remove(t.ctx, d.ID))
		t.finish("last")
	}},
	{"the next message of a group wakes a blocked Receive", leaseq.Config{}, func(t *workTrial) {
		d := t.sendLeased("a", inGroup)
		next := t.send("b", inGroup).ID
		call := t.blockReceive(t.ctx)
		t.delete(d)
		t.expectWoken(call, next)
	}},
	{"a redriven message goes to the head of its group", leaseq.Config{}, func(t *workTrial) {
		id := t.sendDead("a", inGroup)
		t.send("b", inGroup)
		t.redrive(id)
		d := t.take("a")
		t.expectNothing("while the redriven message is leased")
		t.delete(d)
		t.finish("b")
	}},
	{"a redriven message waits for the leased message of its group", leaseq.Config{}, func(t *workTrial) {
		id := t.sendDead("a", inGroup)
		d := t.sendLeased("b", inGroup)
		t.send("c", inGroup)
		t.redrive(id)
		t.expectNothing("while the group has a leased message")
		t.delete(d)
		t.finish("a", "c")
	}},
	{"the group of a cancelled message waits until its holder has finished", leaseq.Config{}, func(t *workTrial) {
		d := t.sendLeased("a", inGroup)
		t.send("b", inGroup)
		t.ok("Cancel", t.q.Cancel(t.ctx, d.ID))
		t.expectNothing("while the cancelled handler may still run")
		t.fails("Delete", t.q.Delete(t.ctx, d.Receipt), leaseq.ErrCancelled)
		t.finish("b")
	}},
	{"the group of a cancelled message waits until the extended lease lapses", leaseq.Config{}, func(t *workTrial) {
		t.send("a", inGroup)
		t.send("b", inGroup)
		d := t.receive()
		t.ok("Cancel", t.q.Cancel(t.ctx, d.ID))
		t.fails("ChangeVisibility", errOf(t.q.ChangeVisibility(t.ctx, d.Receipt, t.span)), leaseq.ErrCancelled)
		t.fails("ChangeVisibility with the same receipt", errOf(t.q.ChangeVisibility(t.ctx, d.Receipt, 2*t.span)), leaseq.ErrCancelled)
		equal(t, "the next body", t.receiveAfter(2*t.span).Body, "b")
	}},
}
