package cron_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/cron"
)

const (
	callsPerTick     = 14               // more than one tick takes
	callsBesideSweep = 2 * callsPerTick // more than it takes if a sweep sends it too
)

// atCall returns a view of q that passes the nth call from the time from on, and each later one if sticky, to fault.
func atCall(q *queue, from time.Duration, n int, sticky bool, fault func(call func() error) error) remote {
	var calls atomic.Int64
	return remote{queue: q, around: func(_ context.Context, _ string, call func() error) error {
		if time.Since(origin) >= from {
			if i := int(calls.Add(1)) - 1; i == n || i > n && sticky {
				return fault(call)
			}
		}
		return call()
	}}
}

// ticks returns the runs without their times of delivery, in order of text.
func ticks(runs []string) []string {
	for i := range runs {
		runs[i], _, _ = strings.Cut(runs[i], " at ")
	}
	slices.Sort(runs)
	return runs
}

func TestReplicasWithSkewedClocksSendEachTickOnceAndOnTime(t *testing.T) {
	for _, skews := range [][]time.Duration{{0, 0, 0, 0}, {-3 * time.Hour}, {3 * time.Hour}, {-time.Minute, 0, 300 * time.Millisecond, day}} {
		t.Run(fmt.Sprint(skews), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				q := newQueue(t, leaseq.Config{})
				runs := record(t, q)
				for _, skew := range skews {
					start(t, remote{queue: q, clock: newOffsetClock(skew)}, hourly("a"))
				}
				until(3*time.Hour + time.Minute)
				runs.want(t, "a 1h", "a 2h", "a 3h")
				wantStored(t, q, 1)
			})
		})
	}
}

func TestAFastReplicaReadsTheQueuesClockThoughItsProbeIsSweptAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t, leaseq.Config{})
		runs := record(t, q)
		var swept atomic.Bool
		start(t, remote{queue: q, clock: newOffsetClock(day), around: func(ctx context.Context, method string, call func() error) error {
			if err := call(); err != nil || method != "Send" || swept.Swap(true) {
				return err
			}
			return q.Purge(ctx)
		}}, hourly("a"))
		until(2*time.Hour + time.Minute)
		runs.want(t, "a 1h", "a 2h")
		wantStored(t, q, 1)
	})
}

func TestAReplicaWhoseClockJumpsAheadSendsNothingEarlyOrTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t, leaseq.Config{})
		runs := record(t, q)
		fast := newOffsetClock(0)
		start(t, remote{queue: q, clock: fast}, hourly("a"))
		start(t, atCall(q, time.Hour, 0, false, func(call func() error) error {
			time.Sleep(10 * time.Second)
			return call()
		}), hourly("a"))
		until(time.Minute)
		fast.offset.Store(int64(30 * time.Minute))
		until(2 * time.Hour)
		runs.want(t, "a 1h", "a 2h")
	})
}

func TestAReplicaThatStallsAtAnyCallRepeatsNothing(t *testing.T) {
	for n := range callsPerTick {
		synctest.Test(t, func(t *testing.T) {
			q := newQueue(t, leaseq.Config{})
			runs := record(t, q)
			e := entry{Name: "a", Spec: "@every 10s", Body: "a"}
			start(t, atCall(q, 10*time.Second, n, false, func(call func() error) error {
				time.Sleep(25 * time.Second)
				return call()
			}), e)
			start(t, atCall(q, 10*time.Second, 0, false, func(call func() error) error {
				time.Sleep(time.Millisecond) // so that the other one is first
				return call()
			}), e)
			until(45 * time.Second)
			runs.want(t, "a 10s", "a 20s", "a 30s", "a 40s")
			wantStored(t, q, 1)
		})
	}
}

// crash runs the service from the start, and kills it at the nth call for its first tick.
func (s *service) crash(n int, slowMethod string) entry {
	e := entry{Name: "a", Spec: "@daily", Body: "a", Options: []leaseq.SendOption{leaseq.WithGroup("g")}}
	q := openDurable(s.t, s.path)
	s.consume(s.t, q)
	ctx, cancel := context.WithTimeout(s.t.Context(), day+time.Minute)
	defer cancel()
	crashing := atCall(q, day, n, true, func(func() error) error { return leaseq.ErrClosed })
	if err := cron.Run(ctx, withSlowCall(crashing, slowMethod), e); err != nil && !errors.Is(err, leaseq.ErrClosed) {
		s.t.Fatal(err)
	}
	synctest.Wait()
	check(s.t, q.Close())
	return e
}

func TestACrashAtAnyCallNeitherLosesNorRepeatsTheTick(t *testing.T) {
	for n := range callsBesideSweep {
		testService(t, func(t *testing.T, s *service) {
			left := s.up(day+time.Hour, 2*day, s.crash(n, ""))
			if got := ticks(s.take()); !slices.Equal(got, []string{"a 1d", "a 2d"}) || left != 1 {
				t.Errorf("after a crash at call %d the runs were %q, and %d messages are left", n, got, left)
			}
		})
	}
}

// withSlowCall holds up the first call of a method for the first tick. A sweep is due then too, and begins with a List.
func withSlowCall(r remote, slow string) remote {
	var delayed atomic.Bool
	next := r.around
	r.around = func(ctx context.Context, method string, call func() error) error {
		switch {
		case time.Since(origin) < day:
		case method == slow && !delayed.Swap(true):
			time.Sleep(time.Second)
		case method == "List" && slow != "":
			time.Sleep(time.Millisecond) // so that the slow Send is the entry's, and not the sweep's
		}
		return next(ctx, method, call)
	}
	return r
}

