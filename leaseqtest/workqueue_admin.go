package leaseqtest

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/leaseq/leaseq"
)

var adminRules = []workRule{
	{"Counts gives the number of messages in each state and the totals", leaseq.Config{}, func(t *workTrial) {
		if got := t.counts(); got != (leaseq.Stats{}) {
			t.Fatalf("the counts of a new queue are %+v, want zero", got)
		}
		t.delete(t.sendLeased("done"))
		t.sendOneOfEach()
		t.send("another")
		t.expectCounts(Counts{Active: 2, Inactive: 1, Delayed: 1, Dead: 1})
		equal(t, "Retrying, with only a delayed send", t.counts().Retrying, 0)
		t.expectTotals(leaseq.Totals{Sent: 6, Received: 3, Deleted: 1, DeadLettered: 1})
	}},
	{"OldestActive is the longest time that any Active message has been due", leaseq.Config{}, func(t *workTrial) {
		t.send("due later", leaseq.WithDelay(t.span))
		t.send("due first")
		sent := t.now()
		t.pass(t.span)
		t.near("the present less OldestActive", t.oldestActiveSince(), sent)
		a, b := t.take("due later"), t.take("due first")
		equal(t, "OldestActive with no Active message", t.counts().OldestActive, 0)
		t.delete(a)
		t.retry(b, 0, "down")
		retried := t.now()
		t.near("after a Retry, the present less OldestActive", t.oldestActiveSince(), retried)
	}},
	{"Get shows a message in any state and changes nothing", leaseq.Config{}, func(t *workTrial) {
		ids, receipt := t.sendOneOfEach()
		for state, id := range ids {
			m := t.expectState(id, state)
			equal(t, "the ID", m.ID, id)
			equal(t, "the body", m.Body, state.String())
		}
		t.ok("Delete of the leased message", t.q.Delete(t.ctx, receipt))
		equal(t, "DequeueCount", t.take(leaseq.Active.String()).DequeueCount, 1)
	}},
	{"Get shows what a message was sent with and when its lease ends", leaseq.Config{}, func(t *workTrial) {
		d := t.sendLeased("m", leaseq.WithPriority(3), leaseq.WithGroup("g"), leaseq.WithDedupKey("d"), leaseq.WithCoalesceKey("c"),
			leaseq.WithAttributes(map[string]string{"a": "1", "b": "1"}), leaseq.WithAttributes(map[string]string{"b": "2"}))
		m := t.expectState(d.ID, leaseq.Inactive)
		equal(t, "the priority", m.Priority, 3)
		equal(t, "Group", m.Group, "g")
		equal(t, "DedupKey", m.DedupKey, "d")
		equal(t, "CoalesceKey", m.CoalesceKey, "c")
		equal(t, "the merged attributes", fmt.Sprint(m.Attributes), "map[a:1 b:2]")
		t.near("VisibleTime", m.VisibleTime, d.NextVisibleTime)
	}},
	{"the ID of no stored message gives ErrNotFound", leaseq.Config{}, func(t *workTrial) {
		deleted := t.sendLeased("deleted")
		t.delete(deleted)
		t.send("bystander")
		foreign, err := leaseq.ParseID("from-another-queue")
		t.ok("ParseID", err)
		for _, id := range []leaseq.ID{deleted.ID, foreign, {}} {
			for method, err := range t.callByID(t.ctx, id) {
				t.fails(fmt.Sprintf("%s of %q", method, id), err, leaseq.ErrNotFound)
			}
		}
		t.expectCounts(Counts{Active: 1})
	}},
	{"an Admin call changes nothing if its context has ended", leaseq.Config{}, func(t *workTrial) {
		ids, _ := t.sendOneOfEach()
		ctx, cancel := context.WithCancel(t.ctx)
		cancel()
		errs := t.callByID(ctx, ids[leaseq.Active])
		_, _, errs["List"] = t.q.List(ctx, leaseq.Active, "", 1)
		errs["Counts"], errs["RedriveAll"] = errOf(t.q.Counts(ctx)), errOf(t.q.RedriveAll(ctx))
		errs["Purge"], errs["Resume"], errs["Pause"] = t.q.Purge(ctx), t.q.Resume(ctx), t.q.Pause(ctx)
		for method, err := range errs {
			t.fails(method, err, context.Canceled)
		}
		t.expectCounts(Counts{Active: 1, Inactive: 1, Delayed: 1, Dead: 1})
		equal(t, "Paused", t.counts().Paused, false)
	}},
	{"List gives Active messages in receive order and Dead ones in send order", leaseq.Config{}, func(t *workTrial) {
		first, second := t.sendLeased("x"), t.sendLeased("y", leaseq.WithPriority(1))
		t.deadLetter(second)
		t.deadLetter(first)
		t.send("d", leaseq.WithPriority(16))
		t.send("b")
		t.send("c")
		t.send("a", leaseq.WithPriority(1))
		for _, n := range []int{1, 3, 100} {
			equal(t, "the list of Active messages", t.listFrom(leaseq.Active, "", n), "a b c d")
			equal(t, "the list of Dead messages", t.listFrom(leaseq.Dead, "", n), "x y")
			equal(t, "the list of Delayed messages", t.listFrom(leaseq.Delayed, "", n), "")
		}
	}},
	{"List gives hidden messages by VisibleTime and blocked ones last", leaseq.Config{}, func(t *workTrial) {
		t.ok("ChangeVisibility", errOf(t.q.ChangeVisibility(t.ctx, t.sendLeased("y", inGroup).Receipt, 2*longTime)))
		t.sendLeased("x")
		t.send("d", inGroup)
		t.send("c", leaseq.WithDelay(3*longTime))
		t.retry(t.sendLeased("b"), 2*longTime, "down")
		t.send("a", leaseq.WithDeliveryTime(t.now().Add(longTime)))
		t.send("e", inGroup)
		for _, n := range []int{1, 100} {
			equal(t, "the list of Inactive messages", t.listFrom(leaseq.Inactive, "", n), "x y")
			equal(t, "the list of Delayed messages", t.listFrom(leaseq.Delayed, "", n), "a b c d e")
			equal(t, "the list from OnlyBlocked", t.listFrom(leaseq.Delayed, leaseq.OnlyBlocked, n), "d e")
		}
		page, _, err := t.q.List(t.ctx, leaseq.Delayed, "", 100)
		t.ok("List", err)
		for _, m := range page {
			equal(t, "Retrying of "+m.Body, m.Retrying, m.Body == "b")
			equal(t, "Blocked of "+m.Body, m.Blocked, m.Body >= "d")
		}
	}},
	{"the cursor OnlyRetrying lists the messages that are between two attempts", leaseq.Config{}, func(t *workTrial) {
		t.send("head", inGroup, leaseq.WithDelay(longTime))
		t.send("blocked", inGroup)
		t.send("scheduled", leaseq.WithDeliveryTime(t.now().Add(3*longTime)))
		t.retry(t.sendLeased("a"), 2*longTime, "down")
		t.retry(t.sendLeased("b"), 4*longTime, "down")
		for _, n := range []int{1, 100} {
			equal(t, "the list", t.listFrom(leaseq.Delayed, leaseq.OnlyRetrying, n), "a b")
		}
		moved := t.sendLeased("c")
		t.retry(moved, longTime, "down")
		t.ok("Reschedule", t.q.Reschedule(t.ctx, moved.ID, t.now().Add(5*longTime)))
		equal(t, "the list after Reschedule", t.listFrom(leaseq.Delayed, leaseq.OnlyRetrying, 1), "a b c")
	}},
	{"a cursor stays valid while messages are sent and removed", leaseq.Config{}, func(t *workTrial) {
		ids := map[string]leaseq.ID{}
		for body := range strings.FieldsSeq("a b c d e") {
			ids[body] = t.send(body).ID
		}
		page, cursor, err := t.q.List(t.ctx, leaseq.Active, "", 2)
		t.ok("List", err)
		equal(t, "the size of the first page", len(page), 2)
		for body := range strings.FieldsSeq("a b c") { // the messages on both sides of the cursor
			t.ok("Remove", t.q.Remove(t.ctx, ids[body]))
		}
		t.send("before the cursor", leaseq.WithPriority(1))
		t.send("f")
		equal(t, "the rest of the list", t.listFrom(leaseq.Active, cursor, 2), "d e f")
	}},
	{"List refuses an invalid state or cursor or page size", leaseq.Config{}, func(t *workTrial) {
		_, _, err := t.q.List(t.ctx, leaseq.Dead+1, "", 1)
		t.fails("List of an unknown state", err, leaseq.ErrInvalidArgument)
		_, _, err = t.q.List(t.ctx, leaseq.Active, "not a cursor", 1)
		t.fails("List with a malformed cursor", err, leaseq.ErrInvalidArgument)
		_, _, err = t.q.List(t.ctx, leaseq.Active, "", 0)
		t.fails("List with a page size of 0", err, leaseq.ErrInvalidArgument)
	}},
	{"Remove drops any message that is not leased", leaseq.Config{}, func(t *workTrial) {
		ids, receipt := t.sendOneOfEach()
		t.fails("Remove of a leased message", t.q.Remove(t.ctx, ids[leaseq.Inactive]), leaseq.ErrInFlight)
		t.ok("Retry", t.q.Retry(t.ctx, receipt, longTime, "down"))
		for _, id := range ids {
			t.ok("Remove", t.q.Remove(t.ctx, id))
			t.expectGone(id)
		}
		t.expectCounts(Counts{})
		equal(t, "Retrying", t.counts().Retrying, 0)
		equal(t, "Totals.Removed", t.counts().Totals.Removed, 4)
	}},
	{"Cancel drops a message in any state", leaseq.Config{}, func(t *workTrial) {
		ids, _ := t.sendOneOfEach()
		for state, id := range ids {
			t.ok(fmt.Sprintf("Cancel of the %v message", state), t.q.Cancel(t.ctx, id))
			t.expectGone(id)
		}
		t.expectCounts(Counts{})
		equal(t, "the list of Inactive messages", t.listFrom(leaseq.Inactive, "", 1), "")
		equal(t, "Totals.Removed", t.counts().Totals.Removed, 4)
	}},
	{"the holder of a cancelled message gets ErrCancelled and the message never returns", leaseq.Config{}, func(t *workTrial) {
		for method, call := range map[string]func(leaseq.Receipt) error{
			"ChangeVisibility": func(r leaseq.Receipt) error { return errOf(t.q.ChangeVisibility(t.ctx, r, t.span)) },
			"Delete":           func(r leaseq.Receipt) error { return t.q.Delete(t.ctx, r) },
			"DeleteBatch":      func(r leaseq.Receipt) error { return t.q.DeleteBatch(t.ctx, []leaseq.Receipt{r}) },
			"Release":          func(r leaseq.Receipt) error { return t.q.Release(t.ctx, r) },
			"Retry":            func(r leaseq.Receipt) error { return t.q.Retry(t.ctx, r, 0, "down") },
			"Snooze":           func(r leaseq.Receipt) error { return t.q.Snooze(t.ctx, r, 0) },
			"DeadLetter":       func(r leaseq.Receipt) error { return t.q.DeadLetter(t.ctx, r, "fatal") },
		} {
			d := t.sendLeased(method)
			t.ok("Cancel", t.q.Cancel(t.ctx, d.ID))
			t.fails(method, call(d.Receipt), leaseq.ErrCancelled)
		}
		t.pass(t.span)
		t.expectNothing("after the last lease has ended")
		t.expectCounts(Counts{})
	}},
	{"Reschedule delays an Active message until the given time", leaseq.Config{}, func(t *workTrial) {
		id := t.send("m").ID
		due := t.now().Add(t.span)
		t.ok("Reschedule", t.q.Reschedule(t.ctx, id, due))
		t.near("VisibleTime", t.expectState(id, leaseq.Delayed).VisibleTime, due)
		equal(t, "the ID", t.receiveAfter(t.span).ID, id)
	}},
	{"Reschedule to a past time makes a delayed or retried message due now", leaseq.Config{}, func(t *workTrial) {
		retried := t.sendLeased("retried")
		t.retry(retried, longTime, "down")
		for _, id := range []leaseq.ID{retried.ID, t.send("delayed", leaseq.WithDelay(longTime)).ID} {
			call := t.blockReceive(t.ctx)
			t.ok("Reschedule", t.q.Reschedule(t.ctx, id, t.now().Add(-longTime)))
			t.expectWoken(call, id)
		}
		m := t.expectState(retried.ID, leaseq.Inactive)
		equal(t, "DequeueCount", m.DequeueCount, 2)
		equal(t, "LastError", m.LastError, "down")
	}},
	{"Reschedule refuses a leased or Dead message and a time beyond the limit", leaseq.Config{}, func(t *workTrial) {
		ids, _ := t.sendOneOfEach()
		t.fails("Reschedule of a leased message", t.q.Reschedule(t.ctx, ids[leaseq.Inactive], t.now()), leaseq.ErrInFlight)
		t.fails("Reschedule of a Dead message", t.q.Reschedule(t.ctx, ids[leaseq.Dead], t.now()), leaseq.ErrInvalidArgument)
		t.fails("Reschedule by a month", t.q.Reschedule(t.ctx, ids[leaseq.Active], t.now().AddDate(0, 1, 0)), leaseq.ErrInvalidArgument)
		t.expectCounts(Counts{Active: 1, Inactive: 1, Delayed: 1, Dead: 1})
	}},
	{"Purge drops every message and ends every lease and group", leaseq.Config{}, func(t *workTrial) {
		_, receipt := t.sendOneOfEach()
		t.send("head", inGroup)
		t.send("blocked", inGroup)
		t.ok("Purge", t.q.Purge(t.ctx))
		t.expectCounts(Counts{})
		equal(t, "Totals.Removed", t.counts().Totals.Removed, 6)
		t.expectRefused("a receipt from before Purge", receipt, leaseq.ErrStaleReceipt)
		t.sendLeased("new head", inGroup)
	}},
	{"Pause holds back deliveries until Resume and both are idempotent", leaseq.Config{}, func(t *workTrial) {
		early := t.blockReceive(t.ctx)
		t.ok("Pause", t.q.Pause(t.ctx))
		t.ok("a second Pause", t.q.Pause(t.ctx))
		equal(t, "Paused", t.counts().Paused, true)
		id := t.send("m").ID
		t.expectNothing("while paused")
		t.expectBlocked(early, "while paused")
		t.ok("Resume", t.q.Resume(t.ctx))
		t.expectWoken(early, id)
		t.ok("a second Resume", t.q.Resume(t.ctx))
		equal(t, "Paused after Resume", t.counts().Paused, false)
	}},
	{"leases and delays go on while a queue is paused", leaseq.Config{}, func(t *workTrial) {
		finished := t.sendLeased("finished")
		t.lease("lapses")
		t.send("delayed", leaseq.WithDelay(t.span))
		t.ok("Pause", t.q.Pause(t.ctx))
		t.delete(finished)
		t.pass(t.span)
		t.expectCounts(Counts{Active: 2})
		t.ok("Purge", t.q.Purge(t.ctx))
		equal(t, "Paused after Purge", t.counts().Paused, true)
	}},
}

