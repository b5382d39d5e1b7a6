package model

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"pgregory.net/rapid"

	"github.com/leaseq/leaseq"
)

// Few and commensurate, so that deadlines often coincide or miss by a nanosecond.
var (
	spans        = []time.Duration{time.Second, 2 * time.Second, 3 * time.Second, time.Second - 1, 1, 10 * time.Second}
	span         = rapid.SampledFrom(spans)
	spanOrZero   = rapid.SampledFrom(append([]time.Duration{0}, spans...))
	mostlyZero   = rapid.OneOf(rapid.Just(time.Duration(0)), spanOrZero)
	longerOrZero = rapid.SampledFrom([]time.Duration{0, 0, 20 * time.Second, 5 * time.Second, 2 * time.Second})
)

const largestBatch = 500

func (m *machine) actions() map[string]func(*rapid.T) {
	actions := map[string]func(*rapid.T){
		"": m.check, "send": m.send, "send more": m.send, "burst": m.burst, "receive": m.receive,
		"receive more": m.receive, "peek": m.peek, "delete": m.delete, "delete most": m.deleteMost,
		"change visibility": m.changeVisibility, "end lease": m.releaseOrBury, "by ID": m.changeByID,
		"sleep": m.sleep, "sleep more": m.sleep, "upheaval": m.upheaval,
	}
	if !m.subject.Sequential {
		actions["cancel"], actions["drain"] = m.cancel, m.drain
	}
	return actions
}

func (m *machine) drawConfig(t *rapid.T) leaseq.Config {
	cfg := leaseq.Config{
		VisibilityTimeout: span.Draw(t, "VisibilityTimeout"),
		Delay:             mostlyZero.Draw(t, "Delay"),
		PollingWait:       mostlyZero.Draw(t, "PollingWait"),
		Retention:         longerOrZero.Draw(t, "Retention"),
		DedupWindow:       longerOrZero.Draw(t, "DedupWindow"),
		MaxMessages:       rapid.SampledFrom([]int{0, 0, 0, 2, 5}).Draw(t, "MaxMessages"),
		MaxDequeueCount:   rapid.IntRange(0, 2).Draw(t, "MaxDequeueCount"),
		Limits:            leaseq.Limits{BatchSize: largestBatch},
	}
	if m.queue == nil {
		m.listened = rapid.Bool().Draw(t, "OnEvent")
	}
	if m.listened {
		cfg.OnEvent = func(e leaseq.Event) {
			if e.Kind == leaseq.EventDeleted || e.Kind == leaseq.EventRemoved || e.Kind == leaseq.EventExpired {
				m.dropped.Add(1)
			}
		}
	}
	return cfg
}

func (m *machine) newDraft() (d draft) {
	m.bodies++
	d.Body, d.Priority = "m"+strconv.Itoa(m.bodies), 8
	return d
}

func (m *machine) send(t *rapid.T) {
	drafts := make([]draft, rapid.IntRange(1, 3).Draw(t, "messages"))
	for i := range drafts {
		d := m.newDraft()
		d.Priority = rapid.SampledFrom([]int{8, 1, 16}).Draw(t, "priority")
		d.Group = rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "group")
		d.DedupKey = rapid.SampledFrom([]string{"", "", "", "k", "l"}).Draw(t, "key")
		if rapid.Bool().Draw(t, "attributes") {
			d.Attributes = map[string]string{"of": d.Body}
		}
		switch delay := mostlyZero.Draw(t, "delay"); rapid.IntRange(0, 2).Draw(t, "timing") {
		case 1:
			d.delay = &delay
		case 2:
			at := m.now.Add(delay - time.Second)
			d.at = &at
		}
		drafts[i] = d
	}
	m.startSend(t, drafts)
}

// burst sends enough to split the trees' nodes and to fill several pages.
func (m *machine) burst(t *rapid.T) {
	if len(m.messages) > 100 || rapid.IntRange(0, 3).Draw(t, "rarely") < 3 {
		t.Skip()
	}
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	drafts := make([]draft, 1+random.IntN(largestBatch))
	for i := range drafts {
		d := m.newDraft()
		delay := time.Duration(random.IntN(3)) * time.Second
		d.delay, d.Priority = &delay, 7+random.IntN(2)
		if random.IntN(20) == 0 {
			d.Group = "a"
		}
		drafts[i] = d
	}
	m.startSend(t, drafts)
}

