package leaseq_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
)

// Each test in this file is one rule of the MNS reference.

func TestASentMessageCanBeReceivedAtOnce(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		sentAt := time.Now()
		sent := send(q, "héllo")
		equal(t, sent.Receipt.IsZero(), true)
		time.Sleep(time.Second)

		d := receive(q)
		equal(t, d.ID, sent.ID)
		equal(t, d.Body, "héllo")
		equal(t, d.Priority, 8)
		equal(t, d.DequeueCount, 1)
		sameTime(t, d.EnqueueTime, sentAt)
		sameTime(t, d.FirstDequeueTime, time.Now())
		sameTime(t, d.NextVisibleTime, time.Now().Add(30*time.Second))
	})
}

func TestADelayedMessageIsHiddenUntilTheVeryInstant(t *testing.T) {
	const delay = 10871 * time.Millisecond
	for name, option := range map[string]func() leaseq.SendOption{
		"by duration": func() leaseq.SendOption { return leaseq.WithDelay(delay) },
		"by time":     func() leaseq.SendOption { return leaseq.WithDeliveryTime(time.Now().Add(delay).Round(0)) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
				send(q, "a", option())
				time.Sleep(delay - 1)
				wantErr(t, errOf(q.Receive(ctx, noWait)), leaseq.ErrEmpty)
				wantErr(t, errOf(q.Peek(ctx)), leaseq.ErrEmpty)
				wantCounts(t, q, 0, 0, 1, 0)
				time.Sleep(time.Nanosecond)
				equal(t, receive(q).Body, "a")
			})
		})
	}
}

func TestAMessagesDelayOverridesTheQueuesEvenWhenZero(t *testing.T) {
	inBubble(t, leaseq.Config{Delay: 10 * time.Second}, func(t *testing.T, q *queue) {
		send(q, "longer", leaseq.WithDelay(20*time.Second))
		send(q, "inherited")
		send(q, "zero", leaseq.WithDelay(0))
		send(q, "past", leaseq.WithDeliveryTime(time.Time{}))
		equal(t, peekAll(q), "zero past")
		time.Sleep(10 * time.Second)
		equal(t, peekAll(q), "inherited zero past")
		time.Sleep(10 * time.Second)
		equal(t, peekAll(q), "longer inherited zero past")
	})
}

func TestBetterPrioritiesGoFirstHoweverLateTheyCome(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		for _, m := range []struct {
			body     string
			priority int
		}{{"last", 16}, {"third", 8}, {"fourth", 8}, {"second", 7}, {"first", 1}} {
			send(q, m.body, leaseq.WithPriority(m.priority))
			time.Sleep(time.Second)
		}
		for want := range strings.FieldsSeq("first second third fourth last") {
			equal(t, receive(q).Body, want)
		}
	})
}

func TestAMessageThatIsNotDeletedComesBackInItsOldPlace(t *testing.T) {
	inBubble(t, leaseq.Config{VisibilityTimeout: 5 * time.Second}, func(t *testing.T, q *queue) {
		send(q, "a")
		first := receive(q)
		send(q, "b")
		time.Sleep(5*time.Second - 1)
		wantCounts(t, q, 1, 1, 0, 0)
		time.Sleep(time.Nanosecond)

		second := receive(q)
		equal(t, second.ID, first.ID)
		equal(t, second.DequeueCount, 2)
		sameTime(t, second.FirstDequeueTime, first.FirstDequeueTime)
		equal(t, second.Receipt == first.Receipt, false)
	})
}

func TestDeleteWorksOnlyBeforeNextVisibleTime(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		must(q.SendBatch(ctx, batchOf("early late")))
		early, late := receive(q), receive(q)
		time.Sleep(time.Until(early.NextVisibleTime) - 1)
		check(t, q.Delete(ctx, early.Receipt))
		time.Sleep(time.Nanosecond)
		wantErr(t, q.Delete(ctx, late.Receipt), leaseq.ErrStaleReceipt)
		equal(t, peekAll(q), "late")
	})
}

func TestChangeVisibilityCountsFromTheCallAndReplacesTheReceipt(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		send(q, "a")
		d := receive(q, leaseq.WithVisibility(2*time.Second))
		time.Sleep(time.Second)
		lease := must(q.ChangeVisibility(ctx, d.Receipt, 4*time.Second))
		sameTime(t, lease.NextVisibleTime, time.Now().Add(4*time.Second))
		wantErr(t, q.Delete(ctx, d.Receipt), leaseq.ErrStaleReceipt)
		time.Sleep(3 * time.Second)
		wantErr(t, q.Delete(ctx, d.Receipt), leaseq.ErrStaleReceipt)
		check(t, q.Delete(ctx, lease.Receipt))
		wantCounts(t, q, 0, 0, 0, 0)
	})
}

