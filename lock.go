package leaseq

import (
	"context"
	"sync"
)

// enter is lock for the calls that fail if their context is done.
func (q *Queue[T]) enter(ctx context.Context) error {
	if err := checkContext(ctx); err != nil {
		return err
	}
	return q.lock()
}

// lock takes the lock and catches up to the present. On an error it is not held.
func (q *Queue[T]) lock() error {
	reading := q.clock.read() // outside the lock, to keep that short
	q.mu.Lock()
	if err := q.refusal; err != nil {
		q.mu.Unlock()
		return err
	}
	now := max(q.clock.now, reading)
	q.clock.now = now
	if now < min(q.store.nextChange, q.timeouts.Next(), q.clock.nextCheck) {
		q.store.now = now
	} else {
		q.catchUpLocked()
	}
	return nil
}

// unlock serves whoever can now be served, and lets go of the lock. It then waits
// until the changes are on disk, if the queue is durable, and tells OnEvent.
// It returns result, unless the changes could not be stored.
func (q *Queue[T]) unlock(result error) error {
	if q.waiting > 0 || q.store.listened {
		q.settleLocked()
	}
	if q.store.events == nil && q.mirror == nil {
		q.mu.Unlock()
		return result
	}
	news := announcement{q.store.events, q.store.config.OnEvent, q.id, q.clock.origin}
	q.store.events = nil
	batch := q.batchToAwaitLocked()
	q.mu.Unlock()
	if err := q.awaitBatch(batch); err != nil {
		return err
	}
	news.tell()
	return result
}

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
		for range turns { // passes time without touching shared memory
		}
		if m.TryLock() {
			return
		}
	}
	m.Mutex.Lock()
}
