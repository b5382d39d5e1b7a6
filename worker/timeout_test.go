package worker_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/worker"
)

func TestATimeoutCancelsTheHandlerAndCountsAsAFailedAttempt(t *testing.T) {
	onBothClocks(t, leaseq.Config{MaxDequeueCount: 2}, func(r *rig) {
		handle, ended := r.untilCancelled()
		r.run(r.q, worker.Config{Timeout: 5 * time.Second, Backoff: constant(time.Second)}, handle)
		r.send("a")
		r.advance(5 * time.Second)
		r.wantEnding(ended, 5*time.Second, worker.ErrTimeout)
		const want = "worker: handler timed out after 5s: context deadline exceeded"
		if got := r.only(leaseq.Delayed).LastError; got != want {
			r.Fatalf("LastError is %q, want %q", got, want)
		}
		r.advance(time.Second)
		r.advance(5 * time.Second)
		r.want(counts{dead: 1})
	})
}

func TestATimeoutIsTheDeadlineOfTheContext(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		var left time.Duration
		r.run(r.q, worker.Config{Timeout: time.Minute}, func(ctx context.Context, _ message) error {
			deadline, _ := ctx.Deadline()
			left = time.Until(deadline)
			return nil
		})
		r.advance(time.Hour)
		if r.send("a"); left != time.Minute {
			r.Fatalf("the deadline was %v ahead, want a minute", left)
		}
	})
}

func TestATimeoutDuringTheGracePeriodStillCounts(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 1, Clock: clock.NewMock()}, func(r *rig) {
		r.run(r.q, worker.Config{Timeout: time.Second}, func(ctx context.Context, _ message) error {
			inner, cancel := context.WithCancel(ctx)
			defer cancel()
			<-inner.Done()
			return inner.Err()
		})
		r.send("a")
		r.stop()
		r.advance(time.Second)
		r.want(counts{dead: 1})
	})
}

func TestAHandlerThatIgnoresItsTimeoutKeepsItsMessageAndIsLogged(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.run(r.q, worker.Config{Timeout: time.Second, Concurrency: 2}, func(context.Context, message) error {
			time.Sleep(10 * time.Minute)
			return nil
		})
		r.send("a")
		r.advance(9 * time.Minute)
		r.want(counts{inactive: 1})
		r.wantLogged("ignores its timeout", "running=31s")
		r.advance(time.Minute)
		r.want(counts{deleted: 1})
		r.wantRuns("a@0s")
	})
}

func TestAHandlerThatIgnoresItsPolicysTimeoutIsLogged(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.run(r.q, worker.Config{}, worker.WithPolicy(worker.Policy{Timeout: time.Second}, func(context.Context, message) error {
			time.Sleep(time.Minute)
			return nil
		}))
		r.send("a")
		r.advance(time.Minute)
		r.wantLogged("ignores its timeout", "running=31s")
	})
}

func TestAHandlerIsLoggedAfterEachHourThatItRuns(t *testing.T) {
	for _, lease := range []time.Duration{time.Minute, 12 * time.Hour} {
		inBubble(t, leaseq.Config{VisibilityTimeout: lease}, func(r *rig) {
			r.run(r.q, worker.Config{}, r.work(150*time.Minute))
			r.advance(90 * time.Minute) // idle time does not count
			r.sendEach("ab")
			for i, want := range []int{0, 1, 2, 3, 4, 4} { // 2 for each message
				if got := strings.Count(r.logged(), "taking long"); got != want {
					r.Fatalf("after %d steps there are %d warnings, want %d\n%s", i, got, want, r.logged())
				}
				r.advance(70 * time.Minute)
			}
			r.wantLogged("running=1h0m0s", "running=2h0m0s")
			r.want(counts{deleted: 2})
		})
	}
}

func TestABadTimeoutOrLimiterIsRefused(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		for _, cfg := range []worker.Config{{Timeout: -1}, {Limiter: (*brokenLimiter)(nil)}} {
			if err := worker.Run(r.Context(), r.q, succeed, cfg); !errors.Is(err, leaseq.ErrInvalidArgument) {
				r.Errorf("Run with %+v returned %v", cfg, err)
			}
		}
	})
}
