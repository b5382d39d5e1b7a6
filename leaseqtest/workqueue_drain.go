package leaseqtest

import (
	"context"

	"github.com/leaseq/leaseq"
)

// Drain and WaitEmpty are optional, so each has an interface of its own.
type (
	drainer     interface{ Drain(context.Context) error }
	emptyWaiter interface{ WaitEmpty(context.Context) error }
)

var drainRules = []workRule{
	{"Drain waits for a message that is Active or leased or between attempts", leaseq.Config{}, func(t *workTrial) {
		t.checkWaitsUntilDeleted("Drain", optional[drainer](t.trial, "Drain").Drain)
	}},
	{"Drain does not wait for delayed sends or Dead messages", leaseq.Config{}, func(t *workTrial) {
		q := optional[drainer](t.trial, "Drain")
		t.sendDead("dead")
		t.send("delayed", leaseq.WithDelay(longTime))
		t.needs("Drain", q.Drain(t.ctx))
	}},
	{"WaitEmpty waits for a message that is Active or leased or between attempts", leaseq.Config{}, func(t *workTrial) {
		t.checkWaitsUntilDeleted("WaitEmpty", optional[emptyWaiter](t.trial, "WaitEmpty").WaitEmpty)
	}},
	{"WaitEmpty waits for delayed sends but not for Dead messages", leaseq.Config{}, func(t *workTrial) {
		q := optional[emptyWaiter](t.trial, "WaitEmpty")
		t.sendDead("dead")
		t.needs("WaitEmpty", q.WaitEmpty(t.ctx))
		t.send("delayed", leaseq.WithDelay(t.span))
		call := t.block("WaitEmpty", func() (leaseq.ID, error) { return leaseq.ID{}, q.WaitEmpty(t.ctx) })
		t.expectBlocked(call, "during the delay")
		t.pass(t.span)
		t.deadLetter(t.take("delayed"))
		t.ok("WaitEmpty", t.await(call))
	}},
}

// checkWaitsUntilDeleted expects wait to block for the whole life of a message that is retried and snoozed.
func (t *workTrial) checkWaitsUntilDeleted(method string, wait func(context.Context) error) {
	t.Helper()
	t.needs(method, wait(t.ctx))
	t.send("m")
	call := t.block(method, func() (leaseq.ID, error) { return leaseq.ID{}, wait(t.ctx) })
	d := t.take("m")
	t.expectBlocked(call, "with a message leased")
	t.retry(d, t.span, "down")
	t.expectBlocked(call, "after Retry")
	t.pass(t.span)
	t.snooze(t.take("m"), t.span)
	t.expectBlocked(call, "after Snooze")
	t.pass(t.span)
	t.finish("m")
	t.ok(method, t.await(call))
}
