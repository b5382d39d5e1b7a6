package mnsserver

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/leaseq/leaseq"
)

const (
	movePageSize = 16
	moveRetry    = time.Second
)

// A mover takes a queue's Dead messages to its dead-letter queue. It removes each only when the other queue has it.
type mover struct {
	queues *registry
	source QueueConfig
	wake   chan struct{}
	moving sync.Mutex
}

func (m *mover) onEvent(e leaseq.Event) {
	if e.Kind == leaseq.EventDead {
		select {
		case m.wake <- struct{}{}:
		default:
		}
	}
}

func (m *mover) run(ctx context.Context) {
	for failing := false; ; {
		err := m.moveAll(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			m.queues.cfg.Logger.Warn("Dead messages cannot move to the dead-letter queue, and stay until they can", "queue", m.source.Name, "error", err)
		}
		wake, retry := m.wake, (<-chan time.Time)(nil)
		failing = err != nil
		if failing {
			wake, retry = nil, time.After(moveRetry)
		}
		select {
		case <-wake:
		case <-retry:
		case <-ctx.Done():
			return
		}
	}
}

// moveAll passes over a message that the other queue refuses, and stops at any other error.
func (m *mover) moveAll(ctx context.Context) (refusal error) {
	for cursor := ""; ; {
		next, err := m.movePage(ctx, cursor)
		if err != nil && !errors.Is(err, leaseq.ErrInvalidArgument) {
			return err
		}
		cursor, refusal = next, cmp.Or(refusal, err)
		if cursor == "" {
			return refusal
		}
	}
}

func (m *mover) movePage(ctx context.Context, cursor string) (next string, refusal error) {
	m.moving.Lock()
	defer m.moving.Unlock()
	from, err := m.queues.get(m.source.Name)
	if err != nil {
		return "", nil // it has no messages to move
	}
	dead, next, err := from.queue.List(ctx, leaseq.Dead, cursor, movePageSize)
	if err != nil {
		return "", err
	}
	for _, message := range dead {
		if message.DecodeError != nil {
			continue
		}
		if err = m.move(ctx, from.queue, message); err != nil && !errors.Is(err, leaseq.ErrInvalidArgument) {
			return "", err
		}
		refusal = cmp.Or(refusal, err)
	}
	return next, refusal
}

func (m *mover) move(ctx context.Context, from *leaseq.Queue[string], message leaseq.Message[string]) error {
	to, err := m.queues.get(m.source.DeadLetterQueue)
	if err != nil {
		return err
	}
	id := message.ID.String()
	group, _ := to.declared.group(cmp.Or(message.Group, message.Attributes[groupAttribute], id)) // Send checks it too
	_, err = to.queue.Send(ctx, message.Body,
		leaseq.WithDedupKey(id), // in case a crash comes before the Remove
		leaseq.WithGroup(group), leaseq.WithPriority(message.Priority), leaseq.WithDelay(0), leaseq.FailIfFull(),
		leaseq.WithAttributes(message.Attributes), leaseq.WithAttributes(map[string]string{
			systemPrefix + "DLQMessageType":     "QUEUE",
			systemPrefix + "DLQSourceArn":       m.queues.cfg.account().Resource("/queues/" + m.source.Name),
			systemPrefix + "DLQOriginMessageId": id,
		}))
	if err != nil {
		return err
	}
	if err = from.Remove(ctx, message.ID); errors.Is(err, leaseq.ErrNotFound) || errors.Is(err, leaseq.ErrInFlight) {
		return nil // an operator got to it first
	}
	return err
}

// collectDeadLetters moves a page from each queue whose dead-letter queue h is.
// So a test that moves a mock clock and then looks at h need not wait for the movers.
func (h *servedQueue) collectDeadLetters(ctx context.Context) {
	for _, m := range h.moversIn {
		_, _ = m.movePage(context.WithoutCancel(ctx), "") // the mover's own run meets any error too
	}
}
