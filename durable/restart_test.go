package durable

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/storage"
)

// crashCopy returns the path of what a crash would now leave of an idle queue's file.
func crashCopy(t *testing.T, path string) string {
	left := newPath(t)
	check(os.WriteFile(left, must(os.ReadFile(path)), 0o600))
	return left
}

func TestADelayKeepsRunningWhileTheQueueIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		q := mustOpen(t, path, leaseq.Config{})
		must(q.Send(t.Context(), "later", leaseq.WithDelay(time.Hour)))
		check(q.Close())
		time.Sleep(10 * time.Minute)
		opened := time.Now()
		must(mustOpen(t, path, leaseq.Config{}).Receive(t.Context()))
		if waited := time.Since(opened); waited != 50*time.Minute {
			t.Errorf("it came due after %v, want 50m", waited)
		}
	})
}

func TestAMessageThatCrashesTheProcessEndsUpDead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, cfg := newPath(t), leaseq.Config{MaxDequeueCount: 3}
		q := mustOpen(t, path, cfg)
		send(t.Context(), q, "poison")
		for attempt := 1; attempt <= 3; attempt++ {
			if d := must(q.Receive(t.Context(), noWait)); d.DequeueCount != attempt {
				t.Fatalf("attempt %d has DequeueCount %d", attempt, d.DequeueCount)
			}
			path = crashCopy(t, path)
			time.Sleep(time.Minute)
			q = mustOpen(t, path, cfg)
		}
		if s := q.Stats(); s.Dead != 1 || s.Active != 0 {
			t.Errorf("after three crashes: %+v", s)
		}
	})
}

func TestNoIDIsReusedAfterTheQueueWasEmpty(t *testing.T) {
	path, seen := newPath(t), map[leaseq.ID]bool{}
	for range 4 {
		q := mustOpen(t, path, leaseq.Config{})
		id := must(q.Send(t.Context(), "once")).ID
		if seen[id] {
			t.Fatalf("%v was used again", id)
		}
		seen[id] = true
		check(q.Remove(t.Context(), id))
		path = crashCopy(t, path)
	}
}

func TestNoIDIsReusedThatOnlyAPeekSawBeforeACrash(t *testing.T) {
	var q *queue
	var peeked leaseq.ID
	path := newPath(t)
	q = must(openHooked(path, leaseq.Config{}, func(b *storage.ChangeSet, commit func() error) error {
		if len(b.Added) == 0 {
			return commit()
		}
		peeked = must(q.Peek(t.Context())).ID
		return errDiskFailed
	}))
	if _, err := q.Send(t.Context(), "lost"); !errors.Is(err, errDiskFailed) || !errors.Is(q.Close(), errDiskFailed) {
		t.Fatalf("Send gave %v", err)
	}
	if id := must(mustOpen(t, path, leaseq.Config{}).Send(t.Context(), "new")).ID; id == peeked {
		t.Errorf("%v was used again", id)
	}
}

func TestLowerLimitsDropNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		q, _ := openWithEveryState(t, path)
		want := describe(q)
		check(q.Close())
		q = mustOpen(t, path, leaseq.Config{MaxMessages: 1, MaxDequeueCount: 1, Limits: leaseq.Limits{
			BatchSize: 1, BodySize: 1, Delay: 1, VisibilityTimeout: 1, Attributes: 1, AttributeName: 1, AttributeValue: 1,
		}})
		if got := describe(q); got != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
		if _, err := q.Send(t.Context(), "x", leaseq.FailIfFull()); !errors.Is(err, leaseq.ErrFull) {
			t.Errorf("a send over the new capacity gave %v", err)
		}
	})
}

