package leaseqtest

import (
	"time"

	"github.com/leaseq/leaseq"
)

var retentionRules = []workRule{
	{"Retention drops a message that is Active or leased or Dead", leaseq.Config{Retention: period}, func(t *workTrial) {
		ids, receipt := t.sendOneOfEach()
		t.expectExpiryAfter(period, ids[leaseq.Active])
		t.expectCounts(Counts{Delayed: 1})
		t.expectRefused("the receipt of an expired message", receipt, leaseq.ErrStaleReceipt)
		equal(t, "Totals.Expired", t.counts().Totals.Expired, 3)
	}},
	{"retention starts when a delay ends", leaseq.Config{Retention: period}, func(t *workTrial) {
		t.expectExpiryAfter(period/2+period, t.send("m", leaseq.WithDelay(period/2)).ID)
	}},
	{"Retry and Snooze do not restart retention", leaseq.Config{Retention: period}, func(t *workTrial) {
		retried, snoozed := t.sendLeased("retried"), t.sendLeased("snoozed")
		t.Advance(period / 2)
		t.retry(retried, period/4, "down")
		t.snooze(snoozed, longTime)
		t.expectExpiryAfter(period/2, snoozed.ID)
		t.expectGone(retried.ID)
	}},
	{"Redrive restarts retention", leaseq.Config{Retention: period}, func(t *workTrial) {
		id := t.sendDead("m")
		t.Advance(period / 2)
		t.redrive(id)
		t.expectExpiryAfter(period, id)
	}},
	{"Reschedule restarts retention at the new time", leaseq.Config{Retention: period}, func(t *workTrial) {
		id := t.send("m").ID
		t.ok("Reschedule", t.q.Reschedule(t.ctx, id, t.now().Add(period/2)))
		t.expectExpiryAfter(period/2+period, id)
	}},
	{"an expired message frees its key and its group and its room", leaseq.Config{Retention: period, MaxMessages: 2}, func(t *workTrial) {
		t.send("a", inGroup, dedupKey)
		t.send("b", inGroup)
		call := t.blockSend(t.ctx, "c")
		t.pass(period)
		t.ok("the blocked Send", t.await(call))
		t.finish("b", "c")
		t.expectKeyFree(dedupKey, "after the message expired")
	}},
}

// expectExpiryAfter expects a message to be kept for d, and no longer.
func (t *workTrial) expectExpiryAfter(d time.Duration, id leaseq.ID) {
	t.Helper()
	t.Advance(d - t.tolerance())
	t.ok("Get just before the retention ends", errOf(t.q.Get(t.ctx, id)))
	t.pass(t.tolerance())
	t.expectGone(id)
}
