package logfile

import (
	"iter"

	"github.com/tidwall/btree"
)

// Table numbers one of a file's tables, from 0.
type Table uint8

// Tables is the number of tables.
const Tables = 3

// Location says where a record's value lies, and what it should be.
type Location struct {
	Offset  int64
	Size    uint32
	Sum     uint32
	Damaged bool // the record is known to have existed, but its value is lost
	spare   uint16
}

// Index finds records by table and key. The zero Index is empty.
type Index struct {
	tables [Tables]btree.Map[uint64, Location]
}

// Get returns the location of a record, if there is one.
func (x *Index) Get(t Table, key uint64) (Location, bool) { return x.tables[t].Get(key) }

// Set adds a record, or replaces it and returns its old location.
func (x *Index) Set(t Table, key uint64, at Location) (old Location, replaced bool) {
	return x.tables[t].Load(key, at) // which is Set, but faster for keys that come in order
}

// Len returns the number of records in a table.
func (x *Index) Len(t Table) int { return x.tables[t].Len() }

// All yields a table's records in order of key. The index must not change meanwhile.
func (x *Index) All(t Table) iter.Seq2[uint64, Location] { return x.tables[t].Scan }

// liveSet is the index of an open file, with what the reuse of space needs to know.
type liveSet struct {
	Index

	// byAge has each put in the order of the log, from the oldest that is still live.
	// Later entries may have been replaced or deleted since.
	byAge putQueue

	bytes int64          // in the live frames
	spare int64          // asked for by the live records
	large map[uint32]int // how many live values take each number of whole segments, from 1
}

type put struct {
	key    uint64
	offset int64 // of the value
	table  Table
}

// A putQueue is kept in chunks, none of them empty, so that no commit has to copy it all to make it grow.
type putQueue [][]put

const chunkSize = 4096

func (q *putQueue) push(p put) {
	if n := len(*q); n == 0 || len((*q)[n-1]) >= chunkSize {
		*q = append(*q, nil)
	}
	last := &(*q)[len(*q)-1]
	*last = append(*last, p)
}

func (q putQueue) first() put { return q[0][0] }

func (q *putQueue) pop() {
	if first := &(*q)[0]; len(*first) > 1 {
		*first = (*first)[1:]
	} else {
		*first, *q = nil, (*q)[1:]
	}
}

func (q putQueue) all(yield func(put) bool) {
	for _, chunk := range q {
		for _, p := range chunk {
			if !yield(p) {
				return
			}
		}
	}
}

// apply makes the change of a frame whose value lies at offset.
func (s *liveSet) apply(h *header, offset int64, damaged bool) {
	switch h.kind {
	case kindPut:
		at := Location{offset, h.size, h.sum, damaged, h.spare}
		if old, replaced := s.Set(h.table, h.key, at); replaced {
			s.account(old, -1)
		}
		s.account(at, 1)
		s.byAge.push(put{h.key, offset, h.table})
	case kindDelete:
		s.delete(h.table, h.key)
	case kindClear:
		*s = liveSet{}
	}
}

func (s *liveSet) delete(t Table, key uint64) {
	if old, deleted := s.tables[t].Delete(key); deleted {
		s.account(old, -1)
	}
}

func (s *liveSet) account(at Location, sign int64) {
	s.bytes += sign * (headerSize + int64(at.Size))
	s.spare += sign * int64(at.spare)
	if class := at.Size / segmentData; class > 0 {
		if s.large == nil {
			s.large = map[uint32]int{}
		}
		if s.large[class] += int(sign); s.large[class] == 0 {
			delete(s.large, class)
		}
	}
}

// largest returns a size that no live value exceeds.
func (s *liveSet) largest() int64 {
	var class uint32
	for c := range s.large {
		class = max(class, c)
	}
	return int64(class+1) * segmentData
}

func (s *liveSet) locate(p put) (at Location, live bool) {
	at, live = s.Get(p.table, p.key)
	return at, live && at.Offset == p.offset
}

// oldest returns the offset of the oldest live frame, or otherwise if there is none.
func (s *liveSet) oldest(otherwise int64) int64 {
	for ; len(s.byAge) > 0; s.byAge.pop() {
		if at, live := s.locate(s.byAge.first()); live {
			return at.Offset - headerSize
		}
	}
	return otherwise
}

// snapshot returns, in O(1), a copy of the index that can be read while s changes.
func (s *liveSet) snapshot() *Index {
	var x Index
	for t := range x.tables {
		x.tables[t] = *s.tables[t].Copy()
	}
	return &x
}
