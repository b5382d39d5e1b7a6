package main

import (
	"context"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/worker"
)

var workerPeer = &peer{
	name: leaseqName,
	note: "worker.Run on a queue in memory. It leases each message and gives each handler a context. Like goqite's runner, it is ready to extend the lease of a slow handler and to recover from a panic.",
	open: leaseqPeer.open,
}

func (l *leaseqQueue) runHandlers(ctx context.Context, handlers int, handle func(int)) error {
	return worker.Run(ctx, l.q, func(_ context.Context, msg leaseq.Message[string]) error {
		handle(numberOf(msg.Body))
		return nil
	}, worker.Config{Concurrency: handlers})
}
