package storage

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

// gated is a committer each of whose commits lasts until it is given a result.
type gated struct {
	*committer
	results chan error
	begun   atomic.Int32
}

func newGated() *gated {
	g := &gated{results: make(chan error)}
	g.committer = newCommitter(func() error {
		g.begun.Add(1)
		return <-g.results
	})
	return g
}

// join starts n callers that wait for a commit.
func (g *gated) join(id CommitID, n int) chan error {
	returned := make(chan error, n)
	for range n {
		go func() { returned <- g.wait(id) }()
	}
	synctest.Wait()
	return returned
}

func (g *gated) finish(err error) {
	g.results <- err
	synctest.Wait()
}

func expect(t *testing.T, returned chan error, n int, want error) {
	t.Helper()
	if len(returned) != n {
		t.Fatalf("%d callers have returned, want %d", len(returned), n)
	}
	for range n {
		if err := <-returned; !errors.Is(err, want) {
			t.Fatalf("a caller got %v, want %v", err, want)
		}
	}
}

func TestCallersThatGatherDuringACommitShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGated()
		first, second := g.join(1, 3), g.join(2, 50)
		expect(t, first, 0, nil)
		g.finish(nil)
		expect(t, first, 3, nil)
		expect(t, second, 0, nil)
		g.finish(nil)
		expect(t, second, 50, nil)
		expect(t, g.join(1, 1), 1, nil)
		if n := g.begun.Load(); n != 2 {
			t.Errorf("%d commits, want 2", n)
		}
	})
}

func TestAFailedCommitFailsItsCallersAndAllLaterOnesButNoEarlierOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, full := newGated(), errors.New("disk full")
		g.join(1, 1)
		g.finish(nil)
		second, third := g.join(2, 3), g.join(3, 3)
		g.finish(full)
		expect(t, second, 3, full)
		expect(t, third, 3, full)
		expect(t, g.join(3, 1), 1, full)
		expect(t, g.join(1, 1), 1, nil)
		if n := g.begun.Load(); n != 2 {
			t.Errorf("%d commits, want 2", n)
		}
	})
}

func TestNoCallerReturnsEarlyOrIsForgottenUnderLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var open, synced atomic.Uint64
		open.Store(1)
		c := newCommitter(func() error {
			synced.Store(open.Add(1) - 1)
			return nil
		})
		var wg sync.WaitGroup
		for range 16 {
			wg.Go(func() {
				for range 5000 {
					id := open.Load()
					if err := c.wait(CommitID(id)); err != nil || synced.Load() < id {
						t.Errorf("wait(%d) gave %v with %d synced", id, err, synced.Load())
						return
					}
				}
			})
		}
		wg.Wait()
	})
}
