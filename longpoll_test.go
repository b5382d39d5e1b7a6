package leaseq_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
)

func TestABlockedReceiveWakesAtTheInstantAMessageIsActive(t *testing.T) {
	for name, c := range map[string]struct {
		after time.Duration
		cause func(q *queue, held leaseq.Receipt) error
	}{
		"a send":            {0, func(q *queue, _ leaseq.Receipt) error { return errOf(q.Send(ctx, "b")) }},
		"a delay ends":      {time.Second, func(q *queue, _ leaseq.Receipt) error { return errOf(q.Send(ctx, "b", leaseq.WithDelay(time.Second))) }},
		"a lease lapses":    {30 * time.Second, func(*queue, leaseq.Receipt) error { return nil }},
		"a lease is cut":    {time.Second, func(q *queue, r leaseq.Receipt) error { return errOf(q.ChangeVisibility(ctx, r, time.Second)) }},
		"a longer one ends": {time.Hour, func(q *queue, r leaseq.Receipt) error { return errOf(q.ChangeVisibility(ctx, r, time.Hour)) }},
		"a lease is zeroed": {0, func(q *queue, r leaseq.Receipt) error { return errOf(q.ChangeVisibility(ctx, r, 0)) }},
		"a release":         {0, func(q *queue, r leaseq.Receipt) error { return q.Release(ctx, r) }},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
				send(q, "a")
				held := receive(q).Receipt
				blocked := beginReceive(ctx, q)
				blocked.wantBlocked(t)
				check(t, c.cause(q, held))
				time.Sleep(c.after)
				blocked.wantDone(t, nil)
				sameTime(t, blocked.at, time.Now())
			})
		})
	}
}

func TestEachMessageWakesOneReceiverInOrderOfArrival(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		var blocked []*pending[leaseq.Delivery[string]]
		for range 9 {
			blocked = append(blocked, beginReceive(ctx, q))
		}
		must(q.SendBatch(ctx, batchOf("0 1 2 3 4 5 6 7")))
		for i, p := range blocked[:8] {
			equal(t, p.wantDone(t, nil).Body, strconv.Itoa(i))
		}
		blocked[8].wantBlocked(t)
		equal(t, q.Stats().Waiting, 1)
	})
}

func TestEverythingDueIsActiveBeforeOneIsChosen(t *testing.T) {
	inBubble(t, leaseq.Config{Delay: time.Minute}, func(t *testing.T, q *queue) {
		fill(t, q, 1000, leaseq.WithPriority(16))
		send(q, "urgent", leaseq.WithPriority(1))
		equal(t, must(q.Receive(ctx)).Body, "urgent")
	})
}

func TestACancelledReceiveHasTheMessageOrLeavesItUntouched(t *testing.T) {
	for _, order := range []string{"cancel first", "send first", "together"} {
		t.Run(order, func(t *testing.T) {
			inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
				for range 200 {
					cancellable, cancel := context.WithCancel(ctx)
					blocked := beginReceive(cancellable, q)
					switch order {
					case "cancel first":
						cancel()
						send(q, "a")
						blocked.wantDone(t, context.Canceled)
					case "send first":
						send(q, "a")
						cancel()
						blocked.wantDone(t, nil)
					default:
						go cancel()
						send(q, "a")
					}
					if synctest.Wait(); blocked.err != nil {
						blocked.value = receive(q)
					}
					equal(t, blocked.value.DequeueCount, 1)
					check(t, q.Delete(ctx, blocked.value.Receipt))
				}
			})
		})
	}
}

func TestADeliveryWinsOverACancellationThatFollowsIt(t *testing.T) {
	for range 50 {
		synctest.Test(t, func(t *testing.T) {
			cancellable, cancel := context.WithCancel(ctx)
			clock := newManualClock()
			var q *queue
			// The receive notices the expiry, which is reported after it has begun to wait.
			q = newQueue(t, leaseq.Config{Clock: clock, Retention: time.Second, OnEvent: func(e leaseq.Event) {
				if e.Kind == leaseq.EventExpired {
					send(q, "served")
					cancel()
				}
			}})
			send(q, "expires")
			clock.jump(time.Second)
			equal(t, beginReceive(cancellable, q).wantDone(t, nil).Body, "served")
		})
	}
}

