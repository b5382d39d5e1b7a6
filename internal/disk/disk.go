// Package disk holds the file-system steps that a durable queue and a data directory share.
package disk

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

// SyncDir makes the names in a directory survive a power cut, where the file system can be asked to.
func SyncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	if err = dir.Sync(); errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		err = nil // as on some network and FUSE file systems
	}
	return errors.Join(err, dir.Close())
}

// MakeDir is like os.MkdirAll. But it makes each new directory private to its owner, and syncs its parent.
func MakeDir(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(filepath.Clean(path))
	if parent != path {
		if err := MakeDir(parent); err != nil {
			return err
		}
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return SyncDir(parent)
}

// ErrLocked means that another open file, in this process or another, holds the lock.
var ErrLocked = errors.New("the file is already open")

// LockMode says whether other holders of a lock are allowed.
type LockMode bool

// The modes.
const (
	Exclusive LockMode = true
	Shared    LockMode = false
)

// Lock locks f until it is closed or the process exits. It tries at least once, and until ctx
// ends. Its error then wraps both [ErrLocked] and the context's.
func Lock(ctx context.Context, f *os.File, mode LockMode) error {
	for {
		switch locked, err := tryLock(f, mode); {
		case err != nil:
			return fmt.Errorf("the file system must support file locks: %w", err)
		case locked:
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ErrLocked, ctx.Err())
		case <-time.After(25 * time.Millisecond):
		}
	}
}

func inspectWithStat(f *os.File) (size int64, removed bool, err error) {
	info, err := f.Stat()
	if err != nil {
		return 0, false, err
	}
	return info.Size(), isRemoved(info), nil
}
