//go:build !linux

package disk

import "os"

// SyncData is f.Sync, except that it may skip the file's times.
func SyncData(f *os.File) error { return f.Sync() }

// Inspect returns an open file's size, and whether it has lost its last name.
func Inspect(f *os.File) (size int64, removed bool, err error) { return inspectWithStat(f) }
