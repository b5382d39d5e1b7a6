package main

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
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

// workers times a worker that empties a backlog. A call is the wait for one more message to be handled.
func workers(t *trial, concurrency int) {
	messages := max(2*t.way.calls, 5*concurrency)
	q, back := fill(t, backlog{messages: messages})
	n, concurrency := t.scaled(messages), t.scaled(concurrency)
	ctx, stop := context.WithCancel(t.ctx)
	defer stop()
	var started atomic.Int64
	handled, allBusy, stopped := make(chan error, n), make(chan struct{}), make(chan error, 1)
	handle := func(_ context.Context, m leaseq.Message[string]) error {
		if started.Add(1) == int64(concurrency) {
			close(allBusy)
		}
		<-allBusy
		handled <- expect(nil, "the body", m.Body, payload)
		return nil
	}
	t.each("handle", n, func(i int) error {
		if i == 0 {
			go func() { stopped <- worker.Run(ctx, q, handle, worker.Config{Concurrency: concurrency}) }()
		}
		select {
		case err := <-handled:
			return err
		case err := <-stopped:
			return errors.Join(errors.New("the worker stopped"), err)
		}
	})
	t.once("Drain", func() error { return back.Drain(t.ctx) })
	t.once("stop", func() error { stop(); return expect(<-stopped, "the number handled", int(started.Load()), n) })
}
