package mnsclient_test

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/leaseqtest"
	"github.com/leaseq/leaseq/mnsclient"
	"github.com/leaseq/leaseq/worker"
)

func polls(s *script) string {
	var waits []string
	for _, r := range s.requests {
		waits = append(waits, r.URL.Query().Get("waitseconds"))
	}
	return strings.Join(waits, " ")
}

func TestAReceiveChainsLongPollsForAsLongAsItMayWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for wait, want := range map[time.Duration]string{0: "0", time.Millisecond: "1", 30 * time.Second: "30", 70500 * time.Millisecond: "30 30 11"} {
			q, s := scripted(t, afterLongPoll(noMessage))
			fails(t, errOf(q.Receive(t.Context(), leaseq.WithWait(wait))), leaseq.ErrEmpty)
			equal(t, polls(s), want)
		}
		for _, opts := range [][]leaseq.ReceiveOption{nil, {leaseq.WithWait(math.MaxInt64)}} {
			q, s := scripted(t, afterLongPoll(noMessage), afterLongPoll(noMessage), delivered)
			start := time.Now()
			ok(t, errOf(q.Receive(t.Context(), opts...)))
			equal(t, polls(s), "30 30 30")
			equal(t, time.Since(start), time.Minute)
		}
	})
}

func TestLongPollsFitInsideTheTimeoutOfTheHTTPClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{steps: []step{afterLongPoll(noMessage)}}
		cfg := s.config()
		cfg.HTTPClient.Timeout = 10 * time.Second
		fails(t, errOf(mnsclient.NewQueue(newClient(t, cfg), "q", codec.String()).Receive(t.Context(), leaseq.WithWait(12*time.Second))), leaseq.ErrEmpty)
		equal(t, polls(s), "5 5 2")
	})
}

func TestAReceiveDoesNotSpinWhenEmptyPollsReturnAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, empty := range []step{noMessage, answer(200, "<Messages/>")} {
			q, s := scripted(t, empty)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			fails(t, errOf(q.ReceiveBatch(ctx, 2)), context.DeadlineExceeded)
			cancel()
			if n := len(s.requests); n < 30 || n > 66 {
				t.Errorf("%d polls in a minute, want one every 1 to 2 s", n)
			}
			start := time.Now()
			fails(t, errOf(q.Receive(t.Context(), leaseq.WithWait(5*time.Second))), leaseq.ErrEmpty)
			equal(t, time.Since(start), 5*time.Second)
		}
	})
}

func TestWithVisibilityCostsARequestOnlyWhereTheLeaseMayDiffer(t *testing.T) {
	q, s := newServedQueue(t)
	local := s.Queue("q")
	ok(t, errOf(q.Send(t.Context(), "m")))
	for i, d := range []time.Duration{30 * time.Second, 30 * time.Second, 1500 * time.Millisecond} {
		var changes int
		cfg := local.Config()
		events := make(chan leaseq.EventKind, 16)
		cfg.OnEvent = func(e leaseq.Event) { events <- e.Kind }
		ok(t, local.Reconfigure(cfg))
		got, err := q.Receive(t.Context(), leaseq.WithVisibility(d))
		ok(t, err)
		equal(t, got.NextVisibleTime.Sub(s.Clock.Now()), d.Round(time.Second))
		for len(events) > 0 {
			if <-events == leaseq.EventVisibilityChanged {
				changes++
			}
		}
		equal(t, changes, min(i, 1))
		s.Clock.Add(time.Minute)
	}
}

func TestAReceiveThatCannotSetItsLeaseFailsWithoutErrStaleReceipt(t *testing.T) {
	q, _ := scripted(t, delivered, noMessage)
	err := errOf(q.Receive(t.Context(), leaseq.WithVisibility(time.Hour)))
	mentions(t, err, "will be delivered again")
	equal(t, errors.Is(err, leaseq.ErrStaleReceipt), false) // which would stop a worker
}

func TestAnUndecodableMessageComesWithItsReceiptAndBlocksNoOther(t *testing.T) {
	s := leaseqtest.NewServer(t, "q")
	for _, body := range []string{"1", "not JSON", "3"} {
		ok(t, errOf(s.Queue("q").Send(t.Context(), body)))
	}
	q := mnsclient.NewQueue(newClient(t, configFor(s)), "q", codec.JSON[int]())

	peeked, err := q.PeekBatch(t.Context(), 3)
	equal(t, len(peeked), 2)
	equal(t, as[*leaseq.DecodeError](t, err).Lease, leaseq.Lease{})

	good, err := q.ReceiveBatch(t.Context(), 3, leaseq.WithVisibility(time.Hour))
	equal(t, []int{len(good), good[0].Body, good[1].Body}, []int{2, 1, 3})
	bad := as[*leaseq.DecodeError](t, err)
	equal(t, bad.Raw, "not JSON")
	equal(t, s.Queue("q").Stats().Inactive, 3)
	ok(t, q.DeleteBatch(t.Context(), []leaseq.Receipt{good[0].Receipt, bad.Lease.Receipt, good[1].Receipt}))
}

func TestAWorkerRunsOnTheClientAndStopsWhenItsQueueIsDeleted(t *testing.T) {
	s := leaseqtest.NewServer(t, "q")
	client := newClient(t, configFor(s))
	local := s.Queue("q")
	for _, body := range []string{"not JSON", "1", "2"} {
		ok(t, errOf(local.Send(t.Context(), body)))
	}
	handled, result := make(chan int), make(chan error)
	go func() {
		result <- worker.Run(t.Context(), mnsclient.NewQueue(client, "q", codec.JSON[int]()), func(_ context.Context, m leaseq.Message[int]) error {
			handled <- m.Body
			return nil
		}, worker.Config{Logger: slog.New(slog.DiscardHandler)})
	}()
	equal(t, []int{<-handled, <-handled}, []int{1, 2})
	if deleted := local.Stats().Totals.Deleted; deleted == 0 {
		t.Error("the worker took a second message without deleting the first")
	}
	ok(t, client.DeleteQueue(t.Context(), "q"))
	fails(t, <-result, leaseq.ErrQueueNotFound)
}

func TestAWorkersSnoozeIsALeaseOfAtMostTwelveHoursAndCountsAsAnAttempt(t *testing.T) {
	q, s := newServedQueue(t)
	ok(t, errOf(q.Send(t.Context(), "m")))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var log strings.Builder
	ok(t, worker.Run(ctx, q, func(context.Context, leaseq.Message[string]) error {
		stop() // the worker finishes this attempt, and returns
		return worker.Snooze(24 * time.Hour)
	}, worker.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}))
	if !strings.Contains(log.String(), "delay=12h0m0s") {
		t.Errorf("the log does not report the shortened delay: %s", &log)
	}

	s.Clock.Add(12*time.Hour - time.Second)
	leaseqtest.AssertCounts(t, s.Queue("q"), leaseqtest.Counts{Inactive: 1})
	s.Clock.Add(time.Second)
	d, err := q.Receive(t.Context(), noWait)
	ok(t, err)
	equal(t, d.DequeueCount, 2)
}
