package mnsserver

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"math"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
	"github.com/leaseq/leaseq/internal/push"
	"github.com/leaseq/leaseq/worker"
)

// A delivery is a backlog as its worker sees it, with that worker's handlers.
type delivery struct {
	*leaseq.Queue[string]
	courier                     *courier
	topics                      *topicSet
	topicName, subscriptionName string
	queueName                   string // of the endpoint, unless that is a URL
	ownSlot                     chan struct{}
	logger                      *slog.Logger
	warned                      atomic.Bool // that the queue is missing
}

const (
	largeBody     = 4 << 10
	sizeAttribute = "mns:size" // in place of a large body
)

// Receive takes nothing while the endpoint's queue is missing. It leaves a large body
// out, because the message may have to wait for its share of the budget; see loadBody.
func (d *delivery) Receive(ctx context.Context, opts ...leaseq.ReceiveOption) (m leaseq.Delivery[string], err error) {
	if err := d.awaitQueue(ctx); err != nil {
		return m, err
	}
	if m, err = d.Queue.Receive(ctx, opts...); len(m.Body) > largeBody {
		m.Body, m.Attributes = "", map[string]string{sizeAttribute: strconv.Itoa(len(m.Body))}
	}
	return m, err
}

func (d *delivery) awaitQueue(ctx context.Context) error {
	for d.queueName != "" {
		_, err := d.courier.queues.get(d.queueName)
		if err == nil {
			break
		}
		if d.Stats().Active > 0 && !d.warned.Swap(true) {
			d.logger.Warn("a subscription's messages are waiting for its queue", "error", err)
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	d.warned.Store(false)
	return nil
}

// loadBody completes a message from Receive, once h holds the memory for it. The caller releases h.
func (d *delivery) loadBody(ctx context.Context, m leaseq.Message[string], h *hold) (leaseq.Message[string], error) {
	size, err := strconv.Atoi(m.Attributes[sizeAttribute])
	if err != nil {
		return m, nil // it is complete
	}
	if err := d.courier.budget.resize(ctx, h, size, math.MaxInt64); err != nil {
		return m, err
	}
	if m, err = d.Get(ctx, m.ID); m.DecodeError != nil {
		return m, m.DecodeError
	}
	return m, err
}

// enqueue waits for room. If the queue fails, the worker tries again until the backlog's retention ends.
// Large messages take turns, so that those for a full queue cannot hold all of the budget while they wait.
func (d *delivery) enqueue(ctx context.Context, m leaseq.Message[string]) error {
	to, err := d.courier.queues.get(d.queueName)
	if err != nil {
		return err
	}
	if _, isLarge := m.Attributes[sizeAttribute]; isLarge {
		select {
		case to.deliveryTurn <- struct{}{}:
			defer func() { <-to.deliveryTurn }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	memory := hold{queue: enqueueHolder}
	defer d.courier.budget.release(&memory)
	if m, err = d.loadBody(ctx, m, &memory); err != nil {
		return err
	}
	_, err = to.queue.Send(ctx, m.Body, leaseq.WithAttributes(m.Attributes), leaseq.WithGroup(m.Group))
	if errors.Is(err, leaseq.ErrInvalidArgument) {
		return worker.Permanent(err)
	}
	return err
}

func (d *delivery) push(ctx context.Context, m leaseq.Message[string]) error {
	select {
	case d.ownSlot <- struct{}{}:
		defer func() { <-d.ownSlot }()
	case d.courier.sharedSlots <- struct{}{}:
		defer func() { <-d.courier.sharedSlots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	memory := hold{queue: pushHolder}
	defer d.courier.budget.release(&memory)
	m, errBody := d.loadBody(ctx, m, &memory)
	sub, errSubscription := d.subscription()
	if err := cmp.Or(errBody, errSubscription); err != nil {
		return err
	}
	header := map[string]string{"Content-Type": contentTypes[sub.Format]}
	maps.Copy(header, m.Attributes)
	err := d.courier.pusher.Post(ctx, push.Request{Endpoint: sub.Endpoint, ServerURL: cmp.Or(d.courier.queues.cfg.URL, sub.ServerURL), Header: header, Body: m.Body})
	if err == nil || ctx.Err() != nil {
		return err
	}
	if delay, again := retryDelay(sub.Strategy, m.DequeueCount); again {
		return worker.RetryAfter(delay, err)
	}
	return worker.Permanent(err)
}

// subscription returns the subscription as it is now, since its strategy can change.
func (d *delivery) subscription() (*subscription, error) {
	t, err := d.topics.get(d.topicName)
	if err != nil {
		return nil, err
	}
	return t.subscription(d.subscriptionName)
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
