package durable

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"

	"github.com/leaseq/leaseq/internal/logfile"
)

// A file of format version 1 has a bbolt bucket for its header, and one for each table. Each
// value is a checksum and then the same fields as in version 2.
const (
	headerBucket     = "leaseq"
	version1PageSize = 4096 // unless bbolt's tools have rewritten the file
)

var (
	headerKey    = []byte("header")
	tableBuckets = map[string]logfile.Table{"messages": messageTable, "statuses": statusTable, "keys": keyTable}
)

func version1Checksum(key, fields []byte) uint32 {
	return crc32.Update(logfile.Checksum(key), crc32.MakeTable(crc32.Castagnoli), fields)
}

// version1Reader indexes the records of a file of version 1. It goes on past damage.
type version1Reader struct {
	*contents

	pageSize int64
	claimed  []bool     // by page; a second claim means a cycle or a shared page
	lost     []seqRange // the messages under pages that could not be read

	hasHeader  bool
	version    uint64
	wantDigest uint64 // from the header: the sum of all other records' checksums
	digest     uint64
	txID       uint64 // from the header: the bbolt transaction that wrote it
}

// A seqRange is from its first element up to, but not including, its second.
type seqRange [2]uint64

var everySeq = seqRange{0, math.MaxUint64}

func readVersion1(dev logfile.Device) (*contents, error) {
	size, err := dev.Size()
	if err != nil {
		return nil, err
	}
	first, secondOffset := readMeta(dev, 0), int64(version1PageSize)
	if first.valid() {
		secondOffset = int64(first.PageSize)
	}
	current, other := first, readMeta(dev, secondOffset)
	if !current.valid() || other.valid() && other.TxID > current.TxID {
		current, other = other, current
	}
	switch {
	case size == 0:
		return nil, damaged("it is empty")
	case current.valid() && current.PageSize == preamblePageSize && current.Pages == preamblePages && size != preamblePages*preamblePageSize:
		return nil, damaged("it is truncated, or overwritten") // only the preamble of version 2 is left
	case current.valid():
	case findRoot(dev, size, &current):
		r := walkVersion1(dev, size, current)
		r.noteDamage("both meta pages are invalid")
		r.totalsAreOld = true // or may be, since the latest root can be lost too
		r.adoptOrphans()
		return r.contents, nil
	case current.Magic == boltMagic || other.Magic == boltMagic:
		return nil, damaged("it is truncated, or both meta pages are invalid")
	default:
		return nil, ErrNotQueue
	}

	r := walkVersion1(dev, size, current)
	if !r.hasHeader && len(r.damage) > 0 && other.valid() { // bbolt keeps the pages of the commit before
		current, r = other, walkVersion1(dev, size, other)
		r.noteDamage("the last commit is unreadable")
		r.totalsAreOld = true
	}
	// An invalid meta that still bears the previous number is either the previous one,
	// or a write that never finished. The exception is damage to the number itself.
	asNext := other
	asNext.TxID = current.TxID + 1
	switch {
	case !r.hasHeader && len(r.damage) == 0:
		return nil, fmt.Errorf("%w: it is a bbolt file without the bucket %q", ErrNotQueue, headerBucket)
	case r.version == logfile.Version: // only the preamble is left
		return nil, damaged("it is truncated, or overwritten")
	case r.version > logfile.Version:
		return nil, fmt.Errorf("%w: it has version %d, and this release reads up to %d", ErrNewerVersion, r.version, logfile.Version)
	case !other.valid() && (other.TxID != current.TxID-1 || asNext.valid()):
		r.noteDamage("a meta page is invalid, and may have held the last commit")
	case r.txID != current.TxID && current.Freelist == noFreelist && r.hasHeader: // bbolt's tools renumber transactions, but store a free list
		r.noteDamage("the header is from commit %d, and the last was %d", r.txID, current.TxID)
	case r.firstDamage() == nil && r.digest != r.wantDigest:
		r.noteDamage("a record is missing, out of date, or back after its removal")
	}
	r.adoptOrphans()
	return r.contents, nil
}

