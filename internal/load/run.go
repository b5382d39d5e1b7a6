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
	tick           = 100 * time.Millisecond
	interruptGrace = 2 * time.Second // to drain after an interrupt
	sampleOneIn    = 16
	smallBody      = 4096            // bytes; a larger one costs far more than reading the clock
	lossMargin     = 5 * time.Second // beyond every delay and lease, before a message is lost
)

// A run is the state of one call of Run.
type run struct {
	Config
	queue   leaseq.Interface[string]
	start   time.Time
	filler  string
	sampled bool      // only some messages are timed: see Config.InMemory
	ledgers []*ledger // one for each producer

	// calls outlasts an interrupt, which would leave the outcome of a send unknown.
	// It ends with the first error as its cause, or with errGaveUp.
	calls context.Context
	abort context.CancelCauseFunc

	drain    chan struct{} // closed when the sending is over
	draining atomic.Bool   // the same, and cheaper to poll

	latency, lag *histogram

	_                             cacheLine // what follows is written during the run
	gauge                         gauge
	backlogFull                   atomic.Bool
	failures, duplicates, corrupt atomic.Int64
}

var errGaveUp = errors.New("gave up waiting")

// Run puts cfg's workload through q, which must be empty, unused by anyone else,
// and set up for [Config.Lease] and [Config.ReceiveBatch]. If ctx ends, it stops
// early. It returns an error if a call failed or a message was lost or corrupt,
// and the Result is good even then, unless cfg fails [Config.Check].
func Run(ctx context.Context, q leaseq.Interface[string], cfg Config) (Result, error) {
	if err := cfg.Check(); err != nil {
		return Result{}, err
	}
	r := newRun(q, cfg)
	r.calls, r.abort = context.WithCancelCause(context.WithoutCancel(ctx))
	defer r.abort(nil)
	receiving, stopReceiving := context.WithCancel(r.calls)
	defer stopReceiving()
	r.gauge.sample()
	allocsBefore := r.gauge.allocs

	r.start = time.Now()
	consumed := r.spawn(cfg.Consumers, func(int) error { return r.consume(receiving) })
	produced := r.spawn(cfg.Producers, r.produce)
	warm, sending := r.watchSending(ctx)
	r.draining.Store(true)
	close(r.drain)
	waitedOut := r.watchDrain(ctx, produced)
	stopReceiving()
	<-produced
	<-consumed
	if r.calls.Err() == nil && ctx.Err() == nil {
		r.check(r.sweep()) // which also shows that the queue still answers
	}

	result := r.result(warm, sending, allocsBefore)
	result.Interrupted = ctx.Err() != nil
	err := ignoring(errGaveUp, context.Cause(r.calls))
	if waitedOut && err == nil {
		result.Lost, result.Unfinished = result.Unfinished, 0
	}
	return result, cmp.Or(err, result.verdict())
}

func newRun(q leaseq.Interface[string], cfg Config) *run {
	cfg.Backlog, cfg.DelayStep = cfg.backlog(), cmp.Or(cfg.DelayStep, 1)
	r := &run{
		Config: cfg, queue: q, filler: newFiller(cfg.BodySize),
		drain: make(chan struct{}), latency: newHistogram(), lag: newHistogram(),
	}
	r.sampled = cfg.InMemory && cfg.BodySize <= smallBody && cfg.Batch == 1 && cfg.Rate == 0 && cfg.Delay == 0 && cfg.HandlerTime == 0
	for i := range cfg.Producers {
		r.ledgers = append(r.ledgers, newLedger((cfg.Backlog+i)/cfg.Producers)) // these add up to Backlog
	}
	return r
}

// spawn starts n goroutines, and returns a channel that closes when all have ended.
func (r *run) spawn(n int, work func(index int) error) <-chan struct{} {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { r.check(work(i)) })
	}
	done := make(chan struct{})
	go func() {
		wg.Wait()
		close(done)
	}()
	return done
}

