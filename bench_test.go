package leaseq_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
)

const million = 1_000_000

var body64 = strings.Repeat("x", 64)

// cycle sends, receives and deletes one message. Its checks are inline because
// the cycle is short enough for a helper's copies to show.
func cycle[T any](tb testing.TB, q *leaseq.Queue[T], body T, opts ...leaseq.SendOption) {
	if _, err := q.Send(ctx, body, opts...); err != nil {
		tb.Fatal(err)
	}
	consume(tb, q)
}

func consume[T any](tb testing.TB, q *leaseq.Queue[T]) {
	d, err := q.Receive(ctx)
	if err == nil {
		err = q.Delete(ctx, d.Receipt)
	}
	if err != nil {
		tb.Error(err)
	}
}

func fill(tb testing.TB, q *leaseq.Queue[string], n int, opts ...leaseq.SendOption) {
	for range n {
		if _, err := q.Send(ctx, body64, opts...); err != nil {
			tb.Error(err)
		}
	}
}

func BenchmarkCycle(b *testing.B) {
	for _, delayed := range []int{0, million} {
		b.Run(fmt.Sprint("delayed=", delayed), func(b *testing.B) {
			q := newQueue(b, leaseq.Config{})
			fill(b, q, delayed, leaseq.WithDelay(time.Hour))
			b.ReportAllocs()
			for b.Loop() {
				cycle(b, q, body64)
			}
		})
	}
}

func BenchmarkBatchOf16(b *testing.B) {
	for _, reuse := range []bool{false, true} {
		b.Run(fmt.Sprint("reuse=", reuse), func(b *testing.B) {
			q := newQueue(b, leaseq.Config{})
			batch, receipts := slices.Repeat([]leaseq.Outgoing[string]{{Body: body64}}, 16), make([]leaseq.Receipt, 16)
			var deliveries []leaseq.Delivery[string]
			b.ReportAllocs()
			for b.Loop() {
				must(q.SendBatch(ctx, batch))
				if !reuse {
					deliveries = nil
				}
				deliveries = must(q.ReceiveInto(ctx, deliveries, 16))
				for i := range deliveries {
					receipts[i] = deliveries[i].Receipt
				}
				check(b, q.DeleteBatch(ctx, receipts))
			}
			perMessage(b, 16)
		})
	}
}

func perMessage(b *testing.B, messagesPerOp int) {
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(messagesPerOp), "ns/msg")
}

func BenchmarkFillThenDrain(b *testing.B) {
	for b.Loop() {
		q := newQueue(b, leaseq.Config{})
		fill(b, q, million)
		for range million {
			consume(b, q)
		}
	}
	perMessage(b, million)
}

func BenchmarkProducersAndConsumers(b *testing.B) {
	for _, each := range []int{1, 4, 100, 5000} {
		b.Run(fmt.Sprint("each=", each), func(b *testing.B) {
			for b.Loop() {
				q := newQueue(b, leaseq.Config{})
				var wg sync.WaitGroup
				for range each {
					wg.Go(func() { fill(b, q, million/each) })
					wg.Go(func() {
						for range million / each {
							consume(b, q)
						}
					})
				}
				wg.Wait()
			}
			perMessage(b, million)
		})
	}
}

// The queue's clock is moved by hand, so that only the work is timed.
func BenchmarkRandomDelaysAndPriorities(b *testing.B) {
	for b.Loop() {
		clock := newManualClock()
		q := newQueue(b, leaseq.Config{Clock: clock})
		random := rand.New(rand.NewPCG(1, 2))
		for range million {
			delay := time.Duration(1 + random.Int64N(int64(time.Second)))
			must(q.Send(ctx, body64, leaseq.WithDelay(delay), leaseq.WithPriority(1+random.IntN(16))))
		}
		for range 1000 {
			clock.jump(time.Millisecond)
			for range q.Stats().Active {
				consume(b, q)
			}
		}
	}
	perMessage(b, million)
}