func TestACrashAtAnyCallLeavesATickToRunAfterDowntime(t *testing.T) {
	for _, slow := range []string{"", "List", "Send"} {
		for n := range callsBesideSweep {
			testService(t, func(t *testing.T, s *service) {
				e := s.crash(n, slow)
				s.take()
				s.up(3*day+time.Hour, 3*day+2*time.Hour, e)
				if len(s.take()) == 0 {
					t.Errorf("after a crash at call %d, with a slow %q, no missed tick ran", n, slow)
				}
			})
		}
	}
}

func TestAnUnknownOutcomeAtAnyCallNeitherLosesNorRepeatsTheTick(t *testing.T) {
	for n := range callsPerTick {
		synctest.Test(t, func(t *testing.T) {
			q := newQueue(t, leaseq.Config{})
			runs := record(t, q)
			start(t, atCall(q, time.Hour, n, false, func(call func() error) error {
				_ = call()
				return errTransient
			}), hourly("a"))
			until(2*time.Hour + time.Minute)
			runs.want(t, "a 1h", "a 2h")
			wantStored(t, q, 1)
		})
	}
}

func TestReplicasThatAreSlowFailAndRestartSendEachTickOnce(t *testing.T) {
	const hours = 24
	var want []string
	for h := range hours {
		want = append(want, "a "+short(origin.Add(time.Duration(h+1)*time.Hour)))
	}
	slices.Sort(want)
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			source := rand.New(rand.NewPCG(seed, 0))
			below := func(d time.Duration) time.Duration {
				mu.Lock()
				defer mu.Unlock()
				return time.Duration(source.Int64N(int64(d)))
			}
			unreliable := func(_ context.Context, _ string, call func() error) error {
				time.Sleep(below(1 + below(5*time.Second)))
				switch below(10) {
				case 0:
					return errTransient
				case 1:
					_ = call()
					return errTransient
				}
				return call()
			}
			q := newQueue(t, leaseq.Config{})
			runs := record(t, q)
			for range 3 {
				background(t, func(ctx context.Context) {
					for ctx.Err() == nil {
						replica := remote{q, newOffsetClock(below(2*time.Minute) - time.Minute), unreliable}
						aroundATick := time.Now().Truncate(time.Hour).Add(time.Hour + below(time.Minute))
						life, cancel := context.WithDeadline(ctx, aroundATick.Add(below(2)*time.Hour))
						if err := cron.Run(life, replica, hourly("a")); err != nil {
							t.Error(err)
						}
						cancel()
					}
				})
			}
			until(hours*time.Hour + 30*time.Minute)
			if got := ticks(runs.take()); !slices.Equal(got, want) {
				t.Errorf("with seed %d the runs were %q", seed, got)
			}
		})
	}
}

func TestOneMissedTickRunsAfterAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t, leaseq.Config{})
		runs := record(t, q)
		flaky := remote{queue: q, around: func(_ context.Context, _ string, call func() error) error {
			if now := time.Since(origin); now > time.Minute && now < 270*time.Minute {
				return errTransient
			}
			return call()
		}}
		start(t, flaky, hourly("a"))
		start(t, flaky, hourly("a"))
		until(5 * time.Hour)
		if got := ticks(runs.take()); !slices.Equal(got, []string{"a 1h", "a 5h"}) {
			t.Errorf("the runs were %q", got)
		}
	})
}

func TestInARollingDeployATickOfBothVersionsIsSentOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t, leaseq.Config{})
		runs := record(t, q)
		stopOld := start(t, q, hourly("a"), hourly("removed"))
		until(time.Minute)
		start(t, q, entry{Name: "a", Spec: "0,30 * * * *", Body: "a"})
		until(70 * time.Minute)
		runs.want(t, "a 30m", "a 1h", "removed 1h")
		stopOld()
		until(2 * time.Hour)
		runs.want(t, "a 1h30m", "a 2h")
	})
}

func TestRunsWithDifferentEntriesShareAQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t, leaseq.Config{})
		runs := record(t, q)
		stopA, stopB := start(t, q, hourly("a")), start(t, q, hourly("b"))
		until(time.Hour)
		runs.want(t, "a 1h", "b 1h")
		stopA()
		stopB()
		until(5 * day)
		start(t, q, hourly("a"))
		until(5*day + time.Minute)
		start(t, q, hourly("b"))
		until(5*day + time.Hour)
		runs.want(t, "a 2h at 5d", "b 2h at 5d1m", "a 5d1h", "b 5d1h")
	})
}

func TestAnInterruptedTickOfARemovedEntryStopsBlockingItsGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t, leaseq.Config{})
		runs := record(t, q)
		crashing := atCall(q, time.Hour, 1, true, func(func() error) error { return leaseq.ErrClosed })
		if err := cron.Run(t.Context(), crashing, hourly("a", leaseq.WithGroup("g"))); !errors.Is(err, leaseq.ErrClosed) {
			t.Fatalf("Run gave %v", err)
		}
		_, err := q.Send(t.Context(), "job", leaseq.WithGroup("g"))
		check(t, err)
		start(t, q, entry{Name: "y", Spec: "@yearly"})
		until(day + time.Hour)
		runs.want(t, "job")
	})
}
