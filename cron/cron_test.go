package cron_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/cron"
	"github.com/leaseq/leaseq/leaseqtest"
	"github.com/leaseq/leaseq/mnsclient"
)

func TestEachTickComesOnTime(t *testing.T) {
	for name, cfg := range map[string]leaseq.Config{
		"zero Config":        {},
		"Delay":              {Delay: 10 * time.Minute},
		"DedupWindow":        {DedupWindow: day},
		"short Retention":    {Retention: time.Second},
		"short Limits.Delay": {Limits: leaseq.Limits{Delay: time.Minute}},
		"huge Limits.Delay":  {Limits: leaseq.Limits{Delay: 1<<63 - 1}},
		"room for one tick":  {MaxMessages: 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				q := newQueue(t, cfg)
				runs := record(t, q)
				until(7 * time.Minute)
				start(t, q, hourly("a"), entry{Name: "b", Spec: "@every 40m", Body: "b"})
				until(2 * time.Hour)
				runs.want(t, "b 40m", "a 1h", "b 1h20m", "a 2h", "b 2h")
			})
		})
	}
}

func TestTicksFurtherApartThanTheDelayLimitComeOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t, leaseq.Config{})
		runs := record(t, q)
		start(t, q, entry{Name: "y", Spec: "@yearly", Body: "y"}, entry{Name: "q", Spec: "0 0 1 4,10 *", Body: "q"})
		until(400 * day)
		runs.want(t, "q 91d", "q 274d", "y 366d")
	})
}

func TestRunFollowsAMockClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, mock := leaseqtest.New[string](t, leaseq.Config{})
		start(t, q, hourly("a"))
		until(3 * time.Hour)
		leaseqtest.AssertBodies(t, q, leaseq.Active)
		mock.Add(3 * time.Hour)
		synctest.Wait()
		leaseqtest.AssertBodies(t, q, leaseq.Active, "a", "a", "a")
	})
}

func TestATickHasItsEntrysOptionsAndItsOwnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t, leaseq.Config{})
		start(t, q, hourly("reports/eu", leaseq.WithPriority(2), leaseq.WithGroup("g"), leaseq.WithAttributes(map[string]string{"k": "v"})))
		until(90 * time.Minute)
		d, err := q.Receive(t.Context())
		check(t, err)
		if d.Priority != 2 || d.Group != "g" || d.Attributes["k"] != "v" {
			t.Errorf("got %+v", d.Message)
		}
		if name, at, ok := cron.Tick(d.Message); name != "reports/eu" || !at.Equal(origin.Add(time.Hour)) || !ok {
			t.Errorf("Tick gave %q, %v, %v", name, at, ok)
		}
		for _, key := range []string{"", "order/1", "cron/tick/soon/a", "cron/tick/2000-01-01T00:00:00Z"} {
			if _, _, ok := cron.Tick(leaseq.Message[string]{DedupKey: key}); ok {
				t.Errorf("Tick took the key %q for a tick's", key)
			}
		}
	})
}

func TestAGroupOrdersTicksAndIsNotBlockedBetweenThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t, leaseq.Config{})
		start(t, q, hourly("a", leaseq.WithGroup("tenant")))
		until(time.Minute)
		_, err := q.Send(t.Context(), "job", leaseq.WithGroup("tenant"))
		check(t, err)
		until(150 * time.Minute)
		leaseqtest.AssertBodies(t, q, leaseq.Active, "job")
		runs := record(t, q)
		synctest.Wait()
		if got, want := runs.take(), []string{"job", "a 1h at 2h30m", "a 2h at 2h30m"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestABadEntryIsAnErrorAtTheStart(t *testing.T) {
	spec := func(spec string) entry { return entry{Name: "bad", Spec: spec} }
	yearly := func(opts ...leaseq.SendOption) entry { return entry{Name: "bad", Spec: "@yearly", Options: opts} }
	for cause, bad := range map[string]entry{
		"empty spec":        spec(""),
		"exactly 5 fields":  spec("0 0 0 * * *"),
		"above maximum":     spec("60 * * * *"),
		"no date matches":   spec("0 0 30 2 *"),
		"unknown time zone": spec("CRON_TZ=Mars/Olympus 0 0 * * *"),
		"missing fields":    spec("CRON_TZ=UTC"),
		"empty timezone":    spec("CRON_TZ= 0 0 * * *"),
		"zone Local":        spec("CRON_TZ=Local 0 0 * * *"),
		"whole number":      spec("@every 1500ms"),
		"at least":          spec("@every 0s"),
		"names no time":     spec("@manual"),
		"unrecognized":      spec("@reboot"),
		"no Name":           {Spec: "@daily"},
		"same Name":         hourly("good"),
		"a delay":           yearly(leaseq.WithDelay(0)),
		"a delivery time":   yearly(leaseq.WithDeliveryTime(origin)),
		"a dedup key":       yearly(leaseq.WithDedupKey("k")),
		"a coalesce key":    yearly(leaseq.WithCoalesceKey("k")),
		"reserved":          yearly(leaseq.WithAttributes(map[string]string{"cron.hold": ""})),
		"its group":         yearly(leaseq.WithGroup(strings.Repeat("g", 1025))),
		"the priority":      yearly(leaseq.WithPriority(99)),
		"of attributes":     yearly(leaseq.WithAttributes(map[string]string{"a": "", "b": ""})),
		"the body's size":   {Name: "bad", Spec: "@daily", Body: strings.Repeat("b", 1<<17)},
		"key's size":        hourly(strings.Repeat("n", 1024)),
	} {
		t.Run(cause, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
				defer cancel()
				err := cron.Run(ctx, newQueue(t, leaseq.Config{Limits: leaseq.Limits{Attributes: 2}}), hourly("good"), bad)
				if text := fmt.Sprint(err); !errors.Is(err, leaseq.ErrInvalidArgument) ||
					!strings.Contains(text, cause) || !strings.Contains(text, fmt.Sprintf("entry %q", bad.Name)) {
					t.Errorf("Run gave %v", err)
				}
			})
		})
	}
}

