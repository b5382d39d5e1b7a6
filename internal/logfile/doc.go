// Package logfile keeps a few tables of records in one file, as a log with an index in memory.
// It knows nothing of queues.
//
// A commit appends one frame for each change and then a commit frame, and syncs once. The log
// lies in segments of the file, which are reused when everything in them has been replaced or
// deleted. If old records that are still live keep too much of the log from being reused, they
// are copied to its end. A queue deletes its records roughly in the order of their writing,
// so that is seldom needed.
//
// All space is allocated before it is needed, so a full disk refuses a [File.Reserve] and
// not a commit. docs/file-format.md describes the bytes.
package logfile

import (
	"errors"
	"io"
)

// Device is the file that holds a log. Tests replace it to simulate failures.
type Device interface {
	io.ReaderAt
	io.WriterAt
	Truncate(size int64) error
	// Sync makes what was written, and the size, survive a power cut.
	Sync() error
	Size() (int64, error)
}

// Version is the format version that this package writes.
const Version = 2

// The reasons why a file or a record cannot be read.
var (
	ErrNotLog       = errors.New("the file is not a log")
	ErrNewerVersion = errors.New("the file has a newer format")
	ErrNotFound     = errors.New("there is no such record")
	ErrSnapshotLost = errors.New("running calls needed the space that was being copied")
	ErrChecksum     = errors.New("the record differs from what was written")
)
