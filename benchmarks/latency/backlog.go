package main

import (
	"cmp"
	"errors"
	"iter"
	"os"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
)

// burst fills a queue and empties it, one call at a time.
func burst(r *run, b backlog) {
	q, direct := open(r, codec.String(), b.cfg)
	n, body := r.scaled(b.messages), cmp.Or(b.body, payload)
	send := func(duplicate bool) func(int) error {
		return func(i int) error {
			sent, err := q.Send(r.ctx, body, b.options(i)...)
			return expect(err, "Duplicate", sent.Duplicate, duplicate)
		}
	}
	r.timeSerial("Send", n, send(false))
	if b.cfg.DedupWindow > 0 {
		r.timeSerial("Send a duplicate", n, send(true))
	}
	if !r.check(nil) {
		return
	}
	receipts := make([]leaseq.Receipt, direct.Stats().Active)
	r.timeSerial("Receive", len(receipts), func(i int) error {
		d, err := q.Receive(r.ctx, noWait)
		receipts[i] = d.Receipt
		return expect(err, "the body", d.Body, body)
	})
	shuffle(r, receipts)
	r.timeSerial("Delete, random", len(receipts), func(i int) error { return q.Delete(r.ctx, receipts[i]) })
	r.timeSerial("Receive and Delete, rest of the group", n-len(receipts), func(int) error {
		d, err := q.Receive(r.ctx, noWait)
		return errors.Join(err, q.Delete(r.ctx, d.Receipt))
	})
	r.check(expect(nil, "the number stored", stored(direct), 0))
}

// catchUp moves a mock clock forward so that every message changes state at once. It times sends
// from then until the queue has caught up, the call that has to wait for that, and later cycles.
func catchUp(r *run, b backlog, active bool) {
	mock := clock.NewMock()
	b.cfg.Clock = mock
	q, direct := openFilled(r, b)
	if !r.check(nil) {
		return
	}
	liveHeap() // collects the garbage from filling the queue now, and not during the timing
	mock.Add(3 * leaseTime)
	var longestSend, catchingUp time.Duration
	caughtUp, start := make(chan struct{}), time.Now()
	go func() {
		defer close(caughtUp)
		direct.Stats()
		catchingUp = time.Since(start)
	}()
	sends, total := 0, time.Duration(0)
	for done := false; !done; sends++ {
		before := time.Now()
		_, err := q.Send(r.ctx, payload)
		longestSend, total = max(longestSend, time.Since(before)), total+time.Since(before)
		select {
		case <-caughtUp:
			done = true
		case <-time.After(time.Millisecond):
		}
		r.check(err)
	}
	r.printRow("Send, meanwhile", sends, formatDuration(total/time.Duration(sends)), formatDuration(longestSend))
	r.printRow("Stats, which waits", 1, formatDuration(catchingUp), formatDuration(catchingUp))
	r.timeSerial("later cycles", r.scaled(r.backEnd.calls/5), func(int) error { return cycle(r.ctx, q, payload, equal) })
	want := sends
	if active {
		want += r.scaled(b.messages)
	}
	r.check(expect(nil, "the number Active", direct.Stats().Active, want))
}

// wholeQueue times the calls that read or change every message.
func wholeQueue(r *run, b backlog) {
	_, q := openFilled(r, b)
	n := r.scaled(b.messages)
	if r.backEnd == onDisk {
		q = reopen(r, q, b.cfg, n)
	}
	if !r.check(nil) {
		return
	}
	state := leaseq.Active
	if q.Stats().Delayed > 0 {
		state = leaseq.Delayed
	}
	r.timeOne("Messages, first", func() error {
		for m := range q.Messages(state) {
			return expect(nil, "the body", m.Body, payload)
		}
		return errors.New("nothing is listed")
	})
	r.timeOne("Messages, all", func() error { return expect(nil, "the number listed", count(q.Messages(state)), n) })
	reconfigure := func(retention time.Duration) func() error {
		return func() error {
			cfg := q.Config()
			cfg.Retention = retention
			err := q.Reconfigure(cfg)
			return expect(err, "Retention", q.Config().Retention, retention)
		}
	}
	r.timeOne("Reconfigure, Retention on", reconfigure(leaseTime))
	r.timeOne("Reconfigure, Retention longer", reconfigure(2*leaseTime))
	r.timeOne("Reconfigure, Retention off", reconfigure(0))
	r.timeOne("Purge", func() error { err := q.Purge(r.ctx); return expect(err, "the number stored", stored(q), 0) })
	r.timeSerial("cycle after Purge", r.scaled(r.backEnd.calls), func(int) error { return cycle(r.ctx, q, payload, equal) })
	r.timeOne("Close, empty", q.Close)
}

func count[V any](values iter.Seq[V]) (n int) {
	for range values {
		n++
	}
	return n
}

// reopen times closing a durable queue of n messages, and opening it again.
func reopen(r *run, q *leaseq.Queue[string], cfg leaseq.Config, n int) *leaseq.Queue[string] {
	r.timeOne("Close", func() error { return q.Close() })
	r.timeOne("Open", func() error { _, q = open(r, codec.String(), cfg); return nil })
	r.timeOne("first Stats", func() error { return expect(nil, "the number stored", stored(q), n) })
	return q
}

// survivors deletes all but a thousandth of a backlog, in random order. It measures the heap
// and the file that the surviving messages still take.
func survivors(r *run, b backlog) {
	b.cfg.DedupWindow = 0 // otherwise the queue would have to keep the keys of deleted messages
	empty := liveHeap()
	_, q := openFilled(r, b)
	if !r.check(nil) {
		return
	}
	sizes := func(when string) {
		r.printSize("heap, "+when, liveHeap()-empty)
		if r.backEnd == onDisk {
			if info, err := os.Stat(r.file()); r.check(err) {
				r.printSize("file, "+when, info.Size())
			}
		}
	}
	sizes("full")
	receipts := receiveAll(r, q)
	shuffle(r, receipts)
	left := len(receipts) / 1000
	receipts = receipts[left:]
	r.timeSerial("DeleteBatch of 10,000, random", (len(receipts)+setupBatchSize-1)/setupBatchSize, func(i int) error {
		return q.DeleteBatch(r.ctx, receipts[i*setupBatchSize:min((i+1)*setupBatchSize, len(receipts))])
	})
	receipts = nil
	sizes("survivors")
	r.timeSerial("cycle", r.scaled(r.backEnd.calls), func(int) error { return cycle(r.ctx, q, payload, equal) })
	if r.backEnd == onDisk {
		q = reopen(r, q, b.cfg, left)
		sizes("reopened")
	}
	if r.check(nil) {
		r.check(expect(nil, "the number stored", stored(q), left))
	}
}
