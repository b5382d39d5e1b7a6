package index

import (
	"iter"
	"math/bits"
)

// Set is an ordered set of sequence numbers: a B-tree of bitmaps, one for each block
// in use. The first and last blocks, where a queue does nearly all its work, are held
// beside the tree. The zero Set is empty and ready to use.
type Set struct {
	first  bitmap // empty only if the set is
	middle bitmapTree
	last   bitmap // empty only if middle is too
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
	if b.block > s.last.block {
		b, s.last = s.last, b
	}
	s.middle.add(b)
}

// Remove removes seq, which must be a member.
func (s *Set) Remove(seq uint64) {
	block, bit := split(seq)
	switch block {
	case s.first.block:
		if s.first.bits &^= bit; s.first.bits != 0 {
			return
		}
		if !s.middle.empty() {
			s.first = s.middle.popFirst()
		} else {
			s.first, s.last = s.last, bitmap{}
		}
	case s.last.block:
		if s.last.bits &^= bit; s.last.bits == 0 && !s.middle.empty() {
			s.last = s.middle.popLast()
		}
	default:
		s.middle.take(block, bit)
	}
}

// From yields, in order, the members that are not below from. The set must not change meanwhile.
func (s *Set) From(from uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		_ = s.first.each(from, yield) && s.middle.each(from, yield) && s.last.each(from, yield)
	}
}

func (b bitmap) each(from uint64, yield func(uint64) bool) bool {
	for ; b.bits != 0; b.bits &= b.bits - 1 {
		if seq := b.min(); seq >= from && !yield(seq) {
			return false
		}
	}
	return true
}

// Snapshot returns, in O(1), a copy that can be read while s changes.
func (s *Set) Snapshot() *Set {
	return &Set{s.first, s.middle.snapshot(), s.last}
}
