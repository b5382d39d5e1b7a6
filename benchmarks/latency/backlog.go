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
func burst(t *trial, b backlog) {
	q, back := open(t, codec.String(), b.cfg)
	n, body := t.scaled(b.messages), cmp.Or(b.body, payload)
	send := func(duplicate bool) func(int) error {
		return func(i int) error {
			sent, err := q.Send(t.ctx, body, b.options(i)...)
			return expect(err, "Duplicate", sent.Duplicate, duplicate)
		}
	}
	t.each("Send", n, send(false))
	if b.cfg.DedupWindow > 0 {
		t.each("Send a duplicate", n, send(true))
	}
	if !t.check(nil) {
		return
	}
	receipts := make([]leaseq.Receipt, back.Stats().Active)
	t.each("Receive", len(receipts), func(i int) error {
		d, err := q.Receive(t.ctx, noWait)
		receipts[i] = d.Receipt
		return expect(err, "the body", d.Body, body)
	})
	shuffle(t, receipts)
	t.each("Delete, random", len(receipts), func(i int) error { return q.Delete(t.ctx, receipts[i]) })
	t.each("Receive and Delete the blocked", n-len(receipts), func(int) error {
		d, err := q.Receive(t.ctx, noWait)
		return errors.Join(err, q.Delete(t.ctx, d.Receipt))
	})
	t.check(expect(nil, "the number stored", stored(back), 0))
}

// instant times the calls that come after time has changed every message at once.
func instant(t *trial, b backlog, active bool) {
	mock := clock.NewMock()
	b.cfg.Clock = mock
	q, back := fill(t, b)
	if !t.check(nil) {
		return
	}
	liveHeap() // so that no collection of the fill is under way
	mock.Add(3 * leaseTime)
	call := func(int) error { return cycle(t.ctx, q, payload, equal) }
	t.each("first cycle after", 1, call)
	t.each("later cycles", t.scaled(t.way.calls/5), call)
	want := 0
	if active {
		want = t.scaled(b.messages)
	}
	t.check(expect(nil, "the number Active", back.Stats().Active, want))
}

// wholeQueue times the calls that concern every message.
func wholeQueue(t *trial, b backlog) {
	_, q := fill(t, b)
	n := t.scaled(b.messages)
	if t.way == onDisk {
		q = reopen(t, q, b.cfg, n)
	}
	if !t.check(nil) {
		return
	}
	state := leaseq.Active
	if q.Stats().Delayed > 0 {
		state = leaseq.Delayed
	}
	t.once("Messages, first", func() error {
		for m := range q.Messages(state) {
			return expect(nil, "the body", m.Body, payload)
		}
		return errors.New("nothing is listed")
	})
	t.once("Messages, all", func() error { return expect(nil, "the number listed", count(q.Messages(state)), n) })
	reconfigure := func(retention time.Duration) func() error {
		return func() error {
			cfg := q.Config()
			cfg.Retention = retention
			err := q.Reconfigure(cfg)
			return expect(err, "Retention", q.Config().Retention, retention)
		}
	}
	t.once("Reconfigure, Retention on", reconfigure(leaseTime))
	t.once("Reconfigure, Retention longer", reconfigure(2*leaseTime))
	t.once("Reconfigure, Retention off", reconfigure(0))
	t.once("Purge", func() error { err := q.Purge(t.ctx); return expect(err, "the number stored", stored(q), 0) })
	t.each("cycle after Purge", t.scaled(t.way.calls), func(int) error { return cycle(t.ctx, q, payload, equal) })
	t.once("Close, empty", q.Close)
}

func count[V any](values iter.Seq[V]) (n int) {
	for range values {
		n++
	}
	return n
}

// reopen times closing a durable queue of n messages, and opening it again.
func reopen(t *trial, q *leaseq.Queue[string], cfg leaseq.Config, n int) *leaseq.Queue[string] {
	t.once("Close", func() error { return q.Close() })
	t.once("Open", func() error { _, q = open(t, codec.String(), cfg); return nil })
	t.once("first Stats", func() error { return expect(nil, "the number stored", stored(q), n) })
	return q
}

// survivors measures what stays behind when all but a thousandth of a burst is deleted, in random order.
func survivors(t *trial, b backlog) {
	b.cfg.DedupWindow = 0 // or the keys would rightly stay
	empty := liveHeap()
	_, q := fill(t, b)
	if !t.check(nil) {
		return
	}
	sizes := func(when string) {
		t.size("heap, "+when, liveHeap()-empty)
		if t.way == onDisk {
			if info, err := os.Stat(t.file()); t.check(err) {
				t.size("file, "+when, info.Size())
			}
		}
	}
	sizes("full")
	receipts := receiveAll(t, q)
	shuffle(t, receipts)
	left := len(receipts) / 1000
	receipts = receipts[left:]
	t.each("DeleteBatch of 10,000, random", (len(receipts)+bulk-1)/bulk, func(i int) error {
		return q.DeleteBatch(t.ctx, receipts[i*bulk:min((i+1)*bulk, len(receipts))])
	})
	receipts = nil
	sizes("survivors")
	t.each("cycle", t.scaled(t.way.calls), func(int) error { return cycle(t.ctx, q, payload, equal) })
	if t.way == onDisk {
		q = reopen(t, q, b.cfg, left)
		sizes("reopened")
	}
	if t.check(nil) {
		t.check(expect(nil, "the number stored", stored(q), left))
	}
}
