package main

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/admin"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/cron"
	"github.com/leaseq/leaseq/jobs"
	"github.com/leaseq/leaseq/worker"
)

// A workQueue is what a queue offers in memory, on disk and on PostgreSQL alike.
type workQueue[T any] interface {
	leaseq.Interface[T]
	leaseq.Retrier
	leaseq.DeadLetterer
	leaseq.DeleteReceiver[T]
	leaseq.Admin[T]
	Drain(ctx context.Context) error
}

func openWorkQueue[T any](r *run, bodies codec.Codec[T]) workQueue[T] {
	q, _ := open(r, bodies, leaseq.Config{})
	full, _ := q.(workQueue[T])
	return full
}

// retriesAndAdmin times the ways to end an attempt, and an operator's calls, on a queue that holds a backlog.
func retriesAndAdmin(r *run, b backlog) {
	q := openWorkQueue(r, codec.String())
	ctx, n := r.ctx, r.scaled(r.backEnd.calls)
	sendAll(r, q, b, r.scaled(b.messages)+5*n)
	held := make([]leaseq.Delivery[string], n)
	receive := func() {
		for i := 0; i < n && r.check(nil); i++ {
			var err error
			held[i], err = q.Receive(ctx, noWait)
			r.check(err)
		}
		shuffle(r, held)
	}
	later := func(i int) time.Duration { return leaseTime + time.Duration(scatter(i))*time.Millisecond }

	receive()
	r.timeSerial("Retry, random", n, func(i int) error { return q.Retry(ctx, held[i].Receipt, later(i), "error "+strconv.Itoa(i%100)) })
	receive()
	r.timeSerial("Snooze, random", n, func(i int) error { return q.Snooze(ctx, held[i].Receipt, later(i)) })
	shuffle(r, held)
	r.timeSerial("Get, random", n, func(i int) error {
		m, err := q.Get(ctx, held[i].ID)
		return expect(err, "Retrying", m.Retrying, true)
	})
	r.timeSerial("Cancel, random", n, func(i int) error { return q.Cancel(ctx, held[i].ID) })
	receive()
	r.timeSerial("DeleteAndReceive, random", n, func(i int) (err error) {
		held[i], err = q.DeleteAndReceive(ctx, held[i].Receipt, noWait)
		return err
	})
	r.timeSerial("DeadLetter", n, func(i int) error { return q.DeadLetter(ctx, held[i].Receipt, "error") })
	for _, state := range []leaseq.State{leaseq.Active, leaseq.Delayed, leaseq.Dead} {
		cursor := ""
		r.timeSerial("List "+state.String()+", pages of 100", r.scaled(200), func(int) error {
			page, next, err := q.List(ctx, state, cursor, 100)
			cursor = next
			return expect(err, "whether the page has messages", len(page) > 0, true)
		})
	}
	r.timeSerial("Counts", r.scaled(200), func(int) error { s, err := q.Counts(ctx); return expect(err, "the number Dead", s.Dead, n) })
	r.timeSerial("Pause and Resume", r.scaled(200), func(int) error { return errors.Join(q.Pause(ctx), q.Resume(ctx)) })
	r.timeOne("RedriveAll of "+strconv.Itoa(n), func() error { got, err := q.RedriveAll(ctx); return expect(err, "the count", got, n) })
	r.timeOne("Purge", func() error { return q.Purge(ctx) })
}

// dashboard times the pages and the metrics of a queue that holds a backlog.
func dashboard(r *run, b backlog) {
	q := openWorkQueue(r, codec.String())
	sendAll(r, q, b, r.scaled(b.messages))
	handler, err := admin.New(admin.Config{Authorize: func(*http.Request) error { return nil }})
	if !r.check(err) {
		return
	}
	admin.Add(handler, queueName, q)
	for _, page := range []string{"/", "/queue?state=ready", "/metrics"} {
		r.timeSerial("GET "+page, r.scaled(100), func(int) error {
			reply := httptest.NewRecorder()
			handler.ServeHTTP(reply, httptest.NewRequestWithContext(r.ctx, http.MethodGet, page, nil))
			return expect(nil, "the status", reply.Code, http.StatusOK)
		})
	}
}

