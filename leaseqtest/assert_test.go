package leaseqtest

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/worker"
)

func TestNewClosesItsQueueWithTheTest(t *testing.T) {
	var q *leaseq.Queue[int]
	t.Run("user", func(t *testing.T) { q, _ = New[int](t, leaseq.Config{}) })
	if _, err := q.Send(t.Context(), 1); !errors.Is(err, leaseq.ErrClosed) {
		t.Errorf("Send gave %v", err)
	}
}

func TestQueuesCanShareAMock(t *testing.T) {
	_, mock := New[int](t, leaseq.Config{})
	q, same := New[string](t, leaseq.Config{Clock: mock, Delay: time.Hour})
	noError(t, errOf(q.Send(t.Context(), "m")))
	mock.Add(time.Hour)
	AssertBodies(t, q, leaseq.Active, "m")
	if same != mock {
		t.Error("New made another mock")
	}
}

func TestNewFailsTheTestForABadConfig(t *testing.T) {
	wantFailure(t, func(t testing.TB) { New[int](t, leaseq.Config{Clock: clock.New()}) }, "want nil or a *clock.Mock")
	wantFailure(t, func(t testing.TB) { New[int](t, leaseq.Config{Delay: -1}) }, "Delay")
}

func TestTheClockCanBeMovedOnceReceiversAreBlocked(t *testing.T) {
	t.Parallel()
	q, mock := New[string](t, leaseq.Config{})
	errs := make(chan error)
	for range 3 {
		go func() { errs <- errOf(q.Receive(t.Context(), leaseq.WithWait(time.Hour))) }()
	}
	WaitForReceivers(t, q, 3)
	mock.Add(time.Hour)
	for range 3 {
		if err := <-errs; !errors.Is(err, leaseq.ErrEmpty) {
			t.Errorf("Receive gave %v", err)
		}
	}
}

func TestEveryFailurePrintsWhatTheQueueHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, _ := New[string](t, leaseq.Config{})
		for _, body := range []string{"doomed", "held", "ready"} {
			noError(t, errOf(q.Send(t.Context(), body)))
		}
		noError(t, errOf(q.Send(t.Context(), "later", leaseq.WithDelay(time.Minute), leaseq.WithGroup("g"))))
		ds, err := q.ReceiveBatch(t.Context(), 2)
		noError(t, err)
		noError(t, q.DeadLetter(t.Context(), ds[0].Receipt, "why"))

		WaitForCounts(t, q, Counts{1, 1, 1, 1})
		AssertCounts(t, q, Counts{1, 1, 1, 1})
		AssertBodies(t, q, leaseq.Dead, "doomed")
		for headline, test := range map[string]func(testing.TB){
			"0 receivers are blocked, want 1":          func(t testing.TB) { WaitForReceivers(t, q, 1) },
			"want {Active:2":                           func(t testing.TB) { WaitForCounts(t, q, Counts{Active: 2}) },
			"counts are {Active:1 Inactive:1":          func(t testing.TB) { AssertCounts(t, q, Counts{}) },
			`message 0 is "ready", want "other"`:       func(t testing.TB) { AssertBodies(t, q, leaseq.Active, "other") },
			`message 0 is "ready", want only 0`:        func(t testing.TB) { AssertBodies(t, q, leaseq.Active) },
			`message 1 is missing, want "another one"`: func(t testing.TB) { AssertBodies(t, q, leaseq.Active, "ready", "another one") },
		} {
			wantFailure(t, test, headline, `"ready" id=`, `"held" id=`, "attempts=1 visible-in=30s", `visible-in=1m0s group="g"`, `last-error="why"`)
		}
	})
}

func TestAFailureShowsWhyTheLastAttemptFailed(t *testing.T) {
	q, mock := New[string](t, leaseq.Config{MaxDequeueCount: 2})
	noError(t, errOf(q.Send(t.Context(), "m")))
	dump := func(t testing.TB) { AssertCounts(t, q, Counts{}) }
	if got := wantFailure(t, dump, `"m" id=`); strings.Contains(got, "last-error") {
		t.Errorf("a message that has not failed is shown as %q", got)
	}

	d, err := q.Receive(t.Context())
	noError(t, err)
	noError(t, q.Retry(t.Context(), d.Receipt, 0, "down\n"+strings.Repeat("x", 1000)))
	wantFailure(t, dump, `last-error="down\nxxx`, `x"... (1005 bytes)`)

	noError(t, errOf(q.Receive(t.Context())))
	mock.Add(time.Minute)
	wantFailure(t, dump, `last-error="the lease lapsed`, `dead-reason="the last lease`)
}

func TestAFailureIsQuotedAndBounded(t *testing.T) {
	q, _ := New[json.RawMessage](t, leaseq.Config{})
	for range 1000 {
		noError(t, errOf(q.Send(t.Context(), json.RawMessage("\x1b[2J\n"+strings.Repeat("é", 5000)))))
	}
	got := wantFailure(t, func(t testing.TB) { AssertCounts(t, q, Counts{}) }, `"\x1b[2J\néé`, `é"... (10005 bytes)`, "and 990 more")
	if len(got) > 4000 || strings.Contains(got, "\x1b") {
		t.Errorf("the failure has %d bytes: %.300q", len(got), got)
	}
}

func TestAWorkerFollowsTheMockOutsideABubble(t *testing.T) {
	t.Parallel()
	q, mock := New[string](t, leaseq.Config{})
	noError(t, errOf(q.Send(t.Context(), "m")))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	done := make(chan error, 1)
	go func() {
		done <- worker.Run(ctx, q, func(_ context.Context, m leaseq.Message[string]) error {
			if m.DequeueCount == 1 {
				return worker.RetryAfter(time.Hour, nil)
			}
			return nil
		}, worker.Config{Logger: slog.New(slog.DiscardHandler)})
	}()
	WaitForCounts(t, q, Counts{Delayed: 1})
	mock.Add(time.Hour)
	WaitForCounts(t, q, Counts{})
	stop()
	noError(t, <-done)
}

func TestLongBodiesAreShownFromWhereTheyDiffer(t *testing.T) {
	q, _ := New[string](t, leaseq.Config{})
	same := strings.Repeat("a", 100)
	noError(t, errOf(q.Send(t.Context(), same+"x")))
	if failure := failureOf(t, func(t testing.TB) { AssertBodies(t, q, leaseq.Active, same+"y") }); !strings.Contains(failure, `from byte 100 it is "x", want "y"`) {
		t.Errorf("the failure is %q", failure)
	}
}
