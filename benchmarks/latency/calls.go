package main

import (
	"context"
	"errors"
	"slices"
	"strconv"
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
	if err := expect(err, "whether the body matches", same(d.Body, body), true); err != nil {
		return err
	}
	return q.Delete(ctx, d.Receipt)
}

// bodies times cycles with one type and size of body.
func bodies[T any](r *run, c codec.Codec[T], body T, same func(a, b T) bool) {
	q, _ := open(r, c, leaseq.Config{})
	r.timeSerial("cycle", r.scaled(r.backEnd.calls/5), func(int) error { return cycle(r.ctx, q, body, same) })
}

// operations times each call, for single messages and for batches, on a queue that holds a
// backlog.
func operations(r *run, b backlog) {
	q, direct := openFilled(r, b)
	ctx, n := r.ctx, r.scaled(r.backEnd.calls)
	receipts, ids := make([]leaseq.Receipt, n), make([]leaseq.ID, n)
	send := func(int) error { _, err := q.Send(ctx, payload); return err }
	receive := func(i int) error {
		d, err := q.Receive(ctx, noWait)
		receipts[i], ids[i] = d.Receipt, d.ID
		return expect(err, "the body", d.Body, payload)
	}
	r.timeSerial("cycle", n, func(int) error { return cycle(ctx, q, payload, equal) })
	r.timeSerial("Send", n, send)
	r.timeSerial("Peek", n, func(int) error { m, err := q.Peek(ctx); return expect(err, "the body", m.Body, payload) })
	r.timeSerial("Receive", n, receive)
	shuffle(r, receipts)
	r.timeSerial("ChangeVisibility, random", n, func(i int) error {
		lease, err := q.ChangeVisibility(ctx, receipts[i], leaseTime+time.Duration(scatter(i))*time.Millisecond)
		receipts[i] = lease.Receipt
		return err
	})
	shuffle(r, receipts)
	r.timeSerial("Delete, random", n, func(i int) error { return q.Delete(ctx, receipts[i]) })

	batches := max(n/batchSize, min(n, 50))
	outgoing := slices.Repeat([]leaseq.Outgoing[string]{{Body: payload}}, batchSize)
	held := make([]leaseq.Receipt, 0, batches*batchSize)
	r.timeSerial("SendBatch", batches, func(int) error {
		sent, err := q.SendBatch(ctx, outgoing)
		return expect(err, "the count", len(sent), batchSize)
	})
	r.timeSerial("PeekBatch", batches, func(int) error {
		seen, err := q.PeekBatch(ctx, batchSize)
		return expect(err, "the count", len(seen), batchSize)
	})
	r.timeSerial("ReceiveBatch", batches, func(int) error {
		batch, err := q.ReceiveBatch(ctx, batchSize, noWait)
		for _, d := range batch {
			held = append(held, d.Receipt)
		}
		return expect(err, "the count", len(batch), batchSize)
	})
	shuffle(r, held)
	r.timeSerial("DeleteBatch, random", batches, func(i int) error { return q.DeleteBatch(ctx, held[i*batchSize:][:batchSize]) })

	if !r.backEnd.remote {
		r.timeSerial("Send again", n, send)
		r.timeSerial("Receive again", n, receive)
		shuffle(r, receipts)
		r.timeSerial("Release, random", n, func(i int) error { return direct.Release(ctx, receipts[i]) })
		r.timeSerial("Receive released", n, receive)
		shuffle(r, receipts)
		r.timeSerial("DeadLetter, random", n, func(i int) error { return direct.DeadLetter(ctx, receipts[i], "error") })
		shuffle(r, ids)
		r.timeSerial("Redrive, random", n, func(i int) error { return direct.Redrive(ctx, ids[i]) })
		later := time.Now().Add(leaseTime)
		r.timeSerial("Reschedule, random", n, func(i int) error { return direct.Reschedule(ctx, ids[i], later) })
		shuffle(r, ids)
		r.timeSerial("Remove, random", n, func(i int) error { return direct.Remove(ctx, ids[i]) })
	}
	r.timeSerial("Stats", n, func(int) error { return expect(nil, "the number stored", stored(direct), r.scaled(b.messages)) })
}

