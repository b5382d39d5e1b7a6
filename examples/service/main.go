// Service runs the background jobs of a small shop: PDFs, emails and webhooks in order for each
// tenant, a nightly report, calls to a rate-limited API, and batched inserts.
//
// The file to copy is glue.go, which sets up the queues and the workers. The business logic, in
// shop.go, is fake. This file places some orders, stops the service in the middle of its work, and
// starts it again.
package main

import (
	"context"
	"errors"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := demo(ctx, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func demo(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "leaseq-service")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	start, printer := time.Now(), log.New(out, "", 0)
	say := func(what string) { printer.Printf("%.2fs  %s", time.Since(start).Seconds(), what) }
	orders := make(chan order, 4)
	for _, o := range []order{{"steady", 1}, {flakyTenant, 1}, {"steady", 2}, {flakyTenant, 2}} {
		orders <- o
	}
	close(orders)
	s := &shop{orders: orders, say: say}

	say("-- starting, with 4 orders from 2 tenants")
	firstRun, stop := context.WithCancel(ctx)
	defer stop()
	defer time.AfterFunc(200*time.Millisecond, func() {
		say("-- stopping, as for a deploy; the running jobs finish first")
		stop()
	}).Stop()
	if err := run(firstRun, dir, s); err != nil || ctx.Err() != nil {
		return err
	}

	say("-- starting again, on the same files")
	if err := run(ctx, dir, s); !errors.Is(err, errAllDone) {
		return err
	}
	say("-- stopped; a service that stayed up would write its report at 03:00 UTC")
	return nil
}
