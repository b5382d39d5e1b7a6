package durable

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/internal/disk"
	"github.com/leaseq/leaseq/internal/logfile"
	"github.com/leaseq/leaseq/storage"
)

// OpenExisting is [Open] for a tool that does not know the queue's settings. It uses those that the queue last ran with, and
// creates no file. A file from the first release has no settings, and is upgraded.
func OpenExisting[T any](path string, c codec.Codec[T]) (*leaseq.Queue[T], error) {
	info, err := os.Stat(path)
	if err == nil && info.Size() == 0 {
		err = fmt.Errorf("%w: it is empty", ErrNotQueue)
	}
	var e *engine
	if err == nil {
		e, err = openEngine(path, lockBriefly)
	}
	if err != nil {
		return nil, openError(path, err)
	}
	return restore(path, e, c, configOf(&e.unloaded.header.Config))
}

// Inspect is [OpenExisting] for looking. It needs only the right to read the file, which it never changes, whatever
// its version. The queue refuses sends, and forgets any other change. No program can open the file until the queue is closed.
func Inspect[T any](path string, c codec.Codec[T]) (*leaseq.Queue[T], error) {
	f, err := openForReading(path)
	if err != nil {
		return nil, openError(path, err)
	}
	contents, err := readContents(f)
	if err == nil {
		err = contents.firstDamage()
	}
	if err != nil {
		return nil, openError(path, errors.Join(err, f.Close()))
	}
	return restore(path, &readOnlyEngine{contents, f}, c, configOf(&contents.header.Config))
}

func openForReading(path string) (*file, error) {
	return openLocked(path, os.O_RDONLY, func(f *file) error { return lockWithin(f, disk.Shared) })
}

type readOnlyEngine struct {
	contents *contents
	file     *file
}

func (e *readOnlyEngine) Load(l storage.Loader) error     { return e.contents.load(l) }
func (e *readOnlyEngine) Commit(*storage.ChangeSet) error { return nil }
func (e *readOnlyEngine) Close() error                    { return e.file.Close() }

func (e *readOnlyEngine) Reserve([]storage.Size) (func(), error) {
	return nil, fmt.Errorf("%w: the queue is from durable.Inspect, and takes no sends", errors.ErrUnsupported)
}

// ownReader returns the contents with buffers of their own, since those are not safe for concurrent use.
func (e *readOnlyEngine) ownReader() *contents {
	c := *e.contents
	c.View = &logfile.View{Index: c.Index, Root: c.Root, Source: c.Source}
	return &c
}

func (e *readOnlyEngine) ReadBody(seq uint64) ([]byte, error) {
	at, found := e.contents.Get(messageTable, seq)
	if !found {
		return nil, storage.ErrNoBody
	}
	return e.ownReader().readMessage(new(storage.Message), seq, at)
}

func (e *readOnlyEngine) Export(_ context.Context, w storage.Importer) error {
	return e.ownReader().export(w)
}
