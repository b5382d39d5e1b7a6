package leaseq_test

import (
	"testing"
	"time"

	"github.com/leaseq/leaseq"
)

var groupA, groupB = leaseq.WithGroup("A"), leaseq.WithGroup("B")

func TestAGroupHasOneMessageOutAndGroupsRunTogether(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 2}, func(t *testing.T, q *queue) {
		must(q.SendBatch(ctx, append(batchOf("A1 A2 A3", groupA), batchOf("B1", groupB)...)))
		equal(t, peekAll(q), "A1 B1")
		wantCounts(t, q, 2, 0, 2, 0)
		equal(t, q.Stats().Blocked, 2)
		equal(t, bodies(q.Messages(leaseq.Delayed)), "A2 A3")
		check(t, q.Delete(ctx, must(q.ReceiveBatch(ctx, 16))[1].Receipt))

		equal(t, must(q.Receive(ctx)).Body, "A1") // its retry
		second := must(q.Receive(ctx))            // once it is Dead
		equal(t, second.Body+second.Group, "A2A")
		check(t, q.Delete(ctx, second.Receipt))
		equal(t, peekAll(q), "A3")
	})
}

func TestAGroupKeepsSendOrderWhateverThePrioritiesAndDelays(t *testing.T) {
	inBubble(t, leaseq.Config{Retention: time.Minute}, func(t *testing.T, q *queue) {
		start := time.Now()
		send(q, "1", groupA, leaseq.WithDelay(time.Hour), leaseq.WithPriority(16))
		send(q, "2", groupA, leaseq.WithPriority(1)) // does not expire while it cannot be received
		send(q, "3", groupA, leaseq.WithDelay(2*time.Hour))
		for i, after := range []time.Duration{time.Hour, time.Hour, 2 * time.Hour} {
			d := must(q.Receive(ctx))
			equal(t, d.Body, "123"[i:i+1])
			equal(t, time.Since(start), after)
			check(t, q.Delete(ctx, d.Receipt))
		}
	})
}

func TestARedrivenMessageGoesNextButNotBesideOneThatIsOut(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		sent := must(q.SendBatch(ctx, batchOf("1 2 3", groupA)))
		check(t, q.DeadLetter(ctx, receive(q).Receipt, "bad"))
		out := receive(q)
		check(t, q.Redrive(ctx, sent[0].ID))
		equal(t, peekAll(q), "")
		check(t, q.Release(ctx, out.Receipt))
		for _, want := range []string{"1", "2", "3"} {
			equal(t, peekAll(q), want)
			consume(t, q)
		}
	})
}
