package leaseq

import "sync"

// mutex is a sync.Mutex that backs off for some microseconds before it parks.
// A queue's critical section is shorter than moving its data to another core, and
// far shorter than waking a goroutine. Callers that keep away let the holder make
// a run of calls with a warm cache, which doubles throughput under heavy contention.
type mutex struct{ sync.Mutex }

// Turns of an empty loop: roughly 1 µs at first, doubling, and 15 µs in all.
// They cannot be timed, because time stands still in a synctest bubble.
const (
	firstBackoff = 1 << 12
	lastBackoff  = 1 << 15
)

func (m *mutex) Lock() {
	if !m.TryLock() {
		m.lockContended()
	}
}

func (m *mutex) lockContended() {
	for turns := firstBackoff; turns <= lastBackoff; turns *= 2 {
		for range turns { //nolint:revive // it is there to pass time without touching shared memory
		}
		if m.TryLock() {
			return
		}
	}
	m.Mutex.Lock()
}