// Each iteration wakes a blocked receiver, which wakes the sender in turn.
func BenchmarkWakeUp(b *testing.B) {
	for _, waiting := range []int{1, 10_000} {
		b.Run(fmt.Sprint("waiting=", waiting), func(b *testing.B) {
			q := newQueue(b, leaseq.Config{})
			woken := make(chan leaseq.Receipt)
			for range waiting {
				go func() {
					for d, err := q.Receive(ctx); err == nil; d, err = q.Receive(ctx) {
						woken <- d.Receipt
					}
				}()
			}
			awaitReceivers(q, waiting)
			b.ReportAllocs()
			for b.Loop() {
				must(q.Send(ctx, body64))
				check(b, q.Delete(ctx, <-woken))
			}
		})
	}
}

func BenchmarkHeapPerMessage(b *testing.B) {
	for name, opts := range map[string][]leaseq.SendOption{"Active": nil, "Delayed": {leaseq.WithDelay(time.Hour)}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				q := must(leaseq.New[string](leaseq.Config{}))
				empty := heapInUse()
				fill(b, q, million, opts...)
				b.ReportMetric(float64(heapInUse()-empty)/million, "B/msg")
				runtime.KeepAlive(q)
			}
		})
	}
}

// Each feature is timed in a queue that holds a steady 1,000 or 1M messages that use it.
func BenchmarkFeature(b *testing.B) {
	keys := make([]string, 2*million)
	for i := range keys {
		keys[i] = "customer-" + strconv.Itoa(i)
	}
	attributes := map[string]string{"tenant": "a", "trace": "b"}
	for _, feature := range []struct {
		name   string
		cfg    leaseq.Config
		option func(key string) leaseq.SendOption
	}{
		{name: "plain"},
		{name: "capacity", cfg: leaseq.Config{MaxMessages: 2 * million}},
		{name: "retention", cfg: leaseq.Config{Retention: time.Hour}},
		{name: "events", cfg: leaseq.Config{OnEvent: func(leaseq.Event) {}}},
		{name: "attributes", option: func(string) leaseq.SendOption { return leaseq.WithAttributes(attributes) }},
		{name: "one group", option: func(string) leaseq.SendOption { return leaseq.WithGroup("all") }},
		{name: "many groups", option: leaseq.WithGroup},
		{name: "dedup", option: leaseq.WithDedupKey},
		{name: "coalesce", option: leaseq.WithCoalesceKey},
		{name: "dedup window", cfg: leaseq.Config{DedupWindow: 10 * time.Millisecond}, option: leaseq.WithDedupKey},
	} {
		for _, depth := range []int{0, 1000, million} {
			b.Run(fmt.Sprintf("%s/depth=%d", feature.name, depth), func(b *testing.B) {
				q, sent := newQueue(b, feature.cfg), 0
				var opts [1]leaseq.SendOption
				next := func() []leaseq.SendOption {
					if sent++; feature.option == nil {
						return nil
					}
					opts[0] = feature.option(keys[sent%len(keys)])
					return opts[:]
				}
				for range depth {
					fill(b, q, 1, next()...)
				}
				runtime.GC()
				b.ReportAllocs()
				for b.Loop() {
					cycle(b, q, body64, next()...)
				}
			})
		}
	}
}

