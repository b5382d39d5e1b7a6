package leaseqtest

import (
	"context"
	"time"

	"github.com/leaseq/leaseq"
)

var leaseRules = []rule{
	{"a lease lasts 30 s unless the receive says otherwise", func(t *trial) {
		t.send("m")
		d, err := t.Queue.Receive(t.ctx, t.shortWait())
		t.ok("Receive", err)
		t.near("NextVisibleTime", d.NextVisibleTime, d.FirstDequeueTime.Add(30*time.Second))
		t.pass(t.span)
		t.ok("Delete", t.Queue.Delete(t.ctx, d.Receipt))
	}},
	{"calls with a receipt succeed even if their context has ended", func(t *trial) {
		a, b := t.lease("a"), t.lease("b")
		ctx, cancel := context.WithCancel(t.ctx)
		cancel()
		lease, err := t.Queue.ChangeVisibility(ctx, a.Receipt, t.span)
		t.ok("ChangeVisibility", err)
		t.ok("Delete", t.Queue.Delete(ctx, lease.Receipt))
		t.ok("DeleteBatch", t.Queue.DeleteBatch(ctx, []leaseq.Receipt{b.Receipt}))
	}},
	{"a received message is hidden until its lease ends", func(t *trial) {
		first := t.lease("m")
		second := t.receiveAfter(t.span)
		equal(t, "the ID", second.ID, first.ID)
		equal(t, "DequeueCount", second.DequeueCount, 2)
	}},
	{"a deleted message never returns and its receipt is stale", func(t *trial) {
		d := t.lease("m")
		t.ok("Delete", t.Queue.Delete(t.ctx, d.Receipt))
		t.expectRefused("a used receipt", d.Receipt, leaseq.ErrStaleReceipt)
		t.pass(t.span)
		t.expectNothing("after Delete")
	}},
	{"a lapsed receipt is stale even if nobody has received the message since", func(t *trial) {
		d := t.lease("m")
		t.pass(t.span)
		t.expectRefused("a lapsed receipt", d.Receipt, leaseq.ErrStaleReceipt)
		equal(t, "the ID", t.receive().ID, d.ID)
	}},
	{"an old receipt cannot change a later lease on its message", func(t *trial) {
		former := t.lease("m")
		t.pass(t.span)
		next := t.receive()
		t.expectRefused("the former receipt", former.Receipt, leaseq.ErrStaleReceipt)
		t.ok("Delete by the holder", t.Queue.Delete(t.ctx, next.Receipt))
	}},
	{"the zero receipt is invalid", func(t *trial) {
		t.expectRefused("the zero receipt", leaseq.Receipt{}, leaseq.ErrInvalidReceipt)
	}},
	{"ChangeVisibility replaces the receipt", func(t *trial) {
		d := t.lease("m")
		lease, err := t.Queue.ChangeVisibility(t.ctx, d.Receipt, 3*t.span)
		t.ok("ChangeVisibility", err)
		t.expectRefused("a replaced receipt", d.Receipt, leaseq.ErrStaleReceipt)
		t.pass(t.span)
		t.ok("Delete after the first deadline", t.Queue.Delete(t.ctx, lease.Receipt))
	}},
	{"ChangeVisibility counts from the call", func(t *trial) {
		d := t.lease("m")
		t.Advance(t.span / 2)
		lease, err := t.Queue.ChangeVisibility(t.ctx, d.Receipt, t.span)
		t.ok("ChangeVisibility", err)
		t.near("NextVisibleTime", lease.NextVisibleTime, d.NextVisibleTime.Add(t.span/2))
		equal(t, "DequeueCount", t.receiveAfter(t.span).DequeueCount, 2)
	}},
	{"a visibility of 0 gives the message back within a second", func(t *trial) {
		d := t.lease("m")
		t.ok("ChangeVisibility", errOf(t.Queue.ChangeVisibility(t.ctx, d.Receipt, 0)))
		t.pass(time.Second)
		equal(t, "the ID", t.receive().ID, d.ID)
	}},
	{"Release gives the message back without counting the attempt", func(t *trial) {
		q := optional[leaseq.Releaser](t, "Release")
		d := t.lease("m")
		t.needs("Release", q.Release(t.ctx, d.Receipt))
		t.fails("a second Release", q.Release(t.ctx, d.Receipt), leaseq.ErrStaleReceipt)
		equal(t, "DequeueCount", t.receive().DequeueCount, 1)
	}},
	{"DeadLetter ends the deliveries", func(t *trial) {
		q := optional[leaseq.DeadLetterer](t, "DeadLetter")
		d := t.lease("m")
		t.needs("DeadLetter", q.DeadLetter(t.ctx, d.Receipt, "a reason"))
		t.expectRefused("the receipt of a dead letter", d.Receipt, leaseq.ErrStaleReceipt)
		t.pass(t.span)
		t.expectNothing("after DeadLetter")
	}},
}
