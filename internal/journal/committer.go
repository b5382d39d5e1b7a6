package journal

import (
	"runtime"
	"sync"
)

// Committer lets many callers share each commit, with no goroutine or timer of
// its own. Batches are numbered from 1. A caller that finds no commit under way
// makes the next one, which takes whatever gathered during the previous one.
type Committer struct {
	commitNext func() error

	mu       sync.Mutex // guards the rest
	finished sync.Cond
	synced   uint64 // the last batch that is on disk
	busy     bool
	waiting  int
	crowded  bool  // the last commit ended with several callers waiting
	err      error // from the failed commit, after which none is tried
}

// NewCommitter returns a Committer that calls commitNext once for each batch.
func NewCommitter(commitNext func() error) *Committer {
	c := &Committer{commitNext: commitNext}
	c.finished.L = &c.mu
	return c
}

// Wait returns nil once the given batch is on disk, or the error that stopped it.
func (c *Committer) Wait(batch uint64) error {
	c.mu.Lock()
	c.waiting++
	for c.synced < batch && c.err == nil {
		if c.busy {
			c.finished.Wait()
		} else {
			c.leadLocked()
		}
	}
	c.waiting--
	err := c.err
	if c.synced >= batch {
		err = nil
	}
	c.mu.Unlock()
	return err
}

func (c *Committer) leadLocked() {
	c.busy = true
	crowded := c.crowded
	c.mu.Unlock()
	if crowded {
		runtime.Gosched() // let the callers that the last commit released join this one
	}
	err := c.commitNext()
	c.mu.Lock()
	if c.err = err; err == nil {
		c.synced++
	}
	c.busy, c.crowded = false, c.waiting > 1
	c.finished.Broadcast()
}