func TestOnEventHearsOfTheTimeSpentClosedAtTheFirstCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		q := mustOpen(t, path, leaseq.Config{})
		send(t.Context(), q, "held")
		d := must(q.Receive(t.Context()))
		must(q.Send(t.Context(), "due before the close", leaseq.WithDelay(time.Second)))
		time.Sleep(time.Second)
		check(q.Close())
		time.Sleep(time.Hour)
		var heard []leaseq.Event
		q = mustOpen(t, path, leaseq.Config{OnEvent: func(e leaseq.Event) { heard = append(heard, e) }})
		if len(heard) != 0 {
			t.Fatalf("heard %v before Open returned", heard)
		}
		q.Stats()
		synctest.Wait()
		if len(heard) != 1 || heard[0].Kind != leaseq.EventLapsed || !heard[0].Time.Equal(d.NextVisibleTime) {
			t.Errorf("heard %v, want a lapse at %v", heard, d.NextVisibleTime)
		}
	})
}

func TestAClockThatWentBackHidesNoMessageThatHadComeDue(t *testing.T) {
	path, before := newPath(t), clock.NewMock()
	before.Add(time.Hour)
	q := mustOpen(t, path, leaseq.Config{Clock: before})
	send(t.Context(), q, "at once")
	sent := must(q.Send(t.Context(), "delayed", leaseq.WithDelay(time.Minute)))
	before.Add(time.Minute)
	check(q.Close())
	for range 2 {
		q = mustOpen(t, path, leaseq.Config{Clock: clock.NewMock()})
		if s := q.Stats(); s.Active != 2 || s.OldestActive < 0 {
			t.Errorf("%+v, want 2 Active", s)
		}
		if err := q.Delete(t.Context(), sent.Receipt); !errors.Is(err, leaseq.ErrStaleReceipt) {
			t.Errorf("a lapsed receipt gave %v", err)
		}
		check(q.Close())
	}
}

// steppedClock is a mock whose wall clock can be set without time passing.
type steppedClock struct {
	*clock.Mock
	step time.Duration
}

func (c *steppedClock) Now() time.Time { return c.Mock.Now().Add(c.step) }

func (c *steppedClock) Since(t time.Time) time.Duration { return c.Mock.Since(t) }

func TestAStepOfTheWallClockIsNotTakenForTimeSpentClosed(t *testing.T) {
	const year = 365 * 24 * time.Hour
	at := func(d time.Duration) *clock.Mock {
		mock := clock.NewMock()
		mock.Add(d)
		return mock
	}
	for name, startsAt := range map[string]time.Duration{"set right while open": 0, "behind at a later start": year} {
		t.Run(name, func(t *testing.T) {
			path := newPath(t)
			q := mustOpen(t, path, leaseq.Config{Clock: at(startsAt)})
			must(q.Send(t.Context(), "job"))
			must(q.Send(t.Context(), "reminder", leaseq.WithDelay(time.Hour)))
			check(q.Close())

			behind := &steppedClock{Mock: clock.NewMock()}
			q = mustOpen(t, path, leaseq.Config{Clock: behind})
			behind.step = year
			behind.Add(10 * time.Minute)
			check(q.Reconfigure(leaseq.Config{})) // any call notices the step

			right := at(year + 20*time.Minute)
			q = mustOpen(t, crashCopy(t, path), leaseq.Config{Clock: right, Retention: 24 * time.Hour})
			right.Add(40*time.Minute - 1)
			if s := q.Stats(); s.Active != 1 || s.Delayed != 1 {
				t.Errorf("just before the reminder: %+v", s)
			}
			right.Add(1)
			if s := q.Stats(); s.Active != 2 {
				t.Errorf("at its time: %+v", s)
			}
		})
	}
}

func TestOneStartWithTheClockBehindExpiresNothingAtTheNext(t *testing.T) {
	path, right := newPath(t), clock.NewMock()
	right.Add(365 * 24 * time.Hour)
	for _, c := range []clock.Clock{right, clock.NewMock(), right} {
		q := mustOpen(t, path, leaseq.Config{Clock: c, Retention: time.Hour})
		must(q.Send(t.Context(), "m"))
		if expired := q.Stats().Totals.Expired; expired > 0 {
			t.Fatalf("%d messages expired", expired)
		}
		check(q.Close())
	}
}

