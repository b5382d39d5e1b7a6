package main

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func smallHarness(t *testing.T) harness {
	return harness{scale: 0.0001, dir: t.TempDir(), timeout: time.Minute}
}

func TestEveryPeerFinishesEachOfItsWorkloads(t *testing.T) {
	finishEachWorkload(t, suite, smallHarness)
}

func finishEachWorkload(t *testing.T, sections []section, newHarness func(*testing.T) harness) {
	for _, s := range sections {
		for _, w := range s.workloads {
			for _, p := range w.peers {
				t.Run(w.name+"/"+p.name, func(t *testing.T) {
					figures, err := newHarness(t).runOnce(t.Context(), w, p)
					if p.name == "beanstalkd" && errors.Is(err, exec.ErrNotFound) && os.Getenv("LEASEQ_REQUIRE_BEANSTALKD") == "" {
						t.Skip(err)
					} else if err != nil {
						t.Fatal(err)
					}
					if len(figures) != len(w.rows) {
						t.Fatalf("got %d figures for %d rows", len(figures), len(w.rows))
					}
				})
			}
		}
	}
}

// faultyQueue is leaseq, except that it sends one message the wrong number of times.
type faultyQueue struct {
	*leaseqQueue
	faultyNumber, copies int
}

func (f faultyQueue) send(number int) error {
	copies := 1
	if number == f.faultyNumber {
		copies = f.copies
	}
	for range copies {
		if err := f.leaseqQueue.send(number); err != nil {
			return err
		}
	}
	return nil
}

func (f faultyQueue) schedule(number int, delay time.Duration, priority int) error {
	if number == f.faultyNumber {
		return f.send(number)
	}
	return f.leaseqQueue.schedule(number, delay, priority)
}

func (f faultyQueue) sendBatch(first int) error {
	for i := range batchSize {
		if err := f.send(first + i); err != nil {
			return err
		}
	}
	return nil
}

func TestEveryWorkloadCatchesALostOrDuplicatedMessage(t *testing.T) {
	const messages = 64
	faults := []struct {
		name                 string
		faultyNumber, copies int
		want                 error
	}{
		{"nothing wrong", 7, 1, nil},
		{"one lost", 7, 0, errLost},
		{"one duplicated", 7, 2, errDuplicated},
		{"the last duplicated", messages - 1, 2, errDuplicated},
	}
	for _, s := range suite {
		for _, w := range s.workloads {
			for _, fault := range faults {
				t.Run(w.name+"/"+fault.name, func(t *testing.T) {
					faulty := leaseqPeer.variant(func(s setup) (queue, error) {
						q, err := leaseqPeer.open(s)
						return faultyQueue{q.(*leaseqQueue), fault.faultyNumber, fault.copies}, err
					})
					h := smallHarness(t)
					h.timeout = 2 * time.Second
					synctest.Test(t, func(t *testing.T) { // The wait for a lost message takes no time in a synctest bubble.
						_, err := h.runOnce(t.Context(), w, faulty.sized(messages).withDelayed(batchSize).withWaiters(1))
						if !errors.Is(err, fault.want) {
							t.Fatalf("got %v, want %v", err, fault.want)
						}
					})
				})
			}
		}
	}
}

func TestAMessageWithADamagedBodyCountsAsLost(t *testing.T) {
	b := newBodies(2)
	for _, damaged := range []string{"", b.body(1)[1:], strings.Repeat("z", bodySize)} {
		arrived := arrivalLog{int32(numberOf(b.body(0))), int32(numberOf(damaged))}
		if err := arrived.check(); !errors.Is(err, errLost) {
			t.Errorf("body %q: got %v, want %v", damaged, err, errLost)
		}
	}
}

func TestEveryBodyCarriesItsNumber(t *testing.T) {
	const n = 2 * million
	b := newBodies(n)
	for number := range n {
		if numberOf(b.body(number)) != number || numberOf(b.bodyBytes(number)) != number {
			t.Fatalf("body %d is %q", number, b.body(number))
		}
	}
}
