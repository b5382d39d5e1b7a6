package index

import (
	"iter"
	"maps"
	"math/bits"
	"slices"
)

// Sequence numbers are handled in blocks of 64, so that one word has a bit for each.
const blockSize = 64

func split(seq uint64) (block, bit uint64) { return seq / blockSize, 1 << (seq % blockSize) }

// bitsBelow returns how many of a word's bits are set below the given one.
func bitsBelow(word, bit uint64) int { return bits.OnesCount64(word & (bit - 1)) }

// Table finds values by sequence number in O(1). Values lie in pages, one page
// for each block, so that a value needs no allocation of its own. The zero Table
// is empty and ready to use.
//
// A pointer from Get or Append is good until the next Append or Delete.
type Table[V any] struct {
	len    int
	newest *page[V]              // takes the appends; kept even when empty
	older  Map[uint64, *page[V]] // by block; none is empty
	recent *page[V]              // the last one found in older
	sparse *page[V]              // the one page that may be sparse, besides newest
	spare  *page[V]              // empty and full-sized, for the next block
	bounds Timeline[struct{}]    // the pages by (bound, block), except those whose bound is Never
}

type page[V any] struct {
	block  uint64
	stored uint64 // the numbers that have an element in values, in order
	live   uint64 // those of them that are not deleted; the others' elements hold the zero V
	values []V
	bound  Instant // see Stamp
}

func (p *page[V]) value(bit uint64) *V { return &p.values[bitsBelow(p.stored, bit)] }

// Len returns the number of values.
func (t *Table[V]) Len() int { return t.len }

// Get returns the value numbered seq, or nil.
func (t *Table[V]) Get(seq uint64) *V {
	block, bit := split(seq)
	if p := t.page(block); p != nil && p.live&bit != 0 {
		return p.value(bit)
	}
	return nil
}

func (t *Table[V]) page(block uint64) *page[V] {
	if t.newest != nil && t.newest.block == block {
		return t.newest
	}
	if t.recent == nil || t.recent.block != block {
		t.recent = t.older.Get(block)
	}
	return t.recent
}

// All yields the numbers and values, in order. The table must not change meanwhile.
func (t *Table[V]) All() iter.Seq2[uint64, *V] {
	return func(yield func(uint64, *V) bool) {
		blocks := slices.Sorted(maps.Keys(t.older.items))
		if t.newest != nil {
			blocks = append(blocks, t.newest.block)
		}
		for _, block := range blocks {
			p := t.page(block)
			if !(bitmap{block, p.live}).each(0, func(seq uint64) bool { return yield(seq, p.value(1<<(seq%blockSize))) }) {
				return
			}
		}
	}
}

// Append adds a zero value numbered seq, which must exceed every earlier number.
func (t *Table[V]) Append(seq uint64) *V {
	block, bit := split(seq)
	if t.newest == nil || t.newest.block != block {
		t.startPage(block)
	}
	p := t.newest
	p.stored |= bit
	p.live |= bit
	p.values = p.values[:len(p.values)+1]
	t.len++
	return &p.values[len(p.values)-1]
}

func (t *Table[V]) startPage(block uint64) {
	if p := t.newest; p != nil && p.live != 0 {
		t.older.Set(p.block, p)
		t.markSparse(p)
	} else if p != nil {
		t.setBound(p, Never)
		t.spare = p
	}
	p := t.spare
	if p == nil {
		p = &page[V]{values: make([]V, 0, blockSize)}
	}
	*p = page[V]{block: block, values: p.values[:0], bound: Never}
	t.newest, t.spare = p, nil
}

// Delete removes the value numbered seq, which must be present, and zeroes it.
func (t *Table[V]) Delete(seq uint64) {
	block, bit := split(seq)
	p := t.page(block)
	var zero V
	*p.value(bit) = zero
	p.live &^= bit
	t.len--
	if p == t.newest {
		return
	}
	t.markSparse(p)
	if p.live == 0 {
		t.setBound(p, Never)
		t.older.Delete(block)
		t.recent, t.sparse = nil, nil
		if cap(p.values) == blockSize {
			t.spare = p
		}
	}
}

// markSparse notes that p may be sparse. It repacks the page that was noted before, if that
// is half empty, so that a few survivors do not pin whole pages. Because it lags by one
// page, deleting in order never repacks.
func (t *Table[V]) markSparse(p *page[V]) {
	if last := t.sparse; last != p {
		t.sparse = p
		if last != nil && bits.OnesCount64(last.live) <= cap(last.values)/2 {
			t.repack(last)
		}
	}
}

func (t *Table[V]) repack(p *page[V]) {
	survivors := make([]V, 0, bits.OnesCount64(p.live))
	for rest := p.live; rest != 0; rest &= rest - 1 {
		survivors = append(survivors, *p.value(rest & -rest))
	}
	if t.spare == nil && cap(p.values) == blockSize {
		clear(p.values)
		t.spare = &page[V]{values: p.values}
	}
	p.stored, p.values = p.live, survivors
}