func (m *machine) startSend(t *rapid.T, drafts []draft) {
	c := &call{kind: sending, drafts: drafts, failIfFull: m.subject.Sequential || rapid.Bool().Draw(t, "FailIfFull")}
	batch := make([]leaseq.Outgoing[string], len(drafts))
	for i, d := range drafts {
		opts := []leaseq.SendOption{leaseq.WithGroup(d.Group), leaseq.WithDedupKey(d.DedupKey), leaseq.WithAttributes(d.Attributes)}
		if d.Priority != 8 {
			opts = append(opts, leaseq.WithPriority(d.Priority))
		}
		if d.delay != nil {
			opts = append(opts, leaseq.WithDelay(*d.delay))
		}
		if d.at != nil {
			opts = append(opts, leaseq.WithDeliveryTime(*d.at))
		}
		if c.failIfFull {
			opts = append(opts, leaseq.FailIfFull())
		}
		batch[i] = leaseq.Outgoing[string]{Body: d.Body, Options: opts}
	}
	q := m.queue
	m.start(c, func(ctx context.Context) (r result) {
		if len(batch) > 1 {
			r.sent, r.err = q.SendBatch(ctx, batch)
		} else {
			r.sent, r.err = one(q.Send(ctx, batch[0].Body, batch[0].Options...))
		}
		return r
	})
}

// one gives a single result the shape of a batch's.
func one[V any](v V, err error) ([]V, error) {
	if err != nil {
		return nil, err
	}
	return []V{v}, nil
}

var batchSize = rapid.SampledFrom([]int{1, 1, 2, 3, largestBatch})

func (m *machine) receive(t *rapid.T) {
	c := &call{kind: receiving, limit: batchSize.Draw(t, "n"), visibility: m.cfg.VisibilityTimeout}
	var opts []leaseq.ReceiveOption
	if d := spanOrZero.Draw(t, "visibility"); d > 0 {
		c.visibility, opts = d, append(opts, leaseq.WithVisibility(d))
	}
	switch {
	case m.subject.Sequential:
		c.giveUp, opts = m.now, append(opts, leaseq.WithWait(0))
	case rapid.Bool().Draw(t, "own wait"):
		wait := spanOrZero.Draw(t, "wait")
		c.giveUp, opts = m.now.Add(wait), append(opts, leaseq.WithWait(wait))
	case m.cfg.PollingWait > 0:
		c.giveUp = m.now.Add(m.cfg.PollingWait)
	}
	q := m.queue
	m.start(c, func(ctx context.Context) (r result) {
		if c.limit > 1 {
			r.deliveries, r.err = q.ReceiveBatch(ctx, c.limit, opts...)
		} else {
			r.deliveries, r.err = one(q.Receive(ctx, opts...))
		}
		return r
	})
}

func (m *machine) drain(*rapid.T) {
	q := m.queue
	m.start(&call{kind: draining}, func(ctx context.Context) result { return result{err: q.Drain(ctx)} })
}

func (m *machine) cancel(t *rapid.T) {
	if len(m.calls) == 0 {
		t.Skip()
	}
	c := m.calls[rapid.IntRange(0, len(m.calls)-1).Draw(t, "call")]
	m.finish(c, context.Canceled)
	c.cancel()
}

func (m *machine) peek(t *rapid.T) {
	n := batchSize.Draw(t, "n")
	got, err := m.queue.PeekBatch(context.Background(), n)
	if n == 1 {
		got, err = one(m.queue.Peek(context.Background()))
	}
	want := m.in(leaseq.Active)
	if want = want[:min(n, len(want))]; len(want) == 0 {
		sameError(t, err, leaseq.ErrEmpty)
	}
	if len(got) != len(want) {
		t.Fatalf("peeked at %d messages, want %d; the error is %v", len(got), len(want), err)
	}
	for i := range got {
		sameMessage(t, got[i], want[i].Message)
	}
}

// pick favours the most recent, which are the likeliest to be live.
func pick[V any](t *rapid.T, from []V) V {
	if len(from) == 0 {
		t.Skip()
	}
	return from[len(from)-1-rapid.IntRange(0, len(from)-1).Draw(t, "from the end")]
}

// expectDelete applies a delete to the spec, and returns the error that it should give.
func (m *machine) expectDelete(l *lease) error {
	if !m.good(l) {
		return leaseq.ErrStaleReceipt
	}
	m.drop(l.message, &m.totals.Deleted)
	return nil
}

func (m *machine) delete(t *rapid.T) {
	l := pick(t, m.leases)
	sameError(t, m.queue.Delete(context.Background(), l.Receipt), m.expectDelete(l))
}

// deleteMost deletes a batch in random order, and leaves a few survivors.
func (m *machine) deleteMost(t *rapid.T) {
	leases := []*lease{pick(t, m.leases)}
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	for _, i := range random.Perm(len(m.leases)) {
		if l := m.leases[i]; len(leases) < largestBatch && m.good(l) && random.IntN(8) > 0 {
			leases = append(leases, l)
		}
	}
	var receipts []leaseq.Receipt
	for _, l := range leases {
		receipts = append(receipts, l.Receipt)
	}
	got := &leaseq.BatchError{Errs: make([]error, len(leases))}
	if err := m.queue.DeleteBatch(context.Background(), receipts); err != nil && (!errors.As(err, &got) || cmp.Or(got.Errs...) == nil) {
		t.Fatalf("DeleteBatch: %v", err)
	}
	for i, l := range leases {
		sameError(t, got.Errs[i], m.expectDelete(l))
	}
}

