package main

import (
	"context"
	"errors"
	"time"
)

// A queue adapts one peer to the workloads. Messages go by number, so that no
// peer's own types are copied or boxed on their way through the harness.
// Its methods may be called concurrently.
type queue interface {
	send(number int) error
	// take waits for a message, receives it and deletes it. It fails once the queue is closed.
	take() (number int, err error)
	// left counts the messages that are receivable or leased. It is never timed.
	left() (int, error)
	close() error
}

// A scheduler can delay a message. Priority runs from 1 (first) to 16, and a
// peer without priorities ignores it.
type scheduler interface {
	schedule(number int, delay time.Duration, priority int) error
}

// A parker can store n messages, delayed by parkedFor, faster than one by one.
type parker interface {
	park(first, n int) error
}

// A batcher moves batchSize messages a call.
type batcher interface {
	sendBatch(first int) error
	takeBatch(numbers *[batchSize]int) error
}

// A runner has a loop that hands messages to handlers and deletes them.
type runner interface {
	// run returns when ctx has ended and the handled messages are deleted.
	run(ctx context.Context, handlers int, handle func(number int)) error
}

// A flusher does work in the background, which must end before the clock stops.
type flusher interface {
	flush() error
}

// A hoarder keeps messages in memory that growth of the Go heap does not show.
type hoarder interface {
	hiddenBytes() (int, error)
}

// These are found by type assertion, so the compiler would not otherwise check them.
var (
	_ scheduler = (*delayingKeyQueue)(nil)
	_ scheduler = (*priorityKeyQueue)(nil)
	_ parker    = (*serverQueue)(nil)
	_ runner    = goqiteJobs{}
	_ flusher   = (*priorityKeyQueue)(nil)
	_ flusher   = (*natsQueue)(nil)
	_ hoarder   = (*channelQueue)(nil)
	_ hoarder   = (*goqiteQueue)(nil)
)

// A peer is a way to open one contestant's queue.
type peer struct {
	name   string
	module string // whose version the report gives; "" for the standard library and leaseq
	note   string // what it does and does not do for its time
	// copiesBodies is set if the peer stores its own copy of a body's bytes.
	copiesBodies bool
	open         func(setup) (queue, error)
}

// variant returns the same contestant, opened in another way.
func (p peer) variant(open func(setup) (queue, error)) *peer {
	p.open = open
	return &p
}

// A setup is what a peer may need to open a queue.
type setup struct {
	bodies
	capacity int    // the most messages that the queue will hold
	dir      string // an empty folder
}

const (
	batchSize = 16
	// Neither a lease nor a parked message's delay ends during a trial.
	leaseTime = 10 * time.Minute
	parkedFor = 15 * time.Minute
	// The priority of a message that is given none.
	usualPriority = 8
)

var errClosed = errors.New("the queue is closed")

// background is the context of every timed call. A cancellable one would cost
// SQLite a goroutine for each statement.
var background = context.Background()