// Each operation is timed on messages picked at random from 1,000 or 1M.
func BenchmarkOperation(b *testing.B) {
	soon := time.Now().Add(time.Hour)
	type subject struct {
		*leaseq.Queue[string]

		sent *leaseq.Sent
	}
	for _, op := range []struct {
		name string
		run  func(s subject) error
	}{
		{"Reschedule", func(s subject) error { return s.Reschedule(ctx, s.sent.ID, soon.Add(rand.N(time.Hour))) }},
		{"ChangeVisibility", func(s subject) error {
			lease, err := s.ChangeVisibility(ctx, s.sent.Receipt, time.Hour+rand.N(time.Hour))
			s.sent.Receipt = lease.Receipt
			return err
		}},
		{"Remove and Send", func(s subject) error {
			err := s.Remove(ctx, s.sent.ID)
			*s.sent = must(s.Send(ctx, body64, leaseq.WithDelay(time.Hour+rand.N(time.Hour))))
			return err
		}},
		{"DeadLetter and Redrive", func(s subject) error {
			d := must(s.Receive(ctx))
			check(b, s.DeadLetter(ctx, d.Receipt, "bad"))
			return s.Redrive(ctx, d.ID)
		}},
		{"Receive and Release", func(s subject) error { return s.Release(ctx, must(s.Receive(ctx)).Receipt) }},
		{"Receive and Retry", func(s subject) error { return s.Retry(ctx, must(s.Receive(ctx)).Receipt, 0, "down") }},
		{"Receive, Cancel and Send", func(s subject) error {
			d := must(s.Receive(ctx))
			err := s.Cancel(ctx, d.ID)
			_ = s.Release(ctx, d.Receipt) // ends the cancelled lease
			return cmp.Or(err, errOf(s.Send(ctx, body64)))
		}},
		{"Get", func(s subject) error { return errOf(s.Get(ctx, s.sent.ID)) }},
		{"List of 100", func(s subject) error { _, _, err := s.List(ctx, leaseq.Delayed, "", 100); return err }},
		{"Peek", func(s subject) error { _, err := s.Peek(ctx); return err }},
		{"Stats", func(s subject) error { s.Stats(); return nil }},
		{"Messages, first", func(s subject) error {
			for range s.Messages(leaseq.Delayed) {
				break
			}
			return nil
		}},
	} {
		for _, depth := range []int{1000, million} {
			b.Run(fmt.Sprintf("%s/depth=%d", op.name, depth), func(b *testing.B) {
				q, sent := newQueue(b, leaseq.Config{}), make([]leaseq.Sent, depth)
				fill(b, q, depth)
				for i := range sent {
					sent[i] = must(q.Send(ctx, body64, leaseq.WithDelay(time.Hour)))
				}
				runtime.GC()
				b.ReportAllocs()
				for b.Loop() {
					check(b, op.run(subject{q, &sent[rand.N(depth)]}))
				}
			})
		}
	}
}

func BenchmarkCycleBesideABlockedGroup(b *testing.B) {
	q := newQueue(b, leaseq.Config{})
	fill(b, q, million, leaseq.WithGroup("stuck"))
	must(q.Receive(ctx, leaseq.WithVisibility(time.Hour)))
	for b.Loop() {
		cycle(b, q, body64)
	}
}

func BenchmarkSendersWaitingForRoom(b *testing.B) {
	for _, senders := range []int{1, 10_000} {
		b.Run(fmt.Sprint("senders=", senders), func(b *testing.B) {
			q := newQueue(b, leaseq.Config{MaxMessages: 16})
			for range senders {
				go func() {
					for err := error(nil); err == nil; {
						_, err = q.Send(context.Background(), body64)
					}
				}()
			}
			b.ReportAllocs()
			for b.Loop() {
				consume(b, q)
			}
		})
	}
}

// Each goroutine makes one cycle after another. The figure is the slowest of them all.
func BenchmarkSlowestCycle(b *testing.B) {
	for _, goroutines := range []int{4, 100, 1000} {
		b.Run(fmt.Sprint("goroutines=", goroutines), func(b *testing.B) {
			slowest := make([]time.Duration, goroutines)
			for b.Loop() {
				q := newQueue(b, leaseq.Config{})
				var wg sync.WaitGroup
				for i := range goroutines {
					wg.Go(func() {
						for last, n := time.Now(), 0; n < million/goroutines; n++ {
							cycle(b, q, body64)
							took := time.Since(last)
							last, slowest[i] = last.Add(took), max(slowest[i], took)
						}
					})
				}
				wg.Wait()
			}
			perMessage(b, million)
			b.ReportMetric(slices.Max(slowest).Seconds()*1000, "slowest-ms")
		})
	}
}