func TestAnUnfitQueueIsAnErrorAtTheStart(t *testing.T) {
	client, err := mnsclient.New(mnsclient.Config{Endpoint: leaseqtest.NewServer(t, "jobs").URL})
	check(t, err)
	for name, c := range map[string]struct {
		q    leaseq.Interface[string]
		want error
	}{
		"leaseq.Admin": {mnsclient.NewQueue(client, "jobs", codec.String()), errors.ErrUnsupported},
		"MaxMessages":  {newQueue(t, leaseq.Config{MaxMessages: 1}), leaseq.ErrInvalidArgument},
		"Limits.Delay": {newQueue(t, leaseq.Config{Limits: leaseq.Limits{Delay: time.Second}}), leaseq.ErrInvalidArgument},
	} {
		if err := cron.Run(t.Context(), c.q, hourly("a")); !errors.Is(err, c.want) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: Run gave %v", name, err)
		}
	}
}

func TestAFatalErrorEndsTheRun(t *testing.T) {
	for _, fatal := range []error{leaseq.ErrClosed, leaseq.ErrStorage, leaseq.ErrDenied, leaseq.ErrQueueNotFound, errors.ErrUnsupported} {
		for _, broken := range []string{"Send", "Get", "List", "Remove", "Reschedule"} {
			synctest.Test(t, func(t *testing.T) {
				q := remote{queue: newQueue(t, leaseq.Config{}), around: func(_ context.Context, method string, call func() error) error {
					if method == broken {
						return fatal
					}
					return call()
				}}
				ctx, cancel := context.WithTimeout(t.Context(), 61*time.Minute)
				defer cancel()
				if err := cron.Run(ctx, q, hourly("a")); !errors.Is(err, fatal) {
					t.Errorf("after %v from %s, Run gave %v", fatal, broken, err)
				}
			})
		}
	}
}

func TestACallThatHangsIsRetriedAndDoesNotHoldUpAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t, leaseq.Config{})
		runs := record(t, q)
		var hang atomic.Bool
		stop := start(t, remote{queue: q, around: func(ctx context.Context, _ string, call func() error) error {
			if hang.Swap(false) {
				<-ctx.Done()
				return ctx.Err()
			}
			return call()
		}}, hourly("a"))
		until(time.Hour - time.Second)
		hang.Store(true)
		until(2*time.Hour - time.Second)
		runs.want(t, "a 1h at 1h1m")
		hang.Store(true)
		until(2 * time.Hour)
		stop()
		if took := time.Since(origin) - 2*time.Hour; took > time.Second {
			t.Errorf("stopping took %v", took)
		}
	})
}

func TestATickWaitsItsTurnInAQueueThatStaysFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t, leaseq.Config{MaxMessages: 4})
		start(t, q, entry{Name: "a", Spec: "@every 1m", Body: "a"})
		synctest.Wait()
		background(t, func(ctx context.Context) {
			for ctx.Err() == nil {
				_, _ = q.Send(ctx, "filler") // fails only at the end
			}
		})
		ticks := 0
		for time.Since(origin) < 10*time.Minute+55*time.Second {
			time.Sleep(5 * time.Second)
			d, err := q.Receive(t.Context())
			check(t, err)
			check(t, q.Delete(t.Context(), d.Receipt))
			if d.Body == "a" {
				ticks++
			}
		}
		if ticks != 10 {
			t.Errorf("%d ticks ran, want 10", ticks)
		}
	})
}

func TestTheNextMarkerDoesNotWaitForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t, leaseq.Config{MaxMessages: 2})
		start(t, q, hourly("a"))
		synctest.Wait()
		first, err := q.Send(t.Context(), "first")
		check(t, err)
		until(time.Hour)
		background(t, func(ctx context.Context) { _, _ = q.Send(ctx, "second") }) // takes the old marker's room
		synctest.Wait()
		check(t, q.Remove(t.Context(), first.ID))
		synctest.Wait()
		leaseqtest.AssertCounts(t, q, leaseqtest.Counts{Active: 2, Delayed: 1})
	})
}

