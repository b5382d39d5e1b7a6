package mnsserver

import (
	"context"
	"sync"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/push"
	"github.com/leaseq/leaseq/worker"
)

const (
	deliveriesAtOnce = 4           // for each subscription
	sharedPushes     = 128         // over all subscriptions, besides the one that each can always make
	deliveryGrace    = time.Second // for those in flight when the server stops
)

// A courier runs the workers that take messages from backlogs to endpoints, and the movers of dead letters.
type courier struct {
	queues      *registry
	budget      *budget
	pusher      *push.Pusher
	sharedSlots chan struct{}

	running context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
}

func newCourier(queues *registry, b *budget, allowed push.Hosts) *courier {
	c := &courier{queues: queues, budget: b, pusher: push.New(allowed), sharedSlots: make(chan struct{}, sharedPushes)}
	c.running, c.cancel = context.WithCancel(context.Background())
	for _, m := range queues.movers {
		c.workers.Go(func() { m.run(c.running) })
	}
	return c
}

func (c *courier) stop() {
	c.cancel()
	c.workers.Wait()
	c.pusher.Close()
}

// start runs the worker of a subscription's backlog, until the result is called.
func (c *courier) start(topics *topicSet, topicName string, sub *subscription, backlog *leaseq.Queue[string]) context.CancelFunc {
	d := &delivery{
		Queue: backlog, courier: c, topics: topics, topicName: topicName, subscriptionName: sub.Name, ownSlot: make(chan struct{}, 1),
		logger: c.queues.cfg.Logger.With("subscription", backlogName(topicName, sub.Name)),
	}
	handle := d.push
	if name, toQueue := sub.queueName(); toQueue {
		d.queueName, handle = name, d.enqueue
	}
	ctx, cancel := context.WithCancel(c.running)
	c.workers.Go(func() {
		err := worker.Run(ctx, d, handle, worker.Config{Concurrency: deliveriesAtOnce, ShutdownGrace: deliveryGrace, Logger: d.logger})
		if ctx.Err() == nil {
			d.logger.Error("a subscription's deliveries have stopped", "error", err)
		}
	})
	return cancel
}
