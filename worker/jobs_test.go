package worker_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/worker"
)

// These tests run whole workloads through ordinary trouble, and require that no healthy job is harmed.

func (r *rig) waitEmpty() {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), 1000*time.Hour)
	defer cancel()
	if err := r.q.WaitEmpty(ctx); err != nil {
		r.Fatalf("the queue is stuck at %+v", r.q.Stats())
	}
}

func TestAJobThatAlwaysFailsCanBeRemovedAndItsGroupGoesOn(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.run(r.q, worker.Config{}, func(_ context.Context, m message) error {
			if m.Body == "bad" {
				return errBoom
			}
			return nil
		})
		id := r.send("bad", leaseq.WithGroup("g"))
		r.send("next", leaseq.WithGroup("g"))
		if m, err := r.q.Get(r.Context(), id); m.State != leaseq.Delayed || m.LastError != "boom" {
			r.Fatalf("Get gave %+v and %v", m, err)
		}
		if err := r.q.Remove(r.Context(), id); err != nil {
			r.Fatal(err)
		}
		r.advance(time.Hour)
		r.wantRuns("bad@0s", "next@0s")
	})
}

func TestJobsOverARateLimitSnoozeWithoutUsingUpAttempts(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 5}, func(r *rig) {
		calls := map[time.Duration]int{}
		for range 200 {
			r.send("call the API")
		}
		r.run(r.q, worker.Config{}, func(context.Context, message) error {
			if calls[r.elapsed()]++; calls[r.elapsed()] > 10 {
				return fmt.Errorf("over the rate: %w", worker.Snooze(time.Second))
			}
			return nil
		})
		r.waitEmpty()
		r.want(counts{deleted: 200})
		if r.elapsed() != 19*time.Second || r.logged() != "" {
			r.Errorf("it took %v, and logged %q", r.elapsed(), r.logged())
		}
	})
}

func TestWithoutRetryADelayIsCutToTheLongestLeaseAndThatIsLogged(t *testing.T) {
	for _, failure := range []error{worker.RetryAfter(72*time.Hour, nil), worker.Snooze(72 * time.Hour)} {
		withoutOptionalInterfaces(t, func(r *rig, q leaseq.Interface[string]) {
			r.run(q, worker.Config{}, failWith(failure))
			r.send("m")
			r.advance(13 * time.Hour)
			r.wantRuns("m@0s", "m@12h0m0s")
			r.wantLogged("shortened a delay", "wanted=72h0m0s delay=12h0m0s")
		})
	}
}

func TestAnOutageDoesNotSilenceAnHourlyJob(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 3}, func(r *rig) {
		r.run(r.q, worker.Config{}, func(context.Context, message) error {
			if r.elapsed() < 10*time.Minute {
				return errBoom
			}
			return nil
		})
		for range 48 {
			r.send("report", leaseq.WithDedupKey("hourly"))
			r.advance(time.Hour)
		}
		r.want(counts{dead: 1, deleted: 47})
	})
}

func TestAJobCanSendItsOwnNextRunUnderItsCoalesceKey(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		key := leaseq.WithCoalesceKey("poll")
		r.run(r.q, worker.Config{}, func(ctx context.Context, m message) error {
			_, err := r.q.Send(ctx, m.Body, key, leaseq.WithDelay(time.Hour))
			return err
		})
		r.send("poll", key)
		r.advance(2 * time.Hour)
		r.wantRuns("poll@0s", "poll@1h0m0s", "poll@2h0m0s")
	})
}

func TestFollowUpsDoNotDeadlockAFullQueue(t *testing.T) {
	for name, opts := range map[string][]leaseq.SendOption{"waiting": nil, "FailIfFull": {leaseq.FailIfFull()}} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, leaseq.Config{MaxMessages: 100, MaxDequeueCount: 1}, func(r *rig) {
				const jobs = 10_000
				wrapped := bare{r.q}
				r.run(wrapped, worker.Config{Concurrency: 8}, func(ctx context.Context, m message) (err error) {
					if time.Sleep(time.Millisecond); m.Body == "job" {
						_, err = wrapped.Send(ctx, "follow-up", opts...)
					}
					return err
				})
				for range jobs {
					if _, err := r.q.Send(r.Context(), "job"); err != nil {
						r.Fatal(err)
					}
				}
				r.waitEmpty()
				r.want(counts{deleted: 2 * jobs})
			})
		})
	}
}

