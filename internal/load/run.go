package load

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leaseq/leaseq"
)

const (
	pollInterval   = 100 * time.Millisecond
	interruptGrace = 2 * time.Second // how long the drain may go on after an interrupt
	sampleOneIn    = 16
	smallBody      = 4096            // bytes; a larger one costs far more than reading the clock
	lossMargin     = 5 * time.Second // extra wait after every delay and lease, before a message counts as lost
)

// A run is the state of one call of Run.
type run struct {
	Config
	queue    leaseq.Interface[string]
	start    time.Time
	filler   string
	sampled  bool       // only some messages are timed: see Config.InMemory
	trackers []*tracker // one for each producer

	// callCtx is the context for calls to the queue. An interrupt does not cancel it, because
	// that would leave the outcome of a send unknown. Its cause is the run's first error, or
	// errDrainAbandoned.
	callCtx context.Context
	abort   context.CancelCauseFunc

	drainStarted chan struct{} // closed when the sending phase ends
	draining     atomic.Bool   // set at the same time, and cheaper to poll

	latency, lag *histogram

	_                             cacheLine // the fields below are written during the run
	memorySampler                 memorySampler
	backlogFull                   atomic.Bool
	failures, duplicates, corrupt atomic.Int64
}

var errDrainAbandoned = errors.New("the drain was abandoned after an interrupt")

// Run runs cfg's workload against q, and stops early if ctx ends. The queue must be empty, have
// no other users, and be configured for [Config.Lease] and [Config.ReceiveBatch].
//
// Run returns an error if a call to the queue failed, or if a message was lost or corrupt. The
// Result is valid even then, unless cfg fails [Config.Check].
func Run(ctx context.Context, q leaseq.Interface[string], cfg Config) (Result, error) {
	if err := cfg.Check(); err != nil {
		return Result{}, err
	}
	r := newRun(q, cfg)
	r.callCtx, r.abort = context.WithCancelCause(context.WithoutCancel(ctx))
	defer r.abort(nil)
	receiving, stopReceiving := context.WithCancel(r.callCtx)
	defer stopReceiving()
	r.memorySampler.sample()
	allocsBefore := r.memorySampler.allocs

	r.start = time.Now()
	consumersDone := r.spawn(cfg.Consumers, func(int) error { return r.consume(receiving) })
	producersDone := r.spawn(cfg.Producers, r.produce)
	warm, sending := r.watchSending(ctx)
	r.draining.Store(true)
	close(r.drainStarted)
	timedOut := r.watchDrain(ctx, producersDone)
	stopReceiving()
	<-producersDone
	<-consumersDone
	if r.callCtx.Err() == nil && ctx.Err() == nil {
		r.abortOnError(r.receiveLeftovers()) // this also checks that the queue still responds
	}

	result := r.result(warm, sending, allocsBefore)
	result.Interrupted = ctx.Err() != nil
	err := ignoreError(errDrainAbandoned, context.Cause(r.callCtx))
	if timedOut && err == nil {
		result.Lost, result.Unfinished = result.Unfinished, 0
	}
	return result, cmp.Or(err, result.integrityError())
}

func newRun(q leaseq.Interface[string], cfg Config) *run {
	cfg.Backlog, cfg.DelayStep = cfg.backlog(), cmp.Or(cfg.DelayStep, 1)
	r := &run{
		Config: cfg, queue: q, filler: newFiller(cfg.BodySize),
		drainStarted: make(chan struct{}), latency: newHistogram(), lag: newHistogram(),
	}
	r.sampled = cfg.InMemory && cfg.BodySize <= smallBody && cfg.Batch == 1 && cfg.Rate == 0 && cfg.Delay == 0 && cfg.HandlerTime == 0
	for i := range cfg.Producers {
		r.trackers = append(r.trackers, newTracker((cfg.Backlog+i)/cfg.Producers)) // these add up to Backlog
	}
	return r
}

// spawn starts n goroutines, and returns a channel that closes when all have ended.
func (r *run) spawn(n int, work func(index int) error) <-chan struct{} {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { r.abortOnError(work(i)) })
	}
	done := make(chan struct{})
	go func() {
		wg.Wait()
		close(done)
	}()
	return done
}

func (r *run) abortOnError(err error) {
	if err != nil {
		r.abort(err)
	}
}

