package leaseq_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
)

func Example() {
	ctx := context.Background()
	q, err := leaseq.New[string](leaseq.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer q.Close()

	if _, err := q.Send(ctx, "resize photo 42", leaseq.WithPriority(1)); err != nil {
		log.Fatal(err)
	}
	d, err := q.Receive(ctx) // blocks until there is a message, and hides it for 30 s
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(d.Body)
	if err := q.Delete(ctx, d.Receipt); err != nil { // without this, it comes back
		log.Fatal(err)
	}
	// Output: resize photo 42
}

// A holder that is too slow loses the message, and cannot delete the next holder's work.
func ExampleQueue_Delete_staleReceipt() {
	mock := clock.NewMock()
	q, _ := leaseq.New[string](leaseq.Config{VisibilityTimeout: time.Minute, Clock: mock})
	defer q.Close()
	ctx := context.Background()

	_, _ = q.Send(ctx, "job")
	slow, _ := q.Receive(ctx)
	mock.Add(time.Minute)
	next, _ := q.Receive(ctx)

	fmt.Println("delivery", next.DequeueCount)
	fmt.Println(errors.Is(q.Delete(ctx, slow.Receipt), leaseq.ErrStaleReceipt))
	fmt.Println(q.Delete(ctx, next.Receipt))
	// Output:
	// delivery 2
	// true
	// <nil>
}

func ExampleQueue_ChangeVisibility() {
	mock := clock.NewMock()
	q, _ := leaseq.New[string](leaseq.Config{Clock: mock})
	defer q.Close()
	ctx := context.Background()

	_, _ = q.Send(ctx, "long job")
	d, _ := q.Receive(ctx)
	lease, _ := q.ChangeVisibility(ctx, d.Receipt, time.Hour) // d.Receipt is stale from here on
	mock.Add(59 * time.Minute)
	fmt.Println(q.Delete(ctx, lease.Receipt))
	// Output: <nil>
}

func ExampleQueue_SendBatch() {
	q, _ := leaseq.New[string](leaseq.Config{})
	defer q.Close()
	ctx := context.Background()

	_, _ = q.SendBatch(ctx, []leaseq.Outgoing[string]{
		{Body: "routine"},
		{Body: "tomorrow", Options: []leaseq.SendOption{leaseq.WithDelay(24 * time.Hour)}},
		{Body: "urgent", Options: []leaseq.SendOption{leaseq.WithPriority(1)}},
	})
	batch, _ := q.ReceiveBatch(ctx, 16)
	for _, d := range batch {
		fmt.Println(d.Body)
	}
	// Output:
	// urgent
	// routine
}

func ExampleQueue_Redrive() {
	q, _ := leaseq.New[string](leaseq.Config{})
	defer q.Close()
	ctx := context.Background()

	_, _ = q.Send(ctx, "invoice 7")
	d, _ := q.Receive(ctx)
	_ = q.DeadLetter(ctx, d.Receipt, "the printer is on fire")

	for m := range q.Messages(leaseq.Dead) {
		fmt.Printf("%s: %s\n", m.Body, m.DeadReason)
		_ = q.Redrive(ctx, m.ID)
	}
	fmt.Println(q.Stats().Active, "active")
	// Output:
	// invoice 7: the printer is on fire
	// 1 active
}

func ExampleWithGroup() {
	q, _ := leaseq.New[string](leaseq.Config{})
	defer q.Close()
	ctx := context.Background()

	_, _ = q.Send(ctx, "open account A", leaseq.WithGroup("A"))
	_, _ = q.Send(ctx, "close account A", leaseq.WithGroup("A"))
	_, _ = q.Send(ctx, "open account B", leaseq.WithGroup("B"))

	batch, _ := q.ReceiveBatch(ctx, 16)
	for _, d := range batch {
		fmt.Println(d.Body)
	}
	fmt.Println(q.Stats().Blocked, "blocked")
	// Output:
	// open account A
	// open account B
	// 1 blocked
}

func ExampleWithDedupKey() {
	q, _ := leaseq.New[string](leaseq.Config{DedupWindow: time.Hour})
	defer q.Close()
	ctx := context.Background()

	first, _ := q.Send(ctx, "charge the card", leaseq.WithDedupKey("order-17"))
	again, _ := q.Send(ctx, "charge the card", leaseq.WithDedupKey("order-17"))
	fmt.Println(again.Duplicate, again.ID == first.ID)
	// Output: true true
}

func ExampleFailIfFull() {
	q, _ := leaseq.New[string](leaseq.Config{MaxMessages: 1})
	defer q.Close()
	ctx := context.Background()

	_, _ = q.Send(ctx, "fits")
	_, err := q.Send(ctx, "does not", leaseq.FailIfFull())
	fmt.Println(err)
	// Output: leaseq: queue is full: MaxMessages is 1, with 1 stored and 0 senders waiting
}

func ExampleWithCoalesceKey() {
	q, _ := leaseq.New[string](leaseq.Config{})
	defer q.Close()
	ctx := context.Background()
	reindex := func() {
		sent, _ := q.Send(ctx, "reindex 1", leaseq.WithCoalesceKey("doc-1"), leaseq.WithGroup("doc-1"))
		fmt.Println("merged:", sent.Duplicate)
	}

	reindex()
	reindex() // the first has not started, so it will see this change too
	_, _ = q.Receive(ctx)
	reindex() // the first may have read the document already, so it runs once more
	// Output:
	// merged: false
	// merged: true
	// merged: false
}

func ExampleQueue_Retry() {
	q, _ := leaseq.New[string](leaseq.Config{})
	defer q.Close()
	ctx := context.Background()

	_, _ = q.Send(ctx, "call the bank")
	d, _ := q.Receive(ctx)
	_ = q.Retry(ctx, d.Receipt, 72*time.Hour, "closed for the weekend")

	m, _ := q.Get(ctx, d.ID)
	fmt.Println(m.State, m.DequeueCount, m.LastError)
	// Output: Delayed 1 closed for the weekend
}

func ExampleQueue_List() {
	q, _ := leaseq.New[int](leaseq.Config{})
	defer q.Close()
	ctx := context.Background()
	for i := range 5 {
		_, _ = q.Send(ctx, i)
	}

	for cursor := ""; ; {
		page, next, err := q.List(ctx, leaseq.Active, cursor, 2)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(len(page), "from", page[0].Body)
		if cursor = next; cursor == "" {
			break
		}
	}
	// Output:
	// 2 from 0
	// 2 from 2
	// 1 from 4
}
