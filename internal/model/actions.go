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

// durations are few and commensurate, so that deadlines often coincide or miss by one tick of the clock.
type durations struct {
	span, spanOrZero, mostlyZero *rapid.Generator[time.Duration]
}

func newDurations(tick time.Duration) (d durations) {
	spans := []time.Duration{time.Second, 2 * time.Second, 3 * time.Second, time.Second - tick, tick, 10 * time.Second}
	d.span = rapid.SampledFrom(spans)
	d.spanOrZero = rapid.SampledFrom(append([]time.Duration{0}, spans...))
	d.mostlyZero = rapid.OneOf(rapid.Just(time.Duration(0)), d.spanOrZero)
	return d
}

var longerOrZero = rapid.SampledFrom([]time.Duration{0, 0, 20 * time.Second, 5 * time.Second, 2 * time.Second})

const largestBatch = 500

// actions returns the steps that suit every kind of queue.
func (m *machine) actions() map[string]func(*rapid.T) {
	return map[string]func(*rapid.T){
		"": m.check, "send": m.send, "send more": m.send, "burst": m.burst, "receive": m.receive,
		"receive more": m.receive, "peek": m.peek, "delete": m.delete, "delete most": m.deleteMost,
		"delete and receive": m.deleteAndReceive, "change visibility": m.changeVisibility,
		"end lease": m.endAnyLease, "end more": m.endAnyLease, "by ID": m.changeByID, "by ID again": m.changeByID,
		"look": m.look, "sleep": m.sleep, "sleep more": m.sleep, "upheaval": m.upheaval,
	}
}

func (m *machine) drawConfig(t *rapid.T) leaseq.Config {
	return leaseq.Config{
		VisibilityTimeout: m.span.Draw(t, "VisibilityTimeout"),
		Delay:             m.mostlyZero.Draw(t, "Delay"),
		PollingWait:       m.mostlyZero.Draw(t, "PollingWait"),
		Retention:         longerOrZero.Draw(t, "Retention"),
		DedupWindow:       longerOrZero.Draw(t, "DedupWindow"),
		MaxMessages:       rapid.SampledFrom([]int{0, 0, 0, 2, 5}).Draw(t, "MaxMessages"),
		MaxDequeueCount:   rapid.IntRange(0, 2).Draw(t, "MaxDequeueCount"),
		Limits:            leaseq.Limits{BatchSize: largestBatch},
	}
}

func (m *machine) newUnsent() (d unsent) {
	m.bodies++
	d.Body, d.Priority = "m"+strconv.Itoa(m.bodies), 8
	return d
}

func (m *machine) drawUnsent(t *rapid.T) unsent {
	d := m.newUnsent()
	d.Priority = rapid.SampledFrom([]int{8, 1, 16}).Draw(t, "priority")
	d.Group = rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "group")
	d.DedupKey = rapid.SampledFrom([]string{"", "", "", "k", "l"}).Draw(t, "key")
	d.CoalesceKey = rapid.SampledFrom([]string{"", "", "", "k", "c"}).Draw(t, "coalesce key")
	if rapid.Bool().Draw(t, "attributes") {
		d.Attributes = map[string]string{"of": d.Body}
	}
	switch delay := m.mostlyZero.Draw(t, "delay"); rapid.IntRange(0, 2).Draw(t, "timing") {
	case 1:
		d.delay = &delay
	case 2:
		at := m.now.Add(delay - time.Second)
		d.at = &at
	}
	return d
}

func (m *machine) sendOptions(d unsent) []leaseq.SendOption {
	opts := []leaseq.SendOption{leaseq.WithGroup(d.Group), leaseq.WithDedupKey(d.DedupKey), leaseq.WithCoalesceKey(d.CoalesceKey), leaseq.WithAttributes(d.Attributes)}
	if d.Priority != 8 {
		opts = append(opts, leaseq.WithPriority(d.Priority))
	}
	if d.delay != nil {
		opts = append(opts, leaseq.WithDelay(*d.delay))
	}
	if d.at != nil {
		opts = append(opts, leaseq.WithDeliveryTime(m.onWall(*d.at)))
	}
	return opts
}

func (m *machine) send(t *rapid.T) {
	batch := make([]unsent, rapid.IntRange(1, 3).Draw(t, "messages"))
	for i := range batch {
		batch[i] = m.drawUnsent(t)
	}
	m.startSend(t, batch)
}

