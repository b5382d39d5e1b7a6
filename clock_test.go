package leaseq_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
)

func TestAMockClockDrivesDelaysLeasesAndWaits(t *testing.T) {
	mock := clock.NewMock()
	q := newQueue(t, leaseq.Config{Clock: mock})
	send(q, "a", leaseq.WithDelay(time.Hour))
	blockedReceive := func(passes time.Duration) (d leaseq.Delivery[string], err error) {
		var wg sync.WaitGroup
		wg.Go(func() { d, err = q.Receive(ctx, leaseq.WithWait(time.Hour)) })
		awaitReceivers(q, 1)
		mock.Add(passes)
		wg.Wait()
		return d, err
	}
	first := must(blockedReceive(time.Hour))
	sameTime(t, first.EnqueueTime, time.Unix(0, 0))
	sameTime(t, first.NextVisibleTime, time.Unix(3630, 0))
	check(t, q.Delete(ctx, must(blockedReceive(30*time.Second)).Receipt))
	wantErr(t, errOf(blockedReceive(time.Hour)), leaseq.ErrEmpty)
}

func TestALateTimerChangesNoOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := newManualClock()
		q := newQueue(t, leaseq.Config{Clock: clock})
		send(q, "a", leaseq.WithDelay(5*time.Second))
		tooShort, longEnough := beginReceive(ctx, q, leaseq.WithWait(4*time.Second)), beginReceive(ctx, q, leaseq.WithWait(6*time.Second))
		clock.jump(time.Hour)
		wantErr(t, errOf(q.Receive(ctx, noWait)), leaseq.ErrEmpty) // a newcomer does not overtake the waiters
		tooShort.wantDone(t, leaseq.ErrEmpty)
		check(t, q.Delete(ctx, longEnough.wantDone(t, nil).Receipt))
	})
}

// movingMock moves once, just before a timer is armed.
type movingMock struct {
	*clock.Mock

	by time.Duration
}

func (m *movingMock) AfterFunc(d time.Duration, f func()) *clock.Timer {
	m.Set(m.Now().Add(m.by))
	m.by = 0
	return m.Mock.AfterFunc(d, f)
}

func TestAMockThatMovesWhileTheTimerIsArmedDoesNotDelayIt(t *testing.T) {
	for _, by := range []time.Duration{time.Second, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			mock := &movingMock{clock.NewMock(), by}
			q := newQueue(t, leaseq.Config{Clock: mock})
			send(q, "a", leaseq.WithDelay(time.Minute))
			blocked := beginReceive(ctx, q)
			time.Sleep(time.Second) // a Mock sleeps when it moves
			mock.Add(time.Minute - by)
			blocked.wantDone(t, nil)
		})
	}
}

func TestQueueTimeNeverRunsBackwards(t *testing.T) {
	clock := newManualClock()
	q := newQueue(t, leaseq.Config{Clock: clock})
	send(q, "a")
	lapsed := receive(q)
	clock.jump(time.Minute)
	wantCounts(t, q, 1, 0, 0, 0)
	clock.jump(-time.Hour)
	wantErr(t, q.Delete(ctx, lapsed.Receipt), leaseq.ErrStaleReceipt)
	sameTime(t, receive(q).NextVisibleTime, time.Unix(90, 0))
}

func TestHugeDurationsSaturate(t *testing.T) {
	cfg := leaseq.Config{Retention: forever, DedupWindow: forever, Limits: leaseq.Limits{Delay: forever, VisibilityTimeout: forever}}
	inBubble(t, cfg, func(t *testing.T, q *queue) {
		time.Sleep(time.Hour)
		send(q, "delayed", leaseq.WithDelay(forever))
		send(q, "scheduled", leaseq.WithDeliveryTime(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)))
		send(q, "leased", leaseq.WithDedupKey("k"))
		d := receive(q, leaseq.WithVisibility(forever))
		blocked := beginReceive(ctx, q, leaseq.WithWait(forever))
		time.Sleep(1000 * week)
		blocked.wantBlocked(t)
		wantCounts(t, q, 0, 1, 2, 0)
		check(t, q.Delete(ctx, d.Receipt))
		equal(t, send(q, "again", leaseq.WithDedupKey("k")).Duplicate, true)
	})
}

// steppedClock is a monotonic clock whose wall clock has been stepped by an offset.
type steppedClock struct {
	*manualClock

	offset time.Duration
}

func (c *steppedClock) Now() time.Time { return c.manualClock.Now().Add(c.offset) }

func TestDeadlinesIgnoreAStepOfTheWallClockAndNewTimesFollowIt(t *testing.T) {
	clock := &steppedClock{manualClock: newManualClock()}
	q := newQueue(t, leaseq.Config{Clock: clock})
	send(q, "before", leaseq.WithDelay(time.Minute))
	clock.offset = time.Hour
	send(q, "after", leaseq.WithDeliveryTime(clock.Now().Add(2*time.Minute)))
	wantCounts(t, q, 0, 0, 2, 0)
	clock.jump(time.Minute)
	sameTime(t, receive(q, leaseq.WithVisibility(time.Hour)).NextVisibleTime, clock.Now().Add(time.Hour))
	clock.jump(time.Minute)
	equal(t, peekAll(q), "after")
}