func TestARestoredBackupDoesNotRepeatIDs(t *testing.T) {
	path := newPath(t)
	check(mustOpen(t, path, leaseq.Config{}).Close())
	next := func() leaseq.ID {
		return must(mustOpen(t, crashCopy(t, path), leaseq.Config{}).Send(t.Context(), "m")).ID
	}
	if first, second := next(), next(); first == second {
		t.Errorf("both copies gave %v", first)
	}
}

func TestAReceiverSeesAtOnceWhatTheCodecKeepsOfABody(t *testing.T) {
	type job struct{ Kept, lost string }
	q := must(Open(newPath(t), codec.JSON[*job](), leaseq.Config{}))
	defer q.Close()
	sent := &job{"a", "b"}
	must(q.Send(t.Context(), sent))
	sent.Kept = "changed"
	if got := *must(q.Receive(t.Context())).Body; got != (job{Kept: "a"}) {
		t.Errorf("received %+v", got)
	}
}

func TestALeaseOrANeighbourDoesNotRewriteALargeBody(t *testing.T) {
	ctx, path, body := t.Context(), newPath(t), strings.Repeat("0123456789", 6000)
	q := mustOpen(t, path, leaseq.Config{})
	send(ctx, q, body)
	d := must(q.Receive(ctx))
	must(q.ChangeVisibility(ctx, d.Receipt, time.Hour))
	cycle(ctx, q, "neighbour")
	check(q.Close())
	if copies := strings.Count(string(must(os.ReadFile(path))), body[:1000]); copies == 0 || copies > len(body)/1000 {
		t.Errorf("the file holds %d pieces of the body, want %d", copies, len(body)/1000)
	}
}

func TestACommitHoldsOnlyTheNetChangeToKeysInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var last *storage.ChangeSet
		q := must(openHooked(newPath(t), leaseq.Config{Retention: time.Second, DedupWindow: time.Minute},
			func(b *storage.ChangeSet, commit func() error) error { last = b; return commit() }))
		defer q.Close()
		sendKeyed := func(key string, delay time.Duration) {
			must(q.Send(t.Context(), "", leaseq.WithDedupKey(key), leaseq.WithDelay(delay)))
		}
		sendKeyed("1: on disk, then dropped", 0)
		sendKeyed("2: held and dropped", 40*time.Second)
		time.Sleep(30 * time.Second)
		sendKeyed("3: held last", 20*time.Second)
		sendKeyed("4: held first", 15*time.Second)
		time.Sleep(40 * time.Second)
		q.Stats()
		synctest.Wait()
		if len(last.KeysAdded) != 2 || last.KeysAdded[0].Seq != 3 || last.KeysAdded[1].Seq != 4 || !slices.Equal(last.KeysRemoved, []uint64{1}) {
			t.Errorf("held %v and dropped %v", last.KeysAdded, last.KeysRemoved)
		}
	})
}

// The model's queues are too small to fill many segments of the log.
func TestADeepQueueUnderRandomChurnReopensUnchanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, path, random := t.Context(), newPath(t), rand.New(rand.NewPCG(1, 1))
		q := must(Open(path, codec.String(), bulkConfig))
		for round := range 12 {
			batch := make([]leaseq.Outgoing[string], 1+random.IntN(2000))
			for i := range batch {
				batch[i].Body = strings.Repeat("x", random.IntN(1<<random.IntN(15)))
				batch[i].Options = []leaseq.SendOption{leaseq.WithPriority(1 + random.IntN(3))}
			}
			must(q.SendBatch(ctx, batch))
			receipts := receiptsOf(must(q.ReceiveBatch(ctx, 1+random.IntN(2500))))
			for some := range slices.Chunk(receipts, 1+random.IntN(300)) {
				if random.IntN(4) > 0 {
					check(q.DeleteBatch(ctx, some))
				}
			}
			if time.Sleep(20 * time.Second); round == 8 {
				check(q.Purge(ctx))
			}
			want := describe(q)
			check(q.Close())
			if q = must(Open(path, codec.String(), bulkConfig)); describe(q) != want {
				t.Fatalf("the queue changed over restart %d", round)
			}
		}
		check(q.Close())
	})
}

