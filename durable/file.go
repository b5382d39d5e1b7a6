package durable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/leaseq/leaseq/internal/disk"
	"github.com/leaseq/leaseq/internal/logfile"
)

// The files that can lie beside a queue's, named by adding these to its name.
const (
	// The marker is an empty file that exists while the queue is open, and after a crash.
	// It tells a queue's file that has been emptied from a new one.
	markerSuffix = ".open"
	// A copy is written under this name, and renamed when it is whole.
	partialSuffix = ".partial"
)

// file is an open queue file. It is the [logfile.Device], and notices if it is removed or cut short.
type file struct {
	*os.File

	size int64 // as this process has left it
	lost error // set for good once the file is found to be removed or cut short
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	if offset+int64(len(p)) >= f.size { // this write would hide a truncation
		f.inspect()
	}
	n, err := f.File.WriteAt(p, offset)
	if n > 0 {
		f.size = max(f.size, offset+int64(n))
	}
	return n, err
}

func (f *file) Truncate(size int64) error {
	f.inspect()
	err := f.File.Truncate(size)
	if err == nil {
		f.size = size
	}
	return err
}

func (f *file) Size() (int64, error) { return f.size, nil }

func (f *file) Sync() error {
	if err := disk.SyncData(f.File); err != nil {
		return err
	}
	f.inspect()
	return f.lost
}

func (f *file) inspect() {
	switch size, removed, err := disk.Inspect(f.File); {
	case err != nil:
		f.lost = err
	case removed:
		f.lost = fmt.Errorf("%s was removed or replaced while it was open", f.Name())
	case size < f.size:
		f.lost = fmt.Errorf("%s was truncated while it was open", f.Name())
	}
}

func lockBriefly(f *file) error { return lockWithin(f, disk.Exclusive) }

func lockWithin(f *file, mode disk.LockMode) error {
	ctx, cancel := context.WithTimeout(context.Background(), shortLockWait)
	defer cancel()
	if err := disk.Lock(ctx, f.File, mode); !errors.Is(err, ErrLocked) {
		return err
	}
	return ErrLocked
}

// openLocked opens and locks the file that is at path once the lock is free.
// That need not be the one that was there at first: its holder may have replaced it.
func openLocked(path string, flag int, lock func(*file) error) (*file, error) {
	for {
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%w: it is a directory or a special file", ErrNotQueue)
		}
		handle, err := os.OpenFile(path, flag, 0o600)
		if err != nil {
			return nil, err
		}
		f := &file{File: handle}
		var locked fs.FileInfo
		if err = lock(f); err == nil {
			locked, err = f.Stat()
		}
		if err != nil {
			return nil, errors.Join(err, f.Close())
		}
		if current, err := os.Stat(path); err == nil && os.SameFile(locked, current) {
			f.size = locked.Size()
			return f, nil
		}
		_ = f.Close() // nothing was written
	}
}

// openOrCreate opens the queue file at path for writing, and returns its real path.
func openOrCreate(path string, lock func(*file) error) (f *file, realPath string, err error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		dir, _ := filepath.Split(path) // filepath.Dir would misread "link/.."
		if err := disk.MakeDir(cmp.Or(dir, ".")); err != nil {
			return nil, "", err
		}
		_ = os.Remove(path + markerSuffix) // it is from a queue whose file has been removed
		if f, err = openLocked(path, os.O_RDWR|os.O_CREATE, lock); err != nil {
			return nil, "", err
		}
	} else if f, err = openLocked(path, os.O_RDWR, lock); err != nil { // a broken link may be a disk that is not mounted
		return nil, "", err
	}
	if realPath, err = filepath.EvalSymlinks(path); err == nil {
		realPath, err = filepath.Abs(realPath)
	}
	if err == nil {
		err = createIfBlank(f, realPath)
	}
	if err != nil {
		return nil, "", errors.Join(err, f.Close())
	}
	return f, realPath, nil
}

func createIfBlank(f *file, path string) error {
	if blank, err := logfile.IsBlank(f, preamble()); err != nil || !blank {
		return err
	}
	if _, err := os.Lstat(path + markerSuffix); err == nil {
		return damaged("it is empty, but %s shows that it held a queue (to start a new one, remove both)", filepath.Base(path)+markerSuffix)
	}
	return logfile.Create(f, preamble())
}

// openEngine opens the queue at path, after it has created it or upgraded it if need be.
func openEngine(path string, lock func(*file) error) (*engine, error) {
	f, realPath, err := openOrCreate(path, lock)
	if err != nil {
		return nil, err
	}
	c, err := readContents(f)
	if err == nil {
		err = c.firstDamage()
	}
	if err == nil && c.version < logfile.Version {
		if err := errors.Join(upgrade(f, realPath, c), ignoreClosed(f.Close())); err != nil {
			return nil, err
		}
		return openEngine(path, lock)
	}
	if err == nil {
		// Whoever created or upgraded the file may have crashed before its name was safe.
		err = disk.SyncDir(filepath.Dir(realPath))
	}
	var e *engine
	if err == nil {
		e, err = newEngine(c)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	e.file, e.path = f, realPath
	return e, nil
}

func ignoreClosed(err error) error {
	if errors.Is(err, os.ErrClosed) {
		return nil
	}
	return err
}

// upgrade replaces a file of an earlier version with a copy in the present one. A crash leaves one or the other.
func upgrade(old *file, path string, c *contents) error {
	info, err := old.Stat()
	if err == nil {
		err = c.validate()
	}
	if err != nil {
		return err
	}
	err = writeCopy(context.Background(), c, path, func(partial *file) error {
		if runtime.GOOS == "windows" { // which cannot replace an open file
			return old.Close()
		}
		_ = partial.Chmod(info.Mode().Perm()) // if the file system has no modes, there is none to keep
		disk.CopyOwner(partial.File, info)
		return nil
	})
	if err != nil {
		return fmt.Errorf("upgrading it to format version %d needs room for a copy in the same directory: %w", logfile.Version, err)
	}
	return nil
}
