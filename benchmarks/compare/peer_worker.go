package main

import (
	"context"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/worker"
)

var workerPeer = &peer{
	name: us,
	note: "worker.Run over a queue in memory. Like its peer, it would extend the lease of a slow handler and recover from a panic.",
	open: leaseqPeer.open,
}

func (l *leaseqQueue) run(ctx context.Context, handlers int, handle func(int)) error {
	return worker.Run(ctx, l.q, func(_ context.Context, msg leaseq.Message[string]) error {
		handle(numberOf(msg.Body))
		return nil
	}, worker.Config{Concurrency: handlers})
}