// oldestActiveSince returns the time that OldestActive counts from.
func (t *workTrial) oldestActiveSince() time.Time {
	t.Helper()
	age := t.counts().OldestActive
	return t.now().Add(-age)
}

// callByID calls each method of Admin that takes an ID, and returns the errors by method.
func (t *workTrial) callByID(ctx context.Context, id leaseq.ID) map[string]error {
	return map[string]error{
		"Get":        errOf(t.q.Get(ctx, id)),
		"Reschedule": t.q.Reschedule(ctx, id, t.now()),
		"Redrive":    t.q.Redrive(ctx, id),
		"Remove":     t.q.Remove(ctx, id),
		"Cancel":     t.q.Cancel(ctx, id),
	}
}

// listFrom follows a cursor to the end in pages of up to n, and returns the bodies with spaces between them.
func (t *workTrial) listFrom(state leaseq.State, cursor string, n int) string {
	t.Helper()
	const maxPages = 20 // more than any rule has messages
	var bodies []string
	for range maxPages {
		page, next, err := t.q.List(t.ctx, state, cursor, n)
		t.ok("List", err)
		if len(page) > n {
			t.Fatalf("List gave %d messages, want at most %d", len(page), n)
		}
		for _, m := range page {
			equal(t, "the state of the listed message "+quote(m.Body), m.State, state)
			bodies = append(bodies, m.Body)
		}
		if cursor = next; cursor == "" {
			return strings.Join(bodies, " ")
		}
	}
	t.Fatalf("List has not ended after %d pages, which held %s", maxPages, quote(bodies))
	return ""
}
