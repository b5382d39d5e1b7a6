package leaseqtest

import (
	"context"
	"strings"
	"time"

	"github.com/leaseq/leaseq"
)

var retryRules = []workRule{
	{"Retry makes a message Delayed and keeps the reason as LastError", leaseq.Config{}, func(t *workTrial) {
		d := t.sendLeased("m")
		equal(t, "LastError on the first attempt", d.LastError, "")
		due := t.now().Add(longTime)
		t.retry(d, longTime, "down")
		m := t.expectState(d.ID, leaseq.Delayed)
		equal(t, "LastError", m.LastError, "down")
		equal(t, "DequeueCount", m.DequeueCount, 1)
		t.near("VisibleTime", m.VisibleTime, due)
		t.expectCounts(Counts{Delayed: 1})
		equal(t, "Retrying", t.counts().Retrying, 1)
		t.expectTotals(leaseq.Totals{Sent: 1, Received: 1, Retried: 1})
	}},
	{"a retried message comes back after its delay with the attempt counted", leaseq.Config{}, func(t *workTrial) {
		t.retry(t.sendLeased("m", leaseq.WithAttributes(map[string]string{"a": "1"}), leaseq.WithAttributes(map[string]string{"b": "2"})), t.span, "down")
		d := t.receiveAfter(t.span)
		equal(t, "DequeueCount", d.DequeueCount, 2)
		equal(t, "LastError", d.LastError, "down")
		equal(t, "the two merged attributes", d.Attributes["a"]+d.Attributes["b"], "12")
		equal(t, "Retrying", t.counts().Retrying, 0)
		t.retry(d, 0, "still down")
		equal(t, "LastError after a second Retry", t.take("m").LastError, "still down")
	}},
	{"a retried message takes its old place in the order", leaseq.Config{}, func(t *workTrial) {
		d := t.sendLeased("a")
		t.send("b")
		t.retry(d, 0, "down")
		t.finish("a", "b")
	}},
	{"the end of a retry delay wakes a blocked Receive", leaseq.Config{}, func(t *workTrial) {
		d := t.sendLeased("m")
		call := t.blockReceive(t.ctx)
		t.retry(d, t.span, "down")
		t.expectBlocked(call, "during the delay")
		t.pass(t.span)
		t.expectWoken(call, d.ID)
	}},
	{"Retry after the last attempt makes a message Dead", leaseq.Config{MaxDequeueCount: 2}, func(t *workTrial) {
		t.retry(t.sendLeased("m"), 0, "first")
		d := t.take("m")
		t.retry(d, longTime, "second")
		m := t.expectState(d.ID, leaseq.Dead)
		equal(t, "LastError", m.LastError, "second")
		equal(t, "DeadReason", m.DeadReason, "second")
		t.expectTotals(leaseq.Totals{Sent: 1, Received: 2, Retried: 1, DeadLettered: 1})
	}},
	{"Snooze delays a message without counting the attempt or changing LastError", leaseq.Config{}, func(t *workTrial) {
		t.retry(t.sendLeased("m"), 0, "down")
		t.snooze(t.take("m"), t.span)
		d := t.receiveAfter(t.span)
		equal(t, "DequeueCount", d.DequeueCount, 2)
		equal(t, "LastError", d.LastError, "down")
		t.expectTotals(leaseq.Totals{Sent: 1, Received: 3, Retried: 1, Snoozed: 1})
	}},
	{"Snooze on the last attempt leaves a message Delayed", leaseq.Config{MaxDequeueCount: 1}, func(t *workTrial) {
		d := t.sendLeased("m")
		t.snooze(d, longTime)
		equal(t, "DequeueCount", t.expectState(d.ID, leaseq.Delayed).DequeueCount, 0)
		equal(t, "Retrying", t.counts().Retrying, 1)
	}},
	{"Release on the last attempt leaves a message Active", leaseq.Config{MaxDequeueCount: 1}, func(t *workTrial) {
		d := t.sendLeased("m")
		t.ok("Release", t.q.Release(t.ctx, d.Receipt))
		equal(t, "LastError", t.expectState(d.ID, leaseq.Active).LastError, "")
		t.expectTotals(leaseq.Totals{Sent: 1, Received: 1, Released: 1})
	}},
	{"Retry and Snooze accept any delay that is not negative", leaseq.Config{}, func(t *workTrial) {
		const year = 365 * 24 * time.Hour
		a, b := t.sendLeased("a"), t.sendLeased("b")
		t.fails("Retry with a negative delay", t.q.Retry(t.ctx, a.Receipt, -time.Second, "down"), leaseq.ErrInvalidArgument)
		t.fails("Snooze with a negative delay", t.q.Snooze(t.ctx, b.Receipt, -time.Second), leaseq.ErrInvalidArgument)
		due := t.now().Add(year)
		t.retry(a, year, "down")
		t.snooze(b, year)
		t.near("VisibleTime after Retry", t.expectState(a.ID, leaseq.Delayed).VisibleTime, due)
		t.near("VisibleTime after Snooze", t.expectState(b.ID, leaseq.Delayed).VisibleTime, due)
	}},
	{"Retry and Snooze end the lease even if their context has ended", leaseq.Config{}, func(t *workTrial) {
		a, b := t.sendLeased("a"), t.sendLeased("b")
		ctx, cancel := context.WithCancel(t.ctx)
		cancel()
		t.ok("Retry", t.q.Retry(ctx, a.Receipt, longTime, "down"))
		t.ok("Snooze", t.q.Snooze(ctx, b.Receipt, longTime))
		for _, used := range []leaseq.Receipt{a.Receipt, b.Receipt} {
			t.expectRefused("a used receipt", used, leaseq.ErrStaleReceipt)
			t.fails("Retry with a used receipt", t.q.Retry(t.ctx, used, 0, "down"), leaseq.ErrStaleReceipt)
			t.fails("Snooze with a used receipt", t.q.Snooze(t.ctx, used, 0), leaseq.ErrStaleReceipt)
		}
		t.expectCounts(Counts{Delayed: 2})
	}},
	{"a message keeps the first 4096 bytes of a reason", leaseq.Config{}, func(t *workTrial) {
		kept := strings.Repeat("x", 4096)
		t.retry(t.sendLeased("m"), 0, kept+"cut")
		d := t.take("m")
		equal(t, "LastError", d.LastError, kept)
		t.ok("DeadLetter", t.q.DeadLetter(t.ctx, d.Receipt, kept+"cut"))
		equal(t, "DeadReason", t.expectState(d.ID, leaseq.Dead).DeadReason, kept)
	}},
	{"a lapse replaces LastError and is not counted as a retry", leaseq.Config{}, func(t *workTrial) {
		t.retry(t.sendLeased("m"), 0, "down")
		id := t.receive().ID
		t.pass(t.span)
		note := t.expectState(id, leaseq.Active).LastError
		if note == "" || note == "down" {
			t.Fatalf("LastError is %s, want a note that the lease lapsed", quote(note))
		}
		equal(t, "LastError on the next attempt", t.take("m").LastError, note)
		t.expectTotals(leaseq.Totals{Sent: 1, Received: 3, Retried: 1, Lapsed: 1})
	}},
	{"RefuseSuspects refuses a message whose last attempt follows a lapse", leaseq.Config{MaxDequeueCount: 2}, func(t *workTrial) {
		t.lapse(t.sendLeased("suspect"))
		t.send("behind")
		t.fails("Receive", errOf(t.q.Receive(t.ctx, t.shortWait(), leaseq.RefuseSuspects())), leaseq.ErrSuspect)
		t.fails("ReceiveBatch", errOf(t.q.ReceiveBatch(t.ctx, 2, t.shortWait(), leaseq.RefuseSuspects())), leaseq.ErrSuspect)
		t.expectCounts(Counts{Active: 2})
		equal(t, "DequeueCount without the option", t.take("suspect").DequeueCount, 2)
	}},
	{"OnlySuspects passes over other messages, and does not wait", leaseq.Config{MaxDequeueCount: 2}, func(t *workTrial) {
		t.lapse(t.sendLeased("suspect"))
		t.send("urgent", leaseq.WithPriority(1))
		d, err := t.q.Receive(t.ctx, leaseq.OnlySuspects())
		t.ok("Receive", err)
		equal(t, "the body", d.Body, "suspect")
		t.fails("Receive with no suspect left", errOf(t.q.Receive(t.ctx, leaseq.OnlySuspects())), leaseq.ErrEmpty)
	}},
	{"RefuseSuspects ends a batch before a suspect", leaseq.Config{MaxDequeueCount: 2}, func(t *workTrial) {
		t.lapse(t.sendLeased("suspect"))
		t.send("ahead", leaseq.WithPriority(1))
		t.send("behind")
		ds, err := t.q.ReceiveBatch(t.ctx, 3, t.shortWait(), leaseq.RefuseSuspects())
		t.ok("ReceiveBatch", err)
		equal(t, "the number received", len(ds), 1)
		equal(t, "the body", ds[0].Body, "ahead")
	}},
	{"RefuseSuspects accepts an earlier attempt and one that follows a Retry", leaseq.Config{MaxDequeueCount: 3}, func(t *workTrial) {
		t.lapse(t.sendLeased("m"))
		d, err := t.q.Receive(t.ctx, t.shortWait(), leaseq.RefuseSuspects())
		t.ok("Receive after a lapse, with two attempts left", err)
		t.retry(d, 0, "down")
		t.ok("Receive after a Retry, with one attempt left", errOf(t.q.Receive(t.ctx, t.shortWait(), leaseq.RefuseSuspects())))
	}},
}
