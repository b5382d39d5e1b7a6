package main

import (
	"runtime"
	"slices"
	"time"
)

// A cost is what one message took. CPU time and allocations are the whole process's.
type cost struct {
	wall, cpu   float64 // ns
	allocations float64
}

// measure collects garbage, then runs job, which handles so many messages.
func (t *trial) measure(messages int, job func()) cost {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	cpu, start := t.cpuTime(), time.Now()
	job()
	t.flush()
	wall := time.Since(start)
	cpu = t.cpuTime() - cpu
	runtime.ReadMemStats(&after)
	n := float64(messages)
	return cost{float64(wall) / n, float64(cpu) / n, float64(after.Mallocs-before.Mallocs) / n}
}

func (t *trial) cpuTime() time.Duration {
	d, err := processCPUTime()
	t.must(err)
	return d
}

// liveBytes returns the reachable heap, once background work has had time to end.
func (t *trial) liveBytes() float64 {
	t.flush()
	t.pause(50 * time.Millisecond)
	runtime.GC()
	runtime.GC() // A sync.Pool's contents survive one collection.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func (t *trial) hiddenBytes() float64 {
	h, ok := t.queue.(hoarder)
	if !ok {
		return 0
	}
	n, err := h.hiddenBytes()
	t.must(err)
	return float64(n)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
