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
	index  int
	ledger *ledger
	press  press
	lag    recorder
	batch  []leaseq.Outgoing[string]
}

func (r *run) newProducer(index int) *producer {
	return &producer{
		run: r, index: index, ledger: r.ledgers[index],
		press: press{filler: r.filler}, lag: recorder{into: r.lag},
		batch: make([]leaseq.Outgoing[string], r.Batch),
	}
}

// produce sends until the time is up.
func (r *run) produce(index int) error {
	p := r.newProducer(index)
	defer p.lag.flush()
	for turn := int64(index); !r.draining.Load(); turn += int64(r.Producers) {
		intended, ok := p.awaitTurn(turn)
		if !ok {
			break
		}
		if err := p.send(intended); err != nil {
			p.ledger.opened.Add(-int64(r.Batch)) // the queue has not promised to keep these
			return err
		}
	}
	return nil
}

// awaitTurn waits until the run's nth batch may go, and returns the time from
// which its latency counts. It reports false if the sending is over.
func (p *producer) awaitTurn(n int64) (time.Duration, bool) {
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
	if p.ledger.hasRoom(p.Batch) {
		return true
	}
	p.backlogFull.Store(true)
	return p.ledger.awaitRoom(p.Batch, p.drain)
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
		m.Body = p.press.body(ticket{p.index, p.ledger.open(intended + delay)})
	}
	if p.Batch == 1 {
		_, err = p.queue.Send(p.calls, p.batch[0].Body, p.batch[0].Options...)
	} else {
		_, err = p.queue.SendBatch(p.calls, p.batch)
	}
	return err
}
