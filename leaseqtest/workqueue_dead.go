package leaseqtest

import (
	"github.com/leaseq/leaseq"
)

var deadLetterRules = []workRule{
	{"DeadLetter keeps a message and its reason but stops its deliveries", leaseq.Config{}, func(t *workTrial) {
		d := t.sendLeased("m")
		t.ok("DeadLetter", t.q.DeadLetter(t.ctx, d.Receipt, "no such user"))
		m := t.expectState(d.ID, leaseq.Dead)
		equal(t, "the body", m.Body, "m")
		equal(t, "DeadReason", m.DeadReason, "no such user")
		equal(t, "LastError", m.LastError, "no such user")
		t.expectNothing("with only a Dead message")
		t.expectTotals(leaseq.Totals{Sent: 1, Received: 1, DeadLettered: 1})
	}},
	{"a lapse of the last attempt makes a message Dead", leaseq.Config{MaxDequeueCount: 2}, func(t *workTrial) {
		t.lapse(t.sendLeased("m"))
		id := t.receive().ID
		t.pass(t.span)
		if m := t.expectState(id, leaseq.Dead); m.LastError == "" || m.DeadReason == "" {
			t.Fatalf("LastError is %s and DeadReason is %s, want both set", quote(m.LastError), quote(m.DeadReason))
		}
		t.expectNothing("after the last attempt")
		t.expectTotals(leaseq.Totals{Sent: 1, Received: 2, Lapsed: 2, DeadLettered: 1})
	}},
	{"Redrive gives a Dead message its old place and all of its attempts", leaseq.Config{MaxDequeueCount: 2}, func(t *workTrial) {
		id := t.sendDead("a")
		t.send("b")
		t.redrive(id)
		m := t.expectState(id, leaseq.Active)
		equal(t, "DequeueCount", m.DequeueCount, 0)
		equal(t, "LastError", m.LastError, "")
		equal(t, "DeadReason", m.DeadReason, "")
		t.retry(t.take("a"), 0, "down")
		t.finish("a", "b")
		equal(t, "Totals.Redriven", t.counts().Totals.Redriven, 1)
	}},
	{"Redrive wakes a blocked Receive", leaseq.Config{}, func(t *workTrial) {
		id := t.sendDead("m")
		call := t.blockReceive(t.ctx)
		t.redrive(id)
		t.expectWoken(call, id)
	}},
	{"Redrive refuses a message that is not Dead", leaseq.Config{}, func(t *workTrial) {
		ids, _ := t.sendOneOfEach()
		t.fails("Redrive of an Active message", t.q.Redrive(t.ctx, ids[leaseq.Active]), leaseq.ErrNotFound)
		t.fails("Redrive of a Delayed message", t.q.Redrive(t.ctx, ids[leaseq.Delayed]), leaseq.ErrNotFound)
		t.fails("Redrive of a leased message", t.q.Redrive(t.ctx, ids[leaseq.Inactive]), leaseq.ErrInFlight)
		t.expectCounts(Counts{Active: 1, Inactive: 1, Delayed: 1, Dead: 1})
	}},
	{"RedriveAll redrives every Dead message and returns their number", leaseq.Config{}, func(t *workTrial) {
		t.sendDead("a")
		t.sendDead("b")
		t.sendOneOfEach()
		for _, want := range []int{3, 0} {
			n, err := t.q.RedriveAll(t.ctx)
			t.ok("RedriveAll", err)
			equal(t, "the number redriven", n, want)
			t.expectCounts(Counts{Active: 4, Inactive: 1, Delayed: 1})
		}
		equal(t, "DequeueCount", t.take("a").DequeueCount, 1)
		equal(t, "Totals.Redriven", t.counts().Totals.Redriven, 3)
	}},
}
