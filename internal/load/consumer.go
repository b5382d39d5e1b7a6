package load

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/leaseq/leaseq"
)

type delivery = leaseq.Delivery[string]

// A consumer is one receiving goroutine. The slices are for one batch.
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
		if ignoring(leaseq.ErrEmpty, err) != nil {
			return err
		}
	}
}

// sweep takes what the consumers left behind, such as a duplicate of the last message.
func (r *run) sweep() error {
	c := r.newConsumer()
	defer c.latency.flush()
	for range r.Backlog { // a bound, for a queue whose deletes do nothing
		batch, err := r.queue.ReceiveBatch(r.calls, r.ReceiveBatch(), leaseq.WithWait(0))
		if err == nil {
			err = c.handle(batch)
		}
		if err != nil {
			return ignoring(leaseq.ErrEmpty, err)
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
		if _, err := c.queue.ChangeVisibility(c.calls, d.Receipt, 0); ignoring(leaseq.ErrStaleReceipt, err) != nil {
			return err
		}
	}
	if err := c.delete(); err != nil {
		return err
	}
	for _, body := range c.bodies {
		c.account(body, received)
	}
	return nil
}

// delete lets a stale receipt pass: its message comes back, and counts as a duplicate.
func (c *consumer) delete() error {
	switch {
	case len(c.receipts) == 0:
		return nil
	case len(c.receipts) == 1 && c.Batch == 1:
		return ignoring(leaseq.ErrStaleReceipt, c.queue.Delete(c.calls, c.receipts[0]))
	}
	err := c.queue.DeleteBatch(c.calls, c.receipts)
	if err == nil {
		return nil
	}
	var partial *leaseq.BatchError
	if !errors.As(err, &partial) {
		return err
	}
	for _, failure := range partial.Errs {
		if ignoring(leaseq.ErrStaleReceipt, failure) != nil {
			return err
		}
	}
	return nil
}

func (c *consumer) account(body string, received time.Duration) {
	t, ok := ticketOf(body, c.filler)
	if !ok || t.producer >= len(c.ledgers) {
		c.corrupt.Add(1)
		return
	}
	switch due, open := c.ledgers[t.producer].close(t.number); {
	case !open:
		c.duplicates.Add(1)
	case !c.sampled:
		c.latency.record(received - due)
	case due != untimed:
		c.latency.record(c.now() - due) // only the ticket told that this one is timed
	}
}

func ignoring(harmless, err error) error {
	if err == nil || errors.Is(err, harmless) {
		return nil
	}
	return err
}
