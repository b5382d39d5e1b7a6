package load

import (
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/leaseq/leaseq"
)

// A producer is one sending goroutine.
type producer struct {
	*run
	index       int
	tracker     *tracker
	bodyBuilder bodyBuilder
	lag         recorder
	batch       []leaseq.Outgoing[string]
}

func (r *run) newProducer(index int) *producer {
	return &producer{
		run: r, index: index, tracker: r.trackers[index],
		bodyBuilder: bodyBuilder{filler: r.filler}, lag: recorder{into: r.lag},
		batch: make([]leaseq.Outgoing[string], r.Batch),
	}
}

// produce sends until the time is up.
func (r *run) produce(index int) error {
	p := r.newProducer(index)
	defer p.lag.flush()
	for batchNumber := int64(index); !r.draining.Load(); batchNumber += int64(r.Producers) {
		intended, ok := p.awaitSendTime(batchNumber)
		if !ok {
			break
		}
		if err := p.send(intended); err != nil {
			p.tracker.sent.Add(-int64(r.Batch)) // the send failed, so these must not count as lost
			return err
		}
	}
	return nil
}

// awaitSendTime waits until the run's nth batch may be sent, and returns the time from which its
// latency is measured. It returns false if the sending phase is over.
func (p *producer) awaitSendTime(n int64) (time.Duration, bool) {
	if p.Rate == 0 {
		ok := p.awaitRoom()
		if p.sampled && rand.N(sampleOneIn) != 0 {
			return untimed, ok
		}
		return p.now(), ok
	}
	at := float64(n) * float64(p.Batch) * float64(time.Second) / p.Rate
	if at >= float64(p.Duration) {
		return 0, false
	}
	intended := time.Duration(at)
	if !p.sleep(intended-p.now()-p.Spin) || !p.awaitRoom() {
		return 0, false
	}
	now := p.now()
	for ; now < intended; now = p.now() {
		runtime.Gosched()
	}
	p.lag.record(now - intended)
	return intended, true
}

func (p *producer) awaitRoom() bool {
	if p.tracker.hasRoom(p.Batch) {
		return true
	}
	p.backlogFull.Store(true)
	return p.tracker.awaitRoom(p.Batch, p.drainStarted)
}

func (p *producer) send(intended time.Duration) (err error) {
	for i := range p.batch {
		m := &p.batch[i]
		m.Options = m.Options[:0]
		var delay time.Duration
		if p.Delay > 0 {
			steps := (p.Delay + p.DelayStep - 1) / p.DelayStep
			delay = rand.N(steps+1) * p.DelayStep
			m.Options = append(m.Options, leaseq.WithDelay(delay))
		}
		if p.Priorities > 1 {
			m.Options = append(m.Options, leaseq.WithPriority(1+rand.N(p.Priorities)))
		}
		m.Body = p.bodyBuilder.body(messageKey{p.index, p.tracker.add(intended + delay)})
	}
	if p.Batch == 1 {
		_, err = p.queue.Send(p.callCtx, p.batch[0].Body, p.batch[0].Options...)
	} else {
		_, err = p.queue.SendBatch(p.callCtx, p.batch)
	}
	return err
}
