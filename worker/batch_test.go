package worker_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/durable"
	"github.com/leaseq/leaseq/worker"
)

func succeedAll(context.Context, []message) error { return nil }

func failAllWith(err error) worker.BatchHandler[string] {
	return func(context.Context, []message) error { return err }
}

// asOne runs a handler once for a whole batch.
func asOne(handle handler) worker.BatchHandler[string] {
	return func(ctx context.Context, ms []message) error { return handle(ctx, ms[0]) }
}

func TestABatchHasUpToSizeMessagesWhateverTheQueuesLimit(t *testing.T) {
	inBubble(t, leaseq.Config{Limits: leaseq.Limits{BatchSize: 2}}, func(r *rig) {
		r.sendEach("abcdefghijkl")
		r.runBatch(r.q, worker.BatchConfig{Size: 5}, succeedAll)
		r.wantRuns("abcde@0s", "fghij@0s", "kl@0s")
		r.want(counts{deleted: 12})
	})
}

func TestAHandlerMayKeepItsSliceUnlessThatIsReused(t *testing.T) {
	for reuse, want := range map[bool]string{false: "a", true: "c"} {
		inBubble(t, leaseq.Config{}, func(r *rig) {
			var kept [][]message
			r.sendEach("abcd")
			r.runBatch(r.q, worker.BatchConfig{Size: 2, ReuseSlice: reuse}, func(_ context.Context, ms []message) error {
				kept = append(kept, ms)
				return nil
			})
			if r.wantRuns("ab@0s", "cd@0s"); kept[0][0].Body != want {
				r.Fatalf("with ReuseSlice %t, the first slice now begins with %q", reuse, kept[0][0].Body)
			}
		})
	}
}

func TestATrickleFillsOneBatchUntilWaitHasPassedSinceTheFirst(t *testing.T) {
	onBothClocks(t, leaseq.Config{}, func(r *rig) {
		r.sendEach("0123")
		r.runBatch(r.q, worker.BatchConfig{Config: worker.Config{Concurrency: 8}, Size: 4, Wait: 5 * time.Second}, succeedAll)
		r.advance(time.Minute)
		for _, letter := range []string{"a", "b", "c"} {
			r.send(letter)
			r.advance(time.Second)
		}
		r.advance(2 * time.Second)
		r.sendEach("defg")
		r.wantRuns("0123@0s", "abc@1m5s", "defg@1m5s")
	})
}

func TestABatchKeepsItsLeasesWhileItFillsAndWhileItRuns(t *testing.T) {
	inBubble(t, leaseq.Config{VisibilityTimeout: time.Second, MaxDequeueCount: 1}, func(r *rig) {
		r.runBatch(r.q, worker.BatchConfig{Wait: time.Minute}, asOne(r.work(time.Minute)))
		r.send("a")
		r.advance(30 * time.Second)
		r.sendEach("bc")
		r.advance(90 * time.Second)
		r.wantRuns("abc@1m0s")
		r.want(counts{deleted: 3})
	})
}

