package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/leaseq/leaseq"
)

// The functions here measure a queue in PostgreSQL with a fixed number of messages.

// usualHandlers is the number of handlers wherever a workload does not say.
const usualHandlers = 100

func (r *run) postgres() *postgresQueue { return r.queue.(*postgresQueue) }

// A sendFunc is one way to send a message.
type sendFunc func(from replica, number int) error

// timeSends has the callers send messages from to to-1, with the replicas taking equal shares
// of the callers. It returns the time per message until the last caller is done, and until the
// peer has also done the work that it deferred.
func (r *run) timeSends(from, to, callers int, send sendFunc) (called, flushed float64) {
	replicas := r.postgres().replicas
	sendAll := func(from, to int) {
		r.inParallel(callers, func(caller int) {
			for number := from + caller; number < to; number += callers {
				r.must(send(replicas[caller%len(replicas)], number))
			}
		})
	}
	warm := from + (to-from)/10
	sendAll(from, warm) // This opens the connections and prepares the statements.
	r.flush()
	c := r.costOf(to-warm, func() {
		start := time.Now()
		sendAll(warm, to)
		called = float64(time.Since(start)) / float64(to-warm)
	})
	return called, c.wall
}

// drainBacklog returns the time per message for the workers to handle stored messages.
func (r *run) drainBacklog(from, to, handlers int) float64 {
	r.must(r.postgres().vacuum(r.ctx))
	return r.drain(from, to, handlers)
}

// plainBacklog stores plain messages, and then is drainBacklog.
func (r *run) plainBacklog(from, to, handlers int) float64 {
	r.must(r.postgres().replicas[0].sendInBulk(from, to))
	return r.drainBacklog(from, to, handlers)
}

func singleSends(callers int) func(*run) []float64 {
	return func(r *run) []float64 {
		called, _ := r.timeSends(0, r.messages, callers, replica.send)
		r.drainBacklog(0, r.messages, usualHandlers)
		return []float64{called}
	}
}

func transactionalSends(callers int) func(*run) []float64 {
	return func(r *run) []float64 {
		called, flushed := r.timeSends(0, r.messages, callers, replica.sendInTransaction)
		r.drainBacklog(0, r.messages, usualHandlers)
		return []float64{called, flushed}
	}
}

func backlog(handlers int) func(*run) []float64 {
	return func(r *run) []float64 { return []float64{r.plainBacklog(0, r.messages, handlers)} }
}

// startWorker runs a worker in the last replica. The result stops it and waits for it.
func (r *run) startWorker(handle func(number int) error) (stop func()) {
	replicas := r.postgres().replicas
	ctx, cancel := context.WithCancel(r.ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		r.must(replicas[len(replicas)-1].work(ctx, usualHandlers, handle))
	}()
	return func() {
		cancel()
		<-done
	}
}

// sendToHandler returns the median time from the start of a send in the first replica until a
// handler starts in the last.
func sendToHandler(r *run) []float64 {
	type arrival struct {
		number int
		at     time.Time
	}
	arrivals := make(chan arrival, r.messages)
	stop := r.startWorker(func(number int) error {
		arrivals <- arrival{number, time.Now()}
		return nil
	})
	defer stop()
	random := rand.New(rand.NewPCG(1, 2))
	latencies := make([]float64, r.messages)
	for i := range latencies {
		// Let the worker become idle. The pause is well over River's cooldown at any scale,
		// because an insert within the cooldown sends no notice, and waits for a poll.
		time.Sleep(3*time.Millisecond + time.Duration(random.Int64N(int64(2*time.Millisecond))))
		start := time.Now()
		r.send(i, i+1)
		a := await(r, arrivals)
		r.arrived[i], latencies[i] = int32(a.number), float64(a.at.Sub(start))
	}
	stop()
	if len(arrivals) > 0 {
		r.abort(errSurplus)
	}
	return []float64{median(latencies)}
}

// await receives from c, unless the run ends first.
func await[V any](r *run, c <-chan V) (v V) {
	select {
	case v = <-c:
	case <-r.ctx.Done():
		r.abort(context.Cause(r.ctx))
	}
	return v
}

// The rest is for leaseq alone. Each workload measures plain messages with the first half of
// its messages, and its own case with the second.

func (r replica) leaseq() *leaseqClient { return r.client.(*leaseqClient) }

func withSlowdown(plain, special float64) []float64 {
	return []float64{plain, special, special / plain}
}

// backlogBeside times a backlog beside r.delayed messages that their options hold back.
func backlogBeside(options func(first bool) []leaseq.SendOption) func(*run) []float64 {
	return func(r *run) []float64 {
		half, l := r.messages/2, r.postgres().replicas[0].leaseq()
		plain := r.plainBacklog(0, half, usualHandlers)
		r.must(l.sendInBulkWith(r.messages, r.messages+r.delayed, func(number int) []leaseq.SendOption { return options(number == r.messages) }))
		beside := r.plainBacklog(half, r.messages, usualHandlers)
		stats, err := l.q.Counts(r.ctx)
		r.must(err)
		if stats.Delayed < r.delayed { // It includes the blocked ones.
			r.abort(fmt.Errorf("%w: only %d of %d messages were held back", errLost, stats.Delayed, r.delayed))
		}
		return withSlowdown(plain, beside)
	}
}

func allDelayed(bool) []leaseq.SendOption { return []leaseq.SendOption{leaseq.WithDelay(longDelay)} }

// oneBlockedGroup delays the head of a group, which blocks the rest.
func oneBlockedGroup(first bool) []leaseq.SendOption {
	options := []leaseq.SendOption{leaseq.WithGroup("blocked")}
	if first {
		return append(options, leaseq.WithDelay(longDelay))
	}
	return options
}

// groupedTraffic times sends from 64 callers, and then the backlog that they leave.
func groupedTraffic(groups int) func(*run) []float64 {
	return func(r *run) []float64 {
		half := r.messages / 2
		plainSends, _ := r.timeSends(0, half, 64, replica.send)
		plainBacklog := r.drainBacklog(0, half, usualHandlers)
		groupedSends, _ := r.timeSends(half, r.messages, 64, func(from replica, number int) error {
			return from.leaseq().sendWith(number, leaseq.WithGroup(strconv.Itoa(number%groups)))
		})
		groupedBacklog := r.drainBacklog(half, r.messages, usualHandlers)
		return append(withSlowdown(plainSends, groupedSends), withSlowdown(plainBacklog, groupedBacklog)...)
	}
}
