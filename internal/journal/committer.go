package journal

import "sync"

// Committer lets many callers share each commit, with no goroutine or timer of
// its own. Batches are numbered from 1. A caller that finds no commit under way
// makes the next one, which takes whatever gathered during the previous one.
//
// A commit also waits until the callers of the previous one have woken. Most come
// straight back, and would otherwise split into two crowds that take turns.
type Committer struct {
	commitNext func() error

	mu     sync.Mutex // guards the rest
	crowds [2]crowd   // by the parity of the batch: only the two after synced can have callers
	synced uint64     // the last batch that is on disk
	waking int        // its callers that have yet to leave Wait
	busy   bool
	err    error // from the failed commit, after which none is tried
}

// crowd is the callers that wait for one batch.
type crowd struct {
	size int
	wake sync.Cond
}

// NewCommitter returns a Committer that calls commitNext once for each batch.
func NewCommitter(commitNext func() error) *Committer {
	c := &Committer{commitNext: commitNext}
	c.crowds[0].wake.L, c.crowds[1].wake.L = &c.mu, &c.mu
	return c
}

func (c *Committer) crowdOf(batch uint64) *crowd { return &c.crowds[batch%2] }

// Wait returns nil once the given batch is on disk, or the error that stopped it.
// The batch may be no later than the first that commitNext has yet to take.
func (c *Committer) Wait(batch uint64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if batch <= c.synced {
		return nil
	}
	c.crowdOf(batch).size++
	for batch > c.synced {
		switch {
		case c.err != nil:
			return c.err
		case c.busy || c.waking > 0:
			c.crowdOf(batch).wake.Wait()
		default:
			c.leadLocked()
		}
	}
	if c.waking--; c.waking == 0 {
		c.crowdOf(batch + 1).wake.Signal() // one of them is to lead
	}
	return nil
}

func (c *Committer) leadLocked() {
	c.busy = true
	c.mu.Unlock()
	err := c.commitNext()
	c.mu.Lock()
	c.busy = false
	served := c.crowdOf(c.synced + 1)
	served.wake.Broadcast()
	if c.err = err; err != nil {
		c.crowdOf(c.synced + 2).wake.Broadcast()
		return
	}
	c.synced++
	c.waking, served.size = served.size, 0
}