func TestRetriesAPauseAndACancelledLeaseSurviveACrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		q, _ := openWithEveryState(t, path)
		check(q.Pause(t.Context()))
		_, cursor, _ := q.List(t.Context(), leaseq.Delayed, "", 2)
		rest := func(q *queue) string {
			page, _, err := q.List(t.Context(), leaseq.Delayed, cursor, 100)
			return fmt.Sprint(page[0].ID, len(page), err)
		}
		reopened := mustOpen(t, crashCopy(t, path), sampleConfig)
		got, want := describe(reopened)+rest(reopened), describe(q)+rest(q)
		if got != want || !strings.Contains(got, `error="it is down"`) || !strings.Contains(got, "retrying 2 paused true") {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	})
}

func TestADeliveryTimeThatPassedInASleepIsDueAfterARestart(t *testing.T) {
	for _, noticed := range []bool{false, true} {
		path, before, after := newPath(t), &steppedClock{Mock: clock.NewMock()}, clock.NewMock()
		q := mustOpen(t, path, leaseq.Config{Clock: before})
		must(q.Send(t.Context(), "at 07:00", leaseq.WithDeliveryTime(time.Unix(7*3600, 0))))
		must(q.Send(t.Context(), "at 11:00", leaseq.WithDeliveryTime(time.Unix(11*3600, 0))))
		if before.step = 10 * time.Hour; noticed {
			check(q.Reconfigure(leaseq.Config{}))
		}
		after.Add(11*time.Hour - 1)
		q = mustOpen(t, crashCopy(t, path), leaseq.Config{Clock: after})
		early := q.Stats().Active
		after.Add(1)
		if late := q.Stats().Active; early != 1 || late != 2 {
			t.Errorf("%d are Active just before 11:00 and %d at it, want 1 and 2", early, late)
		}
	}
}

func TestRedriveAllTakesAFewCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 100_000
		ctx, commits := t.Context(), 0
		cfg := leaseq.Config{MaxDequeueCount: 1, Limits: leaseq.Limits{BatchSize: n}}
		q := must(openHooked(newPath(t), cfg, func(_ *storage.ChangeSet, commit func() error) error { commits++; return commit() }))
		defer q.Close()
		must(q.SendBatch(ctx, batchOf(n, "")))
		must(q.ReceiveBatch(ctx, n))
		time.Sleep(time.Minute)
		check(q.Resume(ctx))
		commits = 0
		if redriven := must(q.RedriveAll(ctx)); redriven != n || q.Stats().Active != n || commits > 5 {
			t.Errorf("%d were redriven in %d commits", redriven, commits)
		}
	})
}

func TestADeadMessageOfFormatVersion1GivesUpItsDedupKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, path, cfg, key := t.Context(), newPath(t), leaseq.Config{DedupWindow: time.Hour}, leaseq.WithDedupKey("k")
		q := must(openHooked(path, cfg, func(c *storage.ChangeSet, commit func() error) error {
			for i := range c.Changed { // as version 1 wrote them
				c.Changed[i].Flags, c.KeysAdded = 0, nil
			}
			return commit()
		}))
		must(q.Send(ctx, "dead", key))
		check(q.DeadLetter(ctx, must(q.Receive(ctx)).Receipt, "bad"))
		for _, want := range []bool{true, true, false, true} {
			check(q.Close())
			if q = mustOpen(t, path, cfg); must(q.Send(ctx, "again", key)).Duplicate != want {
				t.Errorf("at %v, Duplicate is not %t", time.Now(), want)
			}
			time.Sleep(30 * time.Minute)
		}
	})
}

