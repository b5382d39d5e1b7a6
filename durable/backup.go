package durable

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/logfile"
	"github.com/leaseq/leaseq/storage"
)

// Backup writes a consistent copy of a running queue to path, which [Open] accepts. The copy has
// every change whose call returned before Backup was called, and the queue goes on meanwhile.
//
// The file appears only when it is whole and synced. Backup refuses, with [fs.ErrExist], to replace
// a file that is not empty. If the queue's own disk is full, its calls come first, and Backup may fail with
// [leaseq.ErrDiskFull]. It needs a queue from this package.
func Backup[T any](ctx context.Context, q *leaseq.Queue[T], path string) error {
	if err := checkContext(ctx); err != nil {
		return err
	}
	var e *engine
	if q != nil {
		e, _ = q.Storage().(*engine)
	}
	if e == nil {
		return fmt.Errorf("%w: Backup needs a queue from durable.Open", leaseq.ErrInvalidArgument)
	}
	if _, err := q.Counts(ctx); err != nil {
		return err
	}
	err := writeNewCopy(ctx, checked{e}, path)
	if _, closed := q.Counts(ctx); err != nil { // if the queue was closed meanwhile, that is the cause
		return fmt.Errorf("durable: back up to %s: %w", path, cmp.Or(closed, err))
	}
	return nil
}

// WriteFile writes a queue file with the records that from exports, such as those of a queue in PostgreSQL.
// It treats path as [Backup] does, and refuses records that [Open] would.
func WriteFile(ctx context.Context, from storage.Exporter, path string) error {
	if err := checkContext(ctx); err != nil {
		return err
	}
	if from == nil {
		return fmt.Errorf("%w: the exporter is nil", leaseq.ErrInvalidArgument)
	}
	if err := writeNewCopy(ctx, checked{from}, path); err != nil {
		return fmt.Errorf("durable: write %s: %w", path, err)
	}
	return nil
}

// Export implements [storage.Exporter]. It leaves ctx to w.
func (e *engine) Export(_ context.Context, w storage.Importer) error {
	view, release, err := e.log.Snapshot()
	if err == nil {
		defer release()
		err = contentsOf(view).export(w)
	}
	if errors.Is(err, logfile.ErrSnapshotLost) {
		return fmt.Errorf("%w: %w", leaseq.ErrDiskFull, err)
	}
	return err
}
