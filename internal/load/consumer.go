package load

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/leaseq/leaseq"
)

type delivery = leaseq.Delivery[string]

// A consumer is one receiving goroutine. It reuses its slices for each batch.
type consumer struct {
	*run
	latency  recorder
	one      [1]delivery
	receipts []leaseq.Receipt
	bodies   []string
}

func (r *run) newConsumer() *consumer { return &consumer{run: r, latency: recorder{into: r.latency}} }

// consume handles messages until ctx ends.
func (r *run) consume(ctx context.Context) error {
	c := r.newConsumer()
	defer c.latency.flush()
	for {
		batch, err := c.receive(ctx)
		if err == nil {
			err = c.handle(batch)
		} else if ctx.Err() != nil {
			return nil
		}
		if ignoreError(leaseq.ErrEmpty, err) != nil {
			return err
		}
	}
}

// receiveLeftovers handles any messages that are still in the queue after the consumers have
// stopped, such as a duplicate of the last message.
func (r *run) receiveLeftovers() error {
	c := r.newConsumer()
	defer c.latency.flush()
	for range r.Backlog { // bounded, in case the queue's deletes have no effect
		batch, err := r.queue.ReceiveBatch(r.callCtx, r.ReceiveBatch(), leaseq.WithWait(0))
		if err == nil {
			err = c.handle(batch)
		}
		if err != nil {
			return ignoreError(leaseq.ErrEmpty, err)
		}
	}
	return nil
}

func (c *consumer) receive(ctx context.Context) (_ []delivery, err error) {
	switch {
	case c.draining.Load():
		return c.queue.ReceiveBatch(ctx, c.ReceiveBatch())
	case c.Batch > 1:
		return c.queue.ReceiveBatch(ctx, c.Batch)
	}
	c.one[0], err = c.queue.Receive(ctx)
	return c.one[:], err
}

func (c *consumer) handle(batch []delivery) error {
	var received time.Duration
	if !c.sampled {
		received = c.now()
	}
	c.receipts, c.bodies = c.receipts[:0], c.bodies[:0]
	for i := range batch {
		d := &batch[i]
		c.sleep(c.HandlerTime)
		if c.FailureRate == 0 || c.draining.Load() || rand.Float64() >= c.FailureRate {
			c.receipts, c.bodies = append(c.receipts, d.Receipt), append(c.bodies, d.Body)
			continue
		}
		c.failures.Add(1)
		if _, err := c.queue.ChangeVisibility(c.callCtx, d.Receipt, 0); ignoreError(leaseq.ErrStaleReceipt, err) != nil {
			return err
		}
	}
	if err := c.delete(); err != nil {
		return err
	}
	for _, body := range c.bodies {
		c.recordHandled(body, received)
	}
	return nil
}

// delete deletes the messages of the current batch. It ignores a stale receipt, because that
// message will be delivered again and counted as a duplicate.
func (c *consumer) delete() error {
	switch {
	case len(c.receipts) == 0:
		return nil
	case len(c.receipts) == 1 && c.Batch == 1:
		return ignoreError(leaseq.ErrStaleReceipt, c.queue.Delete(c.callCtx, c.receipts[0]))
	}
	err := c.queue.DeleteBatch(c.callCtx, c.receipts)
	if err == nil {
		return nil
	}
	var partial *leaseq.BatchError
	if !errors.As(err, &partial) {
		return err
	}
	for _, failure := range partial.Errs {
		if ignoreError(leaseq.ErrStaleReceipt, failure) != nil {
			return err
		}
	}
	return nil
}

func (c *consumer) recordHandled(body string, received time.Duration) {
	key, ok := parseKey(body, c.filler)
	if !ok || key.producer >= len(c.trackers) {
		c.corrupt.Add(1)
		return
	}
	switch due, pending := c.trackers[key.producer].remove(key.number); {
	case !pending:
		c.duplicates.Add(1)
	case !c.sampled:
		c.latency.record(received - due)
	case due != untimed:
		c.latency.record(c.now() - due) // the clock was not read at the receive, so read it now
	}
}

func ignoreError(ignored, err error) error {
	if err == nil || errors.Is(err, ignored) {
		return nil
	}
	return err
}
