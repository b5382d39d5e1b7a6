package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"sync/atomic"
	"time"
)

// Each function here runs one trial, and returns a figure for each of its workload's rows.

// cycles has each caller send a message and take one, over and over. It returns the time.
func cycles(callers int) func(*trial) []float64 {
	return func(t *trial) []float64 {
		return []float64{t.measure(t.messages, func() { t.share(callers, t.cycle) }).wall}
	}
}

// cyclesAndAllocations is cycles(1), and returns the allocations too.
func cyclesAndAllocations(t *trial) []float64 {
	c := t.measure(t.messages, func() { t.cycle(0, t.messages) })
	return []float64{c.wall, c.allocations}
}

// cyclesPastParked returns a cycle's time with the parked messages present, and
// that time over a cycle's before they came.
func cyclesPastParked(t *trial) []float64 {
	half := t.messages / 2
	empty := t.measure(half, func() { t.cycle(0, half) })
	t.park()
	full := t.measure(half, func() { t.cycle(half, t.messages) })
	return []float64{full.wall, full.wall / empty.wall}
}

// sends times the sending alone.
func sends(callers int) func(*trial) []float64 {
	return func(t *trial) []float64 {
		c := t.measure(t.messages, func() { t.share(callers, t.send) })
		t.takeBatches(0, t.messages)
		return []float64{c.wall}
	}
}

func batchSends(t *trial) []float64 {
	c := t.measure(t.messages, func() { t.sendBatches(0, t.messages) })
	t.takeBatches(0, t.messages)
	return []float64{c.wall}
}

func batchCycles(t *trial) []float64 {
	return []float64{t.measure(t.messages, func() {
		for first := 0; first < t.messages; first += batchSize {
			t.sendBatches(first, first+batchSize)
			t.takeBatches(first, first+batchSize)
		}
	}).wall}
}

func (t *trial) sendBatches(from, to int) {
	for first := from; first < to; first += batchSize {
		t.must(t.queue.(batcher).sendBatch(first))
	}
}

func (t *trial) takeBatches(from, to int) {
	var numbers [batchSize]int
	for first := from; first < to; first += batchSize {
		t.must(t.queue.(batcher).takeBatch(&numbers))
		for i, number := range numbers {
			t.arrived[first+i] = int32(number)
		}
	}
}

func fillThenDrain(t *trial) []float64 {
	return []float64{t.measure(t.messages, func() {
		t.send(0, t.messages)
		t.flush()
		t.take(0, t.messages)
	}).wall}
}

func fourAndFour(t *trial) []float64 {
	return []float64{t.measure(t.messages, func() { t.share(4, t.send, t.take) }).wall}
}

// randomDelays returns CPU time, since the wall time includes waiting.
func randomDelays(t *trial) []float64 {
	s := t.queue.(scheduler)
	random := rand.NewPCG(1, 2)
	longest := uint64(float64(time.Second) * t.pauses)
	return []float64{t.measure(t.messages, func() {
		for number := range t.messages {
			bits := random.Uint64()
			delay, priority := time.Duration((bits>>32)*longest>>32), int(bits%16)+1
			t.must(s.schedule(number, delay, priority))
		}
		t.take(0, t.messages)
	}).cpu}
}

// wakeUps returns the median time from the start of a send until a blocked
// receiver has taken the message, and the share of one core used while all wait.
func wakeUps(t *trial) []float64 {
	type arrival struct {
		number int
		at     time.Time
	}
	arrivals := make(chan arrival, t.messages)
	failures := make(chan error, t.waiters)
	for range t.waiters {
		t.blocked.Go(func() {
			for {
				number, err := t.queue.take()
				if err != nil {
					failures <- err // Unread, if it comes of closing the queue.
					return
				}
				arrivals <- arrival{number, time.Now()}
			}
		})
	}
	debug.FreeOSMemory() // Or the runtime would return earlier trials' memory while this one idles.
	t.pause(100 * time.Millisecond)
	idle := t.measure(1, func() { t.pause(200 * time.Millisecond) })

	random := rand.New(rand.NewPCG(1, 2))
	latencies := make([]float64, t.messages)
	for i := range latencies {
		start := time.Now()
		t.must(t.queue.send(i))
		select {
		case a := <-arrivals:
			t.arrived[i], latencies[i] = int32(a.number), float64(a.at.Sub(start))
		case err := <-failures:
			t.abandon(err)
		}
		// The receiver blocks again. An even pause would fall into step with a peer that polls.
		t.pause(100*time.Microsecond + time.Duration(random.Int64N(int64(time.Millisecond))))
	}
	if extra := len(arrivals); extra > 0 {
		t.abandon(fmt.Errorf("%w: %d more arrived than were sent", errRepeated, extra))
	}
	return []float64{median(latencies), idle.cpu / idle.wall}
}

// memory returns the bytes that a stored message takes beyond its body's, and
// the share of the queue's growth that draining it gives back.
func memory(t *trial) []float64 {
	before := t.liveBytes()
	t.send(0, t.messages)
	full := t.liveBytes() + t.hiddenBytes()
	t.take(0, t.messages)
	after := t.liveBytes() + t.hiddenBytes()

	each := (full - before) / float64(t.messages)
	if t.peer.copiesBodies {
		each -= bodySize
	}
	return []float64{each, (full - after) / (full - before)}
}

// handling times a peer's own loop over a backlog, with handlers that only keep the ledger.
func handling(handlers int) func(*trial) []float64 {
	return func(t *trial) []float64 {
		t.send(0, t.messages)
		ctx, stop := context.WithCancel(t.ctx)
		defer stop()
		var handled atomic.Int64
		handle := func(number int) {
			count := int(handled.Add(1))
			if count > t.messages {
				t.fail(fmt.Errorf("%w: more were handled than sent", errRepeated))
				return
			}
			t.arrived[count-1] = int32(number)
			if count == t.messages {
				stop()
			}
		}
		return []float64{t.measure(t.messages, func() { t.must(t.queue.(runner).run(ctx, handlers, handle)) }).wall}
	}
}
