package durable

import (
	"encoding/binary"
	"hash/crc32"
	"maps"
	"math"
	"slices"

	"github.com/leaseq/leaseq/storage"
)

// formatVersion numbers the layout that docs/durability.md describes.
const formatVersion = 2

const checksumSize = 4

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A record is a checksum and then fields. The checksum covers the record's key too.
type record []byte

func checksum(key []byte, r record) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, r[checksumSize:])
}

func (r record) seal(key []byte) { binary.BigEndian.PutUint32(r, checksum(key, r)) }

// sum returns the stored checksum, or 0 for a record that is absent.
func (r record) sum() uint64 {
	if len(r) < checksumSize {
		return 0
	}
	return uint64(binary.BigEndian.Uint32(r))
}

func (r record) intact(key []byte) bool {
	return len(r) >= checksumSize && r.sum() == uint64(checksum(key, r))
}

func newRecord(sizeHint int) record { return make(record, checksumSize, checksumSize+sizeHint) }

func (r record) uint(n uint64) record { return binary.AppendUvarint(r, n) }
func (r record) int(n int64) record   { return binary.AppendVarint(r, n) }
func (r record) text(s string) record { return append(r.uint(uint64(len(s))), s...) }

func (r record) bool(b bool) record {
	if b {
		return r.uint(1)
	}
	return r.uint(0)
}

// fields reads an intact record. Once one is malformed, the rest read as zero.
type fields struct {
	rest      []byte
	malformed bool
}

func (r record) fields() fields { return fields{rest: r[checksumSize:]} }

func (f *fields) fail() { f.rest, f.malformed = nil, true }

// complete reports whether the record held the fields that were read, and no more.
func (f *fields) complete() bool { return !f.malformed && len(f.rest) == 0 }

func (f *fields) uint() uint64 {
	n, size := binary.Uvarint(f.rest)
	f.skipNumber(size)
	return n
}

func (f *fields) int() int64 {
	n, size := binary.Varint(f.rest)
	f.skipNumber(size)
	return n
}

func (f *fields) skipNumber(size int) {
	if size <= 0 {
		f.fail()
		return
	}
	f.rest = f.rest[size:]
}

// upTo reads a number that may not exceed limit.
func (f *fields) upTo(limit int) int {
	n := f.uint()
	if n > uint64(limit) {
		f.fail()
		return 0
	}
	return int(n)
}

func (f *fields) text() string {
	size := f.uint()
	if size > uint64(len(f.rest)) {
		f.fail()
		return ""
	}
	s := string(f.rest[:size])
	f.rest = f.rest[size:]
	return s
}

// header is the one record that every commit rewrites. Its QueueID is 0 until the first.
type header struct {
	storage.Header
	digest uint64 // the sum of all other records' checksums, so that none can go or return unnoticed
	txID   uint64 // of the bbolt transaction that wrote it
}

func (h *header) counters() []*uint64 {
	t := &h.Totals
	return []*uint64{
		&h.QueueID, &h.NextSeq, &h.digest, &h.txID,
		&t.Sent, &t.Duplicates, &t.Received, &t.Lapsed, &t.Released,
		&t.Deleted, &t.DeadLettered, &t.Redriven, &t.Removed, &t.Expired,
	}
}

func headerRecord(h *header) record {
	r := newRecord(96).uint(formatVersion).int(h.Time).int(h.ClockOffset)
	for _, n := range h.counters() {
		r = r.uint(*n)
	}
	return r.uint(h.Totals.Retried).uint(h.Totals.Snoozed).bool(h.Paused)
}

// header reads what follows the version.
func (f *fields) header(version uint64) (h header) {
	h.Time, h.ClockOffset = f.int(), f.int()
	for _, n := range h.counters() {
		*n = f.uint()
	}
	if version >= 2 {
		h.Totals.Retried, h.Totals.Snoozed, h.Paused = f.uint(), f.uint(), f.upTo(1) == 1
	}
	return h
}

// Version 2 adds fields to a record by setting bits that version 1 left clear, so the
// records of version 1 are valid as they are.
const (
	placeMask      = 0x0F // in a status's first field
	hasRetryOffset = 0x10
	flagsShift     = 5
	hasCoalesceKey = 0x20 // in a message's priority
)

// status gives times as differences from Due, which are mostly 0. They may wrap around.
func (r record) status(s *storage.Status) record {
	if kind := uint64(s.Place) | uint64(s.Flags)<<flagsShift; s.RetryOffset == 0 {
		r = r.uint(kind)
	} else {
		r = r.uint(kind | hasRetryOffset).int(s.RetryOffset)
	}
	return r.uint(uint64(s.Dequeues)).uint(s.Token).int(s.Due).int(s.Visible - s.Due).int(s.FirstDequeued - s.Due).text(s.Reason)
}

func (f *fields) status(seq uint64) storage.Status {
	kind := f.upTo(1<<(flagsShift+8) - 1)
	s := storage.Status{Seq: seq, Place: storage.Place(kind & placeMask), Flags: storage.Flags(kind >> flagsShift)}
	if kind&hasRetryOffset != 0 {
		s.RetryOffset = f.int()
	}
	s.Dequeues, s.Token, s.Due = int32(f.upTo(math.MaxInt32)), f.uint(), f.int()
	s.Visible, s.FirstDequeued, s.Reason = s.Due+f.int(), s.Due+f.int(), f.text()
	return s
}

func statusRecord(s *storage.Status) record { return newRecord(44).status(s) }

func messageRecord(m *storage.Added) record {
	r := newRecord(44 + len(m.Group) + len(m.DedupKey) + len(m.CoalesceKey) + len(m.Body)).status(&m.Status)
	if m.CoalesceKey == "" {
		r = r.uint(uint64(m.Priority))
	} else {
		r = r.uint(uint64(m.Priority) | hasCoalesceKey).text(m.CoalesceKey)
	}
	r = r.int(m.Enqueued - m.Due).text(m.Group).text(m.DedupKey).uint(uint64(len(m.Attributes)))
	if len(m.Attributes) > 0 {
		for _, name := range slices.Sorted(maps.Keys(m.Attributes)) {
			r = r.text(name).text(m.Attributes[name])
		}
	}
	return append(r, m.Body...)
}

// message reads all but the body, which is the rest.
func (f *fields) message(seq uint64) storage.Message {
	m := storage.Message{Status: f.status(seq), Priority: uint8(f.upTo(math.MaxUint8))}
	if m.Priority&hasCoalesceKey != 0 {
		m.Priority, m.CoalesceKey = m.Priority&^hasCoalesceKey, f.text()
	}
	m.Enqueued, m.Group, m.DedupKey = m.Due+f.int(), f.text(), f.text()
	if count := f.upTo(len(f.rest)); count > 0 {
		m.Attributes = make(map[string]string, count)
		for range count {
			name := f.text()
			m.Attributes[name] = f.text()
		}
	}
	return m
}

func keyRecord(k *storage.Key) record { return newRecord(12 + len(k.Key)).int(k.Enqueued).text(k.Key) }

func (f *fields) key(seq uint64) storage.Key {
	return storage.Key{Seq: seq, Enqueued: f.int(), Key: f.text()}
}