func TestAVisibilityOfZeroEndsTheLeaseAndCountsTheDelivery(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		send(q, "a")
		lease := must(q.ChangeVisibility(ctx, receive(q).Receipt, 0))
		wantErr(t, q.Delete(ctx, lease.Receipt), leaseq.ErrStaleReceipt)
		equal(t, receive(q).DequeueCount, 2)
	})
}

func TestADelayedSendsReceiptWorksUntilTheMessageIsDue(t *testing.T) {
	inBubble(t, leaseq.Config{Delay: time.Minute}, func(t *testing.T, q *queue) {
		sent := must(q.SendBatch(ctx, batchOf("cancelled moved left")))
		check(t, q.Delete(ctx, sent[0].Receipt))
		moved := must(q.ChangeVisibility(ctx, sent[1].Receipt, time.Hour))
		time.Sleep(time.Minute)
		wantCounts(t, q, 1, 0, 1, 0)
		wantErr(t, q.Delete(ctx, sent[2].Receipt), leaseq.ErrStaleReceipt)
		check(t, q.Delete(ctx, moved.Receipt))
	})
}

func TestPeekShowsActiveMessagesAndChangesNothing(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		wantErr(t, errOf(q.Peek(ctx)), leaseq.ErrEmpty)
		wantErr(t, errOf(q.PeekBatch(ctx, 16)), leaseq.ErrEmpty)
		must(q.SendBatch(ctx, batchOf("leased a b c")))
		receive(q)
		time.Sleep(time.Second)
		before := q.Stats()

		m := must(q.Peek(ctx))
		equal(t, m.Body, "a")
		equal(t, m.DequeueCount, 0)
		sameTime(t, m.FirstDequeueTime, m.EnqueueTime)
		equal(t, len(must(q.PeekBatch(ctx, 2))), 2)
		equal(t, peekAll(q), "a b c")
		equal(t, q.Stats(), before)
	})
}

func TestABatchHoldsUpTo16AndReturnsWhatThereIs(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		sent := must(q.SendBatch(ctx, batchOf(strings.Repeat("m ", 16))))
		send(q, "seventeenth")
		var receipts []leaseq.Receipt
		for i, d := range must(q.ReceiveBatch(ctx, 16)) {
			equal(t, d.ID, sent[i].ID)
			receipts = append(receipts, d.Receipt)
		}
		check(t, q.DeleteBatch(ctx, receipts))
		equal(t, len(must(q.ReceiveBatch(ctx, 16))), 1)
		wantCounts(t, q, 0, 1, 0, 0)
	})
}

func TestReceiveIntoOverwritesAllOfWhatItReuses(t *testing.T) {
	q := newQueue(t, leaseq.Config{})
	must(q.SendBatch(ctx, batchOf("a b", leaseq.WithAttributes(map[string]string{"k": "v"}))))
	first := must(q.ReceiveInto(ctx, nil, 2))
	send(q, "c")
	second := must(q.ReceiveInto(ctx, first, 2))
	equal(t, len(second), 1)
	equal(t, &second[0], &first[0])
	equal(t, second[0].Body, "c")
	equal(t, len(second[0].Attributes), 0)
}

func TestDeleteBatchDeletesWhatItCanAndNamesTheRest(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		must(q.SendBatch(ctx, batchOf("good stale good")))
		ds := must(q.ReceiveBatch(ctx, 3))
		must(q.ChangeVisibility(ctx, ds[1].Receipt, time.Hour))

		err := q.DeleteBatch(ctx, []leaseq.Receipt{ds[0].Receipt, ds[1].Receipt, ds[2].Receipt})
		wantErr(t, err, leaseq.ErrStaleReceipt, "1 of 3", "index 1")
		var batch *leaseq.BatchError
		equal(t, errors.As(err, &batch), true)
		equal(t, [3]error(batch.Errs), [3]error{nil, batch.Unwrap()[0], nil})
		equal(t, bodies(q.Messages(leaseq.Inactive)), "stale")
	})
}

