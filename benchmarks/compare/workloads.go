package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"
)

// The functions here are the workloads' measure functions and their helpers. A measure
// function performs one run, and returns a figure for each of its workload's rows.

// cycles has each caller repeatedly send a message and consume one. It returns the time per
// cycle.
func cycles(callers int) func(*run) []float64 {
	return func(r *run) []float64 {
		return []float64{r.costOf(r.messages, func() { r.split(callers, r.cycle) }).wall}
	}
}

// cyclesAndAllocations is cycles(1), and returns the allocations too.
func cyclesAndAllocations(r *run) []float64 {
	c := r.costOf(r.messages, func() { r.cycle(0, r.messages) })
	return []float64{c.wall, c.allocations}
}

// slowestCycle is cycles(100), and returns the time of the slowest cycle first.
func slowestCycle(r *run) []float64 {
	const callers = 100
	slowest := make([]float64, callers)
	c := r.costOf(r.messages, func() {
		r.inParallel(callers, func(i int) {
			var longest time.Duration
			for n, start, last := r.messages*i/callers, time.Now(), time.Duration(0); n < r.messages*(i+1)/callers; n++ {
				r.cycle(n, n+1)
				now := time.Since(start)
				longest, last = max(longest, now-last), now
			}
			slowest[i] = float64(longest)
		})
	})
	return []float64{slices.Max(slowest), c.wall}
}

// serverCycles is cycles, and also returns the CPU time of a separate server for each of a cycle's three requests.
func serverCycles(callers int) func(*run) []float64 {
	return func(r *run) []float64 {
		figures := append(cycles(callers)(r), 0)
		if server, ok := r.queue.(separateServer); ok {
			remaining, err := r.queue.remaining()
			r.must(err)
			figures[1] = float64(server.stopServer(remaining)) / float64(3*r.messages)
		}
		return figures
	}
}

// cyclesWithDelayed returns the time per cycle with the delayed messages stored, and that time
// divided by the time per cycle before they were stored.
func cyclesWithDelayed(r *run) []float64 {
	half := r.messages / 2
	empty := r.costOf(half, func() { r.cycle(0, half) })
	r.sendDelayed()
	full := r.costOf(half, func() { r.cycle(half, r.messages) })
	return []float64{full.wall, full.wall / empty.wall}
}

// sends times only the sends. It then consumes the messages so that they can be checked.
func sends(callers int) func(*run) []float64 {
	return func(r *run) []float64 {
		c := r.costOf(r.messages, func() { r.split(callers, r.send) })
		r.consumeBatches(0, r.messages)
		return []float64{c.wall}
	}
}

func batchSends(r *run) []float64 {
	c := r.costOf(r.messages, func() { r.sendBatches(0, r.messages) })
	r.consumeBatches(0, r.messages)
	return []float64{c.wall}
}

func batchCycles(r *run) []float64 {
	return []float64{r.costOf(r.messages, func() {
		for first := 0; first < r.messages; first += batchSize {
			r.sendBatches(first, first+batchSize)
			r.consumeBatches(first, first+batchSize)
		}
	}).wall}
}

func (r *run) sendBatches(from, to int) {
	for first := from; first < to; first += batchSize {
		r.must(r.queue.(batcher).sendBatch(first))
	}
}

func (r *run) consumeBatches(from, to int) {
	var numbers [batchSize]int
	for first := from; first < to; first += batchSize {
		r.must(r.queue.(batcher).consumeBatch(&numbers))
		for i, number := range numbers {
			r.arrived[first+i] = int32(number)
		}
	}
}

func fillThenDrain(r *run) []float64 {
	return []float64{r.costOf(r.messages, func() {
		r.send(0, r.messages)
		r.flush()
		r.consume(0, r.messages)
	}).wall}
}

func producersAndConsumers(r *run) []float64 {
	return []float64{r.costOf(r.messages, func() { r.split(4, r.send, r.consume) }).wall}
}

