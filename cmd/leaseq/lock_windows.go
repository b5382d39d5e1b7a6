package main

import (
	"errors"
	"os"
	"syscall"
)

// lockFile opens and locks the file at path, or returns errInUse if it is locked already. The
// lock is held until the file is closed or the process exits.
func lockFile(path string) (*os.File, error) {
	const shareNothing, sharingViolation = 0, syscall.Errno(32)
	name, err := syscall.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	handle, err := syscall.CreateFile(name, syscall.GENERIC_WRITE, shareNothing, nil, syscall.OPEN_ALWAYS, syscall.FILE_ATTRIBUTE_NORMAL, 0)
	if errors.Is(err, sharingViolation) {
		return nil, errInUse
	}
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(handle), path), nil
}
