package disk

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// SyncData is f.Sync, except that it may skip the file's times.
func SyncData(f *os.File) error {
	for {
		if err := syscall.Fdatasync(int(f.Fd())); !errors.Is(err, syscall.EINTR) {
			return os.NewSyscallError("fdatasync", err)
		}
	}
}

// Inspect returns an open file's size, and whether it has lost its last name. It does not ask for
// the file's times: on recent kernels that makes the next write update them, which slows its sync by a third.
func Inspect(f *os.File) (size int64, removed bool, err error) {
	const wanted = unix.STATX_SIZE | unix.STATX_NLINK
	var stat unix.Statx_t
	if unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH, wanted, &stat) != nil || stat.Mask&wanted != wanted { // as in an old sandbox
		return inspectWithStat(f)
	}
	return int64(stat.Size), stat.Nlink == 0, nil
}
