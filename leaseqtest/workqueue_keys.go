package leaseqtest

import (
	"errors"
	"sync"

	"github.com/leaseq/leaseq"
)

var (
	dedupKey    = leaseq.WithDedupKey("k")
	coalesceKey = leaseq.WithCoalesceKey("k")
)

var keyRules = []workRule{
	{"a message holds its dedup key until it is deleted", leaseq.Config{}, func(t *workTrial) {
		id := t.send("m", dedupKey).ID
		t.expectKeyHeld(dedupKey, id, "while the message is Active")
		d := t.take("m")
		equal(t, "DedupKey", d.DedupKey, "k")
		t.expectKeyHeld(dedupKey, id, "while the message is leased")
		t.retry(d, longTime, "down")
		t.expectKeyHeld(dedupKey, id, "between two attempts")
		t.ok("Reschedule", t.q.Reschedule(t.ctx, id, t.now().Add(-longTime)))
		t.finish("m")
		t.expectKeyFree(dedupKey, "after Delete")
		t.expectTotals(leaseq.Totals{Sent: 2, Duplicates: 3, Received: 2, Retried: 1, Deleted: 1})
	}},
	{"a deleted message holds its dedup key until DedupWindow after its send", leaseq.Config{DedupWindow: period}, func(t *workTrial) {
		t.checkDedupWindow(t.delete)
	}},
	{"a Dead message holds its dedup key only until DedupWindow after its send", leaseq.Config{DedupWindow: period}, func(t *workTrial) {
		t.checkDedupWindow(t.deadLetter)
	}},
	{"a Dead message frees its dedup key at once if there is no DedupWindow", leaseq.Config{}, func(t *workTrial) {
		t.sendDead("m", dedupKey)
		t.expectKeyFree(dedupKey, "once the message is Dead")
	}},
	{"an unfinished message holds its dedup key beyond DedupWindow", leaseq.Config{DedupWindow: period}, func(t *workTrial) {
		id := t.send("m", dedupKey).ID
		t.pass(period)
		t.expectKeyHeld(dedupKey, id, "after the window")
		t.finish("m")
		t.expectKeyFree(dedupKey, "after Delete")
	}},
	{"Remove and Cancel and Purge free a dedup key at once", leaseq.Config{DedupWindow: longTime}, func(t *workTrial) {
		t.ok("Remove", t.q.Remove(t.ctx, t.send("m", dedupKey).ID))
		t.expectKeyFree(dedupKey, "after Remove")
		t.ok("Cancel", t.q.Cancel(t.ctx, t.take(probe).ID))
		id := t.expectKeyFree(dedupKey, "after Cancel of a leased message")
		t.deadLetter(t.take(probe))
		t.ok("Remove", t.q.Remove(t.ctx, id))
		t.expectKeyFree(dedupKey, "after Remove of a Dead message")
		t.finish(probe)
		t.ok("Purge", t.q.Purge(t.ctx))
		t.expectKeyFree(dedupKey, "after Delete and Purge")
	}},
	{"Redrive takes a free dedup key back", leaseq.Config{}, func(t *workTrial) {
		id := t.sendDead("m", dedupKey)
		t.redrive(id)
		t.expectKeyHeld(dedupKey, id, "after Redrive")
	}},
	{"Redrive loses neither message if a later one has taken the dedup key", leaseq.Config{}, func(t *workTrial) {
		dead := t.sendDead("old", dedupKey)
		later := t.expectKeyFree(dedupKey, "once the message is Dead")
		t.redrive(dead)
		t.expectKeyHeld(dedupKey, later, "after Redrive")
		t.finish("old")
		t.expectKeyHeld(dedupKey, later, "after the redriven message is deleted")
		t.finish(probe)
	}},
	{"a send merges with a message that has its coalesce key and has not been received", leaseq.Config{}, func(t *workTrial) {
		id := t.send("m", coalesceKey, leaseq.WithDelay(t.span)).ID
		t.expectKeyHeld(coalesceKey, id, "while the message is Delayed")
		t.expectNothing("during the first message's delay")
		t.pass(t.span)
		t.expectKeyHeld(coalesceKey, id, "while the message is Active")
		equal(t, "CoalesceKey", t.take("m").CoalesceKey, "k")
		t.expectTotals(leaseq.Totals{Sent: 1, Duplicates: 2, Received: 1})
	}},
	{"a receive frees a coalesce key whatever the DedupWindow", leaseq.Config{DedupWindow: longTime}, func(t *workTrial) {
		running := t.sendLeased("m", coalesceKey)
		next := t.expectKeyFree(coalesceKey, "while the first message is leased")
		t.retry(running, 0, "down")
		t.expectKeyHeld(coalesceKey, next, "after the first message is retried")
		t.finish("m")
		t.expectKeyHeld(coalesceKey, next, "after the first message is deleted")
		t.finish(probe)
	}},
	{"Remove and Cancel and Purge free a coalesce key", leaseq.Config{}, func(t *workTrial) {
		t.ok("Remove", t.q.Remove(t.ctx, t.send("m", coalesceKey).ID))
		t.ok("Cancel", t.q.Cancel(t.ctx, t.expectKeyFree(coalesceKey, "after Remove")))
		t.expectKeyFree(coalesceKey, "after Cancel")
		t.ok("Purge", t.q.Purge(t.ctx))
		t.expectKeyFree(coalesceKey, "after Purge")
	}},
	{"keys that differ in text or in kind do not collide", leaseq.Config{}, func(t *workTrial) {
		for _, key := range []leaseq.SendOption{
			dedupKey, leaseq.WithDedupKey("K"), leaseq.WithDedupKey("k\x00\xff"),
			coalesceKey, leaseq.WithCoalesceKey("K"), leaseq.WithCoalesceKey("k\x00\xff"),
		} {
			t.expectKeyFree(key, "on its first use")
		}
	}},
	{"a batch stores only the first of its messages that share a key", leaseq.Config{}, func(t *workTrial) {
		for _, key := range []leaseq.SendOption{dedupKey, coalesceKey} {
			opts := []leaseq.SendOption{key}
			sent, err := t.q.SendBatch(t.ctx, []leaseq.Outgoing[string]{{Body: "a", Options: opts}, {Body: "b", Options: opts}})
			t.ok("SendBatch", err)
			equal(t, "the number of results", len(sent), 2)
			equal(t, "the second result", sent[1], leaseq.Sent{ID: sent[0].ID, Duplicate: true})
			t.finish("a")
			t.expectNothing("after the first message")
		}
	}},
	{"concurrent sends with one key store one message", leaseq.Config{}, func(t *workTrial) {
		const n = 8
		var wg sync.WaitGroup
		errs := make([]error, 2*n)
		for i := range n {
			wg.Go(func() { _, errs[i] = t.q.Send(t.ctx, "m", dedupKey) })
			wg.Go(func() { _, errs[n+i] = t.q.Send(t.ctx, "m", coalesceKey) })
		}
		wg.Wait()
		t.ok("Send", errors.Join(errs...))
		t.expectTotals(leaseq.Totals{Sent: 2, Duplicates: 2*n - 2})
	}},
}

// probe is the body of the sends that find out whether a key is held.
const probe = "probe"

func (t *workTrial) expectKeyHeld(key leaseq.SendOption, holder leaseq.ID, when string) {
	t.Helper()
	sent := t.send(probe, key)
	equal(t, when+", Duplicate", sent.Duplicate, true)
	equal(t, when+", the ID of the key's holder", sent.ID, holder)
}

// expectKeyFree returns the ID of the probe, which holds the key from then on.
func (t *workTrial) expectKeyFree(key leaseq.SendOption, when string) leaseq.ID {
	t.Helper()
	sent := t.send(probe, key)
	equal(t, when+", Duplicate", sent.Duplicate, false)
	return sent.ID
}

// checkDedupWindow calls end on a leased message halfway through its dedup window.
// The key must stay taken for the other half, and no longer.
func (t *workTrial) checkDedupWindow(end func(delivery)) {
	t.Helper()
	d := t.sendLeased("m", dedupKey)
	t.Advance(period / 2)
	end(d)
	t.Advance(period/2 - t.tolerance())
	t.expectKeyHeld(dedupKey, d.ID, "just before the window ends")
	t.pass(t.tolerance())
	t.expectKeyFree(dedupKey, "after the window")
}