func TestACrawlerFinishesThoughItsQueueIsSmallAndItsLinksAreDelayed(t *testing.T) {
	inBubble(t, leaseq.Config{MaxMessages: 30}, func(r *rig) {
		r.send("0")
		r.run(r.q, worker.Config{Concurrency: 4}, func(ctx context.Context, m message) error {
			page, err := strconv.Atoi(m.Body)
			for link := 5*page + 1; link <= 5*page+5 && link < 200 && err == nil; link++ {
				_, err = r.q.Send(ctx, strconv.Itoa(link), leaseq.WithDelay(time.Second))
			}
			return err
		})
		r.waitEmpty()
		r.want(counts{deleted: 200})
	})
}

func TestCancelEndsAHandlersContextAndItsGroupWaitsForItToReturn(t *testing.T) {
	for _, result := range []error{nil, errBoom} {
		inBubble(t, leaseq.Config{}, func(r *rig) {
			untilCancelled, ended := r.untilCancelled()
			r.run(r.q, worker.Config{Concurrency: 2}, func(ctx context.Context, m message) error {
				if m.Body == "next" {
					return nil
				}
				_ = untilCancelled(ctx, m)
				time.Sleep(5 * time.Minute) // far longer than its lease
				return result
			})
			id := r.send("slow", leaseq.WithGroup("g"))
			r.send("next", leaseq.WithGroup("g"))
			if err := r.q.Cancel(r.Context(), id); err != nil {
				r.Fatal(err)
			}
			r.advance(time.Hour)
			r.wantEnding(ended, 10*time.Second, leaseq.ErrCancelled)
			r.wantRuns("slow@0s", "next@5m10s")
			if log := r.logged(); !strings.Contains(log, "cancelled") || strings.Contains(log, "level=ERROR") || strings.Contains(log, "level=WARN") {
				r.Errorf("the log is %q", log)
			}
		})
	}
}

// sendSuspect sends a message whose first lease is held by a consumer that has crashed.
func (r *rig) sendSuspect(body string) {
	r.Helper()
	r.send(body, leaseq.WithPriority(2))
	if _, err := r.q.Receive(r.Context()); err != nil {
		r.Fatal(err)
	}
}

func TestASuspectRunsAloneAndTheOthersFinishOrAreHandedBack(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 2}, func(r *rig) {
		r.sendSuspect("suspect")
		r.send("short")
		r.advance(time.Second)
		r.send("long", leaseq.WithDelay(time.Second), leaseq.WithPriority(1)) // it goes back ahead of the suspect
		r.send("later", leaseq.WithDelay(2*time.Minute))
		r.run(r.q, worker.Config{Concurrency: 4}, func(ctx context.Context, m message) error {
			if m.Body != "suspect" && m.DequeueCount != 1 {
				r.Errorf("%s is on attempt %d", m.Body, m.DequeueCount)
			}
			return r.work(map[string]time.Duration{"short": 50 * time.Second, "long": time.Hour, "suspect": 10 * time.Minute}[m.Body])(ctx, m)
		})
		r.waitEmpty()
		slices.Sort(r.runs[3:])
		r.wantRuns("short@1s", "long@2s", "suspect@1m0s", "later@11m0s", "long@11m0s")
		r.want(counts{deleted: 4})
		r.wantLogged("run it alone")
		r.wantCleanStop()
	})
}

func TestAHandlerThatIgnoresItsContextHoldsUpASuspectOnlyForAWhile(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 2}, func(r *rig) {
		r.sendSuspect("suspect")
		deaf := r.send("deaf")
		r.run(r.q, worker.Config{Concurrency: 2}, func(_ context.Context, m message) error {
			if m.Body == "deaf" {
				time.Sleep(time.Hour)
			}
			return nil
		})
		r.advance(5 * time.Minute)
		r.send("later")
		r.stop()
		var abandoned *worker.AbandonedError
		if err := <-r.done; !errors.As(err, &abandoned) || !slices.Equal(abandoned.IDs, []leaseq.ID{deaf}) || r.elapsed() > 6*time.Minute {
			r.Errorf("Run gave %v at %v", err, r.elapsed())
		}
		r.wantRuns("deaf@0s", "suspect@1m30s", "later@5m0s")
		r.advance(time.Hour)
	})
}

func TestRunReportsAMessageWhoseReceiveIsStuckInOnEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unblock := make(chan struct{})
		r := newRig(t, leaseq.Config{OnEvent: func(e leaseq.Event) {
			if e.Kind == leaseq.EventReceived {
				<-unblock
			}
		}})
		id := r.send("m")
		r.run(r.q, worker.Config{Concurrency: 4, ShutdownGrace: time.Second}, succeed)
		r.stop()
		var abandoned *worker.AbandonedError
		if err := <-r.done; !errors.As(err, &abandoned) || fmt.Sprint(abandoned.IDs) != fmt.Sprint([]leaseq.ID{id}) {
			r.Errorf("Run gave %v", err)
		}
		close(unblock)
		synctest.Wait()
		r.want(counts{active: 1})
	})
}

