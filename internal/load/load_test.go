package load

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
)

// steady is a workload that sends 1,000 messages in one second.
var steady = Config{Producers: 2, Consumers: 3, Duration: time.Second, BodySize: 40, Batch: 1, Priorities: 1, Rate: 1000}

type queue = *leaseq.Queue[string]

// An interceptedQueue passes each Send to a function, with its number counted from 1.
type interceptedQueue struct {
	queue
	sends atomic.Int64
	send  func(n int64, body string, store func(string) error) error
}

func (m *interceptedQueue) Send(ctx context.Context, body string, opts ...leaseq.SendOption) (leaseq.Sent, error) {
	return leaseq.Sent{}, m.send(m.sends.Add(1), body, func(body string) error {
		_, err := m.queue.Send(ctx, body, opts...)
		return err
	})
}

func newQueue(t testing.TB, cfg Config, onEvent func(leaseq.Event)) queue {
	t.Helper()
	q, err := leaseq.New[string](leaseq.Config{VisibilityTimeout: cfg.Lease(), OnEvent: onEvent})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { q.Close() })
	return q
}

func mustRun(ctx context.Context, t testing.TB, q leaseq.Interface[string], cfg Config) Result {
	t.Helper()
	r, err := Run(ctx, q, cfg)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// withSend runs the steady workload, with the nth Send replaced.
func withSend(t *testing.T, n int64, send func(body string, store func(string) error) error) (Result, error) {
	return Run(t.Context(), &interceptedQueue{queue: newQueue(t, steady, nil), send: func(i int64, body string, store func(string) error) error {
		if i == n {
			return send(body, store)
		}
		return store(body)
	}}, steady)
}

func expect(t *testing.T, holds bool, r Result) {
	t.Helper()
	if !holds {
		t.Errorf("unexpected result: %+v", r)
	}
}

func TestTheCountsMatchTheQueuesTotals(t *testing.T) {
	for _, batch := range []int{1, 10} {
		synctest.Test(t, func(t *testing.T) {
			cfg := steady
			cfg.Batch, cfg.Priorities, cfg.Delay, cfg.HandlerTime, cfg.FailureRate = batch, 16, 50*time.Millisecond, time.Millisecond, 0.3
			q := newQueue(t, cfg, nil)
			r := mustRun(t.Context(), t, q, cfg)
			totals := q.Stats().Totals
			expect(t, r.Sent == 1000 && totals.Sent == 1000 && r.Handled == 1000 && totals.Deleted == 1000 && r.Latency.Count == 1000, r)
			expect(t, r.Failures == int64(totals.Received)-1000 && r.Failures > 200 && r.Failures < 700 && r.Duplicates == 0, r)
		})
	}
}

func TestWithoutARateTheBacklogIsBoundedAndTheConsumersSetTheThroughput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := steady
		cfg.Rate, cfg.Backlog, cfg.HandlerTime, cfg.Priorities = 0, 51, time.Millisecond, 4
		var q queue
		q = newQueue(t, cfg, func(leaseq.Event) {
			if s := q.Stats(); s.Active+s.Inactive > cfg.Backlog {
				t.Errorf("the queue holds %+v", s)
			}
		})
		r := mustRun(t.Context(), t, q, cfg)
		expect(t, r.BacklogFull && math.Abs(r.Throughput-3000) < 4 && r.Handled == r.Sent && r.Duplicates == 0, r)
	})
}

func TestADroppedMessageIsLostAndFailsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, err := withSend(t, 7, func(string, func(string) error) error { return nil })
		expect(t, err != nil && r.Lost == 1 && r.Handled == 999 && r.Unfinished == 0, r)
	})
}

func TestADuplicateIsCountedAndDoesNotFailTheRun(t *testing.T) {
	for _, n := range []int64{1, 1000} {
		synctest.Test(t, func(t *testing.T) {
			r, err := withSend(t, n, func(body string, store func(string) error) error { return errors.Join(store(body), store(body)) })
			expect(t, err == nil && r.Duplicates == 1 && r.Handled == 1000, r)
		})
	}
}

func TestAChangedBodyIsCorruptAndFailsTheRun(t *testing.T) {
	for _, change := range []func(string) string{
		func(body string) string { return body[:len(body)-1] + "!" },
		func(body string) string { return body[:3] },
		func(body string) string { return strings.Repeat("z", keySize) + body[keySize:] },
	} {
		synctest.Test(t, func(t *testing.T) {
			r, err := withSend(t, 7, func(body string, store func(string) error) error { return store(change(body)) })
			expect(t, err != nil && r.Corrupt == 1 && r.Lost == 1, r)
		})
	}
}

func TestAFailedCallEndsTheRunAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, err := withSend(t, 7, func(string, func(string) error) error { return leaseq.ErrStorage })
		expect(t, errors.Is(err, leaseq.ErrStorage) && r.Sent == 6 && r.Lost == 0 && r.Elapsed < steady.Duration, r)
	})
}

func TestAStallAddsToTheLatencyOfEveryMessageThatItDelays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, err := withSend(t, 1, func(body string, store func(string) error) error {
			time.Sleep(500 * time.Millisecond)
			return store(body)
		})
		// One producer's first 250 messages are late by 500 ms down to 0.
		expect(t, err == nil && r.Latency.P50 == 0 && (r.Latency.P90-300*time.Millisecond).Abs() < 5*time.Millisecond, r)
		expect(t, (r.SendLag.Max-498*time.Millisecond).Abs() < time.Millisecond, r)
	})
}

