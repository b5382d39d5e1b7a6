package logfile

import (
	"io"
	"slices"
)

// View is the records of a file at one moment.
type View struct {
	*Index

	Root   []byte      // the record that the last commit ended with; nil if there has been no commit
	Source io.ReaderAt // what the locations' offsets refer to

	windows [Tables]window
}

// Value returns the value of a record of table t, which is good until the next call for that table.
// Reading a table in order is fast. Value is not safe for concurrent use.
func (v *View) Value(t Table, at Location) ([]byte, error) {
	const readAhead = 16 << 10
	value, err := v.windows[t].read(v.Source, at.Offset, int(at.Size), readAhead)
	if err == nil && (at.Damaged || Checksum(value) != at.Sum) {
		err = ErrChecksum
	}
	return value, err
}

// Prefix returns the start of a value without checking it, for a caller that has just scanned the file.
// It is good until the next call for that table.
func (v *View) Prefix(t Table, at Location, size int) ([]byte, error) {
	return v.windows[t].read(v.Source, at.Offset, size, size)
}

// window is a buffer over a ReaderAt.
type window struct {
	offset int64
	data   []byte
}

// read returns size bytes from offset, which are good until the next call. If it must read, it reads at least readAhead.
func (w *window) read(from io.ReaderAt, offset int64, size, readAhead int) (_ []byte, err error) {
	if offset < w.offset || offset+int64(size) > w.offset+int64(len(w.data)) {
		length := max(size, readAhead)
		w.offset, w.data = offset, slices.Grow(w.data[:0], length)[:length]
		var n int
		if n, err = from.ReadAt(w.data, offset); err == io.EOF && n >= size {
			w.data, err = w.data[:n], nil
		}
	}
	return w.data[offset-w.offset:][:size], err
}
