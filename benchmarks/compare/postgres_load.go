package main

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// maxInFlight is the most messages that a steady load has sent and not yet handled.
const maxInFlight = 4096

var errOnPurpose = errors.New("the handler failed on purpose")

// A steadyLoad sends and handles messages as fast as the queue allows, for any length of time.
// It has a fixed set of message numbers, and sends one again only after it has been handled. So
// the backlog is bounded, and a lost message is a number that never comes back.
type steadyLoad struct {
	r         *run
	failEvery int64 // one message in this many fails once; 0 means none

	free          chan int       // the numbers that are not in flight
	attemptsLeft  []atomic.Int32 // by number
	sent, handled atomic.Int64

	stopping   chan struct{}
	senders    sync.WaitGroup
	stopWorker func()
}

// startLoad returns after a warm-up, which opens the connections.
func (r *run) startLoad(callers int, send sendFunc, failEvery int64) *steadyLoad {
	n := min(maxInFlight, r.messages)
	l := &steadyLoad{r: r, failEvery: failEvery, free: make(chan int, n), attemptsLeft: make([]atomic.Int32, n), stopping: make(chan struct{})}
	for number := range n {
		l.free <- number
	}
	l.stopWorker = r.startWorker(l.handle)
	for range callers {
		l.senders.Go(func() { l.keepSending(send) })
	}
	l.awaitHandled(n)
	return l
}

func (l *steadyLoad) awaitHandled(n int) {
	for l.handled.Load() < int64(n) {
		await(l.r, time.After(time.Millisecond))
	}
}

func (l *steadyLoad) keepSending(send sendFunc) {
	for {
		select {
		case number := <-l.free:
			attempts := int32(1)
			if l.failEvery > 0 && l.sent.Add(1)%l.failEvery == 1 {
				attempts = 2
			}
			l.attemptsLeft[number].Store(attempts)
			l.r.must(send(l.r.postgres().replicas[0], number))
		case <-l.stopping:
			return
		case <-l.r.ctx.Done():
			return
		}
	}
}

func (l *steadyLoad) handle(number int) error {
	if number < 0 || number >= len(l.attemptsLeft) {
		l.r.fail(fmt.Errorf("%w: a body was damaged", errLost))
		return nil
	}
	switch left := l.attemptsLeft[number].Add(-1); {
	case left > 0:
		return errOnPurpose
	case left < 0:
		l.r.fail(errSurplus)
	default:
		l.handled.Add(1)
		l.free <- number
	}
	return nil
}

// finish stops sending, and waits for every message in flight to be handled.
func (l *steadyLoad) finish() {
	defer l.stopWorker()
	close(l.stopping)
	l.senders.Wait()
	for range l.attemptsLeft {
		await(l.r, l.free)
	}
}
