package leaseqtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/leaseq/leaseq"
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
		ms, err := t.Queue.PeekBatch(t.ctx, serviceBatchSize)
		t.ok("PeekBatch", err)
		equal(t, "the number peeked", len(ms), 1)
		equal(t, "DequeueCount after peeks", t.receive().DequeueCount, 1)
		t.fails("Peek of a leased message", errOf(t.Queue.Peek(t.ctx)), leaseq.ErrEmpty)
	}},
	{"the best priority comes first and then send order", func(t *trial) {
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
	{"a delivery time in the past means now", func(t *trial) {
		sent := t.send("m", leaseq.WithDeliveryTime(time.Date(1960, 1, 1, 0, 0, 0, 0, time.UTC)))
		equal(t, "the ID", t.receive().ID, sent.ID)
	}},
	{"the receipt of a delayed Send deletes the message", func(t *trial) {
		t.ok("Delete", t.Queue.Delete(t.ctx, t.send("m", leaseq.WithDelay(t.span)).Receipt))
		t.pass(t.span)
		t.expectNothing("after the delay")
	}},
	{"timestamps tell of the send and the first receive and the lease", func(t *trial) {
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
	{"IDs and receipts survive their text forms", func(t *trial) {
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
			"a delay over 7 days":        errOf(q.Send(t.ctx, "x", leaseq.WithDelay(serviceDelay+time.Second))),
			"a body over 64 KiB":         errOf(q.Send(t.ctx, strings.Repeat("x", serviceBodySize+1))),
			"a negative wait":            errOf(q.Receive(t.ctx, leaseq.WithWait(-time.Second))),
			"a negative visibility":      errOf(q.ChangeVisibility(t.ctx, d.Receipt, -time.Second)),
			"a visibility over 12 hours": errOf(q.ChangeVisibility(t.ctx, d.Receipt, serviceVisibility+time.Second)),
		} {
			t.fails(what, err, leaseq.ErrInvalidArgument)
		}
		t.expectNothing("after refused calls")
		t.ok("Delete", q.Delete(t.ctx, d.Receipt))
	}},
}

var leaseRules = []rule{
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
	{"a lapsed receipt is stale though nobody has received the message since", func(t *trial) {
		d := t.lease("m")
		t.pass(t.span)
		t.expectRefused("a lapsed receipt", d.Receipt, leaseq.ErrStaleReceipt)
		equal(t, "the ID", t.receive().ID, d.ID)
	}},
	{"a former holder cannot touch the lease of the next", func(t *trial) {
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
		q, ok := t.Queue.(leaseq.Releaser)
		if !ok {
			t.needs("Release", errors.ErrUnsupported)
		}
		d := t.lease("m")
		t.needs("Release", q.Release(t.ctx, d.Receipt))
		t.fails("a second Release", q.Release(t.ctx, d.Receipt), leaseq.ErrStaleReceipt)
		equal(t, "DequeueCount", t.receive().DequeueCount, 1)
	}},
	{"DeadLetter ends the deliveries", func(t *trial) {
		q, ok := t.Queue.(leaseq.DeadLetterer)
		if !ok {
			t.needs("DeadLetter", errors.ErrUnsupported)
		}
		d := t.lease("m")
		t.needs("DeadLetter", q.DeadLetter(t.ctx, d.Receipt, "a reason"))
		t.expectRefused("the receipt of a dead letter", d.Receipt, leaseq.ErrStaleReceipt)
		t.pass(t.span)
		t.expectNothing("after DeadLetter")
	}},
}

var batchRules = []rule{
	{"a batch arrives whole and ReceiveBatch gives at most n", func(t *trial) {
		msgs := numbered(serviceBatchSize)
		sent, err := t.Queue.SendBatch(t.ctx, msgs)
		t.ok("SendBatch", err)
		equal(t, "the number of results", len(sent), len(msgs))
		pending := map[leaseq.ID]string{}
		for i, s := range sent {
			pending[s.ID] = msgs[i].Body
		}
		equal(t, "the number of distinct IDs", len(pending), len(msgs))
		for len(pending) > 0 {
			const n = 5 // no divisor of the batch: the last call must not wait to be full
			ds, err := t.Queue.ReceiveBatch(t.ctx, n)
			t.ok("ReceiveBatch", err)
			if len(ds) < 1 || len(ds) > n {
				t.Fatalf("ReceiveBatch gave %d messages, want 1 to %d", len(ds), n)
			}
			for _, d := range ds {
				equal(t, "the body of "+d.ID.String(), d.Body, pending[d.ID])
				delete(pending, d.ID)
			}
		}
		t.expectNothing("with the whole batch leased")
	}},
	{"each message of a batch has its own options", func(t *trial) {
		t.ok("SendBatch", errOf(t.Queue.SendBatch(t.ctx, []leaseq.Outgoing[string]{
			{Body: "later", Options: []leaseq.SendOption{leaseq.WithDelay(t.span)}},
			{Body: "now"},
		})))
		d := t.receive()
		equal(t, "the first body", d.Body, "now")
		t.ok("DeleteBatch", t.Queue.DeleteBatch(t.ctx, []leaseq.Receipt{d.Receipt}))
		t.expectNothing("during the delay")
		t.pass(t.span)
		equal(t, "the second body", t.receive().Body, "later")
	}},
	{"DeleteBatch deletes what it can and names the rest", func(t *trial) {
		rs := []leaseq.Receipt{t.lease("a").Receipt, t.lease("b").Receipt, t.lease("c").Receipt}
		t.ok("Delete", t.Queue.Delete(t.ctx, rs[1]))
		err := t.Queue.DeleteBatch(t.ctx, rs)
		var partial *leaseq.BatchError
		if !errors.As(err, &partial) || len(partial.Errs) != len(rs) {
			t.Fatalf("DeleteBatch: the error is %v, want a *leaseq.BatchError with %d entries", err, len(rs))
		}
		t.ok("entry 0", partial.Errs[0])
		t.fails("entry 1", partial.Errs[1], leaseq.ErrStaleReceipt)
		t.ok("entry 2", partial.Errs[2])
		t.pass(t.span)
		t.expectNothing("after DeleteBatch")
	}},
	{"a batch holds 1 to 16 entries", func(t *trial) {
		for _, n := range []int{0, serviceBatchSize + 1} {
			for method, err := range map[string]error{
				"SendBatch":    errOf(t.Queue.SendBatch(t.ctx, numbered(n))),
				"ReceiveBatch": errOf(t.Queue.ReceiveBatch(t.ctx, n, leaseq.WithWait(0))),
				"PeekBatch":    errOf(t.Queue.PeekBatch(t.ctx, n)),
				"DeleteBatch":  t.Queue.DeleteBatch(t.ctx, make([]leaseq.Receipt, n)),
			} {
				t.fails(fmt.Sprintf("%s of %d", method, n), err, leaseq.ErrInvalidArgument)
			}
		}
		t.expectNothing("after refused batches")
	}},
}

var waitRules = []rule{
	{"a Send wakes a blocked Receive", func(t *trial) {
		p := t.block(t.ctx)
		t.expectWoken(p, t.send("m").ID)
	}},
	{"the end of a delay wakes a blocked Receive", func(t *trial) {
		sent := t.send("m", leaseq.WithDelay(t.span))
		p := t.block(t.ctx)
		t.pass(t.span)
		t.expectWoken(p, sent.ID)
	}},
	{"the end of a lease wakes a blocked Receive", func(t *trial) {
		d := t.lease("m")
		p := t.block(t.ctx)
		t.pass(t.span)
		t.expectWoken(p, d.ID)
	}},
	{"a wait ends in ErrEmpty and not early", func(t *trial) {
		start, advanced := time.Now(), time.Duration(0)
		p := t.block(t.ctx, leaseq.WithWait(t.span))
		for !p.endsWithin(glance) && time.Since(start) < t.span+patience {
			t.Advance(time.Second)
			advanced += time.Second
		}
		t.fails("Receive", errOf(t.await(p)), leaseq.ErrEmpty)
		// A remote queue on a mock clock may count the wait on either clock.
		if waited := max(advanced, time.Since(start)); waited < t.span-t.Slack {
			t.Fatalf("a wait of %v ended after %v", t.span, waited)
		}
	}},
	{"cancellation ends a blocked Receive", func(t *trial) {
		ctx, cancel := context.WithCancel(t.ctx)
		defer cancel()
		p := t.block(ctx)
		cancel()
		t.fails("Receive", errOf(t.await(p)), context.Canceled)
	}},
	{"a context that has ended sends and takes nothing", func(t *trial) {
		t.send("m")
		ctx, cancel := context.WithCancel(t.ctx)
		cancel()
		t.fails("Send", errOf(t.Queue.Send(ctx, "x")), context.Canceled)
		t.fails("Receive", errOf(t.Queue.Receive(ctx)), context.Canceled)
		equal(t, "DequeueCount", t.receive().DequeueCount, 1)
		t.expectNothing("after a cancelled Send")
	}},
	{"concurrent receivers each get a different message", func(t *trial) {
		const n = 8
		var wg sync.WaitGroup
		ids, errs := make([]leaseq.ID, n), make([]error, n)
		for i := range n {
			wg.Go(func() {
				d, err := t.Queue.Receive(t.ctx)
				ids[i], errs[i] = d.ID, err
			})
		}
		sent, err := t.Queue.SendBatch(t.ctx, numbered(n))
		t.ok("SendBatch", err)
		wg.Wait()
		t.ok("Receive", errors.Join(errs...))
		for _, s := range sent {
			if !slices.Contains(ids, s.ID) {
				t.Fatalf("nobody received %v; they got %v", s.ID, ids)
			}
		}
	}},
}

func (t *trial) expectWoken(p *poll, want leaseq.ID) {
	t.Helper()
	d, err := t.await(p)
	t.ok("the blocked Receive", err)
	equal(t, "the ID", d.ID, want)
}

func numbered(n int) []leaseq.Outgoing[string] {
	msgs := make([]leaseq.Outgoing[string], n)
	for i := range msgs {
		msgs[i].Body = fmt.Sprint("message ", i)
	}
	return msgs
}

func errOf[R any](_ R, err error) error { return err }
