package durable

import (
	"encoding/binary"
	"hash/fnv"
	"io"
	"math"
)

// Files of format version 1 are bbolt databases. This file reads bbolt's layout (its version 2,
// in the machine's byte order) with plain reads. bbolt itself trusts its pages: a wrong byte can
// make it loop forever or crash, and it cannot go on past one.
const (
	pageHeaderSize   = 16 // ID (8 bytes), kind (2), count of elements (2), count of further pages (4)
	elementSize      = 16
	bucketHeaderSize = 16 // root page (8), or 0 if the page follows inline; sequence (8)

	branchPage = 0x01
	leafPage   = 0x02
	metaPage   = 0x04
	bucketFlag = 0x01

	boltMagic   = 0xED0CDAED
	boltVersion = 2
	noFreelist  = math.MaxUint64
)

var native = binary.NativeEndian

// meta follows the page header in pages 0 and 1, which commits overwrite in turn.
type meta struct {
	Magic, Version, PageSize, Flags       uint32
	Root, Sequence, Freelist, Pages, TxID uint64
	Checksum                              uint64
}

// readMeta returns the zero meta if it cannot be read.
func readMeta(r io.ReaderAt, pageOffset int64) (m meta) {
	_ = binary.Read(io.NewSectionReader(r, pageOffset+pageHeaderSize, int64(binary.Size(m))), native, &m)
	return m
}

func (m meta) bytes() []byte {
	data, _ := binary.Append(nil, native, m) // it cannot fail on fields of fixed size
	return data
}

func (m meta) sum() uint64 {
	data, sum := m.bytes(), fnv.New64a()
	sum.Write(data[:len(data)-8])
	return sum.Sum64()
}

func (m meta) valid() bool { return m.Magic == boltMagic && m.sum() == m.Checksum && m.PageSize >= 512 }

// page is at least a page header, with the offset at which it lies in the file.
type page struct {
	data   []byte
	offset int64
}

func (p page) id() uint64      { return native.Uint64(p.data) }
func (p page) kind() uint16    { return native.Uint16(p.data[8:]) }
func (p page) further() uint64 { return uint64(native.Uint32(p.data[12:])) }

func (p page) count() int {
	return min(int(native.Uint16(p.data[10:])), (len(p.data)-pageHeaderSize)/elementSize)
}

// mendHeader works out the page's kind and count from its first element, and reports whether
// the header said otherwise. The first key lies right after the elements, and a leaf's element begins with its flags.
func (p page) mendHeader(id uint64) (mended bool) {
	first := p.data[pageHeaderSize:]
	kind, keyOffset := uint16(leafPage), native.Uint32(first[4:])
	// A branch's second word is its key's size, which can equal the offset by chance.
	if word := native.Uint32(first); word > bucketFlag && (int(keyOffset) != p.count()*elementSize || p.kind() == branchPage && word == keyOffset) {
		kind, keyOffset = branchPage, word
	}
	count := uint16(keyOffset / elementSize)
	kindIsWrong, countIsWrong := p.kind() != kind, p.count() != int(count)
	if kindIsWrong != countIsWrong && keyOffset > 0 { // if both differ, it is the element that is wrong
		native.PutUint16(p.data[8:], kind)
		native.PutUint16(p.data[10:], max(count, uint16(p.count())))
		return true
	}
	return p.id() != id
}

type element struct {
	key      []byte
	value    page   // in a leaf; it is a real page only in an inline bucket
	child    uint64 // in a branch
	isBucket bool   // in a leaf
}

// element returns one with no key if any of it lies outside the page.
func (p page) element(i int) (e element) {
	start := pageHeaderSize + i*elementSize
	rest := p.data[start:]
	word := func(n int) uint64 { return uint64(native.Uint32(rest[4*n:])) }
	var offset, keySize, valueSize uint64
	if p.kind() == branchPage {
		offset, keySize, e.child = word(0), word(1), native.Uint64(rest[8:])
	} else {
		e.isBucket, offset, keySize, valueSize = word(0)&bucketFlag != 0, word(1), word(2), word(3)
	}
	if offset+keySize+valueSize <= uint64(len(rest)) {
		e.key = rest[offset:][:keySize]
		e.value = page{rest[offset+keySize:][:valueSize], p.offset + int64(start) + int64(offset+keySize)}
	}
	return e
}

const preamblePageSize, preamblePages = 1024, 3

// preamble returns the first bytes of a file of version 2. They are a tiny bbolt database whose header
// gives that version, so that the first release says why it cannot open the file.
func preamble() []byte {
	const pageSize, rootID = preamblePageSize, preamblePages - 1
	pageHeader := func(id uint64, kind, count uint16) []byte {
		return native.AppendUint32(native.AppendUint16(native.AppendUint16(native.AppendUint64(nil, id), kind), count), 0)
	}
	leafOfOne := func(id uint64, flags uint32, key, value []byte) []byte {
		p := pageHeader(id, leafPage, 1)
		for _, word := range []uint32{flags, elementSize, uint32(len(key)), uint32(len(value))} {
			p = native.AppendUint32(p, word)
		}
		return append(append(p, key...), value...)
	}
	version := record{}.uint(2)
	header := append(binary.BigEndian.AppendUint32(nil, version1Checksum(headerKey, version)), version...)
	bucket := append(make([]byte, bucketHeaderSize), leafOfOne(0, 0, headerKey, header)...)

	file := make([]byte, (rootID+1)*pageSize)
	for id := range uint64(2) {
		m := meta{Magic: boltMagic, Version: boltVersion, PageSize: pageSize, Root: rootID, Freelist: noFreelist, Pages: rootID + 1, TxID: id}
		m.Checksum = m.sum()
		copy(file[id*pageSize:], append(pageHeader(id, metaPage, 0), m.bytes()...))
	}
	copy(file[rootID*pageSize:], leafOfOne(rootID, bucketFlag, []byte(headerBucket), bucket))
	return file
}
