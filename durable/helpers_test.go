package durable

import (
	"path/filepath"
	"testing"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/internal/journal"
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

// openUnsynced is for tests that make thousands of commits, and outlive no crash.
func openUnsynced(path string, cfg leaseq.Config) (*queue, error) {
	return open(path, codec.String(), cfg, func(f *file[string]) journal.Journal[string] {
		f.bolt.NoSync, f.bolt.NoGrowSync = true, true
		return f
	})
}

// hooked is a journal whose commits go through a function.
type hooked struct {
	*file[string]
	around func(b *journal.Batch, commit func() error) error
}

func (h hooked) Commit(b *journal.Batch) error {
	return h.around(b, func() error { return h.file.Commit(b) })
}

func openHooked(path string, cfg leaseq.Config, around func(b *journal.Batch, commit func() error) error) (*queue, error) {
	return open(path, codec.String(), cfg, func(f *file[string]) journal.Journal[string] { return hooked{f, around} })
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
