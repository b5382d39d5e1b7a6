package leaseqtest

import (
	"context"

	"github.com/leaseq/leaseq"
)

var capacityRules = []workRule{
	{"messages in every state count towards MaxMessages", leaseq.Config{MaxMessages: 4}, func(t *workTrial) {
		ids, _ := t.sendOneOfEach()
		t.expectFull(t.ctx, "with four messages")
		t.ok("Remove", t.q.Remove(t.ctx, ids[leaseq.Dead]))
		t.send("fits", leaseq.FailIfFull())
		t.expectFull(t.ctx, "with four messages again")
	}},
	{"a send to a full queue waits for room", leaseq.Config{MaxMessages: 1}, func(t *workTrial) {
		t.send("a")
		call := t.blockSend(t.ctx, "b")
		d := t.take("a")
		t.expectBlocked(call, "with the first message leased")
		t.delete(d)
		t.ok("the blocked Send", t.await(call))
		equal(t, "the ID", t.take("b").ID, call.id)
	}},
	{"Remove and Purge make room for a waiting send", leaseq.Config{MaxMessages: 1}, func(t *workTrial) {
		id := t.send("a").ID
		call := t.blockSend(t.ctx, "b")
		t.ok("Remove", t.q.Remove(t.ctx, id))
		t.ok("the Send that waited for Remove", t.await(call))
		call = t.blockSend(t.ctx, "c")
		t.ok("Purge", t.q.Purge(t.ctx))
		t.ok("the Send that waited for Purge", t.await(call))
		t.finish("c")
	}},
	{"a waiting send stores nothing if its context ends", leaseq.Config{MaxMessages: 1}, func(t *workTrial) {
		t.send("a")
		ctx, cancel := context.WithCancel(t.ctx)
		defer cancel()
		call := t.blockSend(ctx, "b")
		cancel()
		t.fails("the blocked Send", t.await(call), context.Canceled)
		t.finish("a")
		t.expectNothing("after the cancelled Send")
	}},
	{"a batch that does not fit stores nothing", leaseq.Config{MaxMessages: 2}, func(t *workTrial) {
		t.fails("SendBatch of more than MaxMessages", errOf(t.q.SendBatch(t.ctx, numbered(3))), leaseq.ErrFull)
		t.send("m")
		msgs := numbered(2)
		msgs[1].Options = []leaseq.SendOption{leaseq.FailIfFull()}
		t.fails("SendBatch with FailIfFull on one message", errOf(t.q.SendBatch(t.ctx, msgs)), leaseq.ErrFull)
		t.expectCounts(Counts{Active: 1})
	}},
	{"a send does not wait for room that Dead messages take", leaseq.Config{MaxMessages: 1}, func(t *workTrial) {
		d := t.sendLeased("a")
		call := t.blockSend(t.ctx, "b")
		t.deadLetter(d)
		t.fails("the blocked Send", t.await(call), leaseq.ErrFull)
		t.fails("a later Send", errOf(t.q.Send(t.ctx, "c")), leaseq.ErrFull)
	}},
	{"a duplicate needs no room", leaseq.Config{MaxMessages: 2}, func(t *workTrial) {
		a, b := t.send("a", dedupKey).ID, t.send("b", coalesceKey).ID
		t.expectKeyHeld(dedupKey, a, "with the queue full")
		t.expectKeyHeld(coalesceKey, b, "with the queue full")
	}},
	{"a send from a handler goes over MaxMessages while other senders wait", leaseq.Config{MaxMessages: 1}, func(t *workTrial) {
		d := t.sendLeased("parent")
		outside := t.blockSend(t.ctx, "outside")
		handler := leaseq.HandlerContext(t.ctx, d.ID)
		t.ok("the handler's Send", errOf(t.q.Send(handler, "child")))
		t.ok("the handler's SendBatch", errOf(t.q.SendBatch(handler, numbered(2))))
		t.expectCounts(Counts{Active: 3, Inactive: 1})
		t.delete(d)
		t.finish("child", "message 0")
		t.expectBlocked(outside, "until the queue is under MaxMessages")
		t.finish("message 1")
		t.ok("the blocked Send", t.await(outside))
	}},
	{"a send from a handler with FailIfFull goes first and does not count leased messages", leaseq.Config{MaxMessages: 2}, func(t *workTrial) {
		d := t.sendLeased("parent")
		t.send("sibling")
		outside := t.blockSend(t.ctx, "outside")
		handler := leaseq.HandlerContext(t.ctx, d.ID)
		t.ok("the handler's Send", errOf(t.q.Send(handler, "child", leaseq.FailIfFull())))
		t.expectFull(handler, "from the handler, with two messages that are not leased")
		t.expectBlocked(outside, "with the queue full")
		t.expectCounts(Counts{Active: 2, Inactive: 1})
	}},
	{"a handler of another queue gets no extra room", leaseq.Config{MaxMessages: 1}, func(t *workTrial) {
		other, _ := New[string](t, leaseq.Config{})
		sent, err := other.Send(t.ctx, "elsewhere")
		t.ok("Send to another queue", err)
		t.sendLeased("m")
		t.expectFull(leaseq.HandlerContext(t.ctx, sent.ID), "from a handler of another queue")
	}},
}

func (t *workTrial) expectFull(ctx context.Context, when string) {
	t.Helper()
	t.fails("Send with FailIfFull "+when, errOf(t.q.Send(ctx, "extra", leaseq.FailIfFull())), leaseq.ErrFull)
}

func (t *workTrial) blockSend(ctx context.Context, body string) *blockedCall {
	t.Helper()
	return t.block("Send", func() (leaseq.ID, error) {
		sent, err := t.q.Send(ctx, body)
		return sent.ID, err
	})
}
