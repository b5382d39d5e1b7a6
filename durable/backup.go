package durable

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/disk"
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
	view, release, err := e.log.Snapshot()
	if err == nil {
		defer release()
		err = writeNewCopy(ctx, contentsOf(view), path)
	}
	if errors.Is(err, logfile.ErrSnapshotLost) {
		err = fmt.Errorf("%w: %w", leaseq.ErrDiskFull, err)
	}
	if _, closed := q.Counts(ctx); err != nil { // if the queue was closed meanwhile, that is the cause
		return fmt.Errorf("durable: back up to %s: %w", path, cmp.Or(closed, err))
	}
	return nil
}

// source is what a copy is made from.
type source interface {
	// copyTo passes each message and then each key to w, and returns the final header.
	copyTo(w *copyWriter) (storage.Header, error)
}

func (c *contents) copyTo(w *copyWriter) (storage.Header, error) {
	w.changes.Header = c.header
	var m storage.Message
	for seq, at := range c.All(messageTable) {
		body, err := c.readMessage(&m, seq, at)
		if err == nil {
			err = c.readStatus(&m)
		}
		if err == nil {
			err = w.addMessage(&m, body)
		}
		if err != nil {
			return c.header, err
		}
	}
	for seq, at := range c.All(keyTable) {
		k, err := c.readKey(seq, at)
		if err == nil {
			err = w.addKey(k)
		}
		if err != nil {
			return c.header, err
		}
	}
	return c.header, nil
}

// writeNewCopy is writeCopy to a path that must hold nothing.
func writeNewCopy(ctx context.Context, from source, path string) error {
	checkFree := func(*file) error {
		if info, err := os.Lstat(path); err == nil && (info.Size() > 0 || !info.Mode().IsRegular()) {
			return fmt.Errorf("%w, and is not replaced", fs.ErrExist)
		}
		return nil
	}
	if path == "" {
		return fmt.Errorf("%w: the path is empty", leaseq.ErrInvalidArgument)
	}
	if err := cmp.Or(checkFree(nil), disk.MakeDir(filepath.Dir(path))); err != nil {
		return err
	}
	return writeCopy(ctx, from, path, checkFree)
}

// writeCopy writes a queue file under a temporary name, calls beforeRename, and renames it to path.
func writeCopy(ctx context.Context, from source, path string, beforeRename func(partial *file) error) error {
	partial, err := openLocked(path+partialSuffix, os.O_RDWR|os.O_CREATE, lockBriefly)
	if err != nil {
		return err
	}
	if err = partial.Truncate(0); err == nil { // a crash may have left it
		err = fillCopy(ctx, from, partial)
	}
	if err == nil {
		err = beforeRename(partial)
	}
	if runtime.GOOS == "windows" { // which cannot rename or remove an open file
		err = errors.Join(err, partial.Close())
	}
	if err == nil {
		err = os.Rename(partial.Name(), path)
	}
	if err != nil {
		_ = os.Remove(partial.Name())
	}
	if err = errors.Join(err, ignoreClosed(partial.Close())); err != nil {
		return err
	}
	return disk.SyncDir(filepath.Dir(path))
}

// fillCopy makes an empty device a closed queue file with the given contents.
func fillCopy(ctx context.Context, from source, dev logfile.Device) error {
	if err := logfile.Create(dev, preamble()); err != nil {
		return err
	}
	empty, err := readContents(dev)
	if err != nil {
		return err
	}
	w := &copyWriter{ctx: ctx}
	if w.engine, err = newEngine(empty); err != nil {
		return err
	}
	if w.changes.Header, err = from.copyTo(w); err == nil {
		err = w.commit()
	}
	return cmp.Or(err, w.engine.Close())
}

// copyWriter commits records in small steps, since one long sync would hold up those of a running queue.
type copyWriter struct {
	ctx     context.Context
	engine  *engine
	changes storage.ChangeSet
	size    int // of the changes, in bytes
}

const copyStep = 2 << 20

func (w *copyWriter) addMessage(m *storage.Message, body []byte) error {
	w.changes.Added = append(w.changes.Added, storage.Added{Message: *m, Body: bytes.Clone(body)})
	return w.count(metadataSize + statusRoom + len(body) + len(m.Attributes) + len(m.Reason))
}

func (w *copyWriter) addKey(k storage.Key) error {
	w.changes.KeysAdded = append(w.changes.KeysAdded, k)
	return w.count(keyRoom + len(k.Key))
}

func (w *copyWriter) count(size int) error {
	if w.size += size; w.size < copyStep {
		return nil
	}
	return w.commit()
}

func (w *copyWriter) commit() error {
	if err := cmp.Or(w.ctx.Err(), w.engine.Commit(&w.changes)); err != nil {
		return err
	}
	w.changes, w.size = storage.ChangeSet{Header: w.changes.Header, Added: w.changes.Added[:0]}, 0
	return w.engine.log.Reserve(0) // which allocates the room that the messages keep spare
}