// cycles times goroutines that each send, receive and delete.
func cycles(r *run, goroutines int) {
	q, direct := openFilled(r, backlog{})
	n, goroutines := r.scaled(max(2*r.backEnd.calls, 5*goroutines)), r.scaled(goroutines)
	r.timeParallel("cycle", goroutines, n, func(int) error { return cycle(r.ctx, q, payload, equal) })
	if r.backEnd.remote || !r.check(nil) {
		return
	}
	cfg := direct.Config()
	cfg.MaxMessages = goroutines/10 + 1
	r.check(direct.Reconfigure(cfg))
	r.timeParallel("cycle, MaxMessages a tenth of the goroutines", goroutines, n, func(int) error { return cycle(r.ctx, q, payload, equal) })
}

// longPolls first times receivers whose waits all run out. It then blocks them again, and
// times the sends that wake them.
func longPolls(r *run, receivers int) {
	q, direct := openFilled(r, backlog{})
	receivers = r.scaled(receivers)
	wait := 10 * time.Millisecond
	if r.backEnd.remote {
		wait = time.Duration(r.scale) * time.Second // MNS waits whole seconds: 1 at full scale, and otherwise 0
	}
	r.timeParallel("Receive, empty after "+wait.String(), receivers, receivers, func(int) error {
		_, err := q.Receive(r.ctx, leaseq.WithWait(wait))
		return expect(nil, "whether the error is ErrEmpty", errors.Is(err, leaseq.ErrEmpty), true)
	})
	if !r.check(nil) {
		return
	}
	woken := make(chan error, receivers)
	for range receivers {
		go func() {
			d, err := q.Receive(r.ctx, leaseq.WithWait(30*time.Second))
			woken <- expect(err, "the body", d.Body, payload)
		}()
	}
	for direct.Stats().Waiting < receivers && len(woken) == 0 {
		time.Sleep(time.Millisecond)
	}
	r.timeSerial("Send until a receiver has it", min(receivers, r.backEnd.calls), func(int) error {
		if _, err := q.Send(r.ctx, payload); err != nil {
			return err
		}
		return <-woken
	})
}

// workers times a worker that drains a backlog with all its handlers in use. It then does the
// same with a handler that fails the first attempt at each message.
func workers(r *run, concurrency int) {
	messages := max(2*r.backEnd.calls, 5*concurrency)
	q, direct := openFilled(r, backlog{})
	drainWithWorker(r, "handle", q, direct, messages, r.scaled(concurrency), 1)
	if !r.backEnd.remote { // MNS cannot retry in less than a second
		drainWithWorker(r, "fail, then handle", q, direct, messages, r.scaled(concurrency), 2)
	}
}

// drainWithWorker times a worker that needs the given number of attempts for each message.
func drainWithWorker(r *run, operation string, q leaseq.Interface[string], direct *leaseq.Queue[string], messages, concurrency, attempts int) {
	fill(r, direct, backlog{messages: messages})
	started, allBusy := new(starts), make(chan struct{})
	handle := func(_ context.Context, m leaseq.Message[string]) error {
		if started.add(1) == concurrency {
			close(allBusy)
		}
		<-allBusy
		if m.Body != payload {
			r.fail(errors.New("a handler got the wrong body"))
		}
		if !r.backEnd.remote && m.DequeueCount < attempts {
			return worker.RetryAfter(0, nil)
		}
		return nil
	}
	started.timeWorker(r, operation, direct, r.scaled(messages), attempts, func(ctx context.Context) error {
		return worker.Run(ctx, q, handle, quietWorker(concurrency))
	})
}

// manageQueues times the calls that create, change, list and delete queues, with as many
// queues as a server allows.
func manageQueues(r *run) {
	openFilled(r, backlog{})
	ctx, c, n := r.ctx, r.client, r.scaled(999)
	name := func(i int) string { return "q" + strconv.Itoa(i) }
	r.timeSerial("CreateQueue", n, func(i int) error { return c.CreateQueue(ctx, name(i)) })
	r.timeSerial("SetQueueAttributes", n, func(i int) error { return c.SetQueueAttributes(ctx, name(i), mnsclient.Delay(time.Minute)) })
	r.timeSerial("GetQueueAttributes", n, func(i int) error {
		info, err := c.GetQueueAttributes(ctx, name(i))
		return expect(err, "Delay", info.Delay, time.Minute)
	})
	r.timeSerial("ListQueues", 10, func(int) error {
		listed := 0
		for _, err := range c.ListQueues(ctx, "q") {
			if err != nil {
				return err
			}
			listed++
		}
		return expect(nil, "the number listed", listed, n)
	})
	r.timeSerial("DeleteQueue", n, func(i int) error { return c.DeleteQueue(ctx, name(i)) })
}
