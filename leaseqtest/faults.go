package leaseqtest

import (
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"sync"
)

// ErrInjected is wrapped by every error that a [Faulty] makes up. It stands for
// a passing failure, such as a timeout.
var ErrInjected = errors.New("leaseqtest: injected fault")

// Faults gives the chance, from 0 to 1, that each fault strikes a call to which
// it applies. If all are 0, each is 0.05.
type Faults struct {
	// Seed picks the trace. Default: 0, a seed like any other.
	Seed uint64

	// Duplicate makes the deletion of a received message report success, while
	// the message comes back with the same ID.
	Duplicate float64
	// Reorder makes a receive pass over the first message, if another is ready.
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

// A Fault is one entry of a trace.
type Fault struct {
	Kind   FaultKind
	Method string // such as "Receive"
	Call   int    // which call of that method, from 1
}

func (f Fault) String() string { return fmt.Sprintf("%s on %s #%d", f.Kind, f.Method, f.Call) }

// A schedule decides which faults strike which calls, and keeps the trace.
type schedule struct {
	seed  uint64
	rates map[FaultKind]float64

	mu    sync.Mutex
	calls map[string]int // by method
	trace []Fault
}

// A fate is the luck of one call. It depends only on the seed, the method and
// the call's number, so calls of other methods do not disturb it.
type fate struct {
	*rand.Rand
	schedule *schedule
	method   string
	call     int
}

func (s *schedule) next(method string) fate {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls[method]++
	stream := fnv.New64a()
	fmt.Fprint(stream, method, s.calls[method])
	return fate{rand.New(rand.NewPCG(s.seed, stream.Sum64())), s, method, s.calls[method]}
}

func (s *schedule) snapshot() []Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.trace)
}

func (f fate) strikes(kind FaultKind) bool { return f.Float64() < f.schedule.rates[kind] }

// record notes a fault that had an effect.
func (f fate) record(kind FaultKind) Fault {
	fault := Fault{kind, f.method, f.call}
	f.schedule.mu.Lock()
	defer f.schedule.mu.Unlock()
	f.schedule.trace = append(f.schedule.trace, fault)
	return fault
}

// attempt makes one call, which may fail before or after its effect.
func attempt[R any](s *schedule, method string, call func(fate) (R, error)) (R, error) {
	var none R
	f := s.next(method)
	before, after := f.strikes(ErrorBefore), f.strikes(ErrorAfter)
	if before {
		return none, fmt.Errorf("%w: %v", ErrInjected, f.record(ErrorBefore))
	}
	result, err := call(f)
	if after && err == nil {
		return none, fmt.Errorf("%w: %v", ErrInjected, f.record(ErrorAfter))
	}
	return result, err
}

// attemptVoid is attempt for a method whose only result is an error.
func attemptVoid(s *schedule, method string, call func(fate) error) error {
	_, err := attempt(s, method, func(f fate) (struct{}, error) { return struct{}{}, call(f) })
	return err
}
