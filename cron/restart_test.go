package cron_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/cron"
)

// A service is a program with a durable queue, whose consumer starts before its schedules do.
type service struct {
	t    *testing.T
	path string
	recorder
}

func testService(t *testing.T, test func(*testing.T, *service)) {
	synctest.Test(t, func(t *testing.T) { test(t, &service{t: t, path: filepath.Join(t.TempDir(), "queue")}) })
}

// up runs the service between two times, and returns how many messages it leaves.
func (s *service) up(from, to time.Duration, entries ...entry) (delayed int) {
	until(from)
	q := openDurable(s.t, s.path)
	stopConsumer := s.consume(s.t, q)
	synctest.Wait()
	stop := start(s.t, q, entries...)
	until(to)
	stop()
	stopConsumer()
	check(s.t, q.Close())
	return q.Stats().Delayed
}

func TestRestartsNeitherRepeatNorShiftTicks(t *testing.T) {
	testService(t, func(t *testing.T, s *service) {
		for at := time.Duration(0); at < 3*time.Hour; at += 20 * time.Minute {
			s.up(at, at+20*time.Minute, hourly("a"), entry{Name: "b", Spec: "@every 90m", Body: "b"})
		}
		s.want(t, "a 1h", "a 2h", "a 3h", "b 1h30m", "b 3h")
	})
}

func TestOneMissedTickRunsAfterDowntime(t *testing.T) {
	testService(t, func(t *testing.T, s *service) {
		s.up(0, time.Hour, hourly("a"))
		s.up(6*day+time.Minute, 6*day+2*time.Minute, hourly("a"))
		s.up(6*day+3*time.Minute, 6*day+time.Hour, hourly("a"))
		s.want(t, "a 1h", "a 2h at 6d1m", "a 6d1h")
	})
}

func TestAMissedMonthlyTickRuns(t *testing.T) {
	testService(t, func(t *testing.T, s *service) {
		monthly := entry{Name: "m", Spec: "@monthly", Body: "m"}
		s.up(0, 30*day, monthly)
		s.up(35*day, 61*day, monthly)
		s.want(t, "m 31d at 35d", "m 60d")
	})
}

func TestAfterDowntimeLongerThanTheDelayLimit(t *testing.T) {
	t.Run("the marker is the one missed tick", func(t *testing.T) {
		testService(t, func(t *testing.T, s *service) {
			s.up(0, time.Minute, hourly("a"))
			s.up(20*day, 20*day+time.Hour, hourly("a"))
			s.want(t, "a 1h at 20d", "a 20d1h")
		})
	})
	t.Run("a distant tick does not run early", func(t *testing.T) {
		testService(t, func(t *testing.T, s *service) {
			monthly := entry{Name: "m", Spec: "@monthly", Body: "m"}
			s.up(0, day, monthly)
			s.up(20*day, 32*day, monthly)
			s.want(t, "m 31d")
		})
	})
}

func TestAChangedEntryLeavesNoStrayRun(t *testing.T) {
	t.Run("Spec", func(t *testing.T) {
		testService(t, func(t *testing.T, s *service) {
			s.up(0, time.Minute, hourly("a"))
			left := s.up(2*time.Hour, 4*time.Hour, entry{Name: "a", Spec: "30 * * * *", Body: "new"})
			s.want(t, "new 2h30m", "new 3h30m")
			if left != 1 {
				t.Errorf("%d messages are left, want 1", left)
			}
		})
	})
	t.Run("Body", func(t *testing.T) {
		testService(t, func(t *testing.T, s *service) {
			s.up(0, time.Minute, hourly("a"))
			s.up(90*time.Minute, 2*time.Hour, entry{Name: "a", Spec: "@hourly", Body: "new"})
			s.want(t, "new 1h at 1h30m", "new 2h")
		})
	})
	t.Run("Options", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			q := newQueue(t, leaseq.Config{})
			stop := start(t, q, hourly("a", leaseq.WithPriority(1)))
			until(time.Minute)
			stop()
			start(t, q, hourly("a", leaseq.WithPriority(9)))
			until(time.Hour)
			ticks, err := q.PeekBatch(t.Context(), 16)
			if err != nil || len(ticks) != 1 || ticks[0].Priority != 9 {
				t.Errorf("got %+v, %v", ticks, err)
			}
		})
	})
}