func TestTicksDoNotPileUpBeyondTheCapacity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t, leaseq.Config{MaxMessages: 3})
		start(t, q, hourly("a"))
		until(10*time.Hour + 30*time.Second)
		wantStored(t, q, 3)
		runs := record(t, q)
		until(11 * time.Hour)
		runs.want(t, "a 1h at 10h30s", "a 2h at 10h30s", "a 3h at 10h30s", "a 11h")
	})
}

func TestTheSweepPutsNoTickIntoAFullQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t, leaseq.Config{MaxMessages: 3})
		start(t, q, hourly("a"))
		until(3 * day)
		wantStored(t, q, 3)
	})
}

func TestAnOperatorCannotBreakASchedule(t *testing.T) {
	for name, c := range map[string]struct {
		act   func(context.Context, *queue, leaseq.ID) error
		extra []string
	}{
		"Purge":   {act: func(ctx context.Context, q *queue, _ leaseq.ID) error { return q.Purge(ctx) }},
		"Remove":  {act: func(ctx context.Context, q *queue, id leaseq.ID) error { return q.Remove(ctx, id) }},
		"run now": {func(ctx context.Context, q *queue, id leaseq.ID) error { return q.Reschedule(ctx, id, time.Now()) }, []string{"a 1h at 30m"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				q := newQueue(t, leaseq.Config{DedupWindow: day})
				runs := record(t, q)
				start(t, q, hourly("a"))
				until(30 * time.Minute)
				wantStored(t, q, 1)
				for marker := range q.Messages(leaseq.Delayed) {
					check(t, c.act(t.Context(), q, marker.ID))
				}
				until(2 * time.Hour)
				runs.want(t, append(c.extra, "a 1h", "a 2h")...)
			})
		})
	}
}

func TestAMarkerThatWasMadeToRunNow(t *testing.T) {
	runNow := func(t *testing.T) *queue {
		q := newQueue(t, leaseq.Config{})
		start(t, q, entry{Name: "a", Spec: "@daily", Body: "a"})
		synctest.Wait()
		for marker := range q.Messages(leaseq.Delayed) {
			check(t, q.Reschedule(t.Context(), marker.ID, time.Now()))
		}
		return q
	}
	t.Run("stands for its tick if nobody has received it", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			q := runNow(t)
			until(day)
			m, err := q.PeekBatch(t.Context(), 16)
			if err != nil || len(m) != 1 || !m[0].EnqueueTime.Equal(origin) {
				t.Errorf("got %+v, %v", m, err)
			}
		})
	})
	t.Run("is retried like any message", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			q := runNow(t)
			d, err := q.Receive(t.Context())
			check(t, err)
			check(t, q.Retry(t.Context(), d.Receipt, 13*time.Hour, "failed"))
			runs := record(t, q)
			until(day)
			runs.want(t, "a 1d at 13h", "a 1d")
		})
	})
}

func TestStepsOfTheWallClock(t *testing.T) {
	// The recorder shows the times of delivery by the clock that was not stepped.
	for name, c := range map[string]struct {
		step time.Duration
		want []string
	}{
		"forward runs one missed tick": {5 * time.Hour, []string{"a 1h", "a 2h at 1h30m30s", "a 7h at 2h", "a 8h at 3h"}},
		"back repeats nothing":         {-time.Hour, []string{"a 1h", "a 2h at 3h"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				wall := newOffsetClock(0)
				q := newQueue(t, leaseq.Config{Clock: wall})
				runs := record(t, q)
				start(t, q, hourly("a"))
				until(90*time.Minute + time.Second)
				wall.offset.Store(int64(c.step))
				until(3 * time.Hour)
				runs.want(t, c.want...)
			})
		})
	}
}

func TestIdleEntriesMakeNoCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		q := newQueue(t, leaseq.Config{})
		start(t, remote{queue: q, around: func(_ context.Context, _ string, call func() error) error {
			calls.Add(1)
			return call()
		}}, entries(1000, "@daily")...)
		synctest.Wait()
		wantStored(t, q, 1000)
		calls.Store(0)
		until(11 * time.Hour)
		if n := calls.Load(); n != 0 {
			t.Errorf("%d calls were made", n)
		}
	})
}

func TestTicksDoNotWaitForALongListing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t, leaseq.Config{})
		for range 2000 {
			_, err := q.Send(t.Context(), "unrelated", leaseq.WithDelay(day))
			check(t, err)
		}
		runs := record(t, q)
		stop := start(t, q, hourly("a"))
		synctest.Wait()
		stop()
		until(2*time.Hour - time.Minute)
		start(t, remote{queue: q, around: func(_ context.Context, method string, call func() error) error {
			if method == "List" {
				time.Sleep(30 * time.Second)
			}
			return call()
		}}, hourly("a"))
		until(2*time.Hour + 5*time.Minute)
		runs.want(t, "a 2h", "a 1h at 2h1m")
		wantStored(t, q, 2001)
	})
}

func entries(n int, spec string) []entry {
	all := make([]entry, n)
	for i := range all {
		all[i] = entry{Name: fmt.Sprint("entry-", i), Spec: spec, Body: "body"}
	}
	return all
}