func TestATimeOfDayThatHasComeStaysDueThoughTheClockGoesBack(t *testing.T) {
	path, stepped := newPath(t), &steppedClock{Mock: clock.NewMock()}
	q := mustOpen(t, path, leaseq.Config{Clock: stepped})
	must(q.Send(t.Context(), "m", leaseq.WithDeliveryTime(time.Unix(3600, 0))))
	stepped.Add(time.Hour)
	must(q.Peek(t.Context()))
	stepped.step = -30 * time.Minute
	check(q.Close())
	after := clock.NewMock()
	after.Add(30 * time.Minute)
	if s := mustOpen(t, path, leaseq.Config{Clock: after}).Stats(); s.Active != 1 {
		t.Errorf("after the restart: %+v", s)
	}
}

func TestAnExtendedCancelledLeaseHoldsUpItsGroupAcrossARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, path := t.Context(), newPath(t)
		q := mustOpen(t, path, leaseq.Config{})
		must(q.Send(ctx, "cancelled", leaseq.WithGroup("g")))
		must(q.Send(ctx, "next", leaseq.WithGroup("g")))
		d, start := must(q.Receive(ctx)), time.Now()
		check(q.Cancel(ctx, d.ID))
		if _, err := q.ChangeVisibility(ctx, d.Receipt, time.Hour); !errors.Is(err, leaseq.ErrCancelled) {
			t.Fatal(err)
		}
		if must(mustOpen(t, crashCopy(t, path), leaseq.Config{}).Receive(ctx)); time.Since(start) != time.Hour {
			t.Errorf("the group went on after %v", time.Since(start))
		}
	})
}

func TestOpeningWithTheZeroConfigOnlyToLookChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, path := t.Context(), newPath(t)
		q, _ := openWithEveryState(t, path)
		check(q.Close())
		before := must(os.ReadFile(path))
		time.Sleep(2 * time.Hour)

		q = mustOpen(t, path, leaseq.Config{})
		describe(q)
		must(q.Peek(ctx))
		check(Backup(ctx, q, newPath(t)))
		if check(q.Close()); !bytes.Equal(must(os.ReadFile(path)), before) || len(namesBeside(path)) != 1 {
			t.Errorf("the file has changed, or the directory holds %v", namesBeside(path))
		}

		q = mustOpen(t, path, leaseq.Config{})
		send(ctx, q, "a change")
		if window := must(Check(crashCopy(t, path))).Config.DedupWindow; window != 0 {
			t.Errorf("after a change, the stored DedupWindow is %v", window)
		}
		check(q.Reconfigure(sampleConfig))
		if window := must(Check(crashCopy(t, path))).Config.DedupWindow; window != sampleConfig.DedupWindow {
			t.Errorf("after Reconfigure, the stored DedupWindow is %v", window)
		}
	})
}

func TestEachDeliveryGetsTheBodyAsItWasSent(t *testing.T) {
	ctx := t.Context()
	q := must(Open(newPath(t), codec.JSON[map[string]string](), leaseq.Config{}))
	defer q.Close()
	id := must(q.Send(ctx, map[string]string{"step": "first"})).ID
	for range 2 {
		d := must(q.Receive(ctx))
		if d.Body["step"] != "first" {
			t.Errorf("attempt %d has %v", d.DequeueCount, d.Body)
		}
		d.Body["step"] = "changed by the handler"
		if listed := must(q.Get(ctx, id)).Body; listed["step"] != "first" {
			t.Errorf("Get gave %v", listed)
		}
		check(q.Retry(ctx, d.Receipt, 0, "it failed"))
	}
}

func TestAMessageWithMoreAttributesThanBodyReopensWhole(t *testing.T) {
	path, attributes := newPath(t), map[string]string{}
	for i := range 50 {
		attributes[fmt.Sprint(i)] = strings.Repeat("v", 4096)
	}
	q := mustOpen(t, path, leaseq.Config{})
	must(q.Send(t.Context(), "body", leaseq.WithAttributes(attributes)))
	if m := must(mustOpen(t, crashCopy(t, path), leaseq.Config{}).Peek(t.Context())); m.Body != "body" || !maps.Equal(m.Attributes, attributes) {
		t.Errorf("it has the body %q and %d attributes", m.Body, len(m.Attributes))
	}
}