func TestALateTimerSkipsNeitherAMessageThatExpiresNorTheEndOfADrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := newManualClock()
		q := newQueue(t, leaseq.Config{Clock: clock, Retention: time.Hour})
		send(q, "a", leaseq.WithDelay(time.Minute))
		receiver := beginReceive(ctx, q)
		clock.jump(2 * time.Hour)
		q.Stats()
		equal(t, receiver.wantDone(t, nil).Body, "a")

		check(t, q.Reconfigure(leaseq.Config{MaxDequeueCount: 1}))
		send(q, "dies at 30 s")
		receive(q)
		send(q, "due at 60 s", leaseq.WithDelay(time.Minute))
		drainer := beginDrain(ctx, q)
		clock.jump(2 * time.Minute)
		q.Stats()
		drainer.wantDone(t, nil)
	})
}

// slowClock moves on once, just after it is read: as if the call had been held up.
type slowClock struct {
	*manualClock

	by time.Duration
}

func (c *slowClock) Since(t time.Time) time.Duration {
	defer func() { c.jump(c.by); c.by = 0 }()
	return c.manualClock.Since(t)
}

func TestALeaseCountsFromTheEndOfALongCatchUp(t *testing.T) {
	clock := &slowClock{manualClock: newManualClock()}
	q := newQueue(t, leaseq.Config{Clock: clock})
	send(q, "a", leaseq.WithDelay(time.Second))
	clock.jump(time.Second)
	clock.by = time.Minute
	check(t, q.Delete(ctx, receive(q).Receipt))
}

// countingClock is the real clock, and counts the timers that are set and that fire.
type countingClock struct {
	clock.Clock

	set, fired atomic.Int32
}

func (c *countingClock) AfterFunc(d time.Duration, f func()) *clock.Timer {
	c.set.Add(1)
	return c.Clock.AfterFunc(d, func() { c.fired.Add(1); f() })
}

func TestAnIdleQueueDoesNotPollAndCloseStopsItsTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := &countingClock{Clock: clock.New()}
		q := newQueue(t, leaseq.Config{Clock: clock})
		beginReceive(ctx, q)
		time.Sleep(time.Hour)
		equal(t, clock.set.Load(), 0)
		fill(t, q, 100, leaseq.WithDelay(week))
		time.Sleep(week - time.Hour)
		check(t, q.Close())
		time.Sleep(week)
		equal(t, [2]int32{clock.set.Load(), clock.fired.Load()}, [2]int32{1, 0})
	})
}

// tickingClock moves on a millisecond each time that it is read.
type tickingClock struct{ *manualClock }

func (c tickingClock) Since(t time.Time) time.Duration {
	c.jump(time.Millisecond)
	return c.manualClock.Since(t)
}

func TestAClockThatMovesAtEveryReadingHoldsUpNoCall(t *testing.T) {
	q := newQueue(t, leaseq.Config{Clock: tickingClock{newManualClock()}})
	cycle(t, q, "a", leaseq.WithDelay(time.Nanosecond))
	equal(t, q.Stats().Totals.Deleted, 1)
}

func TestAWaitersLeaseCountsFromTheEndOfALongCatchUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := &slowClock{manualClock: newManualClock()}
		q := newQueue(t, leaseq.Config{Clock: clock, Retention: week})
		send(q, "a", leaseq.WithDelay(time.Second))
		blocked := beginReceive(ctx, q)
		clock.jump(time.Second)
		clock.by = time.Minute
		q.Stats()
		check(t, q.Delete(ctx, blocked.wantDone(t, nil).Receipt))
	})
}

func TestATimeOfDayFollowsTheWallClockAndADurationDoesNot(t *testing.T) {
	clock := &steppedClock{manualClock: newManualClock()}
	q := newQueue(t, leaseq.Config{Clock: clock, Retention: time.Minute})
	seven := clock.Now().Add(7 * time.Hour)
	sent := send(q, "sent", leaseq.WithDeliveryTime(seven))
	check(t, q.Reschedule(ctx, send(q, "rescheduled").ID, seven))
	send(q, "delayed", leaseq.WithDelay(9*time.Hour))

	clock.offset = -time.Hour
	clock.jump(7 * time.Hour)
	wantCounts(t, q, 0, 0, 3, 0)
	sameTime(t, get(q, sent.ID).VisibleTime, seven)

	clock.offset += 10 * time.Hour // the machine sleeps
	equal(t, peekAll(q), "sent rescheduled")
	wantErr(t, q.Delete(ctx, sent.Receipt), leaseq.ErrStaleReceipt)
	equal(t, q.Stats().OldestActive, 0)
}

// sleepyClock is a bubble's clock, on a machine that can sleep.
type sleepyClock struct {
	clock.Clock

	slept atomic.Int64
}