// findRoot looks for the page with the latest header, and makes m point to it.
func findRoot(dev logfile.Device, size int64, m *meta) (found bool) {
	pages := meta{PageSize: version1PageSize, Pages: uint64(size / version1PageSize)}
	r := walkVersion1(dev, size, pages)
	for id := range pages.Pages {
		if p, ok := r.readPage(id); ok && p.kind() == leafPage && p.count() == len(tableBuckets)+1 && string(p.element(1).key) == headerBucket {
			r.hasHeader = false
			if r.walkBucket(p.element(1), r.readHeader); r.hasHeader && r.txID >= pages.TxID {
				pages.Root, pages.TxID, found = id, r.txID, true
			}
		}
	}
	if found {
		*m = pages
	}
	return found
}

func walkVersion1(dev logfile.Device, size int64, m meta) *version1Reader {
	r := &version1Reader{pageSize: int64(m.PageSize)}
	r.contents = &contents{View: &logfile.View{Index: new(logfile.Index), Source: dev}, version: 1, device: dev}
	if r.claimed = make([]bool, min(m.Pages, uint64(size/r.pageSize))); uint64(len(r.claimed)) < m.Pages {
		r.noteDamage("it is truncated to %d of its %d pages", len(r.claimed), m.Pages)
	}
	r.walk(m.Root, everySeq, func(bucket element) {
		if t, ok := tableBuckets[string(bucket.key)]; ok { // the header's bucket comes before those of messages and statuses
			lostBefore := len(r.lost)
			if r.walkBucket(bucket, func(e element) { r.addRecord(t, e, false) }); t != messageTable {
				r.lost = r.lost[:lostBefore]
			}
		} else if !r.hasHeader { // a whole header of version 1 is proof enough, if its bucket's name is damaged
			isNamed := string(bucket.key) == headerBucket
			r.walkBucket(bucket, r.readHeader)
			if r.hasHeader = r.hasHeader && (isNamed || r.version == 1); r.hasHeader != isNamed {
				r.noteDamage("the header is missing, misnamed, or fails its checksum")
			}
		}
	})
	if r.hasHeader && r.Len(messageTable) == 0 && r.header.Totals.Stored() > 0 {
		r.noteDamage("the messages' bucket is missing")
		r.lost = append(r.lost, everySeq)
	}
	return r
}

// readPage returns a page with those that continue it, unless it has been read before or is nothing like one.
func (r *version1Reader) readPage(id uint64) (p page, ok bool) {
	if id < 2 || id >= uint64(len(r.claimed)) || r.claimed[id] {
		return p, false
	}
	p = page{make([]byte, r.pageSize), int64(id) * r.pageSize}
	if _, err := r.device.ReadAt(p.data, p.offset); err != nil || p.id() != id && p.kind() != branchPage && p.kind() != leafPage {
		return p, false
	}
	r.claimed[id] = true
	if further := p.further(); further > 0 && further < uint64(len(r.claimed))-id {
		p.data = append(p.data, make([]byte, int64(further)*r.pageSize)...)
		_, _ = r.device.ReadAt(p.data[r.pageSize:], p.offset+r.pageSize) // what is not read fails its checksum
	}
	return p, true
}

// walk calls visit for each element in the leaves under a page, whose keys are in the given range.
func (r *version1Reader) walk(id uint64, keys seqRange, visit func(element)) {
	p, ok := r.readPage(id)
	if !ok {
		r.noteDamage("page %d is unreadable", id)
		r.lost = append(r.lost, keys)
		return
	}
	if mended := p.mendHeader(id); mended {
		r.noteDamage("the header of page %d is wrong", id)
	}
	for i := range p.count() {
		e, below := p.element(i), keys
		if p.kind() == leafPage {
			visit(e)
			continue
		}
		if seq, ok := seqOf(e.key); ok {
			below[0] = seq
		}
		if seq, ok := seqOf(p.element(min(i+1, p.count()-1)).key); ok && i+1 < p.count() {
			below[1] = seq
		}
		r.walk(e.child, below, visit)
	}
}

