// Package disk holds the file-system steps that a durable queue and a data directory share.
package disk

import (
	"errors"
	"os"
	"runtime"
)

// SyncDir makes the names in a directory outlast a power cut.
func SyncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a directory
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
