package main

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/mnsclient"
	"github.com/leaseq/leaseq/worker"
)

var noWait = leaseq.WithWait(0)

// cycle sends a message, and receives and deletes one.
func cycle[T any](ctx context.Context, q leaseq.Interface[T], body T, same func(a, b T) bool) error {
	if _, err := q.Send(ctx, body); err != nil {
		return err
	}
	d, err := q.Receive(ctx, noWait)
	if err := expect(err, "the body's match", same(d.Body, body), true); err != nil {
		return err
	}
	return q.Delete(ctx, d.Receipt)
}

func bodies[T any](t *trial, c codec.Codec[T], body T, same func(a, b T) bool) {
	q, _ := open(t, c, leaseq.Config{})
	t.each("cycle", t.scaled(t.way.calls/5), func(int) error { return cycle(t.ctx, q, body, same) })
}

// operations times each call on single messages and batches, on top of a backlog.
func operations(t *trial, b backlog) {
	q, back := fill(t, b)
	ctx, n := t.ctx, t.scaled(t.way.calls)
	receipts, ids := make([]leaseq.Receipt, n), make([]leaseq.ID, n)
	send := func(int) error { _, err := q.Send(ctx, payload); return err }
	receive := func(i int) error {
		d, err := q.Receive(ctx, noWait)
		receipts[i], ids[i] = d.Receipt, d.ID
		return expect(err, "the body", d.Body, payload)
	}
	t.each("cycle", n, func(int) error { return cycle(ctx, q, payload, equal) })
	t.each("Send", n, send)
	t.each("Peek", n, func(int) error { m, err := q.Peek(ctx); return expect(err, "the body", m.Body, payload) })
	t.each("Receive", n, receive)
	shuffle(t, receipts)
	t.each("ChangeVisibility, random", n, func(i int) error {
		lease, err := q.ChangeVisibility(ctx, receipts[i], leaseTime+time.Duration(scatter(i))*time.Millisecond)
		receipts[i] = lease.Receipt
		return err
	})
	shuffle(t, receipts)
	t.each("Delete, random", n, func(i int) error { return q.Delete(ctx, receipts[i]) })

	batches := max(n/batchSize, min(n, 50))
	outgoing := slices.Repeat([]leaseq.Outgoing[string]{{Body: payload}}, batchSize)
	held := make([]leaseq.Receipt, 0, batches*batchSize)
	t.each("SendBatch", batches, func(int) error {
		sent, err := q.SendBatch(ctx, outgoing)
		return expect(err, "the count", len(sent), batchSize)
	})
	t.each("PeekBatch", batches, func(int) error {
		seen, err := q.PeekBatch(ctx, batchSize)
		return expect(err, "the count", len(seen), batchSize)
	})
	t.each("ReceiveBatch", batches, func(int) error {
		batch, err := q.ReceiveBatch(ctx, batchSize, noWait)
		for _, d := range batch {
			held = append(held, d.Receipt)
		}
		return expect(err, "the count", len(batch), batchSize)
	})
	shuffle(t, held)
	t.each("DeleteBatch, random", batches, func(i int) error { return q.DeleteBatch(ctx, held[i*batchSize:][:batchSize]) })

	if !t.way.remote {
		t.each("Send again", n, send)
		t.each("Receive again", n, receive)
		shuffle(t, receipts)
		t.each("Release, random", n, func(i int) error { return back.Release(ctx, receipts[i]) })
		t.each("Receive released", n, receive)
		shuffle(t, receipts)
		t.each("DeadLetter, random", n, func(i int) error { return back.DeadLetter(ctx, receipts[i], "swept") })
		shuffle(t, ids)
		t.each("Redrive, random", n, func(i int) error { return back.Redrive(ctx, ids[i]) })
		later := time.Now().Add(leaseTime)
		t.each("Reschedule, random", n, func(i int) error { return back.Reschedule(ctx, ids[i], later) })
		shuffle(t, ids)
		t.each("Remove, random", n, func(i int) error { return back.Remove(ctx, ids[i]) })
	}
	t.each("Stats", n, func(int) error { return expect(nil, "the number stored", stored(back), t.scaled(b.messages)) })
}

// cycles times goroutines that each send, receive and delete.
func cycles(t *trial, goroutines int) {
	q, back := fill(t, backlog{})
	n, goroutines := t.scaled(max(2*t.way.calls, 5*goroutines)), t.scaled(goroutines)
	t.together("cycle", goroutines, n, func(int) error { return cycle(t.ctx, q, payload, equal) })
	if t.way.remote || !t.check(nil) {
		return
	}
	cfg := back.Config()
	cfg.MaxMessages = goroutines/10 + 1
	t.check(back.Reconfigure(cfg))
	t.together("cycle, room for a tenth", goroutines, n, func(int) error { return cycle(t.ctx, q, payload, equal) })
}

