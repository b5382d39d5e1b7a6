package worker_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/worker"
)

// two leaves a handler free to take a message whose lease has lapsed.
var two = worker.Config{Concurrency: 2}

func TestALongJobRunsOnce(t *testing.T) {
	onBothClocks(t, leaseq.Config{}, func(r *rig) {
		r.run(r.q, two, r.work(10*time.Minute))
		r.send("m")
		r.advance(time.Hour)
		r.wantRuns("m@0s")
		r.want(counts{deleted: 1})
		if log := r.logged(); log != "" {
			r.Errorf("logged %s", log)
		}
	})
}

func TestALongJobRunsOnceAfterQuickOnesAndAfterALongPoll(t *testing.T) {
	onBothClocks(t, leaseq.Config{}, func(r *rig) {
		r.run(r.q, worker.Config{}, func(ctx context.Context, m message) error {
			if m.Body == "quick" {
				return nil
			}
			return r.work(time.Minute)(ctx, m)
		})
		r.send("quick")
		r.advance(7 * time.Second)
		r.send("slow")
		r.advance(time.Hour)
		r.send("slow")
		r.advance(time.Hour)
		r.wantRuns("quick@0s", "slow@7s", "slow@1h0m7s")
		r.want(counts{deleted: 3})
	})
}

func TestTheLeaseIsTheWorkersOrTheQueuesOrThirtySeconds(t *testing.T) {
	for name, c := range map[string]struct {
		hide      bool
		own, want time.Duration
	}{
		"the queue's":  {want: 2 * time.Second},
		"the worker's": {own: time.Minute, want: time.Minute},
		"unknown":      {hide: true, want: 30 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, leaseq.Config{VisibilityTimeout: 2 * time.Second}, func(r *rig) {
				var q leaseq.Interface[string] = r.q
				if c.hide {
					q = bare{q}
				}
				r.run(q, worker.Config{Concurrency: 2, VisibilityTimeout: c.own}, r.work(5*time.Minute))
				r.send("m")
				if got := r.only(leaseq.Inactive).VisibleTime.Sub(r.epoch); got != c.want {
					r.Errorf("leased for %v, want %v", got, c.want)
				}
				r.advance(time.Hour)
				r.wantRuns("m@0s")
			})
		})
	}
}

func TestALeaseSurvivesAnUnsteadyNetworkAndASkewedServer(t *testing.T) {
	for name, q := range map[string]remote{
		"skew alone":              {},
		"extensions that fail":    {onChange: firstCalls(10, refuse(errBoom))},
		"an extension that hangs": {onChange: firstCalls(1, hang)},
		"slow extensions":         {onChange: slowReply(9 * time.Second)},
	} {
		t.Run(name, func(t *testing.T) {
			wantOneDelivery(t, q, 0)
		})
	}
	t.Run("a long poll whose reply is slow", func(t *testing.T) {
		wantOneDelivery(t, remote{onReceive: slowReply(25 * time.Second)}, time.Hour)
	})
}

func wantOneDelivery(t *testing.T, q remote, idle time.Duration) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		q.Queue = r.q
		r.run(q, two, r.work(10*time.Minute))
		r.advance(idle)
		r.send("m")
		r.advance(time.Hour)
		if got := r.q.Stats().Totals; got.Received != 1 || got.Deleted != 1 {
			r.Errorf("totals are %+v, want one delivery and its deletion\n%s", got, r.logged())
		}
	})
}

func TestDeleteWaitsForTheReceiptOfAnExtensionInFlight(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.run(remote{Queue: r.q, onChange: slowReply(4 * time.Second)}, two, r.work(12*time.Second))
		r.send("m")
		r.advance(14 * time.Second)
		r.want(counts{deleted: 1})
	})
}

func TestALostLeaseEndsTheHandlersContextWithACause(t *testing.T) {
	onBothClocks(t, leaseq.Config{}, func(r *rig) {
		handle, ended := r.untilCancelled()
		r.run(r.q, worker.Config{}, handle)
		r.send("m")
		if err := r.q.Purge(r.Context()); err != nil {
			r.Fatal(err)
		}
		r.advance(time.Minute)
		r.wantEnding(ended, 10*time.Second, worker.ErrLeaseLost)
		r.wantLogged("lease lost")
	})
}

func TestAHandlerIsCancelledBeforeALeaseThatCannotBeExtendedRunsOut(t *testing.T) {
	for name, h := range map[string]hook{
		"errors": refuse(errBoom),
		"hangs":  hang,
	} {
		t.Run(name, func(t *testing.T) {
			onBothClocks(t, leaseq.Config{MaxDequeueCount: 1}, func(r *rig) {
				handle, ended := r.untilCancelled()
				r.run(remote{Queue: r.q, onChange: h}, two, handle)
				r.send("m")
				r.advance(30 * time.Second)
				r.wantEnding(ended, 28500*time.Millisecond, worker.ErrLeaseLost)
			})
		})
	}
}

func TestAnExtensionThatTookEffectUnseenCountsAsALostLease(t *testing.T) {
	onBothClocks(t, leaseq.Config{}, func(r *rig) {
		handle, ended := r.untilCancelled()
		r.run(remote{Queue: r.q, onChange: firstCalls(1, loseReply)}, two, func(ctx context.Context, m message) error {
			if m.DequeueCount > 1 {
				return nil
			}
			return handle(ctx, m)
		})
		r.send("m")
		r.advance(time.Minute)
		r.wantEnding(ended, 11500*time.Millisecond, leaseq.ErrStaleReceipt)
		r.wantRuns("m@0s", "m@40s")
		r.want(counts{deleted: 1})
	})
}

func TestWorkThatFinishesAsItsLeaseIsGivenUpIsStillDeleted(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.run(remote{Queue: r.q, onChange: refuse(errBoom)}, two, func(ctx context.Context, _ message) error {
			<-ctx.Done()
			return nil
		})
		r.send("m")
		r.advance(time.Minute)
		r.wantRuns("m@0s")
		r.want(counts{deleted: 1})
	})
}

func TestAHandlersContextHasRunsValuesAndEndsWhenItReturns(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		type key struct{}
		ctx, stop := context.WithCancel(context.WithValue(r.Context(), key{}, "value"))
		defer stop()
		r.send("m")
		var seen context.Context
		err := worker.Run(ctx, r.q, func(ctx context.Context, _ message) error {
			stop()
			seen = ctx
			return ctx.Err()
		}, worker.Config{})
		r.want(counts{deleted: 1})
		if err != nil || seen.Value(key{}) != "value" || !errors.Is(seen.Err(), context.Canceled) {
			r.Errorf("Run gave %v; the context has the value %v and the error %v", err, seen.Value(key{}), seen.Err())
		}
	})
}

func TestABusyWorkerRenewsNoLeaseBeforeAThirdOfItHasPassed(t *testing.T) {
	var renewals atomic.Int64
	onBothClocks(t, leaseq.Config{OnEvent: func(e leaseq.Event) {
		if e.Kind == leaseq.EventVisibilityChanged {
			renewals.Add(1)
		}
	}}, func(r *rig) {
		r.run(r.q, worker.Config{}, r.work(9*time.Second))
		r.advance(time.Hour)
		for range 20 {
			r.send("m")
		}
		r.advance(time.Hour)
		r.want(counts{deleted: 20})
		if n := renewals.Load(); n != 0 {
			r.Errorf("%d renewals of leases of 30 s, for jobs of 9 s", n)
		}
	})
}
