package index

import (
	"iter"
	"math"
	"time"

	"github.com/tidwall/btree"
)

// Instant is a point in a queue's own time: nanoseconds since it was created.
type Instant int64

// Never is later than any time that a clock shows.
const Never Instant = math.MaxInt64

// Add returns t+d, and saturates where that would overflow.
func (t Instant) Add(d time.Duration) Instant {
	sum := t + Instant(d)
	switch {
	case d > 0 && sum < t:
		return Never
	case d < 0 && sum > t:
		return math.MinInt64
	}
	return sum
}

// Mark is a value on a Timeline. Marks are ordered by At and then by TieBreak, and
// no two may share both.
type Mark[V any] struct {
	Value    V
	At       Instant
	TieBreak uint64
}

// Before reports whether m comes before other.
func (m Mark[V]) Before(other Mark[V]) bool {
	return m.At < other.At || m.At == other.At && m.TieBreak < other.TieBreak
}

// Timeline is a B-tree of marks. Its first few are held beside the tree, because most
// timelines are nearly empty, and the tree allocates each time that it stops being empty.
// The zero Timeline is empty and ready to use.
type Timeline[V any] struct {
	front  [frontSize]Mark[V] // front[lo:hi] is sorted, precedes rest, and is empty only if rest is
	lo, hi int
	rest   *btree.BTreeG[Mark[V]] // nil if empty
}

const frontSize = 32

// Len returns the number of marks.
func (t *Timeline[V]) Len() int {
	if t.rest == nil {
		return t.hi - t.lo
	}
	return t.hi - t.lo + t.rest.Len()
}

// Next returns the time of the first mark, or Never.
func (t *Timeline[V]) Next() Instant {
	if t.lo == t.hi {
		return Never
	}
	return t.front[t.lo].At
}

// First returns the first mark. The timeline must not be empty.
func (t *Timeline[V]) First() Mark[V] { return t.front[t.lo] }

func (t *Timeline[V]) pastFront(m Mark[V]) bool {
	return t.rest != nil && t.front[t.hi-1].Before(m)
}

// Add adds m.
func (t *Timeline[V]) Add(m Mark[V]) {
	if t.pastFront(m) {
		t.rest.Load(m)
		return
	}
	if t.hi == frontSize {
		t.makeRoom()
		t.Add(m)
		return
	}
	i := t.hi
	for ; i > t.lo && m.Before(t.front[i-1]); i-- {
		t.front[i] = t.front[i-1]
	}
	t.front[i] = m
	t.hi++
}

// makeRoom frees the end of front, by sliding its marks down or moving the last into the tree.
func (t *Timeline[V]) makeRoom() {
	if t.lo > 0 {
		t.lo, t.hi = 0, copy(t.front[:], t.front[t.lo:t.hi])
	} else {
		if t.rest == nil {
			t.rest = btree.NewBTreeGOptions(Mark[V].Before, btree.Options{Degree: Degree, NoLocks: true})
		}
		t.hi--
		t.rest.Set(t.front[t.hi])
	}
	clear(t.front[t.hi:])
}

// Remove removes the mark with the given time and tie-break key, which must be present.
func (t *Timeline[V]) Remove(at Instant, tieBreak uint64) {
	if m := (Mark[V]{At: at, TieBreak: tieBreak}); t.pastFront(m) {
		t.rest.Delete(m)
	} else {
		i := t.lo
		for t.front[i].TieBreak != tieBreak || t.front[i].At != at {
			i++
		}
		for ; i > t.lo; i-- {
			t.front[i] = t.front[i-1]
		}
		t.front[t.lo] = Mark[V]{}
		if t.lo++; t.lo == t.hi {
			t.refill()
		}
	}
	if t.rest != nil && t.rest.Len() == 0 {
		t.rest = nil
	}
}

func (t *Timeline[V]) refill() {
	t.lo, t.hi = 0, 0
	for ; t.rest != nil && t.rest.Len() > 0 && t.hi < frontSize/2; t.hi++ {
		t.front[t.hi], _ = t.rest.PopMin()
	}
}

// All yields the marks in order. The timeline must not change meanwhile.
func (t *Timeline[V]) All() iter.Seq[Mark[V]] {
	return func(yield func(Mark[V]) bool) {
		for _, m := range t.front[t.lo:t.hi] {
			if !yield(m) {
				return
			}
		}
		if t.rest != nil {
			t.rest.Scan(yield)
		}
	}
}

// Seek returns the first mark that is not before from, if there is one.
func (t *Timeline[V]) Seek(from Mark[V]) (found Mark[V], ok bool) {
	if t.pastFront(from) {
		t.rest.Ascend(from, func(m Mark[V]) bool {
			found, ok = m, true
			return false
		})
		return found, ok
	}
	for _, m := range t.front[t.lo:t.hi] {
		if !m.Before(from) {
			return m, true
		}
	}
	return found, false
}

// Snapshot returns, in O(1), a copy that can be read while t changes.
func (t *Timeline[V]) Snapshot() *Timeline[V] {
	snapshot := *t
	if t.rest != nil {
		snapshot.rest = t.rest.Copy()
	}
	return &snapshot
}
