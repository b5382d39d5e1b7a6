// Package durable keeps a [leaseq.Queue] in a bbolt file, so that it outlives its process.
//
// When a call that changes the queue returns nil, its effect is synced to disk. That
// includes Receive, so a message that crashes the process still counts its attempts.
// A batch is atomic, and concurrent calls share each commit. Reopening restores every
// message, lease, receipt, dedup key and total, and the time spent closed counts.
//
// If a write fails, the calls concerned return [leaseq.ErrStorage], and each may or may
// not have taken effect. The queue then refuses every call: close it and open it again.
//
// The whole queue is in memory too. Peek, Stats and Messages read it there, so they can
// show a change whose call has not yet returned, and which a crash would undo.
package durable

import (
	"errors"
	"fmt"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/storage"
)

// The reasons for which [Open] refuses a file, which it leaves as it was.
// Test for them with [errors.Is].
var (
	// ErrLocked means that the file is already open, in this process or another.
	ErrLocked = errors.New("the file is already open")
	// ErrNotQueue means that the file is something other than a queue.
	ErrNotQueue = errors.New("the file is not a leaseq queue")
	// ErrDamaged means that the file is truncated, or differs from what was written.
	ErrDamaged = errors.New("the file is damaged")
	// ErrNewerVersion means that the file has the format of a later release.
	ErrNewerVersion = errors.New("the file has a newer format")
	// ErrUnreadableBody means that the file is sound, but the codec rejects a body in it.
	ErrUnreadableBody = errors.New("the codec cannot read a stored body")
)

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrDamaged, fmt.Errorf(format, args...))
}

// Open returns the queue in the file at path, whose bodies c encodes. If there is no
// such file it creates one, with mode 0600, in a directory that must exist. An existing
// file of length 0 counts as damaged. The file stays locked until the queue is closed.
//
// cfg is not stored. It applies to what is restored as [leaseq.Queue.Reconfigure]
// would apply it, so lower limits drop nothing. OnEvent hears nothing before the
// first call on the queue, which catches up on the time spent closed.
func Open[T any](path string, c codec.Codec[T], cfg leaseq.Config) (*leaseq.Queue[T], error) {
	return open(path, c, cfg, func(f *file[T]) storage.Engine[T] { return f })
}

// open is Open with a say in the journal, so that tests can make it fail.
func open[T any](path string, c codec.Codec[T], cfg leaseq.Config, wrap func(*file[T]) storage.Engine[T]) (*leaseq.Queue[T], error) {
	switch {
	case path == "":
		return nil, fmt.Errorf("%w: the path is empty", leaseq.ErrInvalidArgument)
	case c == nil:
		return nil, fmt.Errorf("%w: the codec is nil", leaseq.ErrInvalidArgument)
	}
	if _, err := leaseq.New[T](cfg); err != nil { // so that a bad Config leaves no file behind
		return nil, err
	}
	db, err := openDatabase(path)
	if err != nil {
		return nil, fmt.Errorf("durable: open %s: %w", path, err)
	}
	q, err := leaseq.NewWithStorage(wrap(&file[T]{database: db, bodies: bodies[T]{c}}), cfg)
	if errors.Is(err, storage.ErrInvalid) {
		err = damaged("%w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("durable: open %s: %w", path, errors.Join(err, db.Close()))
	}
	return q, nil
}
