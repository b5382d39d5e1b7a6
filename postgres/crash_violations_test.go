package postgres_test

import (
	"strings"
	"testing"
	"time"
)

func TestTheCrashLedgerReportsEachBrokenPromise(t *testing.T) {
	type entries = []ledgerEntry
	second := func(n int64) time.Time { return time.Unix(n, 0) }
	send := func(kind entryKind, body, group string, turn int) ledgerEntry {
		return ledgerEntry{Kind: kind, Body: body, Group: group, Turn: turn}
	}
	// A lease lasts 10 s. Its receipt is the message's body and one more letter.
	lease := func(receipt, group string, at int64) ledgerEntry {
		body := receipt[:1]
		return ledgerEntry{Kind: leaseGranted, Body: body, ID: body, Group: group, Receipt: receipt, At: second(at), Until: second(at + 10)}
	}
	on := func(receipt string, kind entryKind, at int64) ledgerEntry {
		return ledgerEntry{Kind: kind, Receipt: receipt, NewReceipt: receipt + "+", At: second(at), Until: second(at + 10)}
	}
	handled := func(body string) ledgerEntry { return ledgerEntry{Kind: messageHandled, Body: body} }
	copied := lease("a2", "", 20)
	copied.ID = "another"
	inGroup := func(first entryKind, rest ...ledgerEntry) entries {
		return append(entries{send(first, "a", "g", 1), send(sendAcknowledged, "b", "g", 2), handled("a"), handled("b")}, rest...)
	}

	for _, c := range []struct {
		name, want string // want is empty for a ledger with nothing wrong
		entries    entries
		lastFault  int64
	}{
		{name: "an acknowledged send is never handled", want: "lost", entries: entries{send(sendAcknowledged, "a", "", 0), lease("a1", "", 0)}},
		{name: "an unknown send is never handled", entries: entries{send(sendUnknown, "a", "", 0)}},
		{name: "a rolled-back send is leased", want: "delivered though rolled back", entries: entries{send(sendRolledBack, "a", "", 0), lease("a1", "", 0)}},
		{name: "a failed send is leased", want: "delivered though failed", entries: entries{send(sendFailed, "a", "", 0), lease("a1", "", 0)}},
		{name: "a body has two IDs", want: "stored twice", entries: entries{lease("a1", "", 0), copied}},
		{name: "a deleted message returns", want: "delivered after its delete", entries: entries{lease("a1", "", 0), on("a1", leaseDeleted, 1), lease("a2", "", 20)}},
		{name: "a lease begins within another", want: "two live leases on a message", entries: entries{lease("a1", "", 0), lease("a2", "", 9)}},
		{name: "a lease begins within an extension", want: "two live leases on a message", entries: entries{lease("a1", "", 0), on("a1", leaseExtended, 5), lease("a2", "", 14)}},
		{name: "a lease begins as another lapses", entries: entries{lease("a1", "", 0), lease("a2", "", 10)}},
		{name: "a lease begins after a retry", entries: entries{lease("a1", "", 0), on("a1", leaseExtended, 5), on("a1+", leaseEnding, 6), lease("a2", "", 7)}},
		{name: "a group has two leases", want: "two live leases in a group", entries: inGroup(sendAcknowledged, lease("a1", "g", 0), lease("b1", "g", 1), on("a1", leaseEnding, 2))},
		{name: "a group goes back", want: "out of order", entries: inGroup(sendAcknowledged, lease("a1", "g", 0), lease("b1", "g", 10), lease("a2", "g", 20))},
		{name: "a group repeats its head", entries: inGroup(sendAcknowledged, lease("a1", "g", 0), lease("a2", "g", 10), lease("b1", "g", 20))},
		{name: "an unknown send comes late", entries: inGroup(sendUnknown, lease("b1", "g", 0), lease("a1", "g", 10))},
		{name: "Run returns", want: "a worker returned", entries: entries{{Kind: workerReturned}}},
		{name: "a worker handles nothing after a fault", want: "did not recover", lastFault: 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := newLedger()
			for _, e := range append(c.entries, ledgerEntry{Kind: messageHandled, Process: "survivor", At: second(1)}) {
				l.add(e)
			}
			got := l.violations(second(c.lastFault), []string{"survivor"})
			if c.want == "" && len(got) > 0 || c.want != "" && (len(got) != 1 || !strings.HasPrefix(got[0], c.want)) {
				t.Errorf("the violations are %q, want %q", got, c.want)
			}
		})
	}
}
