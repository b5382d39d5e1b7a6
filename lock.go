package leaseq

import (
	"context"
	"runtime"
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
	if !q.mu.TryLock() && q.mu.lockContended() {
		reading = q.clock.read()
	}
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
	if q.waiting == 0 && !q.store.listened && q.store.events.empty() {
		q.mu.Unlock()
		return result
	}
	q.settleLocked()
	news := announcement{q.store.events, q.store.config.OnEvent, q.id, q.clock.origin}
	q.store.events, q.unlockDue = eventList{}, false
	batch := q.batchToAwaitLocked()
	q.mu.Unlock()
	if err := q.awaitBatch(batch); err != nil {
		return err
	}
	news.tell()
	return result
}

// unlockQuietly is unlock for the calls that only look, whose callers expect neither
// to wait for a disk nor to run OnEvent: a metrics exporter may hold a lock that it takes.
// It leaves both to the next unlock, and makes sure that there is one.
func (q *Queue[T]) unlockQuietly() {
	q.settleLocked()
	if !q.unlockDue && (!q.store.events.empty() || q.mirror != nil && q.store.changes.dirty) {
		q.unlockDue = true
		go q.timerFired()
	}
	q.mu.Unlock()
}

// mutex is a sync.Mutex that backs off for some microseconds before it parks.
// A queue's critical section is shorter than moving its data to another core, and
// far shorter than waking a goroutine, so the holder gains from a run of calls alone.
type mutex struct {
	sync.Mutex
	backsOff bool
}

// backoffPays reports whether a few threads have a core each. Otherwise backing off
// takes the holder's core from it, or burns many for the sake of one.
func backoffPays() bool {
	threads := runtime.GOMAXPROCS(0)
	return threads > 1 && threads <= min(4, runtime.NumCPU())
}

// Turns of an empty loop: roughly 2 µs at first, doubling, and 15 µs in all.
// They cannot be timed, because time stands still in a synctest bubble.
const (
	firstBackoff = 1 << 13
	lastBackoff  = 1 << 15
)

// lockContended takes the lock, and reports whether it may have had to park.
func (m *mutex) lockContended() (parked bool) {
	for turns := firstBackoff; m.backsOff && turns <= lastBackoff; turns *= 2 {
		for range turns { // passes time without touching shared memory
		}
		if m.TryLock() {
			return false
		}
	}
	m.Lock()
	return true
}
