package index

import (
	"iter"
	"math/bits"

	"github.com/tidwall/btree"
)

// Degree is the degree of new B-trees. Only tests change it, to make nodes
// split while a tree is still small.
var Degree = 32

// Set is an ordered set of sequence numbers: a B-tree with one item, a bitmap,
// for each block in use. The first and last blocks, where a queue does nearly
// all its work, are held beside the tree. The zero Set is empty and ready to use.
type Set struct {
	first  bitmap                     // empty only if the set is
	middle *btree.Map[uint64, uint64] // bits by block; nil until needed
	last   bitmap                     // empty only if middle is too
}

type bitmap struct{ block, bits uint64 }

// Empty reports whether the set has no members.
func (s *Set) Empty() bool { return s.first.bits == 0 }

// Min returns the smallest member. The set must not be empty.
func (s *Set) Min() uint64 { return s.first.min() }

func (b bitmap) min() uint64 { return b.block*blockSize + uint64(bits.TrailingZeros64(b.bits)) }

// Add adds seq.
func (s *Set) Add(seq uint64) {
	var b bitmap
	b.block, b.bits = split(seq)
	switch {
	case s.Empty():
		s.first = b
	case b.block == s.first.block:
		s.first.bits |= b.bits
	case b.block < s.first.block:
		s.addAfterFirst(s.first)
		s.first = b
	default:
		s.addAfterFirst(b)
	}
}

func (s *Set) addAfterFirst(b bitmap) {
	if s.last.bits == 0 || b.block == s.last.block {
		s.last = bitmap{b.block, s.last.bits | b.bits}
		return
	}
	if s.middle == nil {
		s.middle = btree.NewMap[uint64, uint64](Degree)
	}
	if b.block > s.last.block {
		s.middle.Load(s.last.block, s.last.bits)
		s.last = b
	} else if others, ok := s.middle.Set(b.block, b.bits); ok {
		s.middle.Set(b.block, b.bits|others)
	}
}

// Remove removes seq, which must be a member.
func (s *Set) Remove(seq uint64) {
	block, bit := split(seq)
	switch block {
	case s.first.block:
		if s.first.bits &^= bit; s.first.bits != 0 {
			return
		}
		if s.hasMiddle() {
			s.first.block, s.first.bits, _ = s.middle.PopMin()
		} else {
			s.first, s.last = s.last, bitmap{}
		}
	case s.last.block:
		if s.last.bits &^= bit; s.last.bits == 0 && s.hasMiddle() {
			s.last.block, s.last.bits, _ = s.middle.PopMax()
		}
	default:
		if members, _ := s.middle.Get(block); members == bit {
			s.middle.Delete(block)
		} else {
			s.middle.Set(block, members&^bit)
		}
	}
}

func (s *Set) hasMiddle() bool { return s.middle != nil && s.middle.Len() > 0 }

// All yields the members in order. The set must not change meanwhile.
func (s *Set) All() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		more := s.first.each(yield)
		if more && s.hasMiddle() {
			s.middle.Scan(func(block, members uint64) bool {
				more = bitmap{block, members}.each(yield)
				return more
			})
		}
		if more {
			s.last.each(yield)
		}
	}
}

func (b bitmap) each(yield func(uint64) bool) bool {
	for ; b.bits != 0; b.bits &= b.bits - 1 {
		if !yield(b.min()) {
			return false
		}
	}
	return true
}

// Snapshot returns, in O(1), a copy that can be read while s changes.
func (s *Set) Snapshot() *Set {
	snapshot := *s
	if s.middle != nil {
		snapshot.middle = s.middle.Copy()
	}
	return &snapshot
}
