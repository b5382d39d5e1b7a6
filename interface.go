package leaseq

import (
	"context"
	"time"
)

// Interface is the nine message operations of MNS. [Queue] and the hosted client both
// implement it, and Queue documents the methods.
//
// To implement it elsewhere, read options with [SendSettings] and [ReceiveSettings], make
// IDs and receipts with [ParseID] and [ParseReceipt], and test with leaseqtest.Conformance.
type Interface[T any] interface {
	Send(ctx context.Context, body T, opts ...SendOption) (Sent, error)
	SendBatch(ctx context.Context, msgs []Outgoing[T]) ([]Sent, error)
	Receive(ctx context.Context, opts ...ReceiveOption) (Delivery[T], error)
	ReceiveBatch(ctx context.Context, n int, opts ...ReceiveOption) ([]Delivery[T], error)
	Peek(ctx context.Context) (Message[T], error)
	PeekBatch(ctx context.Context, n int) ([]Message[T], error)
	Delete(ctx context.Context, r Receipt) error
	DeleteBatch(ctx context.Context, rs []Receipt) error
	ChangeVisibility(ctx context.Context, r Receipt, d time.Duration) (Lease, error)
}

// Configured is an [Interface] that can report its clock, timeouts and limits.
// A wrapper forwards it, and returns the zero Config if its queue lacks it.
type Configured interface {
	Config() Config
}

// Releaser is an [Interface] that can take a message back without counting the attempt.
// A wrapper forwards it, and returns [errors.ErrUnsupported] if its queue lacks it.
type Releaser interface {
	Release(ctx context.Context, r Receipt) error
}

// Retrier is an [Interface] on which a message can wait for its next attempt without a lease.
// A wrapper forwards it, and returns [errors.ErrUnsupported] if its queue lacks it.
type Retrier interface {
	Retry(ctx context.Context, r Receipt, d time.Duration, reason string) error
	Snooze(ctx context.Context, r Receipt, d time.Duration) error
}

// DeadLetterer is an [Interface] that can set a message aside.
// A wrapper forwards it, and returns [errors.ErrUnsupported] if its queue lacks it.
type DeadLetterer interface {
	DeadLetter(ctx context.Context, r Receipt, reason string) error
}

// DeleteReceiver is an [Interface] that can delete one message and lease the next in one step.
// It only saves time, so a wrapper need not forward it.
type DeleteReceiver[T any] interface {
	DeleteAndReceive(ctx context.Context, r Receipt, opts ...ReceiveOption) (Delivery[T], error)

	// Is reports whether q is this very queue. A wrapper that embeds a queue inherits DeleteAndReceive,
	// which would bypass the wrapper's own Delete and Receive. So call that only if q.Is(q).
	Is(q Interface[T]) bool
}

// Admin is what an operator can do with a queue. [Queue] documents the methods.
type Admin[T any] interface {
	Counts(ctx context.Context) (Stats, error)
	Get(ctx context.Context, id ID) (Message[T], error)
	List(ctx context.Context, s State, cursor string, n int) (page []Message[T], next string, err error)
	Remove(ctx context.Context, id ID) error
	Cancel(ctx context.Context, id ID) error
	Reschedule(ctx context.Context, id ID, t time.Time) error
	Redrive(ctx context.Context, id ID) error
	RedriveAll(ctx context.Context) (int, error)
	Purge(ctx context.Context) error
	Pause(ctx context.Context) error
	Resume(ctx context.Context) error
}

var _ interface {
	Interface[string]
	Configured
	Releaser
	Retrier
	DeadLetterer
	DeleteReceiver[string]
	Admin[string]
} = (*Queue[string])(nil)

// HandlerContext returns a context for the code that handles the message id. Package worker
// calls it for each handler; a receive loop of your own should too, if its handlers send.
//
// A send with this context to the message's own queue never waits for room, because only the
// handlers could make any. It takes the queue over MaxMessages instead. With [FailIfFull] it
// needs room, but leased messages take none, it goes ahead of waiting senders, and each lease is
// good for one such send as long as the queue stays within twice MaxMessages.
//
// If parent is the result of an earlier call for the same queue, it is returned as it is.
func HandlerContext(parent context.Context, id ID) context.Context {
	queueID := id.h.nonce
	if c, ok := parent.(*handlerContext); queueID == 0 || ok && c.queueID == queueID {
		return parent
	}
	return &handlerContext{parent, queueID}
}

// IsHandlerContext reports whether ctx comes from [HandlerContext] for the queue that issued id.
// It is for implementations of [Interface] that have a capacity. Their IDs must be 32 upper-case hex
// digits, as a [Queue]'s are, of which the first 16 identify the queue and are not all 0.
func IsHandlerContext(ctx context.Context, id ID) bool {
	return ctx.Value(handlerKey(id.h.nonce)) != nil
}

type handlerContext struct {
	context.Context
	queueID uint64
}

// handlerKey is the context key for the handlers of one queue.
type handlerKey uint64

func (c *handlerContext) Value(key any) any {
	if key == handlerKey(c.queueID) {
		return c
	}
	return c.Context.Value(key)
}