func TestAReceiveEndsWithItsContextsOwnError(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		timed, cancel := context.WithTimeout(ctx, time.Hour)
		defer cancel()
		equal(t, errOf(q.Receive(timed, leaseq.WithWait(forever))), context.DeadlineExceeded)
		equal(t, q.Stats().Waiting, 0)
	})
}

func TestCloseWakesEveryoneAndRefusesLaterCalls(t *testing.T) {
	inBubble(t, leaseq.Config{MaxMessages: 1}, func(t *testing.T, q *queue) {
		id := send(q, "a").ID
		r := receive(q).Receipt
		receiver, sender, drainer := beginReceive(ctx, q, leaseq.WithWait(time.Hour)), beginSend(ctx, q, "b"), beginDrain(ctx, q)
		check(t, q.Close())
		receiver.wantDone(t, leaseq.ErrClosed)
		sender.wantDone(t, leaseq.ErrClosed)
		drainer.wantDone(t, leaseq.ErrClosed)
		for _, err := range []error{
			errOf(q.Send(ctx, "x")), errOf(q.SendBatch(ctx, batchOf("x"))), errOf(q.Receive(ctx)), errOf(q.ReceiveBatch(ctx, 1)),
			errOf(q.Peek(ctx)), errOf(q.PeekBatch(ctx, 1)), q.Delete(ctx, r), q.DeleteBatch(ctx, []leaseq.Receipt{r}),
			errOf(q.ChangeVisibility(ctx, r, 0)), q.Release(ctx, r), q.DeadLetter(ctx, r, ""), q.Remove(ctx, id),
			q.Redrive(ctx, id), q.Reschedule(ctx, id, time.Now()), q.Purge(ctx), q.Drain(ctx), q.Reconfigure(leaseq.Config{}),
		} {
			wantErr(t, err, leaseq.ErrClosed)
		}
		wantCounts(t, q, 0, 1, 0, 0)
		equal(t, bodies(q.Messages(leaseq.Inactive)), "a")
	})
}

func TestCloseDuringTrafficEndsEveryCall(t *testing.T) {
	inBubble(t, leaseq.Config{MaxMessages: 50}, func(t *testing.T, q *queue) {
		var wg sync.WaitGroup
		var calls atomic.Int32
		for i := range 20 {
			wg.Go(func() {
				var err error
				for err == nil {
					if calls.Add(1) == 2000 {
						err = q.Close()
					} else if i%2 == 0 {
						_, err = q.Send(ctx, "a")
					} else if d, receiveErr := q.Receive(ctx); receiveErr != nil {
						err = receiveErr
					} else {
						err = q.Delete(ctx, d.Receipt)
					}
				}
				if !errors.Is(err, leaseq.ErrClosed) {
					t.Error(err)
				}
			})
		}
		wg.Wait()
	})
}

// ledger accounts for every message of a concurrent run.
type ledger struct {
	mu      sync.Mutex
	sent    map[string]leaseq.ID
	deleted map[string]leaseq.ID
	leases  map[leaseq.ID]map[int][2]time.Time // from and until, by DequeueCount
}

func (l *ledger) note(t *testing.T, in map[string]leaseq.ID, body string, id leaseq.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, again := in[body]; again {
		t.Errorf("%s was sent or deleted twice", body)
	}
	in[body] = id
}

func (l *ledger) noteLease(t *testing.T, d *leaseq.Delivery[string], from, until time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.leases[d.ID] == nil {
		l.leases[d.ID] = map[int][2]time.Time{}
	}
	if _, again := l.leases[d.ID][d.DequeueCount]; again {
		t.Errorf("delivery %d of %s was made twice", d.DequeueCount, d.Body)
	}
	l.leases[d.ID][d.DequeueCount] = [2]time.Time{from, until}
}