func TestAMessagesOwnDelayIsNeitherLatencyNorLoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := steady
		cfg.Delay, cfg.DelayStep = 90*time.Second, time.Minute
		r := mustRun(t.Context(), t, newQueue(t, cfg, nil), cfg)
		expect(t, r.Handled == 1000 && r.Latency.Max == 0 && r.Throughput > 200 && r.Throughput < 500, r)
	})
}

func TestAnInterruptEndsTheRunSoonAndCountsNothingAsLost(t *testing.T) {
	for _, delay := range []time.Duration{0, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			cfg := steady
			cfg.Duration, cfg.Delay = time.Hour, delay
			var last Progress
			cfg.OnProgress = func(p Progress) { last = p }
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			r := mustRun(ctx, t, newQueue(t, cfg, nil), cfg)
			expect(t, r.Interrupted && r.Elapsed == time.Second && r.Lost == 0 && (r.Unfinished > 0) == (delay > 0), r)
			expect(t, last.Draining && last.Sent == r.Sent && last.Elapsed <= time.Second+interruptGrace, r)
		})
	}
}

func TestATrackerReusesItsEntriesAroundOneThatStaysPending(t *testing.T) {
	tr := newTracker(2)
	stuck, previous := tr.add(time.Hour), uint64(1<<40)
	for i := range time.Duration(100) {
		number := tr.add(i)
		if _, pending := tr.remove(previous); pending || tr.hasRoom(1) {
			t.Fatalf("round %d: a handled message is pending, or a full tracker has room", i)
		}
		if due, pending := tr.remove(number); !pending || due != i || !tr.hasRoom(1) {
			t.Fatalf("round %d: remove gave %v, %v", i, due, pending)
		}
		previous = number
	}
	if due, pending := tr.remove(stuck); !pending || due != time.Hour {
		t.Errorf("the first message gave %v, %v", due, pending)
	}
}

func TestSamplingTimesSomeMessagesAndAccountsForAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := steady
		cfg.Rate, cfg.InMemory = 0, true
		r := mustRun(t.Context(), t, &interceptedQueue{queue: newQueue(t, cfg, nil), send: func(_ int64, body string, store func(string) error) error {
			time.Sleep(time.Millisecond)
			return store(body)
		}}, cfg)
		expect(t, r.Handled == r.Sent && r.Sent >= 2000 && r.Latency.Count > 50 && r.Latency.Count < 250, r)
		expect(t, r.Latency.P50.Round(time.Millisecond/10) == time.Millisecond && r.Latency.Max < 2*time.Millisecond, r)
	})
}

func TestAKeyCanBeParsedFromItsBody(t *testing.T) {
	p := bodyBuilder{filler: newFiller(keySize)}
	for _, want := range []messageKey{{0, 1}, {9999, 0x123456789ABCD}, {1<<producerBits - 1, 1<<(64-producerBits) - 1}} {
		if got, ok := parseKey(p.body(want), p.filler); !ok || got != want {
			t.Errorf("got %v, %v; want %v", got, ok, want)
		}
	}
}

// An echoQueue delivers the last body that was sent, and does nothing else.
type echoQueue struct {
	queue
	body string
}

func (e *echoQueue) Send(_ context.Context, body string, _ ...leaseq.SendOption) (leaseq.Sent, error) {
	e.body = body
	return leaseq.Sent{}, nil
}

func (e *echoQueue) Receive(context.Context, ...leaseq.ReceiveOption) (d delivery, _ error) {
	d.Body = e.body
	return d, nil
}

func (*echoQueue) Delete(context.Context, leaseq.Receipt) error { return nil }

// BenchmarkOverhead measures the load generator's own work for one message.
func BenchmarkOverhead(b *testing.B) {
	r := newRun(new(echoQueue), Config{Producers: 1, BodySize: 64, Batch: 1, InMemory: true})
	r.start = time.Now()
	p, c := r.newProducer(0), r.newConsumer()
	for b.Loop() {
		intended, _ := p.awaitSendTime(0)
		_ = p.send(intended)
		batch, _ := c.receive(r.callCtx)
		_ = c.handle(batch)
	}
}

func TestTheResultSaysWhetherTheConsumersKeptUp(t *testing.T) {
	for _, c := range []struct {
		consumers            int
		duration             time.Duration
		throughput           float64
		tooShort, fellBehind bool
	}{{200, 4 * time.Second, 100, false, false}, {10, 4 * time.Second, 10, false, true}, {200, 1500 * time.Millisecond, 100, true, false}} {
		synctest.Test(t, func(t *testing.T) {
			cfg := steady
			cfg.Rate, cfg.HandlerTime, cfg.Consumers, cfg.Duration = 100, time.Second, c.consumers, c.duration
			r := mustRun(t.Context(), t, newQueue(t, cfg, nil), cfg)
			expect(t, math.Abs(r.Throughput/c.throughput-1) < 0.05 && r.TooShort == c.tooShort && r.FellBehind == c.fellBehind, r)
		})
	}
}
