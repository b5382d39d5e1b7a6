package leaseqtest_test

// These tests are the code of docs/testing.md.

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
	"github.com/leaseq/leaseq/leaseqtest"
	"github.com/leaseq/leaseq/worker"
)

func TestAReminderComesAfterAnHour(t *testing.T) {
	q, clock := leaseqtest.New[string](t, leaseq.Config{})
	if _, err := q.Send(t.Context(), "call the bank", leaseq.WithDelay(time.Hour)); err != nil {
		t.Fatal(err)
	}
	leaseqtest.AssertCounts(t, q, leaseqtest.Counts{Delayed: 1})
	clock.Add(time.Hour)
	leaseqtest.AssertBodies(t, q, leaseq.Active, "call the bank")
}

func TestAJobThatKeepsFailingEndsUpDead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, err := leaseq.New[string](leaseq.Config{MaxDequeueCount: 3})
		if err != nil {
			t.Fatal(err)
		}
		defer q.Close()
		if _, err := q.Send(t.Context(), "job"); err != nil {
			t.Fatal(err)
		}

		ctx, stop := context.WithTimeout(t.Context(), time.Hour) // passes in an instant
		defer stop()
		fail := func(context.Context, leaseq.Message[string]) error { return errors.New("down") }
		if err := worker.Run(ctx, q, fail, worker.Config{}); err != nil {
			t.Fatal(err)
		}
		leaseqtest.AssertBodies(t, q, leaseq.Dead, "job")
	})
}

func TestASenderThatRetriesBlindlySendsTwice(t *testing.T) {
	q, _ := leaseqtest.New[string](t, leaseq.Config{})
	faulty := leaseqtest.NewFaulty(t, q, leaseqtest.Faults{Seed: 1, ErrorAfter: 1})
	for range 2 {
		if _, err := faulty.Send(t.Context(), "charge"); !errors.Is(err, leaseqtest.ErrInjected) {
			t.Fatalf("Send gave %v", err)
		}
	}
	leaseqtest.AssertBodies(t, q, leaseq.Active, "charge", "charge")
}

func TestAnSDKSendsADelayedMessage(t *testing.T) {
	server := leaseqtest.NewServer(t, "jobs")
	scheduleInAnHour(t, server.URL, server.AccessKeyID, server.AccessKeySecret) // the code under test

	leaseqtest.AssertCounts(t, server.Queue("jobs"), leaseqtest.Counts{Delayed: 1})
	server.Clock.Add(time.Hour)
	leaseqtest.AssertBodies(t, server.Queue("jobs"), leaseq.Active, "later")
}

// scheduleInAnHour stands in for an SDK.
func scheduleInAnHour(t *testing.T, endpoint, keyID, secret string) {
	const message = "<Message><MessageBody>later</MessageBody><DelaySeconds>3600</DelaySeconds></Message>"
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, endpoint+"/queues/jobs/messages", strings.NewReader(message))
	if err != nil {
		t.Fatal(err)
	}
	r.Header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	mns.Sign(r, keyID, secret)
	reply, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	reply.Body.Close()
}

func TestTheInMemoryQueueConforms(t *testing.T) {
	leaseqtest.Conformance(t, func(t *testing.T) leaseqtest.Subject {
		t.Parallel()
		q, clock := leaseqtest.New[string](t, leaseq.Config{})
		return leaseqtest.Subject{Queue: q, Advance: clock.Add}
	})
}

func TestTheInMemoryQueueConformsAsAWorkQueue(t *testing.T) {
	leaseqtest.WorkQueueConformance(t, func(t *testing.T, cfg leaseq.Config) leaseqtest.Subject {
		t.Parallel()
		q, clock := leaseqtest.New[string](t, cfg)
		return leaseqtest.Subject{Queue: q, Advance: clock.Add}
	})
}
