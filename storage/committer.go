package storage

import "sync"

// committer implements group commit, with no goroutine or timer of its own. A caller
// that finds no commit in progress performs the next one, which takes all the changes
// that were made during the previous one.
//
// A commit does not begin until the callers of the previous one have woken. Most of
// them come straight back, and otherwise each fsync would serve only half of the callers.
type committer struct {
	commit func() error

	mu      sync.Mutex       // guards the rest
	waiters [2]commitWaiters // by the parity of the ID: only the two commits after synced can have any
	synced  CommitID         // the last commit that is on disk
	waking  int              // how many of its callers have yet to return from wait
	busy    bool             // a commit is in progress
	err     error            // from the failed commit, after which no other is tried
}

// commitWaiters is the callers that wait for one commit.
type commitWaiters struct {
	count int
	wake  sync.Cond
}

func newCommitter(commit func() error) *committer {
	c := &committer{commit: commit}
	c.waiters[0].wake.L, c.waiters[1].wake.L = &c.mu, &c.mu
	return c
}

func (c *committer) waitersOf(id CommitID) *commitWaiters { return &c.waiters[id%2] }

// wait returns nil once the commit is on disk, or the error that stopped it.
// id must be no later than the first commit that has yet to take its changes.
func (c *committer) wait(id CommitID) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if id <= c.synced {
		return nil
	}
	c.waitersOf(id).count++
	for id > c.synced {
		switch {
		case c.err != nil:
			return c.err
		case c.busy || c.waking > 0:
			c.waitersOf(id).wake.Wait()
		default:
			c.commitLocked()
		}
	}
	if c.waking--; c.waking == 0 {
		c.waitersOf(id + 1).wake.Signal() // one of them performs the next commit
	}
	return nil
}

// commitLocked releases the lock while it commits.
func (c *committer) commitLocked() {
	c.busy = true
	c.mu.Unlock()
	err := c.commit()
	c.mu.Lock()
	c.busy = false
	served := c.waitersOf(c.synced + 1)
	served.wake.Broadcast()
	if c.err = err; err != nil {
		c.waitersOf(c.synced + 2).wake.Broadcast()
		return
	}
	c.synced++
	c.waking, served.count = served.count, 0
}