func (m *machine) changeVisibility(t *rapid.T) {
	l, d := pick(t, m.leases), spanOrZero.Draw(t, "d")
	got, err := m.queue.ChangeVisibility(context.Background(), l.Receipt, d)
	if !m.good(l) {
		sameError(t, err, leaseq.ErrStaleReceipt)
		return
	}
	sameError(t, err, nil)
	if msg := l.message; msg.state == leaseq.Inactive {
		msg.visible = m.now.Add(d)
	} else {
		m.schedule(msg, m.now.Add(d))
	}
	m.learn(t, m.newLease(l.message), got)
}

func (m *machine) releaseOrBury(t *rapid.T) {
	l, bury := pick(t, m.leases), rapid.Bool().Draw(t, "dead letter")
	var got, want error
	if bury {
		got = m.queue.DeadLetter(context.Background(), l.Receipt, "bad")
	} else {
		got = m.queue.Release(context.Background(), l.Receipt)
	}
	switch msg := l.message; {
	case !m.good(l):
		want = leaseq.ErrStaleReceipt
	case msg.state != leaseq.Inactive:
		want = leaseq.ErrInvalidReceipt
	case bury:
		m.endLease(msg, leaseq.Dead, "bad")
	default:
		if msg.DequeueCount--; msg.DequeueCount == 0 {
			msg.FirstDequeueTime = msg.EnqueueTime
		}
		m.totals.Released++
		m.endLease(msg, leaseq.Active, "")
	}
	sameError(t, got, want)
}

func (m *machine) changeByID(t *rapid.T) {
	msg := pick(t, slices.Concat(m.sent, m.in(leaseq.Dead)))
	var got, want error
	if !slices.Contains(m.messages, msg) {
		want = leaseq.ErrNotFound
	} else if msg.state == leaseq.Inactive {
		want = leaseq.ErrInFlight
	}
	switch rapid.SampledFrom([]string{"redrive", "reschedule", "remove"}).Draw(t, "change") {
	case "redrive":
		if got = m.queue.Redrive(context.Background(), msg.ID); msg.state != leaseq.Dead {
			want = cmp.Or(want, leaseq.ErrNotFound)
		} else if want == nil {
			msg.DequeueCount, msg.FirstDequeueTime, msg.DeadReason = 0, msg.EnqueueTime, ""
			m.totals.Redriven++
			m.schedule(msg, m.now)
		}
	case "reschedule":
		at := m.now.Add(spanOrZero.Draw(t, "in") - time.Second)
		if got = m.queue.Reschedule(context.Background(), msg.ID, at); msg.state == leaseq.Dead {
			want = cmp.Or(want, leaseq.ErrInvalidArgument)
		} else if want == nil {
			if !msg.visible.After(m.now) {
				msg.lease = nil
			}
			m.schedule(msg, at)
		}
	case "remove":
		if got = m.queue.Remove(context.Background(), msg.ID); want == nil {
			m.drop(msg, &m.totals.Removed)
		}
	}
	sameError(t, got, want)
}

func (m *machine) sleep(t *rapid.T) {
	d := span.Draw(t, "d")
	m.pass(d)
	time.Sleep(d)
}

// upheaval is the actions that would leave little to test if they were common.
func (m *machine) upheaval(t *rapid.T) {
	switch kind := rapid.SampledFrom([]string{"reopen", "reconfigure", "reopen", "purge"}).Draw(t, "kind"); {
	case kind == "purge":
		m.totals.Removed += uint64(len(m.messages))
		m.messages, m.keys = nil, nil
		sameError(t, m.queue.Purge(context.Background()), nil)
	case kind == "reopen" && (m.subject.Durable || !m.subject.Sequential):
		m.reopen(t)
	default:
		m.cfg = m.drawConfig(t)
		sameError(t, m.queue.Reconfigure(m.cfg), nil)
	}
}

// reopen closes the queue and opens it again: the same one if it is durable.
func (m *machine) reopen(t *rapid.T) {
	for _, c := range slices.Clone(m.calls) {
		m.finish(c, leaseq.ErrClosed)
	}
	sameError(t, m.queue.Close(), nil)
	m.collect(t)
	_, err := m.queue.Send(context.Background(), "late")
	sameError(t, err, leaseq.ErrClosed)
	if !m.subject.Durable {
		m.spec = spec{cfg: m.cfg, now: m.now}
		m.dropped.Store(0)
	} else if rapid.Bool().Draw(t, "stay closed") {
		m.sleep(t)
	}
	m.open(t)
}