// randomDelays returns CPU time, because the wall time includes waiting for the delays.
func randomDelays(r *run) []float64 {
	s := r.queue.(scheduler)
	random := rand.NewPCG(1, 2)
	longest := uint64(float64(time.Second) * r.pauseScale)
	return []float64{r.costOf(r.messages, func() {
		for number := range r.messages {
			bits := random.Uint64()
			delay, priority := time.Duration((bits>>32)*longest>>32), int(bits%16)+1
			r.must(s.schedule(number, delay, priority))
		}
		r.consume(0, r.messages)
	}).cpu}
}

// wakeUps returns the median time from the start of a send until a blocked receiver has
// consumed the message. It also returns the share of one core that is used while all the
// receivers wait.
func wakeUps(r *run) []float64 {
	type arrival struct {
		number int
		at     time.Time
	}
	arrivals := make(chan arrival, r.messages)
	failures := make(chan error, r.waiters)
	for range r.waiters {
		r.blocked.Go(func() {
			for {
				number, err := r.queue.consume()
				if err != nil {
					failures <- err // Nobody reads the errors that closing the queue causes.
					return
				}
				arrivals <- arrival{number, time.Now()}
			}
		})
	}
	debug.FreeOSMemory() // Otherwise releasing the memory of earlier runs would count as idle CPU.
	r.pause(100 * time.Millisecond)
	idle := r.costOf(1, func() { r.pause(200 * time.Millisecond) })

	random := rand.New(rand.NewPCG(1, 2))
	latencies := make([]float64, r.messages)
	for i := range latencies {
		start := time.Now()
		r.must(r.queue.send(i))
		select {
		case a := <-arrivals:
			r.arrived[i], latencies[i] = int32(a.number), float64(a.at.Sub(start))
		case err := <-failures:
			r.abort(err)
		}
		// Give the receiver time to block again. The pause is random because a fixed one could
		// synchronize with a peer that polls.
		r.pause(100*time.Microsecond + time.Duration(random.Int64N(int64(time.Millisecond))))
	}
	if extra := len(arrivals); extra > 0 {
		r.abort(fmt.Errorf("%w: %d more messages arrived than were sent", errDuplicated, extra))
	}
	return []float64{median(latencies), idle.cpu / idle.wall}
}

// memory returns the bytes per stored message, not counting the body, and the share of those
// bytes that is freed when the queue is drained.
func memory(r *run) []float64 {
	before := r.liveBytes()
	r.send(0, r.messages)
	full := r.liveBytes() + r.extraBytes()
	r.consume(0, r.messages)
	after := r.liveBytes() + r.extraBytes()

	each := (full - before) / float64(r.messages)
	if r.peer.copiesBodies {
		each -= bodySize
	}
	return []float64{each, (full - after) / (full - before)}
}

// workerThroughput times a peer's own worker as it drains a backlog. The handlers only record
// arrivals.
func workerThroughput(handlers int) func(*run) []float64 {
	return func(r *run) []float64 {
		r.send(0, r.messages)
		return []float64{r.drain(0, r.messages, handlers)}
	}
}

// sendAndHandle times one sender together with the peer's own worker.
func sendAndHandle(handlers int) func(*run) []float64 {
	return func(r *run) []float64 {
		handle := func(from, to int) { r.handleAll(from, to, handlers) }
		return []float64{r.costOf(r.messages, func() { r.split(1, r.send, handle) }).wall}
	}
}

// drain returns the time per message of handleAll.
func (r *run) drain(from, to, handlers int) float64 {
	return r.costOf(to-from, func() { r.handleAll(from, to, handlers) }).wall
}

// handleAll runs the peer's own worker until it has handled to-from messages.
func (r *run) handleAll(from, to, handlers int) {
	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	var handled atomic.Int64
	handle := func(number int) {
		end := from + int(handled.Add(1))
		if end > to {
			r.fail(errSurplus)
			return
		}
		r.arrived[end-1] = int32(number)
		if end == to {
			stop()
		}
	}
	r.must(r.queue.(handlerRunner).runHandlers(ctx, handlers, handle))
	r.must(context.Cause(r.ctx))
}
