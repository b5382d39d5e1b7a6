package leaseqtest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/limits"
)

// A rule is one sentence of the contract of leaseq.Interface.
type rule struct {
	name  string
	check func(*trial)
}

var contract = slices.Concat(messageRules, leaseRules, batchRules, waitRules)

var messageRules = []rule{
	{"a message arrives as it was sent", func(t *trial) {
		for _, body := range []string{"plain", `<a href="x">&amp;]]></a>`, " outer\tspaces\r\nand lines\n", "消息 🚀 é"} {
			sent := t.send(body)
			d := t.receive()
			equal(t, "the body", d.Body, body)
			equal(t, "the ID", d.ID, sent.ID)
			equal(t, "ID.IsZero", d.ID.IsZero(), false)
			equal(t, "DequeueCount", d.DequeueCount, 1)
			equal(t, "the default priority", d.Priority, 8)
			t.ok("Delete", t.Queue.Delete(t.ctx, d.Receipt))
		}
	}},
	{"priority and attributes travel with the message", func(t *trial) {
		attributes := map[string]string{"tenant": "a&b", "trace-id": "42"}
		t.send("m", leaseq.WithPriority(3), leaseq.WithAttributes(attributes))
		d := t.receive()
		equal(t, "the priority", d.Priority, 3)
		equal(t, "the attributes", fmt.Sprint(d.Attributes), fmt.Sprint(attributes))
	}},
	{"a second WithAttributes is merged with the first", func(t *trial) {
		first := map[string]string{"tenant": "a", "trace-id": "1"}
		t.send("m", leaseq.WithAttributes(first), leaseq.WithAttributes(map[string]string{"trace-id": "2", "user": "u"}))
		equal(t, "the attributes", fmt.Sprint(t.receive().Attributes), "map[tenant:a trace-id:2 user:u]")
		equal(t, "the sender's own map", fmt.Sprint(first), "map[tenant:a trace-id:1]")
	}},
	{"a peeked message is Active and a received one is Inactive", func(t *trial) {
		t.send("a")
		t.send("b")
		t.pass(0)
		m, err := t.Queue.Peek(t.ctx)
		t.ok("Peek", err)
		equal(t, "the state from Peek", m.State, leaseq.Active)
		ms, err := t.Queue.PeekBatch(t.ctx, 1)
		t.ok("PeekBatch", err)
		equal(t, "the number peeked", len(ms), 1)
		equal(t, "the state from PeekBatch", ms[0].State, leaseq.Active)
		equal(t, "the state from Receive", t.receive().State, leaseq.Inactive)
		ds, err := t.Queue.ReceiveBatch(t.ctx, 1, t.shortWait())
		t.ok("ReceiveBatch", err)
		equal(t, "the number received", len(ds), 1)
		equal(t, "the state from ReceiveBatch", ds[0].State, leaseq.Inactive)
	}},
	{"an empty queue gives ErrEmpty", func(t *trial) {
		t.expectNothing("on an empty queue")
		t.fails("ReceiveBatch", errOf(t.Queue.ReceiveBatch(t.ctx, 2, leaseq.WithWait(0))), leaseq.ErrEmpty)
		t.fails("Peek", errOf(t.Queue.Peek(t.ctx)), leaseq.ErrEmpty)
		t.fails("PeekBatch", errOf(t.Queue.PeekBatch(t.ctx, 2)), leaseq.ErrEmpty)
	}},
	{"Peek shows a visible message and changes nothing", func(t *trial) {
		sent := t.send("m")
		t.pass(0)
		m, err := t.Queue.Peek(t.ctx)
		t.ok("Peek", err)
		equal(t, "the peeked ID", m.ID, sent.ID)
		equal(t, "the peeked body", m.Body, "m")
		ms, err := t.Queue.PeekBatch(t.ctx, limits.BatchSize)
		t.ok("PeekBatch", err)
		equal(t, "the number peeked", len(ms), 1)
		equal(t, "DequeueCount after peeks", t.receive().DequeueCount, 1)
		t.fails("Peek of a leased message", errOf(t.Queue.Peek(t.ctx)), leaseq.ErrEmpty)
	}},
	{"messages arrive by priority and then in send order", func(t *trial) {
		if t.BestEffortOrder {
			t.Skip("order is best effort")
		}
		t.send("d", leaseq.WithPriority(16))
		t.send("b")
		t.send("c")
		t.Advance(time.Second) // priority must do more than break ties
		t.send("a", leaseq.WithPriority(1))
		for _, round := range []string{"first", "second"} {
			for _, want := range []string{"a", "b", "c", "d"} {
				equal(t, "on the "+round+" round, the next body", t.receive().Body, want)
			}
			t.pass(t.span)
		}
	}},
	{"a delayed message is hidden until it is due", func(t *trial) {
		sent := t.send("m", leaseq.WithDelay(t.span))
		equal(t, "the ID", t.receiveAfter(t.span).ID, sent.ID)
	}},
	{"a message with a delivery time is hidden until then", func(t *trial) {
		sent := t.send("m", leaseq.WithDeliveryTime(t.now().Add(t.span)))
		t.expectNothing("before the delivery time")
		t.pass(t.span)
		equal(t, "the ID", t.receive().ID, sent.ID)
	}},
	{"a group is honoured or refused", func(t *trial) {
		t.needs("WithGroup", errOf(t.Queue.Send(t.ctx, "a", leaseq.WithGroup("g"))))
		t.send("b", leaseq.WithGroup("g"))
		equal(t, "the first body", t.receive().Body, "a")
		t.expectNothing("while the group has a leased message")
	}},
	{"a dedup key is honoured or refused", func(t *trial) {
		first, err := t.Queue.Send(t.ctx, "a", leaseq.WithDedupKey("k"))
		t.needs("WithDedupKey", err)
		equal(t, "the repeat's result", t.send("b", leaseq.WithDedupKey("k")), leaseq.Sent{ID: first.ID, Duplicate: true})
	}},
	{"a coalesce key is honoured or refused", func(t *trial) {
		first, err := t.Queue.Send(t.ctx, "a", leaseq.WithCoalesceKey("k"))
		t.needs("WithCoalesceKey", err)
		equal(t, "the repeat's result", t.send("b", leaseq.WithCoalesceKey("k")), leaseq.Sent{ID: first.ID, Duplicate: true})
		equal(t, "the body", t.receive().Body, "a")
		equal(t, "Duplicate after the first was received", t.send("c", leaseq.WithCoalesceKey("k")).Duplicate, false)
	}},
	{"a delivery time in the past means now", func(t *trial) {
		sent := t.send("m", leaseq.WithDeliveryTime(time.Date(1960, 1, 1, 0, 0, 0, 0, time.UTC)))
		equal(t, "the ID", t.receive().ID, sent.ID)
	}},
	{"the receipt of a delayed Send deletes the message", func(t *trial) {
		t.ok("Delete", t.Queue.Delete(t.ctx, t.send("m", leaseq.WithDelay(t.span)).Receipt))
		t.pass(t.span)
		t.expectNothing("after the delay")
	}},
	{"timestamps record the send and the first receive and the end of the lease", func(t *trial) {
		t.send("m")
		t.Advance(t.span)
		first := t.receive()
		t.near("FirstDequeueTime", first.FirstDequeueTime, first.EnqueueTime.Add(t.span))
		t.near("NextVisibleTime", first.NextVisibleTime, first.FirstDequeueTime.Add(t.span))
		t.pass(t.span)
		second := t.receive()
		t.near("EnqueueTime of a redelivery", second.EnqueueTime, first.EnqueueTime)
		t.near("FirstDequeueTime of a redelivery", second.FirstDequeueTime, first.FirstDequeueTime)
	}},
	{"IDs and receipts can be turned into text and back", func(t *trial) {
		d := t.lease("m")
		var id leaseq.ID
		t.ok("ID.UnmarshalText", id.UnmarshalText([]byte(d.ID.String())))
		equal(t, "the ID", id, d.ID)
		var r leaseq.Receipt
		t.ok("Receipt.UnmarshalText", r.UnmarshalText([]byte(d.Receipt.String())))
		t.ok("Delete", t.Queue.Delete(t.ctx, r))
	}},
	{"a value out of range gives ErrInvalidArgument and changes nothing", func(t *trial) {
		q, d := t.Queue, t.lease("m")
		for what, err := range map[string]error{
			"priority 0":                 errOf(q.Send(t.ctx, "x", leaseq.WithPriority(0))),
			"priority 17":                errOf(q.Send(t.ctx, "x", leaseq.WithPriority(17))),
			"a negative delay":           errOf(q.Send(t.ctx, "x", leaseq.WithDelay(-time.Second))),
			"a delay over 7 days":        errOf(q.Send(t.ctx, "x", leaseq.WithDelay(limits.Delay+time.Second))),
			"a string body over 64 KiB":  errOf(q.Send(t.ctx, strings.Repeat("x", limits.BodySize+1))),
			"a negative wait":            errOf(q.Receive(t.ctx, leaseq.WithWait(-time.Second))),
			"a negative visibility":      errOf(q.ChangeVisibility(t.ctx, d.Receipt, -time.Second)),
			"a visibility over 12 hours": errOf(q.ChangeVisibility(t.ctx, d.Receipt, limits.VisibilityTimeout+time.Second)),
		} {
			t.fails(what, err, leaseq.ErrInvalidArgument)
		}
		t.expectNothing("after refused calls")
		t.ok("Delete", q.Delete(t.ctx, d.Receipt))
	}},
}

func numbered(n int) []leaseq.Outgoing[string] {
	msgs := make([]leaseq.Outgoing[string], n)
	for i := range msgs {
		msgs[i].Body = fmt.Sprint("message ", i)
	}
	return msgs
}

func errOf[R any](_ R, err error) error { return err }
