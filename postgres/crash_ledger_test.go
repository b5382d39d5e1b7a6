package postgres_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"
)

// The ledger is what the processes of the crash test saw, in their own words. Each writes a file of
// entries, one to a line. An entry is written with one system call, so a kill cannot undo it.

type entryKind string

const (
	sendAcknowledged entryKind = "acknowledged"
	sendRolledBack   entryKind = "rolled back"
	sendFailed       entryKind = "failed"
	sendUnknown      entryKind = "unknown"

	leaseGranted  entryKind = "leased"
	leaseExtended entryKind = "extended"
	leaseEnding   entryKind = "ending" // written before the call that ends a lease
	leaseDeleted  entryKind = "deleted"

	messageHandled entryKind = "handled"
	workerReturned entryKind = "returned"
)

type ledgerEntry struct {
	Kind    entryKind
	Process string
	At      time.Time

	Body  string `json:",omitempty"`
	ID    string `json:",omitempty"`
	Group string `json:",omitempty"`
	Turn  int    `json:",omitempty"` // rises with each send to a group

	Receipt    string    `json:",omitempty"`
	NewReceipt string    `json:",omitempty"`
	Until      time.Time `json:",omitzero"` // the end of a lease, on the server's clock

	Err string `json:",omitempty"`
}

// ledgerWriter is a process's own file.
type ledgerWriter struct {
	process string
	file    io.Writer
}

func (w ledgerWriter) write(e ledgerEntry) {
	e.Process, e.At = w.process, time.Now()
	if err := json.NewEncoder(w.file).Encode(e); err != nil {
		panic(err)
	}
}

// ledgerReader follows a file as it grows.
type ledgerReader struct {
	file    *os.File
	partial []byte // a line that is still being written, or never will be
}

// readInto adds the entries that are new.
func (r *ledgerReader) readInto(l *ledger) error {
	more, err := io.ReadAll(r.file)
	if err != nil {
		return err
	}
	lines := bytes.Split(append(r.partial, more...), []byte("\n"))
	r.partial = lines[len(lines)-1]
	for _, line := range lines[:len(lines)-1] {
		var e ledgerEntry
		if err := json.Unmarshal(line, &e); err != nil {
			return fmt.Errorf("%s: %q: %w", r.file.Name(), line, err)
		}
		l.add(e)
	}
	return nil
}

// ledger sums up the entries of all the processes.
type ledger struct {
	serverAhead time.Duration // an upper bound on how far the server's clock is ahead of this machine's

	counts      map[entryKind]int
	sends       map[string]ledgerEntry // by body; a send that a kill cut short has none
	handled     map[string]bool        // by body
	lastHandled map[string]time.Time   // by process
	leases      []*ledgerLease
	byReceipt   map[string]*ledgerLease
	returns     []ledgerEntry
}

// ledgerLease is the entry that granted a lease, and what became of that lease.
type ledgerLease struct {
	ledgerEntry

	end     time.Time // it was live from At until at least this, on this machine's clock
	deleted bool
}

func newLedger() *ledger {
	return &ledger{
		counts: map[entryKind]int{}, sends: map[string]ledgerEntry{}, handled: map[string]bool{},
		lastHandled: map[string]time.Time{}, byReceipt: map[string]*ledgerLease{},
	}
}

// add takes each process's entries in their order.
func (l *ledger) add(e ledgerEntry) {
	l.counts[e.Kind]++
	switch held := l.byReceipt[e.Receipt]; e.Kind {
	case sendAcknowledged, sendRolledBack, sendFailed, sendUnknown:
		l.sends[e.Body] = e
	case leaseGranted:
		held = &ledgerLease{ledgerEntry: e, end: e.Until.Add(-l.serverAhead)}
		l.leases, l.byReceipt[e.Receipt] = append(l.leases, held), held
	case leaseExtended:
		held.end, l.byReceipt[e.NewReceipt] = e.Until.Add(-l.serverAhead), held
	case leaseEnding:
		if e.At.Before(held.end) {
			held.end = e.At
		}
	case leaseDeleted:
		held.deleted = true
	case messageHandled:
		l.handled[e.Body], l.lastHandled[e.Process] = true, e.At
	case workerReturned:
		l.returns = append(l.returns, e)
	}
}

// idleSince returns those of the workers that have handled nothing since t.
func (l *ledger) idleSince(t time.Time, workers []string) []string {
	return slices.DeleteFunc(slices.Clone(workers), func(w string) bool { return l.lastHandled[w].After(t) })
}

// violations returns the promises that were broken. The queue must have been worked until it
// was empty, and the survivors are the workers that should have recovered from the last fault.
func (l *ledger) violations(lastFault time.Time, survivors []string) (found []string) {
	report := func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) }
	for _, body := range slices.Sorted(maps.Keys(l.sends)) {
		if l.sends[body].Kind == sendAcknowledged && !l.handled[body] {
			report("lost: %+v", l.sends[body])
		}
	}
	l.checkDeliveries(report)
	l.checkOverlaps(report, "two live leases on a message", func(held *ledgerLease) string { return held.ID })
	l.checkOverlaps(report, "two live leases in a group", func(held *ledgerLease) string { return held.Group })
	for _, e := range l.returns {
		report("a worker returned: %+v", e)
	}
	for _, worker := range l.idleSince(lastFault, survivors) {
		report("did not recover: %s", worker)
	}
	return found
}

// checkDeliveries follows the leases in the order of their granting. They are all as long, so Until gives that.
func (l *ledger) checkDeliveries(report func(string, ...any)) {
	slices.SortStableFunc(l.leases, func(a, b *ledgerLease) int { return a.Until.Compare(b.Until) })
	previous, turns := map[string]*ledgerLease{}, map[string]int{}
	for _, held := range l.leases {
		send, before := l.sends[held.Body], previous[held.Body]
		switch {
		case send.Kind == sendRolledBack || send.Kind == sendFailed:
			report("delivered though %s: %+v", send.Kind, send)
		case before != nil && before.ID != held.ID:
			report("stored twice: %+v and %+v", *before, *held)
		case before != nil && before.deleted:
			report("delivered after its delete: %+v and then %+v", *before, *held)
		case send.Kind != sendAcknowledged || send.Group == "":
			// A send with an unknown outcome has no set turn: it may take effect after a later one.
		case send.Turn < turns[send.Group]:
			report("out of order: %+v after turn %d", *held, turns[send.Group])
		default:
			turns[send.Group] = send.Turn
		}
		previous[held.Body] = held
	}
}

// checkOverlaps reports leases that have the same key and were live at the same time.
func (l *ledger) checkOverlaps(report func(string, ...any), violation string, keyOf func(*ledgerLease) string) {
	slices.SortStableFunc(l.leases, func(a, b *ledgerLease) int { return a.At.Compare(b.At) })
	previous := map[string]*ledgerLease{}
	for _, held := range l.leases {
		key := keyOf(held)
		if key == "" || !held.At.Before(held.end) { // it may have lapsed before its process heard of it
			continue
		}
		if before := previous[key]; before != nil && held.At.Before(before.end) {
			report("%s: %+v until %v, and %+v", violation, before.ledgerEntry, before.end, held.ledgerEntry)
		}
		previous[key] = held
	}
}
