package worker_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/worker"
)

func onePer(d time.Duration) *rate.Limiter { return rate.NewLimiter(rate.Every(d), 1) }

func TestHandlersStartNoFasterThanTheLimiterAllowsEvenAfterIdleTime(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.run(r.q, worker.Config{Concurrency: 50, Limiter: onePer(time.Second)}, r.work(time.Minute))
		r.advance(time.Hour)
		r.sendEach("abc")
		r.advance(time.Hour)
		r.wantRuns("a@1h0m0s", "b@1h0m1s", "c@1h0m2s")
	})
}

func TestOneMessageWaitsForTheLimiterAndKeepsItsLease(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 1, VisibilityTimeout: time.Second}, func(r *rig) {
		r.run(r.q, worker.Config{Concurrency: 50, Limiter: onePer(time.Minute), Timeout: time.Second}, r.work(time.Second/2))
		r.sendEach("abc")
		r.advance(30 * time.Second)
		r.want(counts{active: 1, inactive: 1, deleted: 1})
		r.send("urgent", leaseq.WithPriority(1))
		r.advance(time.Hour)
		r.wantRuns("a@0s", "b@1m0s", "urgent@2m0s", "c@3m0s")
		r.want(counts{deleted: 4})
	})
}

func TestAStopHandsBackTheMessageThatWaitsForTheLimiter(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.run(r.q, worker.Config{Limiter: onePer(time.Hour)}, succeed)
		r.sendEach("ab")
		r.wantCleanStop()
		if m := r.only(leaseq.Active); m.DequeueCount != 0 || r.elapsed() != 0 || r.logged() != "" {
			r.Fatalf("after %v, the message has used %d attempts\n%s", r.elapsed(), m.DequeueCount, r.logged())
		}
	})
}

func TestAMessageThatIsCancelledWhileItWaitsForTheLimiterDoesNotRun(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.run(r.q, worker.Config{Limiter: onePer(time.Hour)}, succeed)
		if err := r.q.Cancel(r.Context(), r.sendEach("abc")[1]); err != nil {
			r.Fatal(err)
		}
		r.advance(3 * time.Hour)
		r.wantRuns("a@0s", "c@1h0m0s")
	})
}

func TestASlowQueueDoesNotHoldAWorkerBelowItsRate(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.sendEach(strings.Repeat("x", 3000))
		q := remote{Queue: r.q, onReceive: slowReply(50 * time.Millisecond)}
		r.run(q, worker.Config{Concurrency: 32, Limiter: onePer(5 * time.Millisecond)}, succeed)
		r.advance(10 * time.Second)
		if done := r.q.Stats().Totals.Deleted; done < 1800 || done > 2000 {
			r.Fatalf("%d were handled in 10 s at 200 a second", done)
		}
	})
}

// A brokenLimiter fails until a time.
type brokenLimiter struct{ until time.Time }

func (l *brokenLimiter) Wait(context.Context) error {
	if time.Now().Before(l.until) {
		return errBoom
	}
	return nil
}

func TestALimiterThatFailsStartsNoHandlerAndCostsNoAttempt(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 1}, func(r *rig) {
		r.run(r.q, worker.Config{Limiter: &brokenLimiter{time.Now().Add(time.Minute)}}, succeed)
		r.send("a")
		r.advance(59 * time.Second)
		r.wantRuns()
		r.wantLogged("the limiter failed", "boom")
		r.advance(10 * time.Second)
		r.want(counts{deleted: 1})
	})
}