func TestWhatABatchHandlersResultDoes(t *testing.T) {
	onlyB := &leaseq.BatchError{Errs: []error{nil, errBoom, nil}}
	for name, c := range map[string]struct {
		handle worker.BatchHandler[string]
		want   counts
		logged string
	}{
		"an error":             {failAllWith(errBoom), counts{delayed: 3}, "boom"},
		"Permanent":            {failAllWith(worker.Permanent(errBoom)), counts{dead: 3}, "boom"},
		"a panic":              {func(context.Context, []message) error { panic("oops") }, counts{delayed: 3}, "stack="},
		"Goexit":               {func(context.Context, []message) error { runtime.Goexit(); return nil }, counts{delayed: 3}, "Goexit"},
		"a BatchError":         {failAllWith(onlyB), counts{delayed: 1, deleted: 2}, "boom"},
		"a wrapped BatchError": {failAllWith(fmt.Errorf("insert: %w", onlyB)), counts{delayed: 1, deleted: 2}, "boom"},
		"a permanent one":      {failAllWith(worker.Permanent(onlyB)), counts{dead: 1, deleted: 2}, "boom"},
		"one with no failure":  {failAllWith(&leaseq.BatchError{Errs: make([]error, 3)}), counts{deleted: 3}, ""},
		"mixed entries": {
			failAllWith(&leaseq.BatchError{Errs: []error{worker.Permanent(errBoom), worker.Snooze(time.Hour), nil}}),
			counts{dead: 1, delayed: 1, deleted: 1}, "boom",
		},
		"one joined with another error": {failAllWith(errors.Join(onlyB, errors.New("commit"))), counts{delayed: 3}, "commit"},
		"one of another length":         {failAllWith(&leaseq.BatchError{Errs: []error{errBoom}}), counts{delayed: 3}, "1 entries for 3 messages"},
		"a nil one":                     {failAllWith((*leaseq.BatchError)(nil)), counts{delayed: 3}, "panic"},
		"an entry that panics": {
			failAllWith(&leaseq.BatchError{Errs: []error{nil, (*leaseq.DecodeError)(nil), nil}}), counts{delayed: 3}, "panic",
		},
		"one after a reordering": {
			func(_ context.Context, ms []message) error { slices.Reverse(ms); return onlyB }, counts{delayed: 3}, "reordered",
		},
		"nil after clearing the slice": {func(_ context.Context, ms []message) error { clear(ms); return nil }, counts{deleted: 3}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, leaseq.Config{}, func(r *rig) {
				r.sendEach("abc")
				r.runBatch(r.q, worker.BatchConfig{}, c.handle)
				r.want(c.want)
				r.wantLogged(c.logged)
				if c.want == (counts{delayed: 1, deleted: 2}) && r.only(leaseq.Delayed).Body != "b" {
					r.Fatal("the wrong message failed")
				}
				if n := strings.Count(r.logged(), "stack="); n > 1 {
					r.Fatalf("the stack was logged %d times", n)
				}
			})
		})
	}
}

func TestABatchThatTimesOutCanStillNameItsFailures(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.sendEach("ab")
		r.runBatch(r.q, worker.BatchConfig{Config: worker.Config{Timeout: time.Second}}, func(ctx context.Context, _ []message) error {
			<-ctx.Done()
			return &leaseq.BatchError{Errs: []error{nil, ctx.Err()}}
		})
		r.advance(time.Second)
		r.want(counts{delayed: 1, deleted: 1})
	})
}

func TestTheLimiterCountsBatches(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.sendEach("abcde")
		r.runBatch(r.q, worker.BatchConfig{Config: worker.Config{Concurrency: 4, Limiter: onePer(time.Second)}, Size: 2}, succeedAll)
		r.advance(time.Minute)
		r.wantRuns("ab@0s", "cd@1s", "e@2s")
	})
}

func TestAStopHandsBackABatchAtNoCost(t *testing.T) {
	untilCancelled := func(ctx context.Context, _ []message) error { <-ctx.Done(); return ctx.Err() }
	stuck := func(context.Context, []message) error { time.Sleep(time.Hour); return nil }
	for name, c := range map[string]struct {
		wait      time.Duration
		handle    worker.BatchHandler[string]
		abandoned int
	}{"filling": {time.Hour, succeedAll, 0}, "running": {0, untilCancelled, 0}, "stuck": {0, stuck, 3}} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, leaseq.Config{}, func(r *rig) {
				r.sendEach("abc")
				r.runBatch(r.q, worker.BatchConfig{Wait: c.wait}, c.handle)
				r.stop()
				abandoned := &worker.AbandonedError{}
				if err := <-r.done; err != nil && !errors.As(err, &abandoned) || len(abandoned.IDs) != c.abandoned {
					r.Fatalf("RunBatch returned %v, want %d abandoned", err, c.abandoned)
				}
				r.advance(time.Hour)
				r.want(counts{active: 3})
				if released := r.q.Stats().Totals.Released; released != 3 {
					r.Fatalf("%d were released, want 3", released)
				}
			})
		})
	}
}

func TestCancellingOneMessageCostsTheRestOfItsBatchNoAttempt(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 1}, func(r *rig) {
		ids := r.sendEach("abc")
		r.runBatch(r.q, worker.BatchConfig{}, asOne(r.work(time.Minute)))
		if err := r.q.Cancel(r.Context(), ids[1]); err != nil {
			r.Fatal(err)
		}
		r.advance(time.Hour)
		r.wantRuns("abc@0s", "ac@10s")
		r.want(counts{deleted: 2})
	})
}

