package main

import (
	"runtime"
	"slices"
	"time"
)

// A cost is the average for one message. CPU time and allocations are those of the whole
// process.
type cost struct {
	wall, cpu   float64 // ns
	allocations float64
}

// costOf collects garbage, runs job, and divides what that cost by the number of messages.
func (r *run) costOf(messages int, job func()) cost {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	cpu, start := r.cpuTime(), time.Now()
	job()
	r.flush()
	wall := time.Since(start)
	cpu = r.cpuTime() - cpu
	runtime.ReadMemStats(&after)
	n := float64(messages)
	return cost{float64(wall) / n, float64(cpu) / n, float64(after.Mallocs-before.Mallocs) / n}
}

func (r *run) cpuTime() time.Duration {
	d, err := processCPUTime()
	r.must(err)
	return d
}

// liveBytes returns the size of the reachable heap, after giving background work time to end.
func (r *run) liveBytes() float64 {
	r.flush()
	r.pause(50 * time.Millisecond)
	runtime.GC()
	runtime.GC() // A sync.Pool's contents survive one collection.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func (r *run) extraBytes() float64 {
	h, ok := r.queue.(memoryReporter)
	if !ok {
		return 0
	}
	n, err := h.extraBytes()
	r.must(err)
	return float64(n)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
