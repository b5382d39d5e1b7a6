package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/mnsclient"
	"github.com/leaseq/leaseq/worker"
)

const asWorkerVariable = "LEASEQ_TEST_AS_WORKER" // holds the endpoint

func connectToJobs(t *testing.T, endpoint string) (*mnsclient.Client, *mnsclient.Queue[int]) {
	t.Helper()
	client, err := mnsclient.New(mnsclient.Config{Endpoint: endpoint})
	must(t, err)
	t.Cleanup(client.CloseIdleConnections)
	return client, mnsclient.NewQueue(client, "jobs", codec.JSON[int]())
}

// runAsWorker runs in the child process of a workerProcess. Its handler prints the job's number,
// and then waits for one byte on stdin before it succeeds. The worker stops when stdin closes.
func runAsWorker(t *testing.T, endpoint string) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	permits := make(chan struct{})
	go func() {
		defer stop()
		for in := bufio.NewReader(os.Stdin); ; permits <- struct{}{} {
			if _, err := in.ReadByte(); err != nil {
				return
			}
		}
	}()
	_, q := connectToJobs(t, endpoint)
	must(t, worker.Run(ctx, q, func(_ context.Context, m leaseq.Message[int]) error {
		fmt.Println("job", m.Body)
		<-permits
		return nil
	}, worker.Config{VisibilityTimeout: time.Second, Logger: slog.New(slog.DiscardHandler)}))
}

type workerProcess struct {
	cmd   *exec.Cmd
	stdin io.Writer
}

// A startedJob is a job whose handler is waiting for the test to let it finish.
type startedJob struct {
	number int
	worker *workerProcess
}

func startWorker(t *testing.T, endpoint string, started chan<- startedJob) {
	t.Helper()
	w := &workerProcess{cmd: exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")}
	w.cmd.Env, w.cmd.Stderr = append(os.Environ(), asWorkerVariable+"="+endpoint), t.Output()
	stdout, err := w.cmd.StdoutPipe()
	must(t, err)
	w.stdin, err = w.cmd.StdinPipe()
	must(t, err)
	must(t, w.cmd.Start())
	t.Cleanup(w.kill)
	go func() {
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			if number, err := strconv.Atoi(strings.TrimPrefix(lines.Text(), "job ")); err == nil {
				select {
				case started <- startedJob{number, w}:
				case <-t.Context().Done():
				}
			}
		}
	}()
}

func (w *workerProcess) kill() {
	_ = w.cmd.Process.Kill()
	_ = w.cmd.Wait()
}

func TestEveryMessageIsHandledThoughAWorkerIsKilledAndTheServerRestarts(t *testing.T) {
	if endpoint := os.Getenv(asWorkerVariable); endpoint != "" {
		runAsWorker(t, endpoint)
		return
	}
	const jobs, workers = 120, 3
	dir := t.TempDir()
	server := startServe(t, "--data", dir, "--queue", "jobs")
	client, q := connectToJobs(t, server.url)
	// If a kill interrupts a receive, the message stays hidden for the queue's own visibility
	// timeout. Keep that short.
	must(t, client.SetQueueAttributes(t.Context(), "jobs", mnsclient.VisibilityTimeout(time.Second)))
	for number := range jobs {
		_, err := q.Send(t.Context(), number)
		must(t, err)
	}
	started := make(chan startedJob)
	for range workers {
		startWorker(t, server.url, started)
	}

	handled, deadline := map[int]bool{}, time.After(time.Minute)
	finish := func(job startedJob) {
		_, err := job.worker.stdin.Write([]byte{0})
		must(t, err)
		handled[job.number] = true
	}
	next := func() startedJob {
		select {
		case job := <-started:
			return job
		case <-deadline:
			t.Fatalf("only %d of %d messages were handled", len(handled), jobs)
			return startedJob{}
		}
	}

	// When every worker is inside a handler, kill one. Another worker must get its message.
	held := make([]startedJob, workers)
	for i := range held {
		held[i] = next()
	}
	held[0].worker.kill()
	for _, job := range held[1:] {
		finish(job)
	}
	for len(handled) < jobs/2 {
		finish(next())
	}

	// Kill the server while a handler is running, so that the worker's Delete cannot connect.
	job := next()
	server.kill()
	finish(job)
	startServe(t, "--data", dir, "--addr", strings.TrimPrefix(server.url, "http://"))
	for len(handled) < jobs {
		finish(next())
	}

	// The queue must also become empty. Some messages may be delivered a second time first.
	for {
		info, err := client.GetQueueAttributes(t.Context(), "jobs")
		must(t, err)
		if info.Active+info.Inactive+info.Delayed == 0 {
			return
		}
		select {
		case job := <-started:
			finish(job)
		case <-time.After(20 * time.Millisecond):
		case <-deadline:
			t.Fatalf("the queue still holds messages: %+v", info)
		}
	}
}
