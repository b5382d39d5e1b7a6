package main

import (
	"context"
	"errors"
	"time"
)

// A queue adapts one peer to the workloads. Messages are identified by number, so that the
// harness never copies or boxes a peer's own types. The methods may be called concurrently.
type queue interface {
	send(number int) error
	// consume waits for a message, receives it and deletes it. It fails once the queue is closed.
	consume() (number int, err error)
	// remaining counts the messages that are receivable or leased. It is never timed.
	remaining() (int, error)
	close() error
}

// A scheduler can delay a message. Priority runs from 1 (first) to 16, and a
// peer without priorities ignores it.
type scheduler interface {
	schedule(number int, delay time.Duration, priority int) error
}

// A bulkDelayer can store n messages, each delayed by longDelay, faster than one at a time.
type bulkDelayer interface {
	delayInBulk(first, n int) error
}

// A batcher sends or consumes batchSize messages in one call.
type batcher interface {
	sendBatch(first int) error
	consumeBatch(numbers *[batchSize]int) error
}

// A handlerRunner has a worker of its own, which passes messages to handlers and deletes them.
type handlerRunner interface {
	// runHandlers returns when ctx has ended and the handled messages are deleted.
	runHandlers(ctx context.Context, handlers int, handle func(number int)) error
}

// A flusher does work in the background. Timing stops only after flush has waited for that
// work.
type flusher interface {
	flush() error
}

// A memoryReporter keeps messages in memory that does not show as growth of the Go heap, such
// as a preallocated buffer or memory allocated in C.
type memoryReporter interface {
	extraBytes() (int, error)
}

// A separateServer has its server in another process.
type separateServer interface {
	// stopServer returns the CPU time of that process's whole life. From then on, remaining returns the given number.
	stopServer(remaining int) time.Duration
}

// The optional interfaces are found by type assertion, so the compiler checks them only here.
var (
	_ scheduler      = (*delayingKeyQueue)(nil)
	_ scheduler      = (*priorityKeyQueue)(nil)
	_ bulkDelayer    = (*serverQueue)(nil)
	_ handlerRunner  = goqiteJobs{}
	_ separateServer = (*serveQueue)(nil)
	_ separateServer = (*beanstalkdQueue)(nil)
	_ handlerRunner  = (*postgresQueue)(nil)
	_ flusher        = (*priorityKeyQueue)(nil)
	_ flusher        = (*natsQueue)(nil)
	_ flusher        = (*postgresQueue)(nil)
	_ memoryReporter = (*channelQueue)(nil)
	_ memoryReporter = (*goqiteQueue)(nil)
)

// A peer describes one of the queues that are compared, and how to open it. leaseq is a peer
// too.
type peer struct {
	name   string
	module string // the report gives its version; "" for the standard library and leaseq
	note   string // for the report: which work its figures include, and which they leave out
	// copiesBodies is set if the peer stores its own copy of a body's bytes.
	copiesBodies bool
	open         func(setup) (queue, error)
}

// variant returns a copy of p that uses a different open function.
func (p peer) variant(open func(setup) (queue, error)) *peer {
	p.open = open
	return &p
}

// A setup is what a peer may need to open a queue.
type setup struct {
	bodies
	capacity int    // the most messages that the queue will hold
	dir      string // an empty folder
	server   string // the URL of PostgreSQL
}

const (
	batchSize = 16
	// Both are long enough that no lease or delay ends during a run.
	leaseTime = 10 * time.Minute
	longDelay = 15 * time.Minute
	// defaultPriority is the priority of a message that is sent without one.
	defaultPriority = 8
)

var errClosed = errors.New("the queue is closed")

// background is the context of every timed call. A cancellable one would cost
// SQLite a goroutine for each statement.
var background = context.Background()
