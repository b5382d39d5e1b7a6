package leaseq

import (
	"context"
	"time"
)

// Interface is the nine message operations of MNS. [Queue] and the hosted client
// both implement it; the methods are described on Queue.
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

// Configured is an [Interface] that can tell its clock, timeouts and limits.
// A wrapper forwards it, and returns the zero Config if its queue cannot.
type Configured interface {
	Config() Config
}

// Releaser is an [Interface] that can take a message back without counting the
// attempt. A wrapper forwards it, and returns [errors.ErrUnsupported] if its queue cannot.
type Releaser interface {
	Release(ctx context.Context, r Receipt) error
}

// DeadLetterer is an [Interface] that can set a message aside. A wrapper forwards
// it, and returns [errors.ErrUnsupported] if its queue cannot.
type DeadLetterer interface {
	DeadLetter(ctx context.Context, r Receipt, reason string) error
}

var (
	_ Interface[string] = (*Queue[string])(nil)
	_ Configured        = (*Queue[string])(nil)
	_ Releaser          = (*Queue[string])(nil)
	_ DeadLetterer      = (*Queue[string])(nil)
)
