package disk

import (
	"errors"
	"io/fs"
	"math"
	"os"

	"golang.org/x/sys/windows"
)

// tryLock locks one byte far past the end of the file, since a lock on Windows also stops reads.
// It is the byte that the first release locks.
func tryLock(f *os.File, mode LockMode) (locked bool, err error) {
	flags := uint32(windows.LOCKFILE_FAIL_IMMEDIATELY)
	if mode == Exclusive {
		flags |= windows.LOCKFILE_EXCLUSIVE_LOCK
	}
	at := &windows.Overlapped{Offset: math.MaxUint32, OffsetHigh: math.MaxUint32}
	if err = windows.LockFileEx(windows.Handle(f.Fd()), flags, 0, 1, 0, at); errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return false, nil
	}
	return err == nil, err
}

// isRemoved reports whether an open file has lost its last name, which Windows does not allow.
func isRemoved(fs.FileInfo) bool { return false }

// CopyOwner does nothing on Windows, where a new file inherits its directory's permissions.
func CopyOwner(*os.File, fs.FileInfo) {}
