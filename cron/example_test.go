package cron_test

import (
	"context"
	"fmt"
	"log"
	"sync"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/cron"
	"github.com/leaseq/leaseq/worker"
)

// This is the code of docs/schedules.md.
func Example() {
	q, err := leaseq.New[string](leaseq.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer q.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	var schedules sync.WaitGroup
	defer schedules.Wait()
	schedules.Go(func() {
		err := cron.Run(ctx, q,
			cron.Entry[string]{Name: "report", Spec: "CRON_TZ=Europe/Berlin 30 2 1 * *", Body: "write the monthly report"},
			cron.Entry[string]{Name: "poll", Spec: "@every 1s", Body: "check the feeds"},
		)
		if err != nil {
			log.Fatal(err)
		}
	})

	err = worker.Run(ctx, q, func(_ context.Context, m leaseq.Message[string]) error {
		if name, _, ok := cron.Tick(m); ok {
			fmt.Printf("%s: %s\n", name, m.Body)
		}
		stop() // one tick is enough for an example
		return nil
	}, worker.Config{})
	if err != nil {
		log.Fatal(err)
	}
	// Output: poll: check the feeds
}
