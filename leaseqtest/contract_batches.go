package leaseqtest

import (
	"errors"
	"fmt"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/limits"
)

var batchRules = []rule{
	{"every message of a batch arrives and ReceiveBatch gives at most n", func(t *trial) {
		msgs := numbered(limits.BatchSize)
		sent, err := t.Queue.SendBatch(t.ctx, msgs)
		t.ok("SendBatch", err)
		equal(t, "the number of results", len(sent), len(msgs))
		pending := map[leaseq.ID]string{}
		for i, s := range sent {
			pending[s.ID] = msgs[i].Body
		}
		equal(t, "the number of distinct IDs", len(pending), len(msgs))
		for len(pending) > 0 {
			const n = 5 // n does not divide the batch, so the last call must return fewer without waiting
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
	{"ReceiveBatch gives complete messages and leases them as asked", func(t *trial) {
		t.send("m", leaseq.WithAttributes(map[string]string{"k": "v"}))
		ds, err := t.Queue.ReceiveBatch(t.ctx, 2, t.shortWait(), leaseq.WithVisibility(t.span))
		t.ok("ReceiveBatch", err)
		equal(t, "the number received", len(ds), 1)
		equal(t, "the attribute", ds[0].Attributes["k"], "v")
		t.near("NextVisibleTime", ds[0].NextVisibleTime, ds[0].FirstDequeueTime.Add(t.span))
		t.ok("Delete", t.Queue.Delete(t.ctx, ds[0].Receipt))
	}},
	{"PeekBatch gives at most n complete messages", func(t *trial) {
		bodies := map[leaseq.ID]string{t.send("a").ID: "a", t.send("b").ID: "b", t.send("c").ID: "c"}
		t.pass(0)
		ms, err := t.Queue.PeekBatch(t.ctx, 2)
		t.ok("PeekBatch", err)
		equal(t, "whether 1 or 2 were peeked", len(ms) == 1 || len(ms) == 2, true)
		for _, m := range ms {
			equal(t, "whether a peeked message is one that was sent", m.Body != "" && m.Body == bodies[m.ID], true)
		}
	}},
	{"one invalid entry fails a whole SendBatch", func(t *trial) {
		msgs := numbered(2)
		msgs[1].Options = []leaseq.SendOption{leaseq.WithPriority(17)}
		t.fails("SendBatch", errOf(t.Queue.SendBatch(t.ctx, msgs)), leaseq.ErrInvalidArgument)
		t.expectNothing("after a refused batch")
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
	{"DeleteBatch deletes what it can and reports an error for each other entry", func(t *trial) {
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
		for _, n := range []int{0, limits.BatchSize + 1} {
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