// burst sends enough to split the trees' nodes and to fill several pages.
func (m *machine) burst(t *rapid.T) {
	if len(m.messages) > 100 || rapid.IntRange(0, 3).Draw(t, "rarely") < 3 {
		t.Skip()
	}
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	batch := make([]unsent, 1+random.IntN(largestBatch))
	for i := range batch {
		d := m.newUnsent()
		delay := time.Duration(random.IntN(3)) * time.Second
		d.delay, d.Priority = &delay, 7+random.IntN(2)
		if random.IntN(20) == 0 {
			d.Group = "a"
		}
		batch[i] = d
	}
	m.startSend(t, batch)
}

func (m *machine) startSend(t *rapid.T, batch []unsent) {
	c := &call{kind: sending, batch: batch, failIfFull: m.sequential || rapid.Bool().Draw(t, "FailIfFull")}
	outgoing := make([]leaseq.Outgoing[string], len(batch))
	for i, d := range batch {
		opts := m.sendOptions(d)
		if c.failIfFull {
			opts = append(opts, leaseq.FailIfFull())
		}
		outgoing[i] = leaseq.Outgoing[string]{Body: d.Body, Options: opts}
	}
	var handled leaseq.ID
	if c.fromHandler = len(m.sent) > 0 && rapid.IntRange(0, 3).Draw(t, "from a handler") == 3; c.fromHandler {
		handled = m.sent[0].ID
	}
	q := m.queue
	m.start(c, func(ctx context.Context) (r result) {
		if ctx = leaseq.HandlerContext(ctx, handled); len(outgoing) > 1 {
			r.sent, r.err = q.SendBatch(ctx, outgoing)
		} else {
			r.sent, r.err = one(q.Send(ctx, outgoing[0].Body, outgoing[0].Options...))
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

// drawReceive returns a receive of up to n messages, and its options apart from the wait.
func (m *machine) drawReceive(t *rapid.T, n int) (*call, []leaseq.ReceiveOption) {
	c := &call{kind: receiving, limit: n, visibility: m.cfg.VisibilityTimeout}
	var opts []leaseq.ReceiveOption
	if d := m.spanOrZero.Draw(t, "visibility"); d > 0 {
		c.visibility, opts = d, append(opts, leaseq.WithVisibility(d))
	}
	switch rapid.IntRange(0, 5).Draw(t, "suspects") {
	case 3, 4:
		c.refusesSuspects, opts = true, append(opts, leaseq.RefuseSuspects())
	case 5:
		c.onlySuspects, opts = true, append(opts, leaseq.OnlySuspects())
	}
	return c, opts
}

func (m *machine) receive(t *rapid.T) {
	c, opts := m.drawReceive(t, batchSize.Draw(t, "n"))
	switch {
	case m.sequential:
		c.giveUp, opts = m.now, append(opts, leaseq.WithWait(0))
	case rapid.Bool().Draw(t, "own wait"):
		wait := m.spanOrZero.Draw(t, "wait")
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

func (m *machine) drain(t *rapid.T) {
	c, wait := &call{kind: draining}, m.queue.Drain
	if rapid.Bool().Draw(t, "WaitEmpty") {
		c.kind, wait = emptying, m.queue.WaitEmpty
	}
	m.start(c, func(ctx context.Context) result { return result{err: wait(ctx)} })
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
		m.sameMessage(t, got[i], want[i].Message)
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
	err := m.redeem(l)
	if err == nil {
		m.drop(l.message, &m.totals.Deleted)
	}
	return err
}

// redeem is receiptError for a call that would end the lease, as it does that of a cancelled message.
func (m *machine) redeem(l *lease) error {
	err := m.receiptError(l)
	if errors.Is(err, leaseq.ErrCancelled) {
		m.endCancelledLease(l.message)
	}
	return err
}

func (m *machine) delete(t *rapid.T) {
	l := pick(t, m.leases)
	sameError(t, m.queue.Delete(context.Background(), l.Receipt), m.expectDelete(l))
}

func (m *machine) deleteAndReceive(t *rapid.T) {
	l := pick(t, m.leases)
	c, opts := m.drawReceive(t, 1)
	q := m.queue
	run := func(ctx context.Context) (r result) {
		r.deliveries, r.err = one(q.DeleteAndReceive(ctx, l.Receipt, opts...))
		return r
	}
	if want := m.expectDelete(l); want != nil {
		sameError(t, run(context.Background()).err, want)
		return
	}
	m.settle() // the message frees its key, and those who wait go first
	c.giveUp = m.now
	m.start(c, run)
}

// deleteMost deletes a batch in random order, and leaves a few survivors.
func (m *machine) deleteMost(t *rapid.T) {
	leases := []*lease{pick(t, m.leases)}
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	for _, i := range random.Perm(len(m.leases)) {
		if l := m.leases[i]; len(leases) < largestBatch && m.receiptError(l) == nil && random.IntN(8) > 0 {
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
	l, d := pick(t, m.leases), m.spanOrZero.Draw(t, "d")
	got, err := m.queue.ChangeVisibility(context.Background(), l.Receipt, d)
	want := m.receiptError(l)
	sameError(t, err, want)
	switch msg := l.message; {
	case want != nil && !errors.Is(want, leaseq.ErrCancelled):
	case msg.State == leaseq.Inactive:
		msg.visible = m.now.Add(d)
	default:
		m.schedule(msg, m.now.Add(d), false)
	}
	if want == nil {
		m.learn(t, m.newLease(l.message), got)
	}
}

func (m *machine) endAnyLease(t *rapid.T) {
	ctx, l, d := context.Background(), pick(t, m.leases), m.spanOrZero.Draw(t, "d")
	msg, reason := l.message, "failure "+d.String()
	var got error
	var effect func()
	giveUp := func() {
		msg.LastError, msg.lapsed = reason, false
		m.bury(msg, reason)
	}
	switch rapid.SampledFrom([]string{"retry", "snooze", "release", "dead letter"}).Draw(t, "how") {
	case "retry":
		got, effect = m.queue.Retry(ctx, l.Receipt, d, reason), giveUp
		if !m.isLastAttempt(msg.DequeueCount) {
			effect = func() {
				msg.LastError, msg.lapsed = reason, false
				m.postpone(msg, d, &m.totals.Retried)
			}
		}
	case "snooze":
		got, effect = m.queue.Snooze(ctx, l.Receipt, d), func() {
			if msg.refundAttempt(); msg.lapsed {
				msg.suspectSnoozes++
				msg.lapsed = msg.suspectSnoozes < 3
			}
			m.postpone(msg, d, &m.totals.Snoozed)
		}
	case "release":
		got, effect = m.queue.Release(ctx, l.Receipt), func() {
			msg.refundAttempt()
			m.totals.Released++
			m.endLease(msg, leaseq.Active)
		}
	default:
		got, effect = m.queue.DeadLetter(ctx, l.Receipt, reason), giveUp
	}
	want := m.redeem(l)
	if want == nil && msg.State != leaseq.Inactive {
		want = leaseq.ErrInvalidReceipt
	}
	if sameError(t, got, want); want == nil {
		effect()
	}
}

func (m *machine) sleep(t *rapid.T) {
	d := m.span.Draw(t, "d")
	m.pass(d)
	m.driver.sleep(d)
}

// upheaval is the actions that would leave little to test if they were common.
func (m *machine) upheaval(t *rapid.T) {
	switch kind := rapid.SampledFrom([]string{"reopen", "reconfigure", "reopen", "purge", "pause", "resume", "resume", "redrive all"}).Draw(t, "kind"); {
	case kind == "purge":
		m.totals.Removed += uint64(len(m.messages))
		m.messages, m.cancelled, m.lingering = nil, nil, nil
		sameError(t, m.queue.Purge(context.Background()), nil)
	case kind == "pause":
		m.paused = true
		sameError(t, m.queue.Pause(context.Background()), nil)
	case kind == "resume":
		m.paused = false
		sameError(t, m.queue.Resume(context.Background()), nil)
	case kind == "redrive all":
		dead := m.in(leaseq.Dead)
		for _, msg := range dead {
			m.redrive(msg)
		}
		if n, err := m.queue.RedriveAll(context.Background()); n != len(dead) || err != nil {
			t.Fatalf("RedriveAll gave %d and %v, want %d", n, err, len(dead))
		}
	case kind == "reopen" && (m.durable || !m.sequential):
		m.reopen(t)
	default:
		m.cfg = m.drawConfig(t)
		sameError(t, m.driver.reconfigure(), nil)
	}
}

// reopen closes the queue and opens it again: the same one if it is durable.
func (m *machine) reopen(t *rapid.T) {
	for _, c := range slices.Clone(m.calls) {
		m.finish(c, leaseq.ErrClosed)
	}
	sameError(t, m.driver.close(), nil)
	m.collect(t)
	_, err := m.queue.Send(context.Background(), "late")
	sameError(t, err, leaseq.ErrClosed)
	if m.durable && rapid.Bool().Draw(t, "stay closed") {
		m.sleep(t)
	}
	m.driver.forget()
	m.driver.open(t)
}
