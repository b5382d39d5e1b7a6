// Package durable keeps a [leaseq.Queue] in a file, so that it outlives its process.
//
// When a call that changes the queue returns nil, its effect is synced to disk. That includes
// Receive, so a message that crashes the process still uses up its attempts. A batch is atomic,
// and concurrent calls share each sync. Reopening restores every message, lease, receipt,
// key and total, and the time spent closed counts.
//
// Bodies stay on disk, and are decoded afresh for each delivery, peek and listing. One that
// the codec cannot read gives a [*leaseq.DecodeError], and affects no other message.
//
// A full disk fails sends with [leaseq.ErrDiskFull], and everything else goes on. Any other failed
// write or sync gives [leaseq.ErrStorage]: the calls that were waiting for it may or may not have
// taken effect, and the queue refuses all others until it is closed and opened again.
//
// [Backup] copies a running queue. [Check] looks for damage in a file, and [Salvage] rescues its messages.
package durable

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/internal/disk"
	"github.com/leaseq/leaseq/internal/logfile"
	"github.com/leaseq/leaseq/internal/rules"
	"github.com/leaseq/leaseq/storage"
)

// The reasons why [Open] refuses a file, which it leaves as it was. Test for them with [errors.Is].
var (
	// ErrLocked means that the file is already open, in this process or another.
	ErrLocked = disk.ErrLocked
	// ErrNotQueue means that the file is something other than a queue.
	ErrNotQueue = errors.New("the file is not a leaseq queue")
	// ErrDamaged means that the file is truncated, or differs from what was written.
	ErrDamaged = rules.ErrDamaged
	// ErrNewerVersion means that the file has the format of a later release.
	ErrNewerVersion = logfile.ErrNewerVersion
)

// ErrUnreadableBody is wrapped by the [leaseq.DecodeError] for a body that the codec refuses.
// A body that has been damaged since the file was opened gives [ErrDamaged] instead.
var ErrUnreadableBody = storage.ErrUnreadableBody

// shortLockWait outlasts a process that is exiting, or a child process that has yet to exec.
const shortLockWait = 250 * time.Millisecond

// Open returns the queue in the file at path, whose bodies c encodes. If there is no such file,
// or it is empty, Open starts a new queue there. It creates the file with mode 0600, and any missing
// directories with 0700. The file stays locked until the queue is closed, and Open waits a
// quarter of a second for that lock.
//
// cfg applies to what is restored as [leaseq.Queue.Reconfigure] would apply it, so lower limits drop
// nothing. With the zero Config, nothing is written until a call changes the queue, so it is safe for
// just looking. The exception is a file from the first release, which Open always upgrades; [Inspect] does not.
//
// OnEvent is not called before the queue's first call, which catches up on the time spent closed.
func Open[T any](path string, c codec.Codec[T], cfg leaseq.Config) (*leaseq.Queue[T], error) {
	return open(lockBriefly, path, c, cfg, unwrapped)
}

// OpenContext is [Open], except that it waits for the file's lock until ctx ends. That suits
// a deploy, in which the old process may hold the file for a while longer.
func OpenContext[T any](ctx context.Context, path string, c codec.Codec[T], cfg leaseq.Config) (*leaseq.Queue[T], error) {
	if err := checkContext(ctx); err != nil {
		return nil, err
	}
	return open(func(f *file) error { return disk.Lock(ctx, f.File, disk.Exclusive) }, path, c, cfg, unwrapped)
}

func unwrapped(e *engine) storage.Engine { return e }

// open lets tests wrap the engine.
func open[T any](lock func(*file) error, path string, c codec.Codec[T], cfg leaseq.Config, wrap func(*engine) storage.Engine) (*leaseq.Queue[T], error) {
	switch {
	case path == "":
		return nil, fmt.Errorf("%w: the path is empty", leaseq.ErrInvalidArgument)
	case c == nil:
		return nil, fmt.Errorf("%w: the codec is nil", leaseq.ErrInvalidArgument)
	}
	if _, err := leaseq.New[T](cfg); err != nil { // so that a bad Config leaves no file behind
		return nil, err
	}
	e, err := openEngine(path, lock)
	if err != nil {
		return nil, openError(path, err)
	}
	return restore(path, wrap(e), c, cfg)
}

// restore returns the queue that e has stored, or else closes e.
func restore[T any](path string, e storage.Engine, c codec.Codec[T], cfg leaseq.Config) (*leaseq.Queue[T], error) {
	q, err := leaseq.NewWithStorage(e, c, cfg)
	if err != nil {
		_ = e.Close() // its error would only repeat err
		return nil, openError(path, err)
	}
	return q, nil
}

func openError(path string, err error) error {
	if errors.Is(err, syscall.ENOSPC) {
		err = fmt.Errorf("%w: %w", leaseq.ErrDiskFull, err)
	}
	return fmt.Errorf("durable: open %s: %w", path, explainDamage(err))
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrDamaged, fmt.Errorf(format, args...))
}

// explainDamage adds the way out to an error that is about damage.
func explainDamage(err error) error {
	if errors.Is(err, storage.ErrInvalid) && !errors.Is(err, ErrDamaged) {
		err = damaged("%w", err)
	}
	if errors.Is(err, ErrDamaged) {
		return fmt.Errorf(`%w; restore a backup, or copy the intact messages to a new file with "leaseq salvage" or durable.Salvage`, err)
	}
	return err
}

func checkContext(ctx context.Context) error {
	if ctx == nil {
		return fmt.Errorf("%w: the context is nil", leaseq.ErrInvalidArgument)
	}
	return ctx.Err()
}