// watchSending waits for the sending phase to end. It returns the progress at the end of the
// warm-up (zero if there was none) and at the end of the phase.
func (r *run) watchSending(ctx context.Context) (warm, end Progress) {
	for {
		select {
		case <-time.After(min(pollInterval, r.Duration-r.now())):
		case <-ctx.Done():
		case <-r.callCtx.Done():
		}
		p := r.observe()
		if p.Elapsed >= r.Duration || ctx.Err() != nil || r.callCtx.Err() != nil {
			return warm, p
		}
		if warm.Elapsed == 0 && r.warmUp() > 0 && p.Elapsed >= r.warmUp() {
			warm = p
		}
	}
}

// watchDrain waits for the backlog to be handled. It returns true if it timed out, which means
// that the remaining messages are lost.
func (r *run) watchDrain(ctx context.Context, producersDone <-chan struct{}) bool {
	var (
		handled     int64
		quietSince  time.Duration // the last delivery, or the end of the last delay
		interrupted time.Duration
	)
	for r.callCtx.Err() == nil {
		sending := !isClosed(producersDone) // read first: if it is false, the Sent count below is final
		p := r.observe()
		if ctx.Err() == nil || interrupted == 0 {
			interrupted = p.Elapsed
		}
		switch {
		case !sending && p.Handled >= p.Sent:
			return false
		case p.Elapsed-interrupted >= interruptGrace:
			r.abort(errDrainAbandoned)
		case sending || quietSince == 0:
			quietSince = p.Elapsed + pollInterval + r.Delay + r.DelayStep
		case p.Handled > handled:
			quietSince = max(quietSince, p.Elapsed)
		case p.Elapsed > quietSince+r.Lease()+lossMargin:
			return true
		}
		handled = p.Handled
		time.Sleep(pollInterval)
	}
	return false
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// observe samples the memory and reports the progress.
func (r *run) observe() Progress {
	r.memorySampler.sample()
	p := r.progress()
	if r.OnProgress != nil {
		r.OnProgress(p)
	}
	return p
}

func (r *run) progress() Progress {
	p := Progress{Elapsed: r.now(), Draining: r.draining.Load()}
	for _, t := range r.trackers {
		handled := t.handled.Load()
		// A send that failed may still have stored its messages.
		p.Handled, p.Sent = p.Handled+handled, p.Sent+max(t.sent.Load(), handled)
	}
	return p
}

func (r *run) result(warm, sending Progress, allocsBefore uint64) Result {
	r.memorySampler.sample()
	end := r.progress()
	r.memorySampler.AllocsPerMessage = float64(r.memorySampler.allocs-allocsBefore) / float64(max(1, end.Sent))
	sendRate := float64(sending.Sent) / max(sending.Elapsed, 1).Seconds()
	// Estimate the backlog of a queue that keeps up, with a margin of a twentieth of the run.
	secondsInQueue := r.warmUp().Seconds()/(1-r.FailureRate) + sending.Elapsed.Seconds()/20
	expectedBacklog := sendRate*secondsInQueue + float64((r.Producers+r.Consumers)*r.Batch)
	return Result{
		Config: r.Config, Elapsed: sending.Elapsed,
		SendRate: sendRate, Throughput: float64(sending.Handled-warm.Handled) / max(sending.Elapsed-warm.Elapsed, 1).Seconds(),
		TooShort: sending.Elapsed < 2*r.warmUp(), FellBehind: float64(sending.Sent-sending.Handled) > expectedBacklog,
		Latency: r.latency.percentiles(), SendLag: r.lag.percentiles(), BacklogFull: r.backlogFull.Load(),
		Sent: end.Sent, Handled: end.Handled, Unfinished: end.Sent - end.Handled,
		Failures: r.failures.Load(), Duplicates: r.duplicates.Load(), Corrupt: r.corrupt.Load(),
		Memory: r.memorySampler.Memory,
	}
}

func (r *run) now() time.Duration { return time.Since(r.start) }

// sleep waits for d. It returns false if the sending phase ends first.
func (r *run) sleep(d time.Duration) bool {
	if d <= 0 {
		return true
	}
	select {
	case <-time.After(d):
		return true
	case <-r.drainStarted:
		return false
	}
}