func TestTheWorkGoesOnIfOnEventPanics(t *testing.T) {
	defer log.SetOutput(log.Writer())
	inBubble(t, leaseq.Config{MaxDequeueCount: 2, OnEvent: func(leaseq.Event) { panic("in the hook") }}, func(r *rig) {
		log.SetOutput(r)
		var failOnce sync.Once
		r.run(r.q, worker.Config{}, func(context.Context, message) (err error) {
			failOnce.Do(func() { err = errBoom })
			return err
		})
		r.send("m")
		r.waitEmpty()
		r.wantCleanStop()
		r.want(counts{deleted: 1})
		synctest.Wait() // the timer's goroutine reports that the retry is due
		r.wantLogged("OnEvent panicked on the due event", "OnEvent panicked on the received event")
	})
}

func TestOneFailureDoesNotLeaveAFullQueueWithoutRoomForFollowUps(t *testing.T) {
	inBubble(t, leaseq.Config{MaxMessages: 100, MaxDequeueCount: 2}, func(r *rig) {
		for range 100 {
			r.send("...")
		}
		var failOnce sync.Once
		r.run(r.q, worker.Config{Concurrency: 8}, func(ctx context.Context, m message) (err error) {
			if len(m.Body) > 1 {
				_, err = r.q.Send(ctx, m.Body[1:], leaseq.FailIfFull(), leaseq.WithDelay(time.Minute))
				failOnce.Do(func() { err = errBoom }) // which leaves the queue over its capacity
			}
			return err
		})
		r.waitEmpty()
		r.want(counts{deleted: 302})
	})
}

func TestAFollowUpThatAFullDiskRefusesUsesUpNoAttempt(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 1}, func(r *rig) {
		r.run(r.q, worker.Config{}, func(context.Context, message) error {
			if r.elapsed() < time.Minute {
				return fmt.Errorf("send the receipt: %w", leaseq.ErrDiskFull)
			}
			return nil
		})
		r.send("job")
		r.waitEmpty()
		r.want(counts{deleted: 1})
		r.wantLogged("a disk is full")
	})
}

func TestASuspectThatKeepsSnoozingDoesNotStopLongJobs(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 2}, func(r *rig) {
		r.sendSuspect("waits for the long job")
		r.send("long")
		r.run(r.q, worker.Config{Concurrency: 2}, func(ctx context.Context, m message) error {
			if m.Body == "long" {
				return r.work(5*time.Minute)(ctx, m)
			} else if r.q.Stats().Totals.Deleted == 0 {
				return worker.Snooze(time.Minute)
			}
			return nil
		})
		r.advance(15 * time.Minute)
		r.want(counts{deleted: 2})
	})
}

func TestWithoutRetryACancelledJobDoesNotHoldUpItsGroupForItsDelay(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.run(bare{r.q}, worker.Config{}, func(ctx context.Context, m message) error {
			if m.Body == "next" {
				return nil
			}
			return worker.RetryAfter(6*time.Hour, r.q.Cancel(ctx, m.ID))
		})
		r.send("cancelled", leaseq.WithGroup("g"))
		r.send("next", leaseq.WithGroup("g"))
		r.wantRuns("cancelled@0s", "next@0s")
	})
}

// manyQueues gives each delivery the ID of another queue, and then hangs in Receive.
type manyQueues struct {
	leaseq.Interface[string]

	left int
	hang chan struct{}
}

func (q *manyQueues) Receive(context.Context, ...leaseq.ReceiveOption) (d delivery, err error) {
	if q.left--; q.left < 0 {
		<-q.hang
		return d, leaseq.ErrEmpty
	}
	d.ID, err = leaseq.ParseID(fmt.Sprintf("%016X%016X", q.left+1, 1))
	return d, err
}

func (*manyQueues) Delete(context.Context, leaseq.Receipt) error { return nil }

func TestASlotForgetsTheMessagesThatItHasFinished(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		q := &manyQueues{left: 3, hang: make(chan struct{})}
		defer close(q.hang)
		var previous leaseq.ID
		r.run(q, worker.Config{}, func(ctx context.Context, m message) error {
			if !leaseq.IsHandlerContext(ctx, m.ID) || leaseq.IsHandlerContext(ctx, previous) {
				r.Errorf("the context for %v is not for its queue alone", m.ID)
			}
			previous = m.ID
			return nil
		})
		r.wantCleanStop() // no message is reported, though Receive is stuck
	})
}
