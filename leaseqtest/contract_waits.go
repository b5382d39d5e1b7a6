package leaseqtest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/leaseq/leaseq"
)

var waitRules = []rule{
	{"a Send wakes a blocked Receive", func(t *trial) {
		call := t.blockReceive(t.ctx)
		t.expectWoken(call, t.send("m").ID)
	}},
	{"the end of a delay wakes a blocked Receive", func(t *trial) {
		sent := t.send("m", leaseq.WithDelay(t.span))
		call := t.blockReceive(t.ctx)
		t.pass(t.span)
		t.expectWoken(call, sent.ID)
	}},
	{"the end of a lease wakes a blocked Receive", func(t *trial) {
		d := t.lease("m")
		call := t.blockReceive(t.ctx)
		t.pass(t.span)
		t.expectWoken(call, d.ID)
	}},
	{"a Receive gives ErrEmpty once its wait has run out and no sooner", func(t *trial) {
		start, advanced := time.Now(), time.Duration(0)
		call := t.blockReceive(t.ctx, leaseq.WithWait(t.span))
		for !call.endsWithin(blockCheck) && time.Since(start) < t.span+waitLimit {
			t.Advance(time.Second)
			advanced += time.Second
		}
		t.fails("Receive", t.await(call), leaseq.ErrEmpty)
		// A remote queue on a mock clock may count the wait on either clock.
		if waited := max(advanced, time.Since(start)); waited < t.span-t.Slack {
			t.Fatalf("a wait of %v ended after %v", t.span, waited)
		}
	}},
	{"cancellation ends a blocked Receive", func(t *trial) {
		ctx, cancel := context.WithCancel(t.ctx)
		defer cancel()
		call := t.blockReceive(ctx)
		cancel()
		t.fails("Receive", t.await(call), context.Canceled)
	}},
	{"a context that has ended stops a send or a receive", func(t *trial) {
		t.send("m")
		ctx, cancel := context.WithCancel(t.ctx)
		cancel()
		t.fails("Send", errOf(t.Queue.Send(ctx, "x")), context.Canceled)
		t.fails("SendBatch", errOf(t.Queue.SendBatch(ctx, numbered(2))), context.Canceled)
		t.fails("Receive", errOf(t.Queue.Receive(ctx)), context.Canceled)
		t.fails("ReceiveBatch", errOf(t.Queue.ReceiveBatch(ctx, 2)), context.Canceled)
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
