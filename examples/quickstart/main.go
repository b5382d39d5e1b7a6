// Quickstart sends four jobs and handles them with two consumers. It shows priorities, a delay
// and a redelivery.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"time"

	"github.com/leaseq/leaseq"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	q, err := leaseq.New[string](leaseq.Config{VisibilityTimeout: 600 * time.Millisecond})
	if err != nil {
		return err
	}
	defer q.Close()

	start, lines := time.Now(), log.New(out, "", 0)
	say := func(who, what, job string) {
		lines.Printf("%.1fs  %-10s  %-8s  %s", time.Since(start).Seconds(), who, what, job)
	}

	produce := func(who, job, note string, opts ...leaseq.SendOption) error {
		say(who, "sends", job+note)
		_, err := q.Send(ctx, job, opts...)
		return err
	}
	if err := errors.Join(
		produce("shop", "newsletter", " (priority 16, the lowest)", leaseq.WithPriority(16)),
		produce("shop", "invoice", ""),
		produce("accounts", "welcome mail", " (delayed by 1.2s)", leaseq.WithDelay(1200*time.Millisecond)),
		produce("accounts", "password reset", " (priority 1, the highest)", leaseq.WithPriority(1)),
	); err != nil {
		return err
	}

	// A consumer deletes a message once its work is done. Until then the message
	// is only hidden, so it comes back if the consumer crashes.
	const jobs = 4
	finished := make(chan error, jobs+2)
	consume := func(ctx context.Context, who string) {
		for {
			d, err := q.Receive(ctx) // blocks until a message is ready
			if err != nil {
				finished <- err
				return
			}
			say(who, "receives", fmt.Sprintf("%s (delivery %d)", d.Body, d.DequeueCount))
			time.Sleep(100 * time.Millisecond) // the work
			if d.Body == "invoice" && d.DequeueCount == 1 {
				say(who, "crashes", "and leaves the invoice undeleted")
				return
			}
			say(who, "deletes", d.Body)
			finished <- q.Delete(ctx, d.Receipt)
		}
	}

	var consumers sync.WaitGroup
	defer consumers.Wait()
	consuming, stop := context.WithCancel(ctx)
	defer stop()
	consumers.Go(func() { consume(consuming, "consumer 1") })
	time.Sleep(300 * time.Millisecond)
	consumers.Go(func() { consume(consuming, "consumer 2") })
	for range jobs {
		if err := <-finished; err != nil {
			return err
		}
	}

	totals := q.Stats().Totals
	lines.Printf("%d sent, %d received, %d deleted", totals.Sent, totals.Received, totals.Deleted)
	return nil
}
