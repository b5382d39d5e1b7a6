package mnsserver

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
	"github.com/leaseq/leaseq/internal/push"
	"github.com/leaseq/leaseq/worker"
)

const (
	deliveriesAtOnce = 8           // for each subscription
	deliveryGrace    = time.Second // for those in flight when the server stops
)

// A courier runs the workers that take messages from backlogs to endpoints, and the movers of dead letters.
type courier struct {
	queues  *registry
	pusher  *push.Pusher
	running context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
}

func newCourier(queues *registry, allowed push.Hosts) *courier {
	c := &courier{queues: queues, pusher: push.New(allowed)}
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

// start runs the worker of the backlog with that name, until the result is called.
func (c *courier) start(topics *topicSet, name string, backlog *leaseq.Queue[string]) context.CancelFunc {
	topicName, subscriptionName, _ := strings.Cut(name, "/")
	deliver := func(ctx context.Context, m leaseq.Message[string]) error {
		t, err := topics.get(topicName)
		if err != nil {
			return err
		}
		sub, err := t.subscription(subscriptionName) // afresh, since its strategy can change
		if err != nil {
			return err
		}
		if queueName, toQueue := sub.queueName(); toQueue {
			return c.enqueue(ctx, queueName, m)
		}
		return c.push(ctx, sub, m)
	}
	ctx, cancel := context.WithCancel(c.running)
	logger := c.queues.cfg.Logger.With("subscription", name)
	c.workers.Go(func() {
		err := worker.Run(ctx, backlog, deliver, worker.Config{Concurrency: deliveriesAtOnce, ShutdownGrace: deliveryGrace, Logger: logger})
		if ctx.Err() == nil {
			logger.Error("a subscription's deliveries have stopped", "error", err)
		}
	})
	return cancel
}

// enqueue waits for room. While the queue is missing or failing, the worker tries again until the backlog's retention ends.
func (c *courier) enqueue(ctx context.Context, queueName string, m leaseq.Message[string]) error {
	h, err := c.queues.get(queueName)
	if err != nil {
		return err
	}
	if _, err = h.queue.Send(ctx, m.Body, leaseq.WithAttributes(m.Attributes), leaseq.WithGroup(m.Group)); errors.Is(err, leaseq.ErrInvalidArgument) {
		return worker.Permanent(err)
	}
	return err
}

func (c *courier) push(ctx context.Context, sub *subscription, m leaseq.Message[string]) error {
	header := map[string]string{"Content-Type": contentTypes[sub.Format]}
	maps.Copy(header, m.Attributes)
	err := c.pusher.Post(ctx, push.Request{Endpoint: sub.Endpoint, ServerURL: cmp.Or(c.queues.cfg.URL, sub.ServerURL), Header: header, Body: m.Body})
	if err == nil || ctx.Err() != nil {
		return err
	}
	if delay, again := retryDelay(sub.Strategy, m.DequeueCount); again {
		return worker.RetryAfter(delay, err)
	}
	return worker.Permanent(err)
}

var contentTypes = map[string]string{
	mns.FormatXML: mns.ContentType, mns.FormatJSON: "application/json;charset=utf-8", mns.FormatSimplified: "text/plain;charset=utf-8",
}

// retryDelay returns how long the service waits after that many failed pushes, if it tries again.
func retryDelay(strategy string, failures int) (_ time.Duration, again bool) {
	if strategy == mns.ExponentialDecayRetry {
		return time.Second << min(failures-1, 9), failures <= 176
	}
	return 10*time.Second + rand.N(10*time.Second), failures <= 3
}
