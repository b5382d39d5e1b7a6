// Package spin provides a mutex for very short critical sections.
package spin

import (
	"math/rand/v2"
	"runtime"
	"sync"
)

// Mutex is a sync.Mutex that spins for some microseconds before it parks the caller.
// A queue's critical section takes less time than moving its data to another core, and
// far less than waking a goroutine. So it pays to let the holder make several calls in a row.
type Mutex struct {
	sync.Mutex

	spins bool
}

// Tune turns spinning on if the program has two to four threads, each with a core of its own.
// Otherwise spinning would take the holder's core away, or keep many cores busy for the sake of one.
// Call it before the mutex is used.
func (m *Mutex) Tune() {
	threads := runtime.GOMAXPROCS(0)
	m.spins = threads > 1 && threads <= min(4, runtime.NumCPU())
}

// The lengths of the spins, in turns of an empty loop: about 2 µs at first, and 15 µs in all.
// They are counted and not timed, because time stands still in a synctest bubble.
const (
	shortestSpin = 1 << 13
	longestSpin  = 1 << 15
)

// yieldOneIn is how many contended locks there are for each time that the caller gives up its core. Goroutines that
// only spin never park, so each would run for its whole time slice of 10 ms while the others waited for a core.
const yieldOneIn = 4

// LockContended takes the lock after TryLock has failed. It reports whether the caller may have been parked.
func (m *Mutex) LockContended() (parked bool) {
	if parked = m.spins && rand.N(yieldOneIn) == 0; parked {
		runtime.Gosched()
	}
	for turns := shortestSpin; m.spins && turns <= longestSpin; turns *= 2 {
		for range turns { // passes time without touching shared memory
		}
		if m.TryLock() {
			return parked
		}
	}
	m.Lock()
	return true
}
