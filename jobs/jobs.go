// Package jobs puts several kinds of job on one queue, each with its own type of arguments, timeout,
// attempts and backoff. Declare each [Kind] once, send with [Kind.Send], register handlers with
// [Kind.Handle], and pass [Mux.Work] to [worker.Run].
//
// A job of a kind that the Mux does not know, or with arguments that it cannot read, may be meant for
// the next release of your program. So it is logged and retried, and never becomes Dead; see [worker.Defer].
package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/worker"
)

// Job is the body of a message on a queue of jobs. Store it with codec.JSON[Job]().
type Job struct {
	Kind string
	Args json.RawMessage
}

// Kind is one kind of job, whose arguments are of type A. They are kept as JSON, by the rules of [codec.JSON].
type Kind[A any] struct {
	// Name is stored in each job, so it must stay the same from one release to the next. It is required.
	Name string

	// Timeout limits each attempt. The worker's own Timeout applies too, if it has one. Default: none.
	Timeout time.Duration

	// MaxAttempts is how many attempts a job gets before it is Dead. The queue's MaxDequeueCount
	// applies too, if it has one. Default: no limit.
	MaxAttempts int

	// Backoff returns the delay after a failed attempt, from 1. Default: the worker's.
	Backoff func(attempt int) time.Duration
}

func (k Kind[A]) check() error {
	switch {
	case k.Name == "":
		return fmt.Errorf("jobs: %w: the %T has no Name", leaseq.ErrInvalidArgument, k)
	case k.Timeout < 0:
		return fmt.Errorf("jobs: %w: the Timeout of kind %q is %v; it must be 0 or more", leaseq.ErrInvalidArgument, k.Name, k.Timeout)
	case k.MaxAttempts < 0:
		return fmt.Errorf("jobs: %w: the MaxAttempts of kind %q is %d; it must be 0 or more", leaseq.ErrInvalidArgument, k.Name, k.MaxAttempts)
	}
	return nil
}

// Job builds a job without sending it, for a batch, a schedule or a transaction.
func (k Kind[A]) Job(args A) (Job, error) {
	if err := k.check(); err != nil {
		return Job{}, err
	}
	encoded, err := codec.JSON[A]().Encode(args)
	if err != nil {
		return Job{}, fmt.Errorf("jobs: %w: the arguments of kind %q cannot be stored: %w", leaseq.ErrInvalidArgument, k.Name, err)
	}
	return Job{k.Name, encoded}, nil
}

// MustJob is [Kind.Job] for arguments that are written in the program, as in a schedule. It panics on an error.
func (k Kind[A]) MustJob(args A) Job {
	job, err := k.Job(args)
	if err != nil {
		panic(err)
	}
	return job
}

// Send builds a job and sends it.
func (k Kind[A]) Send(ctx context.Context, q leaseq.Interface[Job], args A, opts ...leaseq.SendOption) (leaseq.Sent, error) {
	job, err := k.Job(args)
	if err != nil {
		return leaseq.Sent{}, err
	}
	return q.Send(ctx, job, opts...)
}

// Handle makes m pass the jobs of this kind to handle, with their arguments as the message's Body. Like
// [net/http.ServeMux.Handle], it panics if the Kind is not valid, if handle is nil, or if m has a kind of that name already.
func (k Kind[A]) Handle(m *Mux, handle func(context.Context, leaseq.Message[A]) error) {
	if err := k.check(); err != nil {
		panic(err)
	}
	if handle == nil {
		panic(fmt.Errorf("jobs: %w: the handler of kind %q is nil", leaseq.ErrInvalidArgument, k.Name))
	}
	handle = worker.WithPolicy(worker.Policy{Timeout: k.Timeout, MaxAttempts: k.MaxAttempts, Backoff: k.Backoff}, handle)
	m.add(k.Name, func(ctx context.Context, msg leaseq.Message[Job]) (err error) {
		var args A
		if len(msg.Body.Args) > 0 { // once stored, no arguments are null, which leaves args zero too
			if args, err = codec.JSON[A]().Decode(msg.Body.Args); err != nil {
				return worker.Defer(fmt.Errorf("jobs: cannot read the arguments of kind %q: %w", k.Name, err))
			}
		}
		return handle(ctx, withBody(&msg, args))
	})
}

func withBody[A any](m *leaseq.Message[Job], body A) leaseq.Message[A] {
	return leaseq.Message[A]{
		ID: m.ID, Body: body, State: m.State, Priority: m.Priority, DequeueCount: m.DequeueCount,
		EnqueueTime: m.EnqueueTime, FirstDequeueTime: m.FirstDequeueTime, Attributes: m.Attributes,
		Group: m.Group, DedupKey: m.DedupKey, CoalesceKey: m.CoalesceKey, LastError: m.LastError,
		Blocked: m.Blocked, Retrying: m.Retrying, VisibleTime: m.VisibleTime, DeadReason: m.DeadReason, DecodeError: m.DecodeError,
	}
}

// Mux passes each job to the handler of its kind. The zero Mux is ready for use. It is safe for concurrent use.
type Mux struct {
	mu       sync.RWMutex
	handlers map[string]worker.Handler[Job]
}

func (m *Mux) add(kind string, handle worker.Handler[Job]) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.handlers[kind] != nil {
		panic(fmt.Errorf("jobs: %w: kind %q has a handler already", leaseq.ErrInvalidArgument, kind))
	}
	if m.handlers == nil {
		m.handlers = map[string]worker.Handler[Job]{}
	}
	m.handlers[kind] = handle
}

// Work is the handler for [worker.Run]. To add middleware, wrap it.
func (m *Mux) Work(ctx context.Context, msg leaseq.Message[Job]) error {
	m.mu.RLock()
	handle := m.handlers[msg.Body.Kind]
	m.mu.RUnlock()
	if handle == nil {
		return worker.Defer(fmt.Errorf("jobs: unknown kind %.100q", msg.Body.Kind))
	}
	return handle(ctx, msg)
}
