package main

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/leaseqtest"
	"github.com/leaseq/leaseq/worker"
)

const want = `healthy: created 200, paid 200
flaky: created 503, created 503, created 200, paid 200
down: created 503, created 503, created 503, paid 503, paid 503, paid 503
  dead letter: created, on attempt 3, of "503 Service Unavailable"
  dead letter: paid, on attempt 3, of "503 Service Unavailable"
gone: created 410, paid 410
  dead letter: created, on attempt 1, of "410 Gone"
  dead letter: paid, on attempt 1, of "410 Gone"
`

var noDelay = worker.Config{Concurrency: 8, Backoff: func(int) time.Duration { return 0 }, Logger: slog.New(slog.DiscardHandler)}

func TestEachCustomerGetsItsEventsInOrderOrTheyAreKeptAsDeadLetters(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out, noDelay); err != nil || out.String() != want {
		t.Errorf("the error is %v and the output\n%s\nwant\n%s", err, &out, want)
	}
}

func TestRetryAfterIsObeyed(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		stop() // the worker finishes this attempt, and returns
		w.Header().Set("Retry-After", "120")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer server.Close()
	q, clock := leaseqtest.New[webhook](t, leaseq.Config{})
	if _, err := q.Send(ctx, webhook{server.URL, "paid"}); err != nil {
		t.Fatal(err)
	}
	if err := worker.Run(ctx, q, dispatch, noDelay); err != nil {
		t.Fatal(err)
	}
	clock.Add(119 * time.Second)
	leaseqtest.AssertCounts(t, q, leaseqtest.Counts{Delayed: 1})
	clock.Add(time.Second)
	leaseqtest.AssertCounts(t, q, leaseqtest.Counts{Active: 1})
}
