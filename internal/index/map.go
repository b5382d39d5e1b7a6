package index

import "maps"

// Map is a Go map that shrinks. The zero Map is empty and ready to use.
type Map[K comparable, V any] struct {
	items map[K]V
	peak  int // the most items held since the map was last built
}

// A Map that never held more than this is not worth rebuilding.
const smallMap = 256

// Len returns the number of items.
func (m *Map[K, V]) Len() int { return len(m.items) }

// Get returns the value for k, or the zero V.
func (m *Map[K, V]) Get(k K) V { return m.items[k] }

// Set stores v under k.
func (m *Map[K, V]) Set(k K, v V) {
	if m.items == nil {
		m.items = map[K]V{}
	}
	m.items[k] = v
	m.peak = max(m.peak, len(m.items))
}

// Delete removes k.
func (m *Map[K, V]) Delete(k K) {
	delete(m.items, k)
	if m.peak > smallMap && len(m.items) < m.peak/16 {
		m.Resize(0)
	}
}

// Trim gives back the room that the map does not use, if that is most of it.
func (m *Map[K, V]) Trim() {
	if m.peak > smallMap && len(m.items) < m.peak/2 {
		m.Resize(0)
	}
}

// Resize rebuilds the map with room for n items, or for those that it has if they are more.
func (m *Map[K, V]) Resize(n int) {
	m.peak = max(n, len(m.items))
	resized := make(map[K]V, m.peak) // maps.Clone would keep the capacity
	maps.Copy(resized, m.items)
	m.items = resized
}
