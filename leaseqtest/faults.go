package leaseqtest

import (
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"sync"
)

// ErrInjected is wrapped by every error that a [Faulty] injects. It stands for
// a transient error, such as a timeout.
var ErrInjected = errors.New("leaseqtest: injected fault")

// Faults gives the rate of each fault: the probability, from 0 to 1, that it is
// injected into a call to which it applies. If all the rates are 0, each is 0.05.
type Faults struct {
	// Seed decides which calls get which faults. The default, 0, is a seed like any other.
	Seed uint64

	// Duplicate makes the deletion of a received message report success, while
	// the message comes back with the same ID.
	Duplicate float64
	// Reorder makes a receive skip the first message, if another is ready.
	Reorder float64
	// ShortBatch makes ReceiveBatch and PeekBatch ask for fewer messages.
	ShortBatch float64
	// LeaseLoss ends a lease as it is granted or extended, as if it had lapsed:
	// the caller's receipt is stale, and the attempt counts.
	LeaseLoss float64
	// ErrorBefore fails a call without making it.
	ErrorBefore float64
	// ErrorAfter makes a call and loses its reply: the message is sent, leased,
	// extended or deleted, and the caller gets an error.
	ErrorAfter float64
}

const defaultFaultRate = 0.05

// A FaultKind is the name of one of the rates in [Faults].
type FaultKind string

// The kinds of fault.
const (
	Duplicate   FaultKind = "Duplicate"
	Reorder     FaultKind = "Reorder"
	ShortBatch  FaultKind = "ShortBatch"
	LeaseLoss   FaultKind = "LeaseLoss"
	ErrorBefore FaultKind = "ErrorBefore"
	ErrorAfter  FaultKind = "ErrorAfter"
)

func (f Faults) rates() (map[FaultKind]float64, error) {
	rates := map[FaultKind]float64{
		Duplicate: f.Duplicate, Reorder: f.Reorder, ShortBatch: f.ShortBatch,
		LeaseLoss: f.LeaseLoss, ErrorBefore: f.ErrorBefore, ErrorAfter: f.ErrorAfter,
	}
	for kind, rate := range rates {
		if f == (Faults{Seed: f.Seed}) {
			rates[kind] = defaultFaultRate
		} else if valid := rate >= 0 && rate <= 1; !valid { // NaN fails both
			return nil, fmt.Errorf("the rate Faults.%s is %v, want 0 to 1", kind, rate)
		}
	}
	return rates, nil
}

// A Fault is one injected fault, as listed by [Faulty.Trace].
type Fault struct {
	Kind   FaultKind
	Method string // such as "Receive"
	Call   int    // which call of that method, from 1
}

func (f Fault) String() string { return fmt.Sprintf("%s on %s #%d", f.Kind, f.Method, f.Call) }

// An injector decides which calls get which faults, and keeps the trace.
type injector struct {
	seed  uint64
	rates map[FaultKind]float64

	mu    sync.Mutex
	calls map[string]int // by method
	trace []Fault
}

// A draw is the random source of one call. It depends only on the seed, the method
// and the call's number, so calls of other methods do not change it.
type draw struct {
	*rand.Rand
	injector *injector
	method   string
	call     int
}

func (s *injector) next(method string) draw {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls[method]++
	stream := fnv.New64a()
	fmt.Fprint(stream, method, s.calls[method])
	return draw{rand.New(rand.NewPCG(s.seed, stream.Sum64())), s, method, s.calls[method]}
}

func (s *injector) snapshot() []Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.trace)
}

func (f draw) injects(kind FaultKind) bool { return f.Float64() < f.injector.rates[kind] }

// record adds a fault that had an effect to the trace.
func (f draw) record(kind FaultKind) Fault {
	fault := Fault{kind, f.method, f.call}
	f.injector.mu.Lock()
	defer f.injector.mu.Unlock()
	f.injector.trace = append(f.injector.trace, fault)
	return fault
}

// intercept makes one call, which may fail before or after its effect.
func intercept[R any](s *injector, method string, call func(draw) (R, error)) (R, error) {
	var none R
	f := s.next(method)
	before, after := f.injects(ErrorBefore), f.injects(ErrorAfter)
	if before {
		return none, fmt.Errorf("%w: %v", ErrInjected, f.record(ErrorBefore))
	}
	result, err := call(f)
	if after && err == nil {
		return none, fmt.Errorf("%w: %v", ErrInjected, f.record(ErrorAfter))
	}
	return result, err
}

// interceptVoid is intercept for a method whose only result is an error.
func interceptVoid(s *injector, method string, call func(draw) error) error {
	_, err := intercept(s, method, func(f draw) (struct{}, error) { return struct{}{}, call(f) })
	return err
}
