// Reminders schedules messages for set times. It then reschedules one and removes another, and
// shows a dedup key dropping a repeated request.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/worker"
)

// hour is how much real time one hour takes in this demonstration.
const hour = 200 * time.Millisecond

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	// With durable.Open in place of New, the reminders survive a restart.
	// The default limit on a delay is the hosted service's 7 days.
	q, err := leaseq.New[string](leaseq.Config{Limits: leaseq.Limits{Delay: 366 * 24 * time.Hour}})
	if err != nil {
		return err
	}
	defer q.Close()

	eight := time.Now()
	at := func(h time.Duration) time.Time { return eight.Add((h - 8) * hour) }
	show := func(t time.Time) string { return fmt.Sprintf("%02d:00", 8+t.Sub(eight).Round(hour)/hour) }

	ids := map[string]leaseq.ID{}
	for _, r := range []struct {
		text string
		due  time.Time
	}{{"stand-up", at(9)}, {"dentist", at(10)}, {"call the bank", at(11)}, {"lunch", at(12)}, {"lunch", at(12)}} {
		sent, err := q.Send(ctx, r.text, leaseq.WithDeliveryTime(r.due), leaseq.WithDedupKey(r.text))
		if err != nil {
			return err
		}
		ids[r.text] = sent.ID
		if sent.Duplicate {
			fmt.Fprintf(out, "already set: %s\n", r.text)
		} else {
			fmt.Fprintf(out, "set for %s: %s\n", show(r.due), r.text)
		}
	}

	if err := errors.Join(q.Reschedule(ctx, ids["dentist"], at(14)), q.Remove(ctx, ids["call the bank"])); err != nil {
		return err
	}
	fmt.Fprintln(out, "after moving the dentist and cancelling the call:")
	for m := range q.Messages(leaseq.Delayed) {
		fmt.Fprintf(out, "  %s %s\n", show(m.VisibleTime), m.Body)
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() { // stop the worker when the last reminder has been handled
		defer stop()
		_ = q.WaitEmpty(ctx)
	}()
	return worker.Run(ctx, q, func(_ context.Context, m leaseq.Message[string]) error {
		_, err := fmt.Fprintf(out, "it is %s: %s\n", show(time.Now()), m.Body)
		return err
	}, worker.Config{})
}