func (c *sleepyClock) Now() time.Time { return time.Now().Add(time.Duration(c.slept.Load())) }

func TestABlockedReceiverNoticesASleepWithinAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := &sleepyClock{Clock: clock.New()}
		q := newQueue(t, leaseq.Config{Clock: clock})
		blocked := beginReceive(ctx, q)
		send(q, "reminder", leaseq.WithDeliveryTime(clock.Now().Add(7*time.Hour)))
		time.Sleep(time.Hour)
		clock.slept.Store(int64(10 * time.Hour))
		time.Sleep(time.Minute)
		blocked.wantDone(t, nil)
	})
}

func TestACursorSurvivesAStepOfTheWallClock(t *testing.T) {
	for _, step := range []time.Duration{time.Second, -time.Second} {
		clock := &steppedClock{manualClock: newManualClock()}
		q := newQueue(t, leaseq.Config{Clock: clock})
		for range 50 {
			send(q, "a time", leaseq.WithDeliveryTime(time.Unix(3600, 0)))
			send(q, "a duration", leaseq.WithDelay(time.Hour))
		}
		seen := map[leaseq.ID]bool{}
		for cursor, more := "", true; more; clock.offset += step {
			page, next, err := q.List(ctx, leaseq.Delayed, cursor, 10)
			check(t, err)
			for _, m := range page {
				equal(t, seen[m.ID], false)
				seen[m.ID] = true
			}
			cursor, more = next, next != ""
		}
		equal(t, len(seen), 100)
	}
}

// catchUpStory runs a history in which time passes unnoticed, and returns everything that could be seen of it.
func catchUpStory(t *rapid.T, cfg leaseq.Config, seed uint64, step int) (story []string) {
	var mu sync.Mutex
	tell := func(what ...any) {
		mu.Lock()
		defer mu.Unlock()
		story = append(story, fmt.Sprintln(what...))
	}
	number := func(id leaseq.ID) string { return id.String()[min(len(id.String()), 24):] }
	rapid.SyncTest(t, func(*rapid.T) {
		clock, random := newManualClock(), rand.New(rand.NewPCG(seed, 0))
		cfg.Clock, cfg.OnEvent = clock, func(e leaseq.Event) { tell(e.Kind, number(e.ID), e.Time) }
		q := must(leaseq.New[string](cfg))
		defer q.Close()
		q.SetCatchUpStep(step)
		some := func() time.Duration { return time.Duration(random.IntN(4)) * time.Second }
		mayBeBehind := false
		for i := range 200 {
			switch key := fmt.Sprint(random.IntN(6)); random.IntN(8) {
			case 0:
				if mayBeBehind { // catching up must not race with the clock
					synctest.Wait()
					tell(i, q.CheckInvariants())
				}
				clock.jump(some())
				mayBeBehind = false
			case 1:
				go func(wait, lease time.Duration) {
					d, err := q.Receive(ctx, leaseq.WithWait(wait+time.Millisecond), leaseq.WithVisibility(lease+time.Second))
					tell("receive", i, number(d.ID), d.NextVisibleTime, err)
				}(some(), some())
				synctest.Wait()
			default:
				options := []leaseq.SendOption{{}, {}, leaseq.WithDelay(some()), leaseq.WithGroup(key), leaseq.WithDedupKey(key), leaseq.WithCoalesceKey(key)}
				sent, err := q.Send(ctx, "m", leaseq.FailIfFull(), options[random.IntN(6)], options[random.IntN(6)])
				tell("send", i, number(sent.ID), sent.Duplicate, sent.Receipt.IsZero(), err)
				mayBeBehind = true
			}
		}
		for state := leaseq.Active; state <= leaseq.Dead; state++ {
			for m := range q.Messages(state) {
				tell(number(m.ID), state, m.EnqueueTime, m.VisibleTime, m.DequeueCount)
			}
		}
		tell(q.Stats())
		q.Close()
		synctest.Wait()
	})
	slices.Sort(story)
	return story
}

func TestPropertyASendThatDoesNotWaitForCatchingUpChangesNoResult(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		upTo := func(n int, label string) int { return rapid.IntRange(0, n).Draw(t, label) }
		seed, cfg := rapid.Uint64().Draw(t, "seed"), leaseq.Config{
			Retention: time.Duration(upTo(5, "retention")) * time.Second, DedupWindow: time.Duration(upTo(3, "window")) * time.Second,
			MaxDequeueCount: upTo(2, "attempts"), MaxMessages: 8 * upTo(2, "capacity"),
		}
		want, got := catchUpStory(t, cfg, seed, math.MaxInt), catchUpStory(t, cfg, seed, 1)
		for i := range max(len(got), len(want)) {
			if i == min(len(got), len(want)) || got[i] != want[i] {
				t.Fatalf("in steps, the story goes on with %q, and not with %q", got[i:min(i+2, len(got))], want[i:min(i+2, len(want))])
			}
		}
	})
}
