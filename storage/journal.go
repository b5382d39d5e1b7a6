package storage

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
)

// State is a queue's contents, as a [Journal] sees them.
type State interface {
	// Resume, RestoreMessage and RestoreKey rebuild the queue, in that order, from records
	// that have been checked. now is the present queue time, which is not before h.Time.
	Resume(h Header, now int64)
	RestoreMessage(m *Message)
	RestoreKey(k Key)

	// The journal holds the queue's lock while it calls the remaining methods.
	sync.Locker
	// Header returns the header as of this moment.
	Header() Header
	// Message returns a message as it is now, or false if it is gone.
	Message(seq uint64) (Message, bool)
	// Fail makes the queue refuse all further calls, because a commit has failed.
	// It returns the error for the callers who were waiting for that commit.
	Fail(cause error) error
}

// Journal copies a queue's changes to an [Engine]. A queue makes its own, so neither
// the users of a queue nor the authors of an engine need this type.
type Journal[T any] struct {
	ChangeLog

	engine         Engine
	codec          Codec[T]
	state          State
	committer      *committer
	open           CommitID // the commit that new changes join; the queue's lock guards it
	minClockOffset int64    // see resumeTime
	idle           bool     // see Load; the queue's lock guards it
	closeOnce      sync.Once

	committedSeqs atomic.Uint64             // the engine has every message below this seq that is not gone
	writing       atomic.Pointer[newBodies] // those of the commit that is in progress, or that failed
	refused       atomic.Pointer[[]Size]    // the latest send that found no room
	recent        atomic.Pointer[newBodies] // see maxRecentSize
}

// A CommitID numbers a commit, from 1. The zero CommitID stands for no commit.
type CommitID uint64

// NewJournal returns a journal between state and engine. Call Load before anything else.
func NewJournal[T any](engine Engine, codec Codec[T], state State) *Journal[T] {
	j := &Journal[T]{engine: engine, codec: codec, state: state, open: 1, minClockOffset: math.MinInt64}
	j.committer = newCommitter(j.commit)
	return j
}

// Load restores what the engine has stored, and commits once. unixNow is the time on
// the queue's wall clock, in nanoseconds.
//
// With mayBeLooking, a journal that finds a stored queue stays idle instead. It then commits
// nothing, not even what time has changed, until a caller changes the queue.
func (j *Journal[T]) Load(unixNow int64, mayBeLooking bool) error {
	l := &loader[T]{journal: j, unixNow: unixNow}
	if err := j.engine.Load(l); err != nil {
		return err
	}
	if err := l.Done(); err != nil {
		return err
	}
	if j.idle = mayBeLooking && l.header.QueueID != 0; j.idle {
		j.CaughtUp()
		return nil
	}
	return j.Wait(j.open)
}

// Engine returns the journal's engine.
func (j *Journal[T]) Engine() Engine { return j.engine }

// Reserve is [Engine.Reserve], and remembers a refusal for IsFull.
func (j *Journal[T]) Reserve(sizes []Size) (release func(), err error) {
	if release, err = j.engine.Reserve(sizes); err != nil {
		refused := slices.Clone(sizes)
		j.refused.Store(&refused)
	}
	return release, err
}

// IsFull reports whether the engine has refused a send, and still would. It asks
// again, since senders may stay away for as long as the queue is said to be full.
func (j *Journal[T]) IsFull() bool {
	refused := j.refused.Load()
	if refused == nil {
		return false
	}
	release, err := j.engine.Reserve(*refused)
	if err == nil {
		release()
		j.refused.CompareAndSwap(refused, nil)
	}
	return err != nil
}

// CaughtUp says that time has made the changes so far, and not the caller, who holds the queue's lock.
func (j *Journal[T]) CaughtUp() { j.dirty = j.dirty && !j.idle }

// OpenCommit returns the commit that new changes join, for a caller who will wait for it. That caller holds the queue's lock.
func (j *Journal[T]) OpenCommit() CommitID {
	j.idle = false
	return j.open
}

// Claim returns the commit that the caller must wait for because of the changes that it
// has made, or 0 if it has made none. The caller holds the queue's lock.
func (j *Journal[T]) Claim() CommitID {
	if !j.dirty {
		return 0
	}
	j.dirty = false
	return j.OpenCommit()
}

// Wait returns once the commit is on disk. If no commit is in progress, the caller
// performs it. The caller must not hold the queue's lock.
func (j *Journal[T]) Wait(id CommitID) error { return j.committer.wait(id) }

// commit takes the changes under the queue's lock, and writes them outside it.
func (j *Journal[T]) commit() error {
	j.state.Lock()
	h := j.state.Header()
	h.ClockOffset = max(h.ClockOffset, j.minClockOffset)
	bodies := j.bodies
	j.writing.Store(&bodies)
	changes := j.take(h, j.state.Message)
	j.open++
	j.state.Unlock()

	err := j.engine.Commit(changes)
	if err == nil {
		if bodies.size > 0 && bodies.size <= maxRecentSize {
			j.recent.Store(&bodies)
		}
		j.committedSeqs.Store(h.NextSeq)
		j.writing.Store(nil)
		return nil
	}
	// Memory is now ahead of the disk, so nothing more may be built on it.
	j.state.Lock()
	defer j.state.Unlock()
	return j.state.Fail(err)
}

// Close commits what is left and closes the engine. The queue must be refusing calls
// by now. Only the first Close does anything.
func (j *Journal[T]) Close() (err error) {
	j.closeOnce.Do(func() {
		j.state.Lock()
		last, idle := j.open, j.idle
		j.state.Unlock()
		if !idle {
			err = j.Wait(last)
		}
		if closeErr := j.engine.Close(); err == nil && closeErr != nil {
			j.state.Lock()
			defer j.state.Unlock()
			err = j.state.Fail(closeErr)
		}
	})
	return err
}
