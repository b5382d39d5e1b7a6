package leaseq_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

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
		wantErr(t, errOf(q.Receive(ctx, noWait)), leaseq.ErrEmpty) // a newcomer does not jump the line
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
