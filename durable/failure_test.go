package durable

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/storage"
)

var errDiskFull = errors.New("no space left")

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
		return errDiskFull
	})
}

func wantStorageError(t *testing.T, call string, err error) {
	t.Helper()
	if !errors.Is(err, leaseq.ErrStorage) || !errors.Is(err, errDiskFull) {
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
	for _, outcome := range []error{nil, errDiskFull} {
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

func TestBboltsOwnFailuresLoseNothingAcknowledged(t *testing.T) {
	for name, sabotage := range map[string]func(*database){
		"the file cannot grow": func(db *database) { db.bolt.MaxSize = 256 << 10 },
		"writes fail":          func(db *database) { check(db.handle.Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			var db *database
			path := newPath(t)
			q := must(open(path, codec.String(), leaseq.Config{}, func(f *file[string]) storage.Engine[string] { db = f.database; return f }))
			acknowledged := []leaseq.ID{must(q.Send(t.Context(), "first")).ID}
			sabotage(db)
			for {
				sent, err := q.Send(t.Context(), strings.Repeat("x", 20_000))
				if err != nil {
					if !errors.Is(err, leaseq.ErrStorage) || !errors.Is(q.Close(), leaseq.ErrStorage) {
						t.Errorf("Send gave %v", err)
					}
					break
				}
				acknowledged = append(acknowledged, sent.ID)
			}
			var found []leaseq.ID
			for m := range everyMessage(mustOpen(t, path, leaseq.Config{})) {
				found = append(found, m.ID)
			}
			if !slices.Equal(found, acknowledged) {
				t.Errorf("found %v, want %v", found, acknowledged)
			}
		})
	}
}

func TestAFileCutShortWhileOpenFailsTheQueueAndNotTheProcess(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a mapped file cannot be truncated")
	}
	for _, size := range []int64{0, 2 * pageSize} {
		path := newPath(t)
		q := mustOpen(t, path, leaseq.Config{})
		check(os.Truncate(path, size))
		if _, err := q.Send(t.Context(), "nowhere to go"); !errors.Is(err, leaseq.ErrStorage) || !errors.Is(q.Close(), leaseq.ErrStorage) {
			t.Errorf("at %d bytes, Send gave %v", size, err)
		}
	}
}
