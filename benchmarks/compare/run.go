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

// A size says how much work an entrant is given.
type size struct {
	messages int // sent, received and accounted for
	parked   int // stored meanwhile, and never due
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
	return size{scale(s.messages, 64), scale(s.parked, batchSize), scale(s.waiters, 1)}
}

// A trial is one run of one workload on a fresh queue.
type trial struct {
	size
	peer    *peer
	queue   queue
	arrived ledger
	// ctx ends with the trial, and its cause is the first failure.
	ctx  context.Context
	fail context.CancelCauseFunc
	// blocked are the goroutines that only closing the queue releases.
	blocked sync.WaitGroup
	pauses  float64 // multiplies every pause, so that a small race is a quick one
}

// A track holds what all the trials of a race share.
type track struct {
	scale    float64
	dir      string        // where durable queues keep their files
	patience time.Duration // for one trial
}

// run returns w's figures for one entrant, if every message arrived exactly once.
func (tr track) run(ctx context.Context, w *workload, e entrant) (figures []float64, err error) {
	t := &trial{size: e.scaled(tr.scale), peer: e.peer, pauses: min(1, tr.scale)}
	total := t.messages + t.parked
	if total > maxBodies {
		return nil, fmt.Errorf("%d messages are more than the %d that bodies can number", total, maxBodies)
	}
	dir, err := os.MkdirTemp(tr.dir, "race-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	t.arrived = newLedger(t.messages)
	if t.queue, err = e.open(setup{newBodies(total), total, dir}); err != nil {
		return nil, err
	}

	// A lost message leaves its receiver waiting, so only a deadline can reveal it.
	ctx, cancel := context.WithTimeoutCause(ctx, tr.patience,
		fmt.Errorf("%w or stuck: no result after %v", errLost, tr.patience))
	defer cancel()
	t.ctx, t.fail = context.WithCancelCause(ctx)
	defer t.fail(nil)
	runtime.GC()

	done := make(chan []float64, 1)
	go func() { done <- w.run(t) }()
	select {
	case figures = <-done:
	case <-t.ctx.Done():
	}
	if err := context.Cause(t.ctx); err != nil {
		return nil, errors.Join(err, t.queue.close())
	}
	if err := errors.Join(t.audit(), t.queue.close()); err != nil {
		return nil, err
	}
	t.blocked.Wait()
	return figures, nil
}

// audit checks the ledger, and that nothing remains to be delivered again.
func (t *trial) audit() error {
	if err := t.arrived.check(); err != nil {
		return err
	}
	for {
		n, err := t.queue.left()
		if n == 0 || err != nil {
			return err
		}
		select {
		case <-time.After(time.Millisecond): // Some peers delete in the background.
		case <-t.ctx.Done():
			return fmt.Errorf("%w: %d left in the queue after all had arrived", errRepeated, n)
		}
	}
}

// must ends the trial, and the calling goroutine, if err is not nil.
func (t *trial) must(err error) {
	if err != nil {
		t.abandon(err)
	}
}

// abandon is apart from must so that must is inlined.
func (t *trial) abandon(err error) {
	t.fail(err)
	runtime.Goexit()
}

func (t *trial) send(from, to int) {
	for number := from; number < to; number++ {
		t.must(t.queue.send(number))
	}
}

func (t *trial) take(from, to int) {
	for slot := from; slot < to; slot++ {
		number, err := t.queue.take()
		t.must(err)
		t.arrived[slot] = int32(number)
	}
}

func (t *trial) cycle(from, to int) {
	for slot := from; slot < to; slot++ {
		t.must(t.queue.send(slot))
		number, err := t.queue.take()
		t.must(err)
		t.arrived[slot] = int32(number)
	}
}

// share runs each job on so many goroutines, all at once, and gives each
// goroutine an equal range of the messages.
func (t *trial) share(goroutines int, jobs ...func(from, to int)) {
	var wg sync.WaitGroup
	for i := range goroutines {
		for _, job := range jobs {
			wg.Go(func() { job(t.messages*i/goroutines, t.messages*(i+1)/goroutines) })
		}
	}
	wg.Wait()
	t.must(context.Cause(t.ctx))
}

// park stores the parked messages.
func (t *trial) park() {
	if p, ok := t.queue.(parker); ok {
		t.must(p.park(t.messages, t.parked))
		return
	}
	s := t.queue.(scheduler)
	for i := range t.parked {
		t.must(s.schedule(t.messages+i, parkedFor, usualPriority))
	}
	t.flush()
}

func (t *trial) flush() {
	if f, ok := t.queue.(flusher); ok {
		t.must(f.flush())
	}
}

func (t *trial) pause(d time.Duration) {
	time.Sleep(time.Duration(float64(d) * t.pauses))
}
