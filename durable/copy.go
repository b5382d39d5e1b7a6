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

// source is what a copy is made from.
type source interface {
	// copyTo passes each message and then each key to w, and returns the final header.
	copyTo(w *copyWriter) (storage.Header, error)
}

// checked is a source whose records go through a [storage.Checker].
type checked struct{ storage.Exporter }

func (c checked) copyTo(w *copyWriter) (storage.Header, error) {
	i := &checkingImporter{w: w}
	if err := c.Export(w.ctx, i); err != nil {
		return storage.Header{}, err
	}
	return w.changes.Header, i.checker.Done()
}

type checkingImporter struct {
	w       *copyWriter
	checker storage.Checker
}

func (i *checkingImporter) Header(h storage.Header) error {
	return cmp.Or(i.checker.Header(h), i.w.Header(h))
}

func (i *checkingImporter) Message(m *storage.Message, body []byte) error {
	return cmp.Or(i.checker.Message(m), i.w.Message(m, body))
}

func (i *checkingImporter) Key(k storage.Key) error { return cmp.Or(i.checker.Key(k), i.w.Key(k)) }

func (c *contents) copyTo(w *copyWriter) (storage.Header, error) { return c.header, c.export(w) }

func (c *contents) export(w storage.Importer) error {
	if err := w.Header(c.header); err != nil {
		return err
	}
	var m storage.Message
	for seq, at := range c.All(messageTable) {
		body, err := c.readMessage(&m, seq, at)
		if err == nil {
			err = c.readStatus(&m)
		}
		if err == nil {
			err = w.Message(&m, body)
		}
		if err != nil {
			return err
		}
	}
	for seq, at := range c.All(keyTable) {
		k, err := c.readKey(seq, at)
		if err == nil {
			err = w.Key(k)
		}
		if err != nil {
			return err
		}
	}
	return nil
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

func (w *copyWriter) Header(h storage.Header) error {
	w.changes.Header = h
	return nil
}

func (w *copyWriter) Message(m *storage.Message, body []byte) error {
	w.changes.Added = append(w.changes.Added, storage.Added{Message: *m, Body: bytes.Clone(body)})
	return w.count(metadataSize + statusRoom + len(body) + len(m.Attributes) + len(m.Reason))
}

func (w *copyWriter) Key(k storage.Key) error {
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
