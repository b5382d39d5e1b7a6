package durable

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/leaseq/leaseq/storage"
)

// A record is the stored form of a header, a message, a status or a key. Each of its
// methods appends to it, and the method of the same name on fields reads that back.
// docs/file-format.md describes the bytes.
type record []byte

func (r record) uint(n uint64) record { return binary.AppendUvarint(r, n) }
func (r record) int(n int64) record   { return binary.AppendVarint(r, n) }
func (r record) text(s string) record { return append(r.uint(uint64(len(s))), s...) }

// fields reads a record. Once one field is malformed, the rest read as zero.
type fields struct {
	rest      []byte
	malformed bool
}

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

func (f *fields) text() string { return string(f.bytes()) }

func (f *fields) bytes() (b []byte) {
	if size := f.uint(); size > uint64(len(f.rest)) {
		f.fail()
	} else {
		b, f.rest = f.rest[:size], f.rest[size:]
	}
	return b
}

func totals(t *storage.Totals) []*uint64 {
	return []*uint64{
		&t.Sent, &t.Duplicates, &t.Received, &t.Lapsed, &t.Released,
		&t.Deleted, &t.DeadLettered, &t.Redriven, &t.Removed, &t.Expired, &t.Retried, &t.Snoozed,
	}
}

func durations(c *storage.Config) []*time.Duration {
	return []*time.Duration{&c.VisibilityTimeout, &c.Delay, &c.PollingWait, &c.Retention, &c.DedupWindow, &c.Limits.Delay, &c.Limits.VisibilityTimeout}
}

func counts(c *storage.Config) []*int {
	l := &c.Limits
	return []*int{&c.MaxMessages, &c.MaxDequeueCount, &l.BatchSize, &l.BodySize, &l.BatchBytes, &l.Attributes, &l.AttributeName, &l.AttributeValue}
}

func (r record) header(h *storage.Header) record {
	var paused uint64
	if h.Paused {
		paused = 1
	}
	r = r.uint(h.QueueID).uint(h.NextSeq).int(h.Time).int(h.ClockOffset).uint(paused)
	for _, n := range totals(&h.Totals) {
		r = r.uint(*n)
	}
	for _, d := range durations(&h.Config) {
		r = r.int(int64(*d))
	}
	for _, n := range counts(&h.Config) {
		r = r.int(int64(*n))
	}
	if h.Lag != 0 {
		r = r.int(h.Lag)
	}
	return r
}

func (f *fields) header() (h storage.Header) {
	h.QueueID, h.NextSeq, h.Time, h.ClockOffset, h.Paused = f.uint(), f.uint(), f.int(), f.int(), f.upTo(1) == 1
	for _, n := range totals(&h.Totals) {
		*n = f.uint()
	}
	for _, d := range durations(&h.Config) {
		*d = time.Duration(f.int())
	}
	for _, n := range counts(&h.Config) {
		*n = int(min(f.int(), math.MaxInt))
	}
	if len(f.rest) > 0 {
		h.Lag = f.int()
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

// message appends everything but the body, which follows it.
func (r record) message(m *storage.Message) record {
	r = r.status(&m.Status)
	if m.CoalesceKey == "" {
		r = r.uint(uint64(m.Priority))
	} else {
		r = r.uint(uint64(m.Priority) | hasCoalesceKey).text(m.CoalesceKey)
	}
	r = r.int(m.Enqueued - m.Due).text(m.Group).text(m.DedupKey)
	if m.Attributes == "" {
		return r.uint(0)
	}
	return append(r, m.Attributes...)
}

// message reads all but the body, which is the rest.
func (f *fields) message(seq uint64) storage.Message {
	m := storage.Message{Status: f.status(seq), Priority: uint8(f.upTo(math.MaxUint8))}
	if m.Priority&hasCoalesceKey != 0 {
		m.Priority, m.CoalesceKey = m.Priority&^hasCoalesceKey, f.text()
	}
	m.Enqueued, m.Group, m.DedupKey = m.Due+f.int(), f.text(), f.text()
	packed := f.rest
	count := f.upTo(len(f.rest))
	for range 2 * count {
		f.bytes()
	}
	if count > 0 && !f.malformed {
		m.Attributes = storage.Attributes(packed[:len(packed)-len(f.rest)])
	}
	return m
}

func (r record) key(k *storage.Key) record { return r.int(k.Enqueued).text(k.Key) }

func (f *fields) key(seq uint64) storage.Key {
	return storage.Key{Seq: seq, Enqueued: f.int(), Key: f.text()}
}
