package durable

import (
	"bytes"
	"encoding/binary"
	"hash/fnv"
	"io"
	"math"
	"os"
	"slices"
)

// bbolt trusts its pages: a wrong byte can make it loop for ever, read outside the file,
// or quietly go back one commit. This file checks them first, with plain reads. It
// follows version 2 of bbolt's layout, which is in the machine's byte order.
const (
	pageHeaderSize   = 16 // id (8 bytes), kind (2), count of elements (2), count of further pages (4)
	elementSize      = 16
	bucketHeaderSize = 16 // root page (8), or 0 if the page follows inline; sequence (8)

	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10
	bucketFlag   = 0x01

	boltMagic  = 0xED0CDAED
	noFreelist = math.MaxUint64
)

var native = binary.NativeEndian

// meta follows the page header in pages 0 and 1, which commits overwrite in turn.
type meta struct {
	Magic, Version, PageSize, Flags       uint32
	Root, Sequence, Freelist, Pages, TxID uint64
	Checksum                              uint64
}

func readMeta(r io.ReaderAt, pageOffset int) (m meta, err error) {
	err = binary.Read(io.NewSectionReader(r, int64(pageOffset)+pageHeaderSize, int64(binary.Size(m))), native, &m)
	return m, err
}

func (m meta) valid() bool {
	data, _ := binary.Append(nil, native, m) // it cannot fail on fields of fixed size
	sum := fnv.New64a()
	sum.Write(data[:len(data)-8])
	return m.Magic == boltMagic && sum.Sum64() == m.Checksum
}

func beginsLikeBolt(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	m, err := readMeta(f, 0)
	return err == nil && m.Magic == boltMagic
}

// currentMeta returns the meta that bbolt will use, if no later one can have been lost.
func currentMeta(r io.ReaderAt, pageSize int) (meta, error) {
	current, err := readMeta(r, 0)
	if err != nil {
		return meta{}, err
	}
	other, err := readMeta(r, pageSize)
	if err != nil {
		return meta{}, err
	}
	if !current.valid() || other.valid() && other.TxID > current.TxID {
		current, other = other, current
	}
	// An invalid meta that still bears the previous number is either the previous one,
	// or a write that never finished. The exception is damage to the number itself.
	asNext := other
	asNext.TxID = current.TxID + 1
	if !other.valid() && (other.TxID != current.TxID-1 || asNext.valid()) {
		return meta{}, damaged("a meta page is invalid, and may have held the last commit")
	}
	return current, nil
}

// checkPages returns the current meta, or an ErrDamaged unless the pages under it form sound trees.
func checkPages(f *os.File, pageSize int) (meta, error) {
	m, err := currentMeta(f, pageSize)
	if err != nil {
		return m, err
	}
	info, err := f.Stat()
	if err != nil {
		return m, err
	}
	if have := uint64(info.Size() / int64(pageSize)); have < m.Pages {
		return m, damaged("it is truncated to %d of its %d pages", have, m.Pages)
	}
	c := pageChecker{file: f, pageSize: pageSize, claimed: make([]bool, m.Pages)}
	if _, err := c.checkTree(m.Root, nil, nil); err != nil || m.Freelist == noFreelist {
		return m, err
	}
	return m, c.checkFreelist(m.Freelist)
}

type pageChecker struct {
	file     io.ReaderAt
	pageSize int
	claimed  []bool   // by page; a second claim means a cycle or a shared page
	spare    [][]byte // buffers to use again
}

func (c *pageChecker) claim(id uint64) error {
	if id < 2 || id >= uint64(len(c.claimed)) || c.claimed[id] {
		return damaged("page %d is out of range, or has two uses", id)
	}
	c.claimed[id] = true
	return nil
}

// read returns a page with those that continue it.
func (c *pageChecker) read(id uint64) (p page, err error) {
	if n := len(c.spare); n > 0 {
		p, c.spare = c.spare[n-1][:0], c.spare[:n-1]
	}
	if p, err = c.appendPages(p, id, 1); err != nil {
		return nil, err
	}
	if p.id() != id {
		return nil, damaged("page %d bears the number %d", id, p.id())
	}
	return c.appendPages(p, id+1, p.further())
}

func (c *pageChecker) appendPages(p page, first, count uint64) (page, error) {
	for i := range count {
		if err := c.claim(first + i); err != nil {
			return nil, err
		}
	}
	start, size := len(p), int(count)*c.pageSize
	p = slices.Grow(p, size)[:start+size]
	_, err := c.file.ReadAt(p[start:], int64(first)*int64(c.pageSize))
	return p, err
}

