package storage

import (
	"errors"
	"math"
	"sync"
)

// State is a queue's contents, as a [Journal] sees them.
type State[T any] interface {
	// Resume, RestoreMessage and RestoreKey rebuild the queue, in that order, from records
	// that have been checked. now is the present queue time, which is not before h.Time.
	Resume(h Header, now int64)
	RestoreMessage(m *Message, body T)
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

	engine         Engine[T]
	state          State[T]
	committer      *committer
	open           CommitID // the commit that new changes join; the queue's lock guards it
	minClockOffset int64    // see resumeTime
	closeOnce      sync.Once
}

// A CommitID numbers a commit, from 1. The zero CommitID stands for no commit.
type CommitID uint64

// NewJournal returns a journal between state and engine. Call Load before anything else.
func NewJournal[T any](engine Engine[T], state State[T]) *Journal[T] {
	j := &Journal[T]{engine: engine, state: state, open: 1, minClockOffset: math.MinInt64}
	j.committer = newCommitter(j.commit)
	return j
}

// Load restores what the engine has stored, and commits once. unixNow is the time on
// the queue's wall clock, in nanoseconds.
func (j *Journal[T]) Load(unixNow int64) error {
	l := &loader[T]{journal: j, unixNow: unixNow, groups: map[string]bool{}}
	if err := j.engine.Load(l); err != nil {
		return err
	}
	if err := l.checkComplete(); err != nil {
		return err
	}
	return j.Wait(j.open)
}

// Encode calls the engine's Encode.
func (j *Journal[T]) Encode(body T) (data []byte, decoded T, err error) { return j.engine.Encode(body) }

// OpenCommit returns the commit that new changes join. The caller holds the queue's lock.
func (j *Journal[T]) OpenCommit() CommitID { return j.open }

// Claim returns the commit that the caller must wait for because of the changes that it
// has made, or 0 if it has made none. The caller holds the queue's lock.
func (j *Journal[T]) Claim() CommitID {
	if !j.dirty {
		return 0
	}
	j.dirty = false
	return j.open
}

// Wait returns once the commit is on disk. If no commit is in progress, the caller
// performs it. The caller must not hold the queue's lock.
func (j *Journal[T]) Wait(id CommitID) error { return j.committer.wait(id) }

// commit takes the changes under the queue's lock, and writes them outside it.
func (j *Journal[T]) commit() error {
	j.state.Lock()
	h := j.state.Header()
	h.ClockOffset = max(h.ClockOffset, j.minClockOffset)
	changes := j.take(h, j.state.Message)
	j.open++
	j.state.Unlock()

	err := j.engine.Commit(changes)
	if err == nil {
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
		last := j.open
		j.state.Unlock()
		err = errors.Join(j.Wait(last), j.engine.Close())
	})
	return err
}
