package durable

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/simdisk"
	"github.com/leaseq/leaseq/storage"
)

var errDiskFailed = errors.New("the disk has failed")

// workload returns steps that each make one commit.
func workload(t *testing.T, q *queue) []func() error {
	ctx := t.Context()
	var ds []leaseq.Delivery[string]
	sending := func(opts ...leaseq.SendOption) func() error {
		return func() error { _, err := q.Send(ctx, "single", opts...); return err }
	}
	return []func() error{
		sending(leaseq.WithDedupKey("k")),
		sending(leaseq.WithDedupKey("k")),
		func() error { _, err := q.SendBatch(ctx, batchOf(6, "batched")); return err },
		func() (err error) { ds, err = q.ReceiveBatch(ctx, 6); return err },
		func() error { return q.Delete(ctx, ds[0].Receipt) },
		func() error { return q.DeleteBatch(ctx, receiptsOf(ds[1:3])) },
		func() error { _, err := q.ChangeVisibility(ctx, ds[3].Receipt, time.Hour); return err },
		func() error { return q.Release(ctx, ds[4].Receipt) },
		func() error { return q.DeadLetter(ctx, ds[5].Receipt, "why") },
		func() error { return q.Redrive(ctx, ds[5].ID) },
		func() error { return q.Reschedule(ctx, ds[5].ID, time.Now().Add(time.Hour)) },
		func() error { return q.Remove(ctx, ds[5].ID) },
		func() error { return q.Purge(ctx) },
		q.Close,
	}
}

// failing opens a queue whose nth commit fails, counting Open's own as 0.
func failing(path string, cfg leaseq.Config, n int, afterEffect bool) (*queue, error) {
	return openHooked(path, cfg, func(_ *storage.ChangeSet, commit func() error) error {
		switch n--; {
		case n >= 0:
			return commit()
		case n < -1:
			panic("a commit followed a failed one")
		case afterEffect:
			check(commit())
		}
		return errDiskFailed
	})
}

func wantStorageError(t *testing.T, call string, err error) {
	t.Helper()
	if !errors.Is(err, leaseq.ErrStorage) || !errors.Is(err, errDiskFailed) {
		t.Errorf("%s gave %v, want the storage error and its cause", call, err)
	}
}

func TestEachCommitFailingInTurnLeavesAllOrNoneOfIt(t *testing.T) {
	for failed := range len(workload(t, nil)) {
		for _, afterEffect := range []bool{false, true} {
			t.Run(fmt.Sprintf("step %d, after its effect %t", failed, afterEffect), func(t *testing.T) {
				t.Parallel()
				synctest.Test(t, func(t *testing.T) {
					path := newPath(t)
					q := must(failing(path, sampleConfig, failed+1, afterEffect))
					steps := workload(t, q)
					for _, step := range steps[:failed] {
						check(step())
					}
					want := describe(q)
					wantStorageError(t, "the step", steps[failed]())
					if afterEffect {
						want = describe(q)
					}
					if _, err := q.Send(t.Context(), "refused"); failed < len(steps)-1 {
						wantStorageError(t, "a later Send", err)
						wantStorageError(t, "Close", q.Close())
					}
					if got := describe(mustOpen(t, path, sampleConfig)); got != want {
						t.Errorf("reopening found\n%swant\n%s", got, want)
					}
				})
			})
		}
	}
}

func TestAFailedFirstCommitLeavesAPathThatOpens(t *testing.T) {
	for _, afterEffect := range []bool{false, true} {
		path := newPath(t)
		_, err := failing(path, leaseq.Config{}, 0, afterEffect)
		wantStorageError(t, "Open", err)
		cycle(t.Context(), mustOpen(t, path, leaseq.Config{}), "works")
	}
}

// inBackground starts calls, one after another, and returns when all have blocked.
func inBackground(calls ...func() error) chan error {
	results := make(chan error, len(calls))
	for _, call := range calls {
		go func() { results <- call() }()
		synctest.Wait()
	}
	return results
}

func TestAFailedCommitWakesEveryBlockedCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		q := must(failing(newPath(t), leaseq.Config{MaxMessages: 1}, 3, false))
		defer q.Close()
		send(ctx, q, "fills it")
		d := must(q.Receive(ctx))
		receive := func() error { _, err := q.Receive(ctx); return err }
		sendMore := func() error { _, err := q.Send(ctx, "more"); return err }
		// The failed commit holds the first send and the first receive. The others never get a turn.
		results := inBackground(receive, receive, sendMore, sendMore, func() error { return q.Drain(ctx) })
		wantStorageError(t, "Delete", q.Delete(ctx, d.Receipt))
		for range cap(results) {
			wantStorageError(t, "a blocked call", <-results)
		}
	})
}

func TestCallsThatDependOnASendWaitUntilItIsSynced(t *testing.T) {
	for _, outcome := range []error{nil, errDiskFailed} {
		synctest.Test(t, func(t *testing.T) {
			ctx, gate := t.Context(), make(chan error)
			q := must(openHooked(newPath(t), leaseq.Config{}, func(b *storage.ChangeSet, commit func() error) error {
				if len(b.Added) > 0 {
					if err := <-gate; err != nil {
						return err
					}
				}
				return commit()
			}))
			defer q.Close()
			sendKeyed := func() error { _, err := q.Send(ctx, "keyed", leaseq.WithDedupKey("k")); return err }
			results := inBackground(func() error { _, err := q.Receive(ctx); return err }, sendKeyed, sendKeyed)
			if s := q.Stats(); len(results) > 0 || s.Totals.Duplicates != 1 || s.Inactive != 1 {
				t.Fatalf("%d calls returned before the sync, with %+v", len(results), s)
			}
			gate <- outcome
			for range cap(results) {
				if err := <-results; !errors.Is(err, outcome) {
					t.Errorf("a call gave %v, want %v", err, outcome)
				}
			}
		})
	}
}

func TestAFileThatIsRemovedReplacedOrCutShortWhileOpenFailsTheQueue(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file cannot be removed")
	}
	for name, sabotage := range map[string]func(path string) error{
		"removed":   os.Remove,
		"replaced":  func(path string) error { return os.Rename(crashCopy(t, path), path) },
		"truncated": func(path string) error { return os.Truncate(path, 0) },
	} {
		path := newPath(t)
		q := mustOpen(t, path, leaseq.Config{})
		send(t.Context(), q, "acknowledged")
		saved := must(os.ReadFile(path))
		check(sabotage(path))
		_, err := q.Send(t.Context(), strings.Repeat("x", 60_000)) // for which the file must grow
		if !errors.Is(err, leaseq.ErrStorage) || !strings.Contains(err.Error(), name) || !errors.Is(q.Close(), leaseq.ErrStorage) {
			t.Errorf("%s: Send gave %v", name, err)
		}
		check(os.WriteFile(path, saved, 0o600))
		if n := mustOpen(t, path, leaseq.Config{}).Stats().Active; n != 1 {
			t.Errorf("%s: the restored file has %d messages", name, n)
		}
	}
}

// Package logfile has many more power cuts. These show that each call waits for exactly one sync.
func TestAPowerCutUndoesNoCallThatHasReturned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random, disk := rand.New(rand.NewPCG(1, 1)), new(simdisk.File)
		q := must(openOn(disk, sampleConfig))
		steps := workload(t, q)
		for i, step := range steps[:len(steps)-1] {
			var during []*simdisk.File
			syncs, before := 0, describe(q)
			disk.Before = func(call string) error {
				if call == "sync" {
					syncs++
					during = append(during, disk.PowerCut(random), disk.PowerCut(random), disk.PowerCut(random))
				}
				return nil
			}
			check(step())
			after := describe(q)
			for j, left := range append(during, disk.PowerCut(random)) {
				reopened := must(openOn(left, sampleConfig))
				if got := describe(reopened); got != after && (got != before || j == len(during)) || syncs != 1 {
					t.Errorf("step %d took %d syncs, and a power cut left\n%s", i, syncs, got)
				}
				check(reopened.Close())
			}
		}
		check(q.Close())
	})
}
