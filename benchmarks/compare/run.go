package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"
)

// A size says how much work a peer gets in one run.
type size struct {
	messages int // sent, received and checked
	delayed  int // further messages, which are stored but never become due
	waiters  int // receivers kept blocked
}

// scaled multiplies s by factor. Messages stay a multiple of 64, so that they
// divide evenly among callers and batches.
func (s size) scaled(factor float64) size {
	scale := func(n, step int) int {
		if n <= step {
			return n
		}
		return max(1, int(float64(n)*factor)/step) * step
	}
	return size{scale(s.messages, 64), scale(s.delayed, batchSize), scale(s.waiters, 1)}
}

// A run is one execution of one workload on a new queue of one peer.
type run struct {
	size
	peer    *peer
	queue   queue
	arrived arrivalLog
	// ctx ends when the run does. Its cause is the first failure.
	ctx  context.Context
	fail context.CancelCauseFunc
	// blocked counts the goroutines that return only when the queue is closed.
	blocked    sync.WaitGroup
	pauseScale float64 // multiplies every pause, so that a run at a small scale is quick
}

// A harness holds the settings that all runs share.
type harness struct {
	scale   float64
	dir     string        // where durable queues keep their files
	timeout time.Duration // for one run, on top of its workload's duration
	server  string        // the URL of PostgreSQL, for the peers that need it
}

// runOnce runs w on one peer and returns the figures. It fails unless every message arrived
// exactly once.
func (h harness) runOnce(ctx context.Context, w *workload, p sizedPeer) (figures []float64, err error) {
	r := &run{size: p.scaled(h.scale), peer: p.peer, pauseScale: min(1, h.scale)}
	total := r.messages + r.delayed
	if total > maxBodies {
		return nil, fmt.Errorf("the run needs %d messages, but there are only %d distinct bodies", total, maxBodies)
	}
	dir, err := os.MkdirTemp(h.dir, "compare-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	r.arrived = newArrivalLog(r.messages)
	if r.queue, err = p.open(setup{newBodies(total), total, dir, h.server}); err != nil {
		return nil, err
	}

	// A lost message leaves its receiver waiting forever, so only a timeout can detect it.
	timeout := h.timeout + w.duration
	ctx, cancel := context.WithTimeoutCause(ctx, timeout,
		fmt.Errorf("%w or stuck: no result after %v", errLost, timeout))
	defer cancel()
	r.ctx, r.fail = context.WithCancelCause(ctx)
	defer r.fail(nil)
	runtime.GC()

	done := make(chan []float64, 1)
	go func() { done <- w.measure(r) }()
	select {
	case figures = <-done:
	case <-r.ctx.Done():
	}
	if err := context.Cause(r.ctx); err != nil {
		return nil, errors.Join(err, r.queue.close())
	}
	if err := errors.Join(r.verify(), r.queue.close()); err != nil {
		return nil, err
	}
	r.blocked.Wait()
	return figures, nil
}

// verify checks that every message arrived once, and that none remains to be delivered again.
func (r *run) verify() error {
	if err := r.arrived.check(); err != nil {
		return err
	}
	for {
		n, err := r.queue.remaining()
		if n == 0 || err != nil {
			return err
		}
		select {
		case <-time.After(time.Millisecond): // Some peers delete in the background.
		case <-r.ctx.Done():
			return leftOver(n)
		}
	}
}

// must ends the run, and the calling goroutine, if err is not nil.
func (r *run) must(err error) {
	if err != nil {
		r.abort(err)
	}
}

// abort is a separate function so that the compiler can inline must.
func (r *run) abort(err error) {
	r.fail(err)
	runtime.Goexit()
}

func (r *run) send(from, to int) {
	for number := from; number < to; number++ {
		r.must(r.queue.send(number))
	}
}

func (r *run) consume(from, to int) {
	for slot := from; slot < to; slot++ {
		number, err := r.queue.consume()
		r.must(err)
		r.arrived[slot] = int32(number)
	}
}

func (r *run) cycle(from, to int) {
	for slot := from; slot < to; slot++ {
		r.must(r.queue.send(slot))
		number, err := r.queue.consume()
		r.must(err)
		r.arrived[slot] = int32(number)
	}
}

// split runs each job on the given number of goroutines, all at once. It divides the messages
// evenly among the goroutines of each job.
func (r *run) split(goroutines int, jobs ...func(from, to int)) {
	r.inParallel(goroutines*len(jobs), func(n int) {
		i, job := n/len(jobs), jobs[n%len(jobs)]
		job(r.messages*i/goroutines, r.messages*(i+1)/goroutines)
	})
}

// inParallel runs job on the given number of goroutines, and waits for them all.
func (r *run) inParallel(goroutines int, job func(i int)) {
	var wg sync.WaitGroup
	for i := range goroutines {
		wg.Go(func() { job(i) })
	}
	wg.Wait()
	r.must(context.Cause(r.ctx))
}

// sendDelayed stores the messages that stay delayed for the whole run.
func (r *run) sendDelayed() {
	if p, ok := r.queue.(bulkDelayer); ok {
		r.must(p.delayInBulk(r.messages, r.delayed))
		return
	}
	s := r.queue.(scheduler)
	for i := range r.delayed {
		r.must(s.schedule(r.messages+i, longDelay, defaultPriority))
	}
	r.flush()
}

func (r *run) flush() {
	if f, ok := r.queue.(flusher); ok {
		r.must(f.flush())
	}
}

func (r *run) pause(d time.Duration) {
	time.Sleep(time.Duration(float64(d) * r.pauseScale))
}
