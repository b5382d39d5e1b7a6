// Package simdisk simulates one file on a disk that can fill up, fail, and lose power. It is for tests.
package simdisk

import (
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
)

// File is a file in memory. The zero File is empty, on a disk without a limit.
type File struct {
	// Before, if set, is called before each "write", "truncate" and "sync". An error fails that call.
	Before func(call string) error

	mu       sync.Mutex
	data     []byte   // what reads see
	synced   []byte   // what is certain to survive a power cut
	unsynced []change // what may
	limit    int64    // 0 for none
}

// A change is a write, or with no data a truncation.
type change struct {
	offset int64
	data   []byte
}

func (c change) applyTo(file []byte) []byte {
	end := int(c.offset) + len(c.data)
	file = append(file, make([]byte, max(0, end-len(file)))...)
	if c.data == nil {
		return file[:end]
	}
	copy(file[c.offset:], c.data)
	return file
}

// New returns a file that has the given contents, synced.
func New(data []byte) *File { return &File{data: slices.Clone(data), synced: slices.Clone(data)} }

// Bytes returns a copy of the contents, as a crash of the process would leave them.
func (f *File) Bytes() []byte {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.data)
}

// Limit makes the disk full once the file has the given size. 0 removes the limit.
func (f *File) Limit(size int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.limit = size
}

// PowerCut returns what a power cut might leave now. Each sector of each write since the last sync
// may or may not have reached the disk, in any combination, and so may each truncation.
func (f *File) PowerCut(random *rand.Rand) *File {
	const sector = 512
	f.mu.Lock()
	defer f.mu.Unlock()
	left, survival := slices.Clone(f.synced), []float64{0.1, 0.5, 0.9, 0.99}[random.IntN(4)]
	for _, c := range f.unsynced {
		if c.data == nil && random.Float64() < survival {
			left = c.applyTo(left)
		}
		for len(c.data) > 0 {
			n := min(len(c.data), sector-int(c.offset%sector))
			if random.Float64() < survival {
				left = change{c.offset, c.data[:n]}.applyTo(left)
			}
			c = change{c.offset + int64(n), c.data[n:]}
		}
	}
	return New(left)
}

func (f *File) before(call string) error {
	if f.Before == nil {
		return nil
	}
	return f.Before(call)
}

// ReadAt implements [io.ReaderAt].
func (f *File) ReadAt(p []byte, offset int64) (n int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if n = copy(p, f.data[min(offset, int64(len(f.data))):]); n < len(p) {
		err = io.EOF
	}
	return n, err
}

// WriteAt implements [io.WriterAt]. On a full disk it writes what fits.
func (f *File) WriteAt(p []byte, offset int64) (n int, err error) {
	if err := f.before("write"); err != nil {
		return 0, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if room := max(f.limit, int64(len(f.data))) - offset; f.limit > 0 && int64(len(p)) > room {
		p, err = p[:max(room, 0)], syscall.ENOSPC
	}
	if len(p) > 0 {
		f.changeLocked(change{offset, slices.Clone(p)})
	}
	return len(p), err
}

// Truncate sets the file's size.
func (f *File) Truncate(size int64) error {
	if err := f.before("truncate"); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.changeLocked(change{offset: size})
	return nil
}

func (f *File) changeLocked(c change) { f.data, f.unsynced = c.applyTo(f.data), append(f.unsynced, c) }

// Sync makes all changes so far survive a power cut.
func (f *File) Sync() error {
	if err := f.before("sync"); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range f.unsynced {
		f.synced = c.applyTo(f.synced)
	}
	f.unsynced = nil
	return nil
}

// Size returns the file's size.
func (f *File) Size() (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return int64(len(f.data)), nil
}
