package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leaseq/leaseq"
)

// callOptional is retryCall for a method of the optional interface I. It returns
// [errors.ErrUnsupported] if the queue lacks that.
func callOptional[T, I any](p *pool[T], l *lease, verb string, call func(context.Context, I) error) error {
	q, ok := p.queue.(I)
	if !ok {
		return errors.ErrUnsupported
	}
	return p.retryCall(l, verb, optional, func(ctx context.Context) error { return call(ctx, q) })
}

// A necessity says whether every queue must support a call.
type necessity bool

const (
	required necessity = true
	optional necessity = false
)

// retryCall repeats a call through transient errors, for as long as the lease could last.
// A repeat is harmless, because a call that took effect has used up the receipt.
// It logs every error itself, except the lack of an optional call.
func (p *pool[T]) retryCall(l *lease, verb string, need necessity, call func(context.Context) error) error {
	var firstFailure instant
	for failures := 1; ; failures++ {
		ctx, done := p.callContext()
		err := call(ctx)
		done()
		if err == nil || need == optional && errors.Is(err, errors.ErrUnsupported) {
			return err
		}
		if failures == 1 {
			firstFailure = p.now()
		}
		switch {
		case errors.Is(err, leaseq.ErrCancelled):
			p.log(slog.LevelInfo, l, "message cancelled while its handler was running", err)
			return err
		case isFatal(err):
			p.fail(fmt.Errorf("%s message %v: %w", verb, l.id, err))
			return err
		case isNotRetryable(err) || p.now()-firstFailure >= p.VisibilityTimeout:
			p.log(slog.LevelError, l, "cannot "+verb+" a message; it may be delivered again", err)
			return err
		}
		p.warn(l, "cannot "+verb+" a message; will try again", err)
		if !p.pause(p.working, min(queueBackoff.delay(failures), p.retryInterval())) {
			return err
		}
	}
}

// A call's timeout is a third of the lease, within these bounds.
const (
	minCallTime = time.Second
	maxCallTime = 30 * time.Second
)

// callContext bounds one call about a held message. It outlives Run's context, so that a
// shutdown can still record outcomes. A *leaseq.Queue has no network to hang on, and needs no timeout.
func (p *pool[T]) callContext() (context.Context, context.CancelFunc) {
	if p.local != nil {
		return p.working, noop
	}
	return context.WithTimeout(p.working, min(max(p.VisibilityTimeout/3, minCallTime), maxCallTime))
}

// noop has a name because a function literal in a generic method is allocated on each call.
func noop() {}

func (p *pool[T]) warn(l *lease, text string, err error, more ...any) {
	p.log(slog.LevelWarn, l, text, err, more...)
}

func (p *pool[T]) log(level slog.Level, l *lease, text string, err error, more ...any) {
	if p.working.Err() != nil {
		return // Run has returned, and its error names the message
	}
	var panicked *panicError
	if errors.As(err, &panicked) {
		if level = slog.LevelError; !panicked.logged.Swap(true) {
			more = append(more, "stack", panicked.stack)
		}
	}
	p.Logger.Log(p.values, level, "worker: "+text, append([]any{"id", l.id, "attempt", l.attempt, "error", err}, more...)...)
}

// maxParallelCalls bounds the calls to the queue that are made at once for one batch.
const maxParallelCalls = 64

// forEach calls f, which calls the queue, for 0 to n-1. One after another, the calls for a large batch
// could outlast its leases. So they run in parallel, unless the queue has neither network nor disk to wait for.
func (p *pool[T]) forEach(n int, f func(i int)) {
	if n == 1 || p.inMemory {
		for i := range n {
			f(i)
		}
		return
	}
	var next atomic.Int64
	work := func() {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			f(i)
		}
	}
	var others sync.WaitGroup
	for range min(n, maxParallelCalls) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
}
