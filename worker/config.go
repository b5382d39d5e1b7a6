package worker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/limits"
)

// Config tunes [Run]. The zero Config works.
type Config struct {
	// Concurrency is the most handlers that run at once. Goroutines are started
	// on demand, so a high value costs nothing while idle. Default: 1.
	Concurrency int

	// Backoff returns the delay after a failed attempt; attempt is the message's
	// DequeueCount, from 1. Zero or less retries at once. It may be called concurrently.
	// Default: 1 s, doubling up to 5 min, and shortened at random by up to a quarter.
	Backoff func(attempt int) time.Duration

	// Timeout ends a handler's context after this long, with a cause that wraps [ErrTimeout].
	// The error that the handler then returns is a failed attempt. A handler that ignores its
	// context keeps its message and its share of Concurrency until it returns. Default: none.
	Timeout time.Duration

	// Limiter, if set, is waited for just before each call of the handler; a *rate.Limiter fits.
	// The message is leased by then, and its lease is extended during the wait.
	// An error from Wait is logged, and Wait is called again.
	Limiter interface{ Wait(context.Context) error }

	// ShutdownGrace is how long running handlers may go on after Run's context
	// ends, or when a suspect is waiting to run alone. Default: 30 s.
	ShutdownGrace time.Duration

	// VisibilityTimeout is the length of each lease and of each extension, at
	// least 1 ms. It does not limit a handler; it is how long a message stays
	// hidden after a crash. Default: the queue's own when Run starts, or 30 s if
	// the queue is not [leaseq.Configured].
	VisibilityTimeout time.Duration

	// Logger records failures. It is never given a message's body. Default: [slog.Default].
	Logger *slog.Logger
}

const (
	defaultGrace  = 30 * time.Second
	minVisibility = time.Millisecond
)

// resolve checks c and fills in its defaults, some of them from the queue's.
func (c Config) resolve(queue leaseq.Config) (Config, error) {
	limit := visibilityLimit(queue)
	c.VisibilityTimeout = cmp.Or(c.VisibilityTimeout, queue.VisibilityTimeout, min(limits.DefaultVisibilityTimeout, limit))
	switch {
	case c.Concurrency < 0:
		return c, invalid("Concurrency is %d, want 0 or more", c.Concurrency)
	case c.Timeout < 0:
		return c, invalid("Timeout is %v, want 0 or more", c.Timeout)
	case c.Limiter != nil && isNilPointer(c.Limiter):
		return c, invalid("Limiter is a nil %T; leave it unset for no limit", c.Limiter)
	case c.ShutdownGrace < 0:
		return c, invalid("ShutdownGrace is %v, want 0 or more", c.ShutdownGrace)
	case c.VisibilityTimeout < minVisibility || c.VisibilityTimeout > limit:
		return c, invalid("VisibilityTimeout is %v, want %v to %v", c.VisibilityTimeout, minVisibility, limit)
	}
	c.Concurrency = cmp.Or(c.Concurrency, 1)
	c.ShutdownGrace = cmp.Or(c.ShutdownGrace, defaultGrace)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Backoff == nil {
		c.Backoff = handlerBackoff.delay
	}
	return c, nil
}

func isNilPointer[I any](value I) bool {
	v := reflect.ValueOf(value)
	return v.Kind() == reflect.Pointer && v.IsNil()
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("worker: %w: %s", leaseq.ErrInvalidArgument, fmt.Sprintf(format, args...))
}

// configOf returns the queue's present Config, or the zero one if it has none.
func configOf[T any](q leaseq.Interface[T]) leaseq.Config {
	if c, ok := q.(leaseq.Configured); ok {
		return c.Config()
	}
	return leaseq.Config{}
}

// visibilityLimit assumes the hosted service's limit for a queue that states none.
func visibilityLimit(queue leaseq.Config) time.Duration {
	return cmp.Or(queue.Limits.VisibilityTimeout, limits.VisibilityTimeout)
}

// A backoff is a delay that doubles from first up to limit.
type backoff struct{ first, limit time.Duration }

var (
	handlerBackoff = backoff{time.Second, 5 * time.Minute}
	queueBackoff   = backoff{50 * time.Millisecond, 5 * time.Second}
)

// delay takes off up to a quarter at random: enough to spread out callers that
// failed together, and little enough that delays still grow.
func (b backoff) delay(attempt int) time.Duration {
	d := b.first
	for ; attempt > 1 && d < b.limit; attempt-- {
		d *= 2
	}
	d = min(d, b.limit)
	return d - rand.N(d/4)
}