// schedules times the start of that many entries, until each has its marker.
func schedules(r *run, n int) {
	q, entries := openWorkQueue(r, codec.String()), make([]cron.Entry[string], r.scaled(n))
	for i := range entries {
		entries[i] = cron.Entry[string]{Name: strconv.Itoa(i), Spec: "@every 120h", Body: payload}
	}
	ctx, stop := context.WithCancel(r.ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	r.timeOne("cron.Run, until every marker is stored", func() error {
		running.Go(func() { r.check(cron.Run(ctx, q, entries...)) })
		for {
			// Before the markers, it sends one trial message for each entry.
			if s, err := q.Counts(ctx); err != nil || s.Delayed == len(entries) && s.Totals.Removed == uint64(len(entries)) {
				return err
			}
			time.Sleep(time.Millisecond)
		}
	})
}

// A mix is a number of kinds of job, and the size of their arguments in bytes.
type mix struct{ kinds, size int }

// kinds times sending jobs of many kinds, and then a worker that gives each to its own handler, with a timeout.
func kinds(r *run, m mix) {
	args := strings.Repeat("x", m.size)
	q := openWorkQueue(r, codec.JSON[jobs.Job]())
	n, started := r.scaled(min(r.backEnd.calls, (256<<20)/m.size)), new(starts)
	var mux jobs.Mux
	all := make([]jobs.Kind[structBody], m.kinds)
	for i := range all {
		all[i] = jobs.Kind[structBody]{Name: "kind-" + strconv.Itoa(i), Timeout: time.Minute}
		all[i].Handle(&mux, func(_ context.Context, job leaseq.Message[structBody]) error {
			started.add(1)
			r.check(expect(nil, "the arguments", job.Body, structBody{i, args}))
			return nil
		})
	}
	r.timeSerial("Kind.Send", n, func(i int) error {
		kind := scatter(i) % m.kinds
		_, err := all[kind].Send(r.ctx, q, structBody{kind, args})
		return err
	})
	started.timeWorker(r, "Mux.Work, 8 handlers", q, n, 1, func(ctx context.Context) error {
		return worker.Run(ctx, q, mux.Work, quietWorker(8))
	})
}

// batches times RunBatch on a backlog.
func batches(r *run, size int) {
	q := openWorkQueue(r, codec.String())
	n, started := r.scaled(max(2*r.backEnd.calls, 50*size)), new(starts)
	sendAll(r, q, backlog{}, n)
	started.timeWorker(r, "RunBatch, 4 handlers", q, n, 1, func(ctx context.Context) error {
		return worker.RunBatch(ctx, q, func(_ context.Context, batch []leaseq.Message[string]) error {
			started.add(len(batch))
			return nil
		}, worker.BatchConfig{Config: quietWorker(4), Size: size})
	})
}

func quietWorker(concurrency int) worker.Config {
	return worker.Config{Concurrency: concurrency, Logger: slog.New(slog.DiscardHandler)}
}

// starts records when a worker's handlers start.
type starts struct {
	mu         sync.Mutex
	deliveries int
	latest     time.Time
	longestGap time.Duration
}

// add records that a handler has started with n messages, and returns the number of deliveries so far.
func (s *starts) add(n int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.latest, s.longestGap = now, max(s.longestGap, now.Sub(s.latest))
	s.deliveries += n
	return s.deliveries
}

// timeWorker times work until it has drained n messages, each with the given number of attempts.
// In the Longest column it reports the longest interval in which no handler started.
func (s *starts) timeWorker(r *run, operation string, q interface{ Drain(context.Context) error }, n, attempts int, work func(context.Context) error) {
	if !r.check(nil) {
		return
	}
	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	stopped, start := make(chan error, 1), time.Now()
	s.latest = start
	go func() {
		defer stop()
		stopped <- work(ctx)
	}()
	drained := q.Drain(ctx) // also waits for the messages that are Delayed between attempts
	elapsed := time.Since(start)
	stop()
	if r.check(errors.Join(<-stopped, drained)) && r.check(expect(nil, "the number of deliveries", s.deliveries, n*attempts)) {
		r.printRow(operation, n, formatDuration(elapsed/time.Duration(n)), formatDuration(s.longestGap))
	}
}