func TestConcurrentCallersAccountForEveryMessage(t *testing.T) {
	const producers, each, consumers, visibility = 4, 2000, 8, 5 * time.Millisecond
	inBubble(t, leaseq.Config{VisibilityTimeout: visibility, MaxMessages: 500}, func(t *testing.T, q *queue) {
		l := &ledger{sent: map[string]leaseq.ID{}, deleted: map[string]leaseq.ID{}, leases: map[leaseq.ID]map[int][2]time.Time{}}
		var wg sync.WaitGroup
		for p := range producers {
			wg.Go(func() {
				random := rand.New(rand.NewPCG(1, uint64(p)))
				for i := range each {
					body := strings.Repeat("p", p+1) + strconv.Itoa(i)
					delay := time.Duration(random.IntN(3)) * time.Millisecond
					l.note(t, l.sent, body, send(q, body, leaseq.WithDelay(delay), leaseq.WithPriority(1+random.IntN(16))).ID)
				}
			})
		}
		for c := range consumers {
			wg.Go(func() {
				random := rand.New(rand.NewPCG(2, uint64(c)))
				for {
					ds, err := q.ReceiveBatch(ctx, 1+random.IntN(4), leaseq.WithWait(time.Second))
					if err != nil {
						return
					}
					for _, d := range ds {
						from := d.NextVisibleTime.Add(-visibility)
						if random.IntN(8) == 0 {
							time.Sleep(time.Duration(random.IntN(8)) * time.Millisecond)
						}
						if random.IntN(8) == 0 {
							if lease, err := q.ChangeVisibility(ctx, d.Receipt, time.Duration(random.IntN(3))*visibility); err == nil {
								d.Lease = lease
							}
						}
						l.noteLease(t, &d, from, d.NextVisibleTime)
						if err := q.Delete(ctx, d.Receipt); err == nil {
							l.note(t, l.deleted, d.Body, d.ID)
						} else if time.Now().Before(d.NextVisibleTime) {
							t.Errorf("a live lease was refused: %v", err)
						}
					}
				}
			})
		}
		wg.Wait()

		equal(t, len(l.deleted), producers*each)
		for body, id := range l.sent {
			equal(t, l.deleted[body], id)
			for count := 2; count <= len(l.leases[id]); count++ {
				if previous, next := l.leases[id][count-1], l.leases[id][count]; next[0].Before(previous[1]) {
					t.Fatalf("the leases %v and %v on %s overlap", previous, next, body)
				}
			}
		}
		wantCounts(t, q, 0, 0, 0, 0)
		if q.Stats().Totals.Lapsed == 0 {
			t.Fatal("no lease lapsed, so the run proved little")
		}
	})
}

func TestDrainWaitsForActiveAndInactiveMessagesAndObeysItsContext(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 1}, func(t *testing.T, q *queue) {
		oneInEachState(t, q)
		cancellable, cancel := context.WithCancel(ctx)
		patient, impatient := beginDrain(ctx, q), beginDrain(cancellable, q)
		cancel()
		impatient.wantDone(t, context.Canceled)
		check(t, q.Delete(ctx, receive(q).Receipt))
		patient.wantBlocked(t)
		time.Sleep(30 * time.Second) // the other lease lapses, and it was the last allowed
		patient.wantDone(t, nil)
		wantCounts(t, q, 0, 0, 1, 2)
	})
}

func TestDrainWaitsForRetriesAndWaitEmptyForDelayedSendsToo(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		must(q.SendBatch(ctx, batchOf("dead retried")))
		send(q, "delayed", leaseq.WithDelay(2*time.Hour))
		drain, empty := beginDrain(ctx, q), begin(func() (struct{}, error) { return struct{}{}, q.WaitEmpty(ctx) })
		check(t, q.DeadLetter(ctx, receive(q).Receipt, "bad"))
		check(t, q.Retry(ctx, receive(q).Receipt, time.Hour, "down"))
		drain.wantBlocked(t)
		consume(t, q)
		drain.wantDone(t, nil)
		empty.wantBlocked(t)
		consume(t, q)
		empty.wantDone(t, nil)
	})
}