func TestARemovedEntryDoesNotRunThoughItFellDueDuringDowntime(t *testing.T) {
	testService(t, func(t *testing.T, s *service) {
		yearly := entry{Name: "y", Spec: "@yearly"}
		s.up(0, time.Minute, hourly("removed"), yearly)
		s.up(4*day, 5*day, yearly)
		if left := s.up(10*day, 20*day, yearly); left != 0 {
			t.Errorf("%d messages are left", left)
		}
		s.want(t)
	})
}

func TestARunWithNoEntriesRemovesTheMarkersAtOnce(t *testing.T) {
	testService(t, func(t *testing.T, s *service) {
		s.up(0, time.Minute, hourly("a"), hourly("b"))
		if left := s.up(time.Minute, time.Minute); left != 0 {
			t.Errorf("%d messages are left", left)
		}
	})
}

func TestATickBetweenAttemptsIsLeftAlone(t *testing.T) {
	for name, putBack := range map[string]func(context.Context, *queue, leaseq.Receipt) error{
		"Retry":  func(ctx context.Context, q *queue, r leaseq.Receipt) error { return q.Retry(ctx, r, 2*day, "failed") },
		"Snooze": func(ctx context.Context, q *queue, r leaseq.Receipt) error { return q.Snooze(ctx, r, 2*day) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				q := newQueue(t, leaseq.Config{})
				stop := start(t, q, hourly("a"))
				d, err := q.Receive(t.Context())
				check(t, err)
				check(t, putBack(t.Context(), q, d.Receipt))
				stop()
				runs := record(t, q)
				stop = start(t, q, hourly("a"))
				until(90 * time.Minute)
				stop()
				start(t, q)
				until(3 * day)
				runs.want(t, "a 1h at 2d1h")
			})
		})
	}
}

func TestMarkersNeverKeepTicksOutOfASmallQueue(t *testing.T) {
	every := func(interval string, names ...string) (entries []entry) {
		for _, name := range names {
			entries = append(entries, entry{Name: name, Spec: "@every " + interval, Body: name})
		}
		return entries
	}
	for name, c := range map[string]struct {
		before, beside []entry
		want           int // ticks in ten minutes
	}{
		"missed ticks":    {before: every("10s", "a", "b"), want: 122},
		"renamed entries": {before: every("10s", "x", "y"), want: 120},
		"changed specs":   {before: every("1h", "a", "b"), want: 120},
		"another Run":     {beside: every("10s", "x", "y"), want: 240},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				q := newQueue(t, leaseq.Config{MaxMessages: 4})
				_, err := q.Send(t.Context(), "a dead letter, which frees no room either")
				check(t, err)
				d, err := q.Receive(t.Context())
				check(t, err)
				check(t, q.DeadLetter(t.Context(), d.Receipt, "bad"))
				runs, stop := record(t, q), start(t, q, c.before...)
				until(5 * time.Second)
				stop()
				until(25 * time.Second)
				start(t, q, every("10s", "a", "b")...)
				if until(26 * time.Second); c.beside != nil {
					start(t, q, c.beside...)
				}
				until(625 * time.Second)
				if got := runs.take(); len(got) != c.want {
					t.Errorf("there are %d ticks: %v", len(got), got)
				}
			})
		})
	}
}

// hollowAdmin is like a wrapper around a queue that is not an Admin.
type hollowAdmin struct{ *queue }

func (hollowAdmin) Get(context.Context, leaseq.ID) (m leaseq.Message[string], _ error) {
	return m, errors.ErrUnsupported
}

func TestARunThatFailsAtTheStartLeavesNothingToBeDelivered(t *testing.T) {
	q := newQueue(t, leaseq.Config{})
	for _, c := range []struct {
		q    leaseq.Interface[string]
		last entry
		want error
	}{
		{hollowAdmin{q}, hourly("b"), errors.ErrUnsupported},
		{q, hourly("b", leaseq.WithPriority(99)), leaseq.ErrInvalidArgument},
		{q, entry{Name: "b", Spec: "@daily", Body: strings.Repeat("x", 1<<20)}, leaseq.ErrInvalidArgument},
	} {
		if err := cron.Run(t.Context(), c.q, hourly("a"), c.last); !errors.Is(err, c.want) || q.Stats().Delayed > 0 {
			t.Fatalf("Run gave %v, and left %+v", err, q.Stats())
		}
	}
}
