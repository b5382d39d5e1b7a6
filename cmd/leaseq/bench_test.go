package main

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/leaseqtest"
	"github.com/leaseq/leaseq/mnsclient"
)

// benchJSON runs a benchmark of 32 messages and returns its report. The run must succeed and
// write nothing to stderr.
func benchJSON(ctx context.Context, t *testing.T, args ...string) (r benchReport) {
	t.Helper()
	var stdout, stderr strings.Builder
	args = append([]string{"bench", "--json", "--duration", "100ms", "--rate", "320"}, args...)
	if status := run(ctx, args, streams{out: &stdout, err: &stderr}); status != 0 || stderr.Len() > 0 {
		t.Fatalf("status %d: %s", status, &stderr)
	}
	must(t, json.Unmarshal([]byte(stdout.String()), &r))
	if r.Handled != r.Sent || r.Latency.Count != r.Sent || r.Memory.PeakHeap == 0 {
		t.Errorf("the result is %s", &stdout)
	}
	return r
}

func TestBenchNamesTheFlagThatIsWrong(t *testing.T) {
	expectExit(t, 0, "--failure-rate=SHARE", "bench", "--help")
	for line, wantText := range map[string]string{
		"--producers 0":                             "--producers is 0; it must be from 1 to 10000",
		"--consumers=-1":                            "--consumers is -1",
		"--duration 10":                             "missing unit",
		"--duration 0s":                             "--duration is 0s",
		"--body-size 0":                             "--body-size is 0; it must be from 16",
		"--batch 0":                                 "--batch is 0",
		"--delay=-1s":                               "--delay is -1s",
		"--priorities 17":                           "--priorities is 17",
		"--handler-time 2h":                         "--handler-time is 2h",
		"--failure-rate 10":                         "--failure-rate is 10",
		"--rate NaN":                                "--rate is NaN",
		"--backlog 5 --producers 2 --batch 3":       "--backlog is 5; it must be from 6",
		"--backlog 100000 --body-size 65536":        "4 GiB",
		"--data=":                                   "must not be empty",
		"--endpoint=":                               "must not be empty",
		"--endpoint ftp://127.0.0.1":                "http or https",
		"--endpoint ftp://127.0.0.1 --data d":       "can't be used together",
		"--postgres=":                               "must not be empty",
		"--postgres %zz --data d":                   "can't be used together",
		"--postgres %zz --endpoint ftp://127.0.0.1": "can't be used together",
		"--endpoint ftp://127.0.0.1 --batch 17":     "at most 16 messages",
	} {
		expectExit(t, 2, wantText, append([]string{"bench"}, strings.Fields(line)...)...)
	}
}

func TestBenchPrintsAResultWhenInterrupted(t *testing.T) {
	for _, wantText := range []string{"interrupted", "throughput", "latency", "peak heap", " 0 lost"} {
		expectExit(t, 0, wantText, "bench", "--duration", "1h", "--rate", "10")
	}
}

func TestBenchOnDiskLeavesTheDirectoryAsItWas(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "messages.db"), []byte("a user's"), 0o600))
	if r := benchJSON(t.Context(), t, "--data", dir, "--batch", "32", "--body-size", "70000"); r.Queue != "durable" {
		t.Errorf("the queue is %q", r.Queue)
	}
	expectExit(t, 0, "interrupted", "bench", "--data", dir)
	entries, err := os.ReadDir(dir)
	must(t, err)
	if text, _ := os.ReadFile(filepath.Join(dir, "messages.db")); len(entries) != 1 || string(text) != "a user's" {
		t.Errorf("the directory holds %v, and the user's file %q", entries, text)
	}
}

func TestBenchOnAServerSignsItsRequestsAndTouchesNoOtherQueue(t *testing.T) {
	s := leaseqtest.NewServer(t, "jobs")
	_, err := s.Queue("jobs").Send(t.Context(), "a user's")
	must(t, err)
	var stderr strings.Builder
	if run(t.Context(), []string{"bench", "--endpoint", s.URL}, streams{out: io.Discard, err: &stderr}) != 1 || !strings.Contains(stderr.String(), keyIDVariable) {
		t.Errorf("without a key: %s", &stderr)
	}

	t.Setenv(keyIDVariable, s.AccessKeyID)
	t.Setenv(keySecretVariable, s.AccessKeySecret)
	if r := benchJSON(t.Context(), t, "--endpoint", s.URL, "--batch", "4", "--consumers", "2"); r.Queue != "endpoint" {
		t.Errorf("the queue is %q", r.Queue)
	}
	client, err := mnsclient.New(mnsclient.Config{Endpoint: s.URL, AccessKeyID: s.AccessKeyID, AccessKeySecret: s.AccessKeySecret})
	must(t, err)
	defer client.CloseIdleConnections()
	for name, err := range client.ListQueues(t.Context(), benchPrefix) {
		t.Errorf("left behind: %s %v", name, err)
	}
	if totals := s.Queue("jobs").Stats().Totals; totals != (leaseq.Totals{Sent: 1}) {
		t.Errorf("the user's queue has seen %+v", totals)
	}
}

// A lossyQueue acknowledges the first message and drops it.
type lossyQueue struct {
	leaseq.Interface[string]
	dropped bool
}

func (q *lossyQueue) Send(ctx context.Context, body string, opts ...leaseq.SendOption) (leaseq.Sent, error) {
	if !q.dropped {
		q.dropped = true
		return leaseq.Sent{}, nil
	}
	return q.Interface.Send(ctx, body, opts...)
}

func TestBenchFailsIfAMessageIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var line commandLine
		_, _, err := parse(&line, []string{"bench", "--handler-time", "1ms"}, streams{})
		must(t, err)
		target, err := openBenchTarget(t.Context(), line.Bench.options())
		must(t, err)
		defer func() { must(t, target.remove()) }()
		target.queue = &lossyQueue{Interface: target.queue}
		var stdout strings.Builder
		err = target.measure(t.Context(), line.Bench.options(), &stdout, io.Discard)
		if err == nil || !strings.Contains(err.Error(), "1 were lost") || !strings.Contains(stdout.String(), ", 1 lost") {
			t.Errorf("the error is %v\nstdout: %s", err, &stdout)
		}
	})
}