func seqOf(key []byte) (seq uint64, ok bool) {
	if len(key) != 8 {
		return 0, false
	}
	return binary.BigEndian.Uint64(key), true
}

func (r *version1Reader) walkBucket(bucket element, visit func(element)) {
	switch data := bucket.value.data; {
	case len(data) >= bucketHeaderSize && native.Uint64(data) != 0:
		r.walk(native.Uint64(data), everySeq, visit)
	case len(data) >= bucketHeaderSize+pageHeaderSize:
		inline := page{data[bucketHeaderSize:], bucket.value.offset + bucketHeaderSize}
		for i := range inline.count() {
			visit(inline.element(i))
		}
	default:
		r.noteDamage("a bucket is malformed")
	}
}

// intactFields returns the fields of a record, if they match its checksum.
func intactFields(e element) (fields []byte, sum uint32, ok bool) {
	if len(e.value.data) < crc32.Size {
		return nil, 0, false
	}
	fields, sum = e.value.data[crc32.Size:], binary.BigEndian.Uint32(e.value.data)
	return fields, sum, sum == version1Checksum(e.key, fields)
}

// addRecord indexes a record. One of more than 8,192 bytes lies in a bucket of its own, under the same key.
// An orphan is added only if it is intact and is a message.
func (r *version1Reader) addRecord(t logfile.Table, e element, isOrphan bool) {
	if outer := e; outer.isBucket {
		lostBefore := len(r.lost)
		if r.walkBucket(outer, func(inner element) { e = inner }); string(e.key) != string(outer.key) {
			r.noteDamage("a large record is under the wrong key")
			if _, _, ok := intactFields(e); !ok { // so it is the inner key that is wrong
				e.key = outer.key
			}
		}
		r.lost = r.lost[:lostBefore]
	}
	seq, hasSeq := seqOf(e.key)
	value, sum, ok := intactFields(e)
	if f := (fields{rest: value}); isOrphan {
		if m := f.message(seq); !ok || f.malformed || m.Check() != nil {
			return
		}
	}
	if _, known := r.Get(t, seq); !hasSeq || !ok && (known || r.hasHeader && seq >= r.header.NextSeq) {
		r.noteDamage("a record has lost its key")
		return
	}
	r.digest += uint64(sum)
	r.Set(t, seq, logfile.Location{Offset: e.value.offset + crc32.Size, Size: uint32(len(value)), Sum: logfile.Checksum(value), Damaged: !ok})
}

func (r *version1Reader) readHeader(e element) {
	value, _, ok := intactFields(e)
	if !ok || string(e.key) != string(headerKey) {
		return
	}
	f, h := fields{rest: value}, &r.header
	r.version, h.Time, h.ClockOffset = f.uint(), f.int(), f.int()
	h.QueueID, h.NextSeq, r.wantDigest, r.txID = f.uint(), f.uint(), f.uint(), f.uint()
	for _, total := range totals(&h.Totals)[:10] {
		*total = f.uint()
	}
	r.hasHeader = r.version > 1 || f.complete()
}

// adoptOrphans looks for the messages that were under an unreadable page, in the leaves that nothing
// points to. Some of those are free pages, so a message that was deleted can come back.
func (r *version1Reader) adoptOrphans() {
	lost := r.lost
	for id := 0; len(lost) > 0 && id < len(r.claimed); id++ {
		p, ok := r.readPage(uint64(id))
		for i := 0; ok && p.kind() == leafPage && i < p.count(); i++ {
			e := p.element(i)
			seq, hasSeq := seqOf(e.key)
			for _, keys := range lost {
				if _, known := r.Get(messageTable, seq); hasSeq && !known && !e.isBucket && keys[0] <= seq && seq < keys[1] {
					r.addRecord(messageTable, e, true)
				}
			}
		}
	}
}
