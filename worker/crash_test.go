package worker_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/durable"
	"github.com/leaseq/leaseq/worker"
)

const (
	crashEnv    = "LEASEQ_TEST_CRASH" // the restart's number, the concurrency, and the queue's path
	crashStatus = 42
)

// openAtRestart opens the queue as it would be n hours after it was made, so that old leases have lapsed.
func openAtRestart(t *testing.T, path string, n int) *leaseq.Queue[string] {
	mock := clock.NewMock()
	mock.Add(time.Duration(n) * time.Hour)
	q, err := durable.Open(path, codec.String(), leaseq.Config{MaxDequeueCount: 5, Clock: mock})
	if err != nil {
		t.Fatal(err)
	}
	return q
}

// workUntilCrash is the child process. A good job does not finish while a culprit is leased or
// could be, so the crash takes as many with it as it can.
func workUntilCrash(t *testing.T, path string, restart, concurrency int) {
	q := openAtRestart(t, path, restart)
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		defer stop()
		_ = q.WaitEmpty(ctx) // the parent checks the outcome
	}()
	err := worker.Run(ctx, q, func(ctx context.Context, m message) error {
		if m.Body == "culprit" {
			os.Exit(crashStatus)
		}
		if slices.ContainsFunc(slices.Collect(q.Messages(leaseq.Inactive)), func(m message) bool { return m.Body == "culprit" }) {
			<-ctx.Done()
		}
		return ctx.Err()
	}, worker.Config{Concurrency: concurrency, Logger: slog.New(slog.DiscardHandler)})
	if err = errors.Join(err, q.Close()); err != nil {
		t.Fatal(err)
	}
}

func TestAJobThatKillsTheProcessDiesAlone(t *testing.T) {
	var path string
	var restart, concurrency int
	if _, err := fmt.Sscanf(os.Getenv(crashEnv), "%d %d %q", &restart, &concurrency, &path); err == nil {
		workUntilCrash(t, path, restart, concurrency)
		return
	}
	for concurrency, culprits := range map[int][]int{1: {3}, 8: {0}, 64: {0, 2, 70}} {
		path := filepath.Join(t.TempDir(), "queue.db")
		q := openAtRestart(t, path, 0)
		for i := range 100 + len(culprits) {
			if _, err := q.Send(t.Context(), map[bool]string{true: "culprit", false: "good"}[slices.Contains(culprits, i)]); err != nil {
				t.Fatal(err)
			}
		}
		_ = q.Close()
		for restart, crashed := 1, true; crashed; restart++ {
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
			child.Env = append(os.Environ(), fmt.Sprintf("%s=%d %d %q", crashEnv, restart, concurrency, path))
			output, err := child.CombinedOutput()
			if crashed = err != nil; crashed && child.ProcessState.ExitCode() != crashStatus || restart > 5*len(culprits)+1 {
				t.Fatalf("start %d gave %v:\n%s", restart, err, output)
			}
		}
		q = openAtRestart(t, path, 100)
		if s := q.Stats(); s.Dead != len(culprits) || s.Totals.Deleted != 100 {
			t.Errorf("at Concurrency %d: %+v", concurrency, s)
		}
		_ = q.Close()
	}
}