func TestASuspectIsABatchByItself(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 2}, func(r *rig) {
		r.sendEach("ab")
		if _, err := r.q.ReceiveBatch(r.Context(), 2, leaseq.WithVisibility(time.Second)); err != nil {
			r.Fatal(err)
		}
		r.sendEach("cd")
		r.advance(time.Second)
		r.runBatch(r.q, worker.BatchConfig{}, succeedAll)
		r.wantRuns("a@1s", "b@1s", "cd@1s")
	})
}

// flakyBatches fails the first DeleteBatch.
type flakyBatches struct {
	leaseq.Interface[string]
	onDelete hook
}

func (q flakyBatches) DeleteBatch(ctx context.Context, rs []leaseq.Receipt) error {
	return q.onDelete.around(ctx, func() error { return q.Interface.DeleteBatch(ctx, rs) })
}

func TestABatchIsDeletedThroughATransientError(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.sendEach(strings.Repeat("x", 40))
		r.runBatch(flakyBatches{r.q, firstCalls(1, refuse(errBoom))}, worker.BatchConfig{Size: 40}, succeedAll)
		r.want(counts{deleted: 40})
	})
}

// pickyCodec cannot decode capital letters.
type pickyCodec struct{ codec.Codec[string] }

func (pickyCodec) Decode(data []byte) (string, error) {
	if text := string(data); text == strings.ToLower(text) {
		return text, nil
	}
	return "", errBoom
}

func TestBodiesThatCannotBeDecodedFailAndTheRestGoOn(t *testing.T) {
	for name, run := range map[string]func(*rig){
		"Run":      func(r *rig) { r.run(r.q, worker.Config{}, succeed) },
		"RunBatch": func(r *rig) { r.runBatch(r.q, worker.BatchConfig{}, succeedAll) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, leaseq.Config{}, func(r *rig) {
				path := filepath.Join(r.TempDir(), "q")
				reopen := func(c codec.Codec[string]) {
					err := r.q.Close()
					if err == nil {
						r.q, err = durable.Open(path, c, leaseq.Config{})
					}
					if err != nil {
						r.Fatal(err)
					}
				}
				reopen(codec.String())
				r.sendEach("aBcDEf")
				reopen(pickyCodec{codec.String()})
				defer r.q.Close()
				run(r)
				r.want(counts{delayed: 3, deleted: 3})
				r.wantCleanStop()
			})
		})
	}
}

func TestABadBatchConfigIsRefused(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		for _, cfg := range []worker.BatchConfig{{Size: -1}, {Wait: -1}, {Config: worker.Config{Concurrency: -1}}} {
			if err := worker.RunBatch(r.Context(), r.q, succeedAll, cfg); !errors.Is(err, leaseq.ErrInvalidArgument) {
				r.Errorf("RunBatch with %+v returned %v", cfg, err)
			}
		}
	})
}

// distant is a queue whose receives take a round trip.
type distant struct{ leaseq.Interface[string] }

func (q distant) ReceiveBatch(ctx context.Context, n int, opts ...leaseq.ReceiveOption) ([]leaseq.Delivery[string], error) {
	time.Sleep(20 * time.Millisecond)
	return q.Interface.ReceiveBatch(ctx, n, opts...)
}

func TestATrickleDoesNotHoldABatchPastItsWait(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.runBatch(distant{r.q}, worker.BatchConfig{Size: 500, Wait: 100 * time.Millisecond}, succeedAll)
		for range 20 {
			r.send("a")
			r.advance(10 * time.Millisecond)
		}
		if r.q.Stats().Totals.Deleted == 0 {
			r.Fatal("no batch has run in twice the wait")
		}
		r.advance(time.Second)
	})
}

func TestTheFailuresOfABatchThatTimedOutNameTheTimeout(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 1}, func(r *rig) {
		r.sendEach("ab")
		r.runBatch(r.q, worker.BatchConfig{Config: worker.Config{Timeout: time.Second}}, func(ctx context.Context, _ []message) error {
			<-ctx.Done()
			return &leaseq.BatchError{Errs: []error{nil, ctx.Err()}}
		})
		if r.advance(time.Second); !strings.Contains(r.only(leaseq.Dead).DeadReason, "timed out after 1s") {
			r.Fatal(r.only(leaseq.Dead).DeadReason)
		}
	})
}
