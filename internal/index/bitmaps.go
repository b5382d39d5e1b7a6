package index

import (
	"math"
	"math/bits"
	"slices"

	"github.com/tidwall/btree"
)

// bitmapTree is a B-tree of bitmaps, none of them empty. One item holds those of
// 64 neighbouring blocks, which keeps the tree small enough to stay in the cache
// when numbers come in random order.
type bitmapTree struct {
	tree *btree.Map[uint64, *chunk] // nil until needed
}

type chunk struct {
	blocks  uint64   // which of its blocks have a bitmap
	bitmaps []uint64 // theirs, in order
}

// Copy is called by the tree before it changes a chunk that a snapshot shares.
func (c *chunk) Copy() *chunk { return &chunk{c.blocks, slices.Clone(c.bitmaps)} }

func (t *bitmapTree) empty() bool { return t.tree == nil || t.tree.Len() == 0 }

func (t *bitmapTree) add(b bitmap) {
	if t.tree == nil {
		t.tree = btree.NewMap[uint64, *chunk](Degree)
	}
	key, bit := split(b.block)
	c, ok := t.tree.GetMut(key)
	if !ok {
		c = &chunk{}
		t.tree.Set(key, c)
	}
	if i := bitsBelow(c.blocks, bit); c.blocks&bit != 0 {
		c.bitmaps[i] |= b.bits
	} else {
		c.blocks, c.bitmaps = c.blocks|bit, slices.Insert(c.bitmaps, i, b.bits)
	}
}

// take removes and returns the members of a block that are in mask. There must be some.
func (t *bitmapTree) take(block, mask uint64) bitmap {
	key, bit := split(block)
	c, _ := t.tree.GetMut(key)
	i := bitsBelow(c.blocks, bit)
	taken := bitmap{block, c.bitmaps[i] & mask}
	if c.bitmaps[i] &^= mask; c.bitmaps[i] == 0 {
		c.blocks, c.bitmaps = c.blocks&^bit, slices.Delete(c.bitmaps, i, i+1)
	}
	if c.blocks == 0 {
		t.tree.Delete(key)
	}
	return taken
}

func (t *bitmapTree) popFirst() bitmap {
	key, c, _ := t.tree.Min()
	return t.take(bitmap{key, c.blocks}.min(), math.MaxUint64)
}

func (t *bitmapTree) popLast() bitmap {
	key, c, _ := t.tree.Max()
	return t.take(key*blockSize+uint64(bits.Len64(c.blocks)-1), math.MaxUint64)
}

func (t *bitmapTree) each(from uint64, yield func(uint64) bool) bool {
	more := true
	if t.tree != nil {
		t.tree.Ascend(from/blockSize/blockSize, func(key uint64, c *chunk) bool {
			more = bitmap{key, c.blocks}.each(from/blockSize, func(block uint64) bool {
				_, bit := split(block)
				return bitmap{block, c.bitmaps[bitsBelow(c.blocks, bit)]}.each(from, yield)
			})
			return more
		})
	}
	return more
}

func (t *bitmapTree) snapshot() bitmapTree {
	if t.empty() {
		return bitmapTree{}
	}
	return bitmapTree{t.tree.Copy()}
}
