package worker

import (
	"context"
	"fmt"
	"time"

	"github.com/leaseq/leaseq"
)

// A round is a period in which slots receive. An ordinary round ends when a slot meets a suspect. An
// isolated round follows, in which one slot handles suspects until there is none. A slot belongs to one round.
type round struct {
	receiving context.Context
	end       context.CancelFunc
	options   []leaseq.ReceiveOption
	isolated  bool
	turn      chan struct{} // nil unless slots take turns; see takeTurn
	// forPolicy is set in an ordinary round that has met a suspect by its Policy, and in the isolated round
	// after it. The queue cannot pick such suspects out, but they are back at its front.
	forPolicy bool

	slots int // guarded by the pool's lock
}

// runRound starts a round and waits for its end. It returns false if the worker is stopping.
func (p *pool[T]) runRound(isolated bool) bool {
	r := &round{isolated: isolated, options: []leaseq.ReceiveOption{leaseq.WithVisibility(p.VisibilityTimeout)}}
	r.receiving, r.end = context.WithCancel(p.running)
	p.mu.Lock()
	r.forPolicy = isolated && p.round.forPolicy
	p.mu.Unlock()
	if p.Limiter != nil || p.handleBatch != nil {
		r.turn = make(chan struct{}, 1)
	}
	if configOf(p.queue).PollingWait > 0 { // it would wake an idle worker for nothing
		r.options = append(r.options, leaseq.WithWait(time.Hour))
	}
	// Without Retry, every failed attempt ends in a lapse, and would make a suspect.
	if _, canRetry := p.queue.(leaseq.Retrier); r.forPolicy {
		r.options = append(r.options, leaseq.WithWait(0))
	} else if isolated {
		r.options = append(r.options, leaseq.OnlySuspects())
	} else if canRetry && (p.Concurrency > 1 || p.batchSize > 1) {
		r.options = append(r.options, leaseq.RefuseSuspects())
	}
	p.mu.Lock()
	p.round = r
	p.mu.Unlock()
	p.resize(nil)
	<-r.receiving.Done()
	return p.running.Err() == nil
}

// maxRunsAlone keeps a suspect that snoozes again and again from interrupting the worker each time.
const maxRunsAlone = 3

// makeWayFor is told of a message that is a suspect by its Policy. It returns false if that may run now.
// Otherwise it ends the round, and the message must be handed back.
func (p *pool[T]) makeWayFor(suspect leaseq.ID) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, canRelease := p.queue.(leaseq.Releaser); !canRelease || p.Concurrency == 1 || p.runsAlone[suspect] >= maxRunsAlone {
		return false
	}
	if p.round.isolated {
		p.runsAlone[suspect]++
		return false
	}
	p.round.forPolicy = true
	p.round.end()
	return true
}

var errMakingWay = fmt.Errorf("%w the other handlers, so that a suspect can run alone", ErrShutdown)

// makeWayForSuspects waits for the running handlers, and cancels those that outlast the grace period.
// A handler that is still running after a second grace period keeps its lease, and is never waited for
// again. Otherwise it could stop all work.
func (p *pool[T]) makeWayForSuspects() {
	p.Logger.WarnContext(p.values, "worker: a message whose lease lapsed has one attempt left; waiting to run it alone")
	busy, end := p.waitUntil(p.running, func() bool { return p.round.slots == 0 })
	defer end()
	if p.pause(busy, p.ShutdownGrace) {
		p.cancelHandlers(errMakingWay)
		p.pause(busy, p.ShutdownGrace)
	}
}
