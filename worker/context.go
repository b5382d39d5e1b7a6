package worker

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// A handlerContext is the result of [context.WithCancelCause], but makes that only when it is
// first used or is cancelled with a cause. A quick handler that never looks at its context is spared the cost.
type handlerContext struct {
	values context.Context // has no cancellation
	made   atomic.Pointer[cancellable]
}

type cancellable struct {
	context.Context
	cancel context.CancelCauseFunc
}

// unused is what a handlerContext has made if it ended before any use.
var unused = new(cancellable)

func (c *handlerContext) get() *cancellable {
	for {
		old := c.made.Load()
		if old != nil && old != unused {
			return old
		}
		fresh := new(cancellable)
		if fresh.Context, fresh.cancel = context.WithCancelCause(c.values); old == unused {
			fresh.cancel(nil)
		}
		c.made.CompareAndSwap(old, fresh)
	}
}

func (c *handlerContext) cancel(cause error) {
	if cause != nil || !c.made.CompareAndSwap(nil, unused) {
		c.get().cancel(cause)
	}
}

func (*handlerContext) Deadline() (time.Time, bool) { return time.Time{}, false }
func (c *handlerContext) Done() <-chan struct{}     { return c.get().Done() }
func (c *handlerContext) Err() error                { return c.get().Err() }
func (c *handlerContext) Value(key any) any         { return c.get().Value(key) }

// String keeps fmt from reading the fields, which other goroutines write.
func (c *handlerContext) String() string { return fmt.Sprint(c.get().Context) }