// checkTree checks the tree under a page, and returns its height. Its keys must begin
// with first and stay below limit; nil stands for no such bound.
func (c *pageChecker) checkTree(id uint64, first, limit []byte) (height int, err error) {
	p, err := c.read(id)
	if err != nil {
		return 0, err
	}
	defer func() { c.spare = append(c.spare, p) }()
	if !p.sound(first, limit) {
		return 0, damaged("page %d is malformed, or its keys are out of order", id)
	}
	if p.kind() == leafPage {
		return 1, c.checkBuckets(p)
	}
	for i := range p.count() {
		next := limit
		if i+1 < p.count() {
			next = p.element(i + 1).key
		}
		e := p.element(i)
		below, err := c.checkTree(e.child, e.key, next)
		if err != nil {
			return 0, err
		}
		if i > 0 && below+1 != height {
			return 0, damaged("the children of page %d differ in height", id)
		}
		height = below + 1
	}
	return height, nil
}

func (c *pageChecker) checkBuckets(leaf page) error {
	for i := range leaf.count() {
		e := leaf.element(i)
		if !e.isBucket {
			continue
		}
		if len(e.value) >= bucketHeaderSize && native.Uint64(e.value) != 0 {
			if _, err := c.checkTree(native.Uint64(e.value), nil, nil); err != nil {
				return err
			}
		} else if len(e.value) < bucketHeaderSize+pageHeaderSize || !page(e.value[bucketHeaderSize:]).soundInline() {
			return damaged("page %d holds a malformed bucket", leaf.id())
		}
	}
	return nil
}

// checkFreelist checks that no listed page is in use. Only bbolt's own tools store such a list.
func (c *pageChecker) checkFreelist(id uint64) error {
	p, err := c.read(id)
	if err != nil {
		return err
	}
	count, ids := uint64(p.count()), p[pageHeaderSize:]
	if count == math.MaxUint16 {
		count, ids = native.Uint64(ids), ids[8:]
	}
	if p.kind() != freelistPage || count > uint64(len(ids)/8) {
		return damaged("the free list in page %d is malformed", id)
	}
	for i := range count {
		if err := c.claim(native.Uint64(ids[8*i:])); err != nil {
			return err
		}
	}
	return nil
}

// page is at least a page header.
type page []byte

func (p page) id() uint64      { return native.Uint64(p) }
func (p page) kind() uint16    { return native.Uint16(p[8:]) }
func (p page) count() int      { return int(native.Uint16(p[10:])) }
func (p page) further() uint64 { return uint64(native.Uint32(p[12:])) }

type element struct {
	key, value []byte
	child      uint64 // in a branch
	isBucket   bool   // in a leaf
}

// element returns one with no key if any of it lies outside the page.
func (p page) element(i int) (e element) {
	rest := p[min(pageHeaderSize+i*elementSize, len(p)):]
	if len(rest) < elementSize {
		return element{}
	}
	word := func(n int) uint64 { return uint64(native.Uint32(rest[4*n:])) }
	var offset, keySize, valueSize uint64
	if p.kind() == branchPage {
		offset, keySize, e.child = word(0), word(1), native.Uint64(rest[8:])
	} else {
		e.isBucket, offset, keySize, valueSize = word(0)&bucketFlag != 0, word(1), word(2), word(3)
	}
	if offset+keySize+valueSize > uint64(len(rest)) {
		return element{}
	}
	e.key, e.value = rest[offset:][:keySize], rest[offset+keySize:][:valueSize]
	return e
}

// sound reports whether p is a branch or a leaf with ascending keys, from first to below limit.
func (p page) sound(first, limit []byte) bool {
	if p.kind() != leafPage && (p.kind() != branchPage || p.count() == 0) {
		return false
	}
	if first != nil && (p.count() == 0 || !bytes.Equal(p.element(0).key, first)) {
		return false
	}
	var previous []byte
	for i := range p.count() {
		key := p.element(i).key
		if bytes.Compare(previous, key) >= 0 {
			return false
		}
		previous = key
	}
	return limit == nil || bytes.Compare(previous, limit) < 0
}

// soundInline reports whether p can be the whole of a small bucket.
func (p page) soundInline() bool {
	for i := range p.count() {
		if p.element(i).isBucket {
			return false
		}
	}
	return p.id() == 0 && p.kind() == leafPage && p.sound(nil, nil)
}