func (r *run) check(err error) {
	if err != nil {
		r.abort(err)
	}
}

// watchSending returns the states at the end of the warm-up, or zero if there was none,
// and at the end of the sending.
func (r *run) watchSending(ctx context.Context) (warm, end Progress) {
	for {
		select {
		case <-time.After(min(tick, r.Duration-r.now())):
		case <-ctx.Done():
		case <-r.calls.Done():
		}
		p := r.observe()
		if p.Elapsed >= r.Duration || ctx.Err() != nil || r.calls.Err() != nil {
			return warm, p
		}
		if warm.Elapsed == 0 && r.warmUp() > 0 && p.Elapsed >= r.warmUp() {
			warm = p
		}
	}
}

// watchDrain waits for the backlog, and reports whether what remains of it is lost.
func (r *run) watchDrain(ctx context.Context, produced <-chan struct{}) bool {
	var (
		handled     int64
		quietSince  time.Duration // the last delivery, or the end of the last delay
		interrupted time.Duration
	)
	for r.calls.Err() == nil {
		sending := !isClosed(produced) // before the counts, so that they are final if it is false
		p := r.observe()
		if ctx.Err() == nil || interrupted == 0 {
			interrupted = p.Elapsed
		}
		switch {
		case !sending && p.Handled >= p.Sent:
			return false
		case p.Elapsed-interrupted >= interruptGrace:
			r.abort(errGaveUp)
		case sending || quietSince == 0:
			quietSince = p.Elapsed + tick + r.Delay + r.DelayStep
		case p.Handled > handled:
			quietSince = max(quietSince, p.Elapsed)
		case p.Elapsed > quietSince+r.Lease()+lossMargin:
			return true
		}
		handled = p.Handled
		time.Sleep(tick)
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
	r.gauge.sample()
	p := r.progress()
	if r.OnProgress != nil {
		r.OnProgress(p)
	}
	return p
}

func (r *run) progress() Progress {
	p := Progress{Elapsed: r.now(), Draining: r.draining.Load()}
	for _, l := range r.ledgers {
		handled := l.closed.Load()
		// A send that failed may have stored its messages all the same.
		p.Handled, p.Sent = p.Handled+handled, p.Sent+max(l.opened.Load(), handled)
	}
	return p
}

func (r *run) result(warm, sending Progress, allocsBefore uint64) Result {
	r.gauge.sample()
	end := r.progress()
	r.gauge.AllocsPerMessage = float64(r.gauge.allocs-allocsBefore) / float64(max(1, end.Sent))
	sendRate := float64(sending.Sent) / max(sending.Elapsed, 1).Seconds()
	// What a queue that keeps up has on hand, with a twentieth of the run to spare.
	stay := r.warmUp().Seconds()/(1-r.FailureRate) + sending.Elapsed.Seconds()/20
	onHand := sendRate*stay + float64((r.Producers+r.Consumers)*r.Batch)
	return Result{
		Config: r.Config, Elapsed: sending.Elapsed,
		SendRate: sendRate, Throughput: float64(sending.Handled-warm.Handled) / max(sending.Elapsed-warm.Elapsed, 1).Seconds(),
		TooShort: sending.Elapsed < 2*r.warmUp(), FellBehind: float64(sending.Sent-sending.Handled) > onHand,
		Latency: r.latency.percentiles(), SendLag: r.lag.percentiles(), BacklogFull: r.backlogFull.Load(),
		Sent: end.Sent, Handled: end.Handled, Unfinished: end.Sent - end.Handled,
		Failures: r.failures.Load(), Duplicates: r.duplicates.Load(), Corrupt: r.corrupt.Load(),
		Memory: r.gauge.Memory,
	}
}

func (r *run) now() time.Duration { return time.Since(r.start) }

// sleep reports false if the end of the sending cut it short.
func (r *run) sleep(d time.Duration) bool {
	if d <= 0 {
		return true
	}
	select {
	case <-time.After(d):
		return true
	case <-r.drain:
		return false
	}
}
