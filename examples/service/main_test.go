package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/durable"
	"github.com/leaseq/leaseq/jobs"
)

// The tests run in virtual time, which starts at midnight UTC.

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

// A rig runs the service on one set of files, and records what the shop does.
type rig struct {
	t     *testing.T
	dir   string
	start time.Time

	mu    sync.Mutex
	steps []step
}

type step struct {
	what string
	at   time.Duration // when it finished, from the start of the test
}

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, &rig{t: t, dir: t.TempDir(), start: time.Now()}) })
}

// runFor starts the service, places the orders, and stops it after d.
func (r *rig) runFor(d time.Duration, orders ...order) {
	r.t.Helper()
	requests := make(chan order, len(orders))
	for _, o := range orders {
		requests <- o
	}
	ctx, stop := context.WithCancel(r.t.Context())
	defer time.AfterFunc(d, stop).Stop()
	if err := run(ctx, r.dir, &shop{orders: requests, say: r.record}); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) record(what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.steps = append(r.steps, step{what, time.Since(r.start)})
}

// find returns the steps that contain any of the words, and their times.
func (r *rig) find(words ...string) (steps []string, times []time.Duration) {
	for _, s := range r.steps {
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(s.what, word) }) {
			steps, times = append(steps, s.what), append(times, s.at)
		}
	}
	return steps, times
}

// jobsOf returns the jobs that have been done for a tenant, and their times.
func (r *rig) jobsOf(tenant string) ([]string, []time.Duration) {
	return r.find("pdf "+tenant, "email "+tenant, "webhook "+tenant)
}

func ordersFrom(tenant string, n int) (orders []order) {
	for i := range n {
		orders = append(orders, order{tenant, i + 1})
	}
	return orders
}

// jobsFor returns the jobs of the orders, in the order in which they must be done.
func jobsFor(orders []order) (steps []string) {
	for _, o := range orders {
		steps = append(steps, fmt.Sprint("pdf ", o), fmt.Sprint("email ", o), fmt.Sprint("webhook ", o))
	}
	return steps
}

func equal[T comparable](t *testing.T, name string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s are %v, want %v", name, got, want)
	}
}

const ms = time.Millisecond

func TestATenantsJobsRunInOrderAndItsRetriesHoldUpNoOtherTenant(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		flaky, steady := ordersFrom(flakyTenant, 5), ordersFrom("steady", 2)
		r.runFor(time.Minute, slices.Concat(flaky, steady)...)

		done, _ := r.jobsOf(flakyTenant)
		equal(t, "the flaky tenant's jobs", done, jobsFor(flaky))
		done, times := r.jobsOf("steady")
		equal(t, "the steady tenant's jobs", done, jobsFor(steady))
		equal(t, "their times", times, []time.Duration{400 * ms, 500 * ms, 550 * ms, 950 * ms, 1050 * ms, 1100 * ms})
	})
}

func TestAWebhookThatGetsNoReplyTimesOutAndEndsUpDead(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.runFor(2*time.Hour, order{silentTenant, 1})

		q, err := durable.Open(filepath.Join(r.dir, "jobs.db"), codec.JSON[jobs.Job](), leaseq.Config{})
		if err != nil {
			t.Fatal(err)
		}
		defer q.Close()
		var dead []string
		for m := range q.Messages(leaseq.Dead) {
			dead = append(dead, fmt.Sprintf("%s, attempt %d: %s", m.Body.Kind, m.DequeueCount, m.DeadReason))
		}
		equal(t, "the dead jobs", dead, []string{"webhook, attempt 20: worker: handler timed out after 10s: context deadline exceeded"})
	})
}

func TestTheReportRunsOnceEachNightAcrossRestarts(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.runFor(2 * time.Hour)
		r.runFor(2 * time.Hour)
		r.runFor(48 * time.Hour)

		const done = 3*time.Hour + time.Minute // it starts at 03:00, and takes a minute
		_, times := r.find("report")
		equal(t, "the reports' times", times, []time.Duration{done, done + 24*time.Hour, done + 48*time.Hour})
	})
}

func TestTheCRMGetsTwoCallsASecond(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.runFor(time.Minute, ordersFrom("steady", 5)...)

		_, times := r.find("crm")
		equal(t, "the calls' times", times, []time.Duration{20 * ms, 520 * ms, 1020 * ms, 1520 * ms, 2020 * ms})
	})
}

func TestSalesAreInsertedAHundredAtATimeOrAfterASecond(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.runFor(2*time.Second, ordersFrom("steady", 130)...)

		inserts, times := r.find("insert")
		equal(t, "the inserts", inserts, []string{"insert 100 rows", "insert 30 rows"})
		equal(t, "their times", times, []time.Duration{20 * ms, 1040 * ms})
	})
}

func TestAStopFinishesTheRunningJobAndTheNextStartDoesTheRestOnce(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		orders := ordersFrom("steady", 2)
		r.runFor(200*ms, orders...) // in the middle of the first PDF
		done, _ := r.find("")
		equal(t, "the steps before the stop", done, []string{"crm steady/1", "pdf steady/1"})
		if took := time.Since(r.start); took != 400*ms {
			t.Errorf("the service stopped after %v, want 400ms", took)
		}

		r.runFor(2 * time.Second) // too short for a lease to lapse
		done, _ = r.jobsOf("steady")
		equal(t, "the jobs", done, jobsFor(orders))
		done, _ = r.find("crm", "insert")
		equal(t, "the other steps", done, []string{"crm steady/1", "crm steady/2", "insert 2 rows"})
	})
}

func TestTheDemoDoesAllItsWorkAndLeavesNoFiles(t *testing.T) {
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	t.Setenv("TMP", tmp) // on Windows
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		if err := demo(t.Context(), &out); err != nil {
			t.Fatal(err)
		}
		for _, want := range append(jobsFor(slices.Concat(ordersFrom("steady", 2), ordersFrom(flakyTenant, 2))), "insert 4 rows", "-- stopping", "-- stopped") {
			if strings.Count(out.String(), want) != 1 {
				t.Errorf("want %q once in\n%s", want, &out)
			}
		}
	})
	if left, err := os.ReadDir(tmp); err != nil || len(left) > 0 {
		t.Errorf("the demo left %v (error: %v)", left, err)
	}
}
