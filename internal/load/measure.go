package load

import (
	"runtime/metrics"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Percentiles summarizes a set of durations, to three significant digits.
type Percentiles struct {
	Count int64         `json:"count"`
	P50   time.Duration `json:"p50_ns"`
	P90   time.Duration `json:"p90_ns"`
	P99   time.Duration `json:"p99_ns"`
	P999  time.Duration `json:"p999_ns"`
	Max   time.Duration `json:"max_ns"`
}

// A histogram is shared by all goroutines, because it is too large to give each its own. They
// write to it through recorders.
type histogram struct {
	mu    sync.Mutex
	times *hdrhistogram.Histogram
}

const maxRecordedTime = 400 * 24 * time.Hour // more than any run

func newHistogram() *histogram {
	return &histogram{times: hdrhistogram.New(1, int64(maxRecordedTime), 3)}
}

// percentiles may be called once every recorder has been flushed.
func (h *histogram) percentiles() Percentiles {
	if h.times.TotalCount() == 0 {
		return Percentiles{}
	}
	at := func(percent float64) time.Duration { return time.Duration(h.times.ValueAtPercentile(percent)) }
	return Percentiles{h.times.TotalCount(), at(50), at(90), at(99), at(99.9), time.Duration(h.times.Max())}
}

// A recorder buffers one goroutine's measurements, so that it rarely takes the histogram's lock.
type recorder struct {
	into    *histogram
	pending [128]time.Duration
	n       int
}

func (r *recorder) record(d time.Duration) {
	r.pending[r.n] = d
	if r.n++; r.n == len(r.pending) {
		r.flush()
	}
}

func (r *recorder) flush() {
	r.into.mu.Lock()
	defer r.into.mu.Unlock()
	for _, d := range r.pending[:r.n] {
		_ = r.into.times.RecordValue(int64(min(max(d, 0), maxRecordedTime))) // cannot fail, because the value is in range
	}
	r.n = 0
}

// Memory is the memory use of the whole process, which includes the load generator as well as
// the queue or its client.
type Memory struct {
	PeakHeap         uint64  `json:"peak_heap_bytes"`  // in objects, live or not yet swept
	PeakTotal        uint64  `json:"peak_total_bytes"` // held from the system by the Go runtime
	AllocsPerMessage float64 `json:"allocs_per_message"`
}

// A memorySampler reads the runtime's memory metrics without stopping the world.
type memorySampler struct {
	Memory
	allocs uint64 // since the process began
}

func (m *memorySampler) sample() {
	s := []metrics.Sample{
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/gc/heap/allocs:objects"},
		{Name: "/gc/heap/tiny/allocs:objects"},
	}
	metrics.Read(s)
	m.PeakHeap = max(m.PeakHeap, s[0].Value.Uint64())
	m.PeakTotal = max(m.PeakTotal, s[1].Value.Uint64()-s[2].Value.Uint64())
	m.allocs = s[3].Value.Uint64() + s[4].Value.Uint64()
}