// longPolls times receivers whose waits all run out, and then the sends that wake them.
func longPolls(t *trial, receivers int) {
	q, back := fill(t, backlog{})
	receivers = t.scaled(receivers)
	wait := 10 * time.Millisecond
	if t.way.remote {
		wait = time.Duration(t.scale) * time.Second // MNS has only whole seconds: 1 at full scale, else 0
	}
	t.together("Receive, empty after "+wait.String(), receivers, receivers, func(int) error {
		_, err := q.Receive(t.ctx, leaseq.WithWait(wait))
		return expect(nil, "the error's being ErrEmpty", errors.Is(err, leaseq.ErrEmpty), true)
	})
	if !t.check(nil) {
		return
	}
	woken := make(chan error, receivers)
	for range receivers {
		go func() {
			d, err := q.Receive(t.ctx, leaseq.WithWait(30*time.Second))
			woken <- expect(err, "the body", d.Body, payload)
		}()
	}
	for back.Stats().Waiting < receivers && len(woken) == 0 {
		time.Sleep(time.Millisecond)
	}
	t.each("Send until a receiver has it", min(receivers, t.way.calls), func(int) error {
		if _, err := q.Send(t.ctx, payload); err != nil {
			return err
		}
		return <-woken
	})
}

// workers times a worker that empties a backlog with all its handlers in use, and then
// one whose handler fails each first delivery.
func workers(t *trial, concurrency int) {
	messages := max(2*t.way.calls, 5*concurrency)
	q, back := fill(t, backlog{})
	work(t, "handle", q, back, messages, t.scaled(concurrency), 1)
	if !t.way.remote { // MNS retries no sooner than in a second
		work(t, "fail, then handle", q, back, messages, t.scaled(concurrency), 2)
	}
}

// work reports, as the longest call, the longest time in which no handler started.
func work(t *trial, operation string, q leaseq.Interface[string], back *leaseq.Queue[string], messages, concurrency, attempts int) {
	if load(t, back, backlog{messages: messages}); !t.check(nil) {
		return
	}
	ctx, stop := context.WithCancel(t.ctx)
	defer stop()
	var (
		mu              sync.Mutex // guards the next three
		calls           int
		latest, longest time.Duration
	)
	allBusy, stopped, start := make(chan struct{}), make(chan error, 1), time.Now()
	handle := func(_ context.Context, m leaseq.Message[string]) error {
		mu.Lock()
		now := time.Since(start)
		latest, longest = now, max(longest, now-latest)
		if calls++; calls == concurrency {
			close(allBusy)
		}
		mu.Unlock()
		<-allBusy
		if m.Body != payload {
			t.fail(errors.New("a handler got the wrong body"))
		}
		if !t.way.remote && m.DequeueCount < attempts {
			return worker.RetryAfter(0, nil)
		}
		return nil
	}
	go func() {
		defer stop()
		stopped <- worker.Run(ctx, q, handle, worker.Config{Concurrency: concurrency, Logger: slog.New(slog.DiscardHandler)})
	}()
	drained := back.Drain(ctx)
	elapsed, n := time.Since(start), t.scaled(messages)
	stop()
	if t.check(errors.Join(<-stopped, drained)) && t.check(expect(nil, "the number of deliveries", calls, n*attempts)) {
		t.row(operation, n, brief(elapsed/time.Duration(n)), brief(longest))
	}
}

// manage times the calls on whole queues, up to as many as a server allows.
func manage(t *trial) {
	fill(t, backlog{})
	ctx, c, n := t.ctx, t.client, t.scaled(999)
	name := func(i int) string { return "q" + strconv.Itoa(i) }
	t.each("CreateQueue", n, func(i int) error { return c.CreateQueue(ctx, name(i)) })
	t.each("SetQueueAttributes", n, func(i int) error { return c.SetQueueAttributes(ctx, name(i), mnsclient.Delay(time.Minute)) })
	t.each("GetQueueAttributes", n, func(i int) error {
		info, err := c.GetQueueAttributes(ctx, name(i))
		return expect(err, "Delay", info.Delay, time.Minute)
	})
	t.each("ListQueues", 10, func(int) error {
		listed := 0
		for _, err := range c.ListQueues(ctx, "q") {
			if err != nil {
				return err
			}
			listed++
		}
		return expect(nil, "the number listed", listed, n)
	})
	t.each("DeleteQueue", n, func(i int) error { return c.DeleteQueue(ctx, name(i)) })
}