func TestDeleteAndReceiveNeverWaitsAndReceivesOnlyAfterADelete(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		must(q.SendBatch(ctx, batchOf("a b")))
		a := receive(q)
		wantErr(t, errOf(q.DeleteAndReceive(ctx, leaseq.Receipt{})), leaseq.ErrInvalidReceipt)
		wantErr(t, errOf(q.DeleteAndReceive(ctx, a.Receipt, leaseq.WithVisibility(-1))), leaseq.ErrInvalidArgument)
		equal(t, peekAll(q), "b")
		b := must(q.DeleteAndReceive(ctx, a.Receipt))
		equal(t, b.Body, "b")
		wantErr(t, errOf(q.DeleteAndReceive(ctx, b.Receipt, leaseq.WithWait(time.Hour))), leaseq.ErrEmpty)
		equal(t, q.Stats().Totals.Deleted, 2)
	})
}

func TestDeleteAndReceiveDoesNotOvertakeAWaitingReceiver(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		must(q.SendBatch(ctx, batchOf("a b", leaseq.WithGroup("g"))))
		a, waiting := receive(q), beginReceive(ctx, q)
		wantErr(t, errOf(q.DeleteAndReceive(ctx, a.Receipt)), leaseq.ErrEmpty)
		equal(t, waiting.wantDone(t, nil).Body, "b")
	})
}

func TestAReceivesWaitOverridesTheQueuesEvenWhenZero(t *testing.T) {
	inBubble(t, leaseq.Config{PollingWait: 10 * time.Second}, func(t *testing.T, q *queue) {
		for want, opts := range map[time.Duration][]leaseq.ReceiveOption{
			10 * time.Second: nil, 0: {noWait}, time.Minute: {leaseq.WithWait(time.Minute)},
		} {
			start := time.Now()
			wantErr(t, errOf(q.Receive(ctx, opts...)), leaseq.ErrEmpty)
			wantErr(t, errOf(q.ReceiveBatch(ctx, 2, opts...)), leaseq.ErrEmpty)
			equal(t, time.Since(start), 2*want)
		}
	})
}

func TestRetentionCountsFromComingDueAndAppliesInEveryState(t *testing.T) {
	inBubble(t, leaseq.Config{Retention: time.Minute}, func(t *testing.T, q *queue) {
		must(q.SendBatch(ctx, batchOf("dead leased active")))
		send(q, "delayed", leaseq.WithDelay(time.Hour))
		check(t, q.DeadLetter(ctx, receive(q).Receipt, "bad"))
		leased := receive(q, leaseq.WithVisibility(time.Hour))
		time.Sleep(time.Minute - 1)
		wantCounts(t, q, 1, 1, 1, 1)
		time.Sleep(time.Nanosecond)
		wantCounts(t, q, 0, 0, 1, 0)
		wantErr(t, q.Delete(ctx, leased.Receipt), leaseq.ErrStaleReceipt)
		time.Sleep(time.Hour - 1)
		equal(t, peekAll(q), "delayed")
		time.Sleep(time.Nanosecond)
		equal(t, q.Stats().Totals.Expired, 4)
	})
}

func TestOnlyCallsWithAReceiptOutliveTheirContext(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		sent := must(q.SendBatch(ctx, batchOf("a b c d e")))
		ds := must(q.ReceiveBatch(ctx, 4))
		done, cancel := context.WithCancel(ctx)
		cancel()
		for c, want := range map[context.Context]error{done: context.Canceled, nil: leaseq.ErrInvalidArgument} {
			for _, err := range []error{
				errOf(q.Send(c, "x")), errOf(q.SendBatch(c, batchOf("x"))), errOf(q.Receive(c)), errOf(q.ReceiveBatch(c, 1)),
				errOf(q.Peek(c)), errOf(q.PeekBatch(c, 1)), q.Remove(c, sent[4].ID), q.Redrive(c, sent[4].ID),
				q.Reschedule(c, sent[4].ID, time.Now()), q.Purge(c), q.Drain(c),
			} {
				wantErr(t, err, want)
			}
		}
		wantCounts(t, q, 1, 4, 0, 0)

		check(t, q.Delete(done, must(q.ChangeVisibility(done, ds[0].Receipt, time.Second)).Receipt))
		check(t, q.DeleteBatch(done, []leaseq.Receipt{ds[1].Receipt}))
		check(t, q.Release(done, ds[2].Receipt))
		check(t, q.DeadLetter(done, ds[3].Receipt, ""))
		wantCounts(t, q, 2, 0, 0, 1)
	})
}
