package worker_test

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/worker"
)

func TestAnIdleWorkerStopsAtOnce(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.run(r.q, worker.Config{Concurrency: 100}, succeed)
		r.wantCleanStop()
		if r.elapsed() != 0 || r.q.Stats().Waiting != 0 {
			r.Errorf("stopped after %v with %d receivers left", r.elapsed(), r.q.Stats().Waiting)
		}
	})
}

func TestAContextThatHasEndedTakesNothing(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.send("m")
		ctx, stop := context.WithCancel(r.Context())
		stop()
		if err := worker.Run(ctx, r.q, succeed, worker.Config{}); err != nil {
			r.Fatal(err)
		}
		r.want(counts{active: 1})
	})
}

func TestWorkGoesOnUnderItsLeaseDuringTheGraceAndNoMoreStarts(t *testing.T) {
	onBothClocks(t, leaseq.Config{}, func(r *rig) {
		r.run(remote{Queue: r.q}, worker.Config{Concurrency: 2, ShutdownGrace: time.Hour}, r.work(5*time.Minute))
		r.send("running")
		r.stop()
		r.send("late")
		r.advance(5 * time.Minute)
		r.wantCleanStop()
		r.wantRuns("running@0s")
		r.want(counts{active: 1, deleted: 1})
	})
}

func TestADeployUsesUpNoAttempt(t *testing.T) {
	onBothClocks(t, leaseq.Config{MaxDequeueCount: 1}, func(r *rig) {
		handle, ended := r.untilCancelled()
		r.run(remote{Queue: r.q, onRelease: firstCalls(2, refuse(errBoom))}, worker.Config{}, handle)
		r.send("m")
		r.stop()
		r.advance(30 * time.Second)
		r.wantEnding(ended, 30*time.Second, worker.ErrShutdown)
		r.wantCleanStop()
		if got := r.only(leaseq.Active).DequeueCount; got != 0 {
			r.Errorf("DequeueCount is %d, want 0", got)
		}
	})
}

func TestAHandlerThatObeysRunsContextUsesUpNoAttemptEither(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 1}, func(r *rig) {
		r.send("m")
		outer, stop := context.WithCancel(r.Context())
		defer stop()
		err := worker.Run(outer, r.q, func(context.Context, message) error {
			stop()
			return outer.Err()
		}, worker.Config{Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			r.Fatal(err)
		}
		r.want(counts{active: 1})
	})
}

func TestARealFailureDuringTheGraceCounts(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 1}, func(r *rig) {
		r.run(r.q, worker.Config{}, func(context.Context, message) error {
			time.Sleep(time.Second)
			return errBoom
		})
		r.send("m")
		r.wantCleanStop()
		r.want(counts{dead: 1})
	})
}

func TestTheLongestGraceDoesNotOverflow(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.run(r.q, worker.Config{ShutdownGrace: math.MaxInt64}, r.work(time.Hour))
		r.send("m")
		r.advance(time.Minute)
		r.wantCleanStop()
		r.want(counts{deleted: 1})
	})
}

func TestWithoutReleaseAStoppedJobIsMadeVisible(t *testing.T) {
	withoutOptionalInterfaces(t, func(r *rig, q leaseq.Interface[string]) {
		r.run(q, worker.Config{}, r.work(time.Hour))
		r.send("m")
		r.wantCleanStop()
		r.want(counts{active: 1})
	})
}

func TestWorkThatFinishesAfterItsCancellationIsDeleted(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.run(remote{Queue: r.q}, worker.Config{}, func(ctx context.Context, _ message) error {
			<-ctx.Done()
			time.Sleep(200 * time.Millisecond)
			return nil
		})
		r.send("m")
		r.wantCleanStop()
		r.want(counts{deleted: 1})
	})
}

func (r *rig) wantAbandoned(within time.Duration, id leaseq.ID) {
	r.Helper()
	start := time.Now()
	err := <-r.done
	if took := time.Since(start); took > within {
		r.Errorf("Run took another %v, want at most %v", took, within)
	}
	var abandoned *worker.AbandonedError
	if !errors.As(err, &abandoned) || !slices.Equal(abandoned.IDs, []leaseq.ID{id}) || !strings.Contains(err.Error(), id.String()) {
		r.Fatalf("Run gave %v, want it to have abandoned %v", err, id)
	}
}

func TestRunReturnsAtTheEndOfTheGraceAndSaysWhatItAbandoned(t *testing.T) {
	onBothClocks(t, leaseq.Config{MaxDequeueCount: 1}, func(r *rig) {
		unblock := make(chan struct{})
		r.run(r.q, worker.Config{Concurrency: 2}, func(context.Context, message) error {
			<-unblock
			return worker.Permanent(errBoom)
		})
		id := r.send("m")
		r.stop()
		r.advance(30 * time.Second)
		r.wantAbandoned(250*time.Millisecond, id)
		r.want(counts{active: 1})

		log := r.logged()
		close(unblock)
		r.advance(time.Hour)
		r.want(counts{active: 1})
		if r.logged() != log {
			r.Errorf("logged after Run returned:\n%s", r.logged())
		}
	})
}

func TestAQueueThatHangsCannotHoldRun(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.run(remote{Queue: r.q, onDelete: hang}, worker.Config{ShutdownGrace: time.Second}, succeed)
		id := r.send("m")
		r.stop()
		r.wantAbandoned(3250*time.Millisecond, id)
	})
}

func TestAFrozenMockCannotHoldRun(t *testing.T) {
	inBubble(t, leaseq.Config{Clock: clock.NewMock()}, func(r *rig) {
		r.run(r.q, worker.Config{}, r.work(time.Hour))
		r.send("m")
		r.wantCleanStop()
		r.want(counts{active: 1})
	})
}

func TestADeliveryThatRacesTheStopGoesBackUnhandled(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 1}, func(r *rig) {
		r.run(remote{Queue: r.q, onReceive: slowReply(time.Second)}, worker.Config{}, succeed)
		r.send("m")
		r.want(counts{inactive: 1})
		r.wantCleanStop()
		r.wantRuns()
		r.want(counts{active: 1})
	})
}

func TestStoppingUnderLoadLosesAndRepeatsNothing(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 1}, func(r *rig) {
		const n = 2000
		for range n {
			r.send("m")
		}
		for r.q.Stats().Active > 0 {
			goal := r.q.Stats().Totals.Received + 100
			stopNow := make(chan struct{}, n)
			r.run(r.q, worker.Config{Concurrency: 50}, func(context.Context, message) error {
				time.Sleep(time.Millisecond)
				if s := r.q.Stats(); s.Totals.Received >= goal || s.Active == 0 {
					stopNow <- struct{}{}
				}
				return nil
			})
			<-stopNow
			r.wantCleanStop()
		}
		synctest.Wait()
		r.want(counts{deleted: n})
		if len(r.runs) != n {
			r.Errorf("%d runs for %d messages", len(r.runs), n)
		}
	})
}

func TestAnAbandonedErrorIsShortHoweverManyItHolds(t *testing.T) {
	text := (&worker.AbandonedError{IDs: make([]leaseq.ID, 10_000)}).Error()
	if len(text) > 500 || !strings.HasSuffix(text, "and 9990 more") {
		t.Errorf("the text is %.600q", text)
	}
}
