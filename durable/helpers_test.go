package durable

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/internal/logfile"
	"github.com/leaseq/leaseq/internal/simdisk"
	"github.com/leaseq/leaseq/storage"
)

type queue = leaseq.Queue[string]

var noWait = leaseq.WithWait(0)

func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "queue.db") }

// must is for steps that a test relies on but is not about. It panics, so it works on any goroutine.
func must[V any](v V, err error) V {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func mustOpen(t testing.TB, path string, cfg leaseq.Config) *queue {
	t.Helper()
	q, err := Open(path, codec.String(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { q.Close() })
	return q
}

// openOn opens the queue on a simulated disk, which it creates if that is empty.
func openOn(disk *simdisk.File, cfg leaseq.Config) (*queue, error) {
	if must(disk.Size()) == 0 {
		check(logfile.Create(disk, preamble()))
	}
	c, err := readContents(disk)
	if err == nil {
		err = c.firstDamage()
	}
	if err != nil {
		return nil, err
	}
	return leaseq.NewWithStorage(must(newEngine(c)), codec.String(), cfg)
}

// hooked is an engine whose commits go through a function.
type hooked struct {
	*engine
	around func(b *storage.ChangeSet, commit func() error) error
}

func (h hooked) Commit(b *storage.ChangeSet) error {
	return h.around(b, func() error { return h.engine.Commit(b) })
}

func openHooked(path string, cfg leaseq.Config, around func(b *storage.ChangeSet, commit func() error) error) (*queue, error) {
	return open(lockBriefly, path, codec.String(), cfg, func(e *engine) storage.Engine { return hooked{e, around} })
}

func batchOf(n int, body string) []leaseq.Outgoing[string] {
	batch := make([]leaseq.Outgoing[string], n)
	for i := range batch {
		batch[i].Body = body
	}
	return batch
}

func receiptsOf(ds []leaseq.Delivery[string]) []leaseq.Receipt {
	receipts := make([]leaseq.Receipt, len(ds))
	for i := range ds {
		receipts[i] = ds[i].Receipt
	}
	return receipts
}

// sinceVersion2 begins the lines of a description that the sample of format version 1 lacks.
const sinceVersion2 = "\t"

// describe prints everything that a queue shows of itself.
func describe(q *queue) string {
	var text strings.Builder
	s := q.Stats()
	n := s.Totals
	fmt.Fprintf(&text, "counts %d %d %d %d %d totals {%d %d %d %d %d %d %d %d %d %d}\n", s.Active, s.Inactive, s.Delayed, s.Dead, s.Blocked,
		n.Sent, n.Duplicates, n.Received, n.Lapsed, n.Released, n.Deleted, n.DeadLettered, n.Redriven, n.Removed, n.Expired)
	fmt.Fprintln(&text, sinceVersion2, "retrying", s.Retrying, "paused", s.Paused, "retried", n.Retried, "snoozed", n.Snoozed)
	stamp := func(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
	for m, state := range everyMessage(q) {
		fmt.Fprintf(&text, "%v %v body=%.20q/%d/%08x priority=%d dequeues=%d sent=%s first=%s visible=%s attributes=%q group=%q key=%q reason=%q\n",
			state, m.ID, m.Body, len(m.Body), crc32.ChecksumIEEE([]byte(m.Body)), m.Priority, m.DequeueCount,
			stamp(m.EnqueueTime), stamp(m.FirstDequeueTime), stamp(m.VisibleTime), m.Attributes, m.Group, m.DedupKey, m.DeadReason)
		fmt.Fprintf(&text, "%s coalesce=%q error=%q\n", sinceVersion2, m.CoalesceKey, m.LastError)
	}
	return text.String()
}

func everyMessage(q *queue) iter.Seq2[leaseq.Message[string], leaseq.State] {
	return func(yield func(leaseq.Message[string], leaseq.State) bool) {
		for state := leaseq.Active; state <= leaseq.Dead; state++ {
			for m := range q.Messages(state) {
				if !yield(m, state) {
					return
				}
			}
		}
	}
}

// wantRefusal checks that Open gives the sentinel and the detail, names the path, and changes nothing.
func wantRefusal(t *testing.T, path string, sentinel error, detail string) {
	t.Helper()
	before := must(os.ReadFile(path))
	q, err := Open(path, codec.String(), leaseq.Config{})
	if err == nil {
		q.Close()
	}
	if !errors.Is(err, sentinel) || !strings.Contains(err.Error(), detail) || !strings.Contains(err.Error(), path) {
		t.Errorf("Open gave %v; want %q with %q", err, sentinel, detail)
	}
	if !bytes.Equal(must(os.ReadFile(path)), before) {
		t.Error("the refused file was changed")
	}
}

func heapInUse() int64 {
	runtime.GC()
	runtime.GC() // the second empties sync.Pools
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}
