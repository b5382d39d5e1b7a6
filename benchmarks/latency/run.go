package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"time"

	"github.com/leaseq/leaseq/mnsclient"
)

// A run is one execution of a case. Its first failure cancels ctx, and later measurements are
// skipped.
type run struct {
	benchCase
	scale float64
	dir   string
	out   io.Writer

	ctx      context.Context
	fail     context.CancelCauseFunc
	random   *rand.Rand
	client   *mnsclient.Client // set when a queue is opened on the client back end
	cleanUps []func() error
}

func (r *run) execute(ctx context.Context) error {
	r.ctx, r.fail = context.WithCancelCause(ctx)
	defer r.fail(nil)
	r.random = rand.New(rand.NewPCG(1, 2))
	runtime.GC()
	r.measure(r)
	for _, cleanUp := range slices.Backward(r.cleanUps) {
		r.check(cleanUp())
	}
	return context.Cause(r.ctx)
}

// check fails the run if err is not nil, and reports whether the run is still going.
func (r *run) check(err error) bool {
	if err != nil {
		r.fail(err)
	}
	return r.ctx.Err() == nil
}

// scaled multiplies n by the run's scale. The result is at least 1, unless n is 0.
func (r *run) scaled(n int) int { return max(int(float64(n)*r.scale), min(n, 1)) }

// timeOne times a single call.
func (r *run) timeOne(operation string, call func() error) {
	r.timeSerial(operation, 1, func(int) error { return call() })
}

// timeSerial times n calls, one after another.
func (r *run) timeSerial(operation string, n int, call func(i int) error) {
	r.timeParallel(operation, 1, n, call)
}

// timeParallel times n calls, divided evenly among the goroutines.
func (r *run) timeParallel(operation string, goroutines, n int, call func(i int) error) {
	if n == 0 || !r.check(nil) {
		return
	}
	var running sync.WaitGroup
	longest := make([]time.Duration, goroutines)
	begin := make(chan struct{})
	pprof.Do(r.ctx, pprof.Labels("case", r.name, "operation", operation), func(context.Context) {
		for g := range goroutines {
			running.Go(func() {
				<-begin
				start := time.Now()
				var before, slowest time.Duration
				for i := g; i < n; i += goroutines {
					if err := call(i); err != nil {
						r.fail(fmt.Errorf("%s, call %d: %w", operation, i, err))
						return
					}
					after := time.Since(start)
					before, slowest = after, max(slowest, after-before)
				}
				longest[g] = slowest
			})
		}
	})
	start := time.Now()
	close(begin)
	running.Wait()
	mean := time.Since(start) / time.Duration(n)
	if n == 1 {
		mean = longest[0] // leaves out the time to start the goroutine
	}
	r.printRow(operation, n, formatDuration(mean), formatDuration(slices.Max(longest)))
}

func (r *run) printRow(operation string, calls int, mean, longest string) {
	if r.check(nil) {
		fmt.Fprintf(r.out, "| %s | %s | %d | %s | %s |\n", r.name, operation, calls, mean, longest)
	}
}

// printSize prints a row that has a number of bytes in the Mean column.
func (r *run) printSize(what string, bytes int64) {
	r.printRow(what, 1, fmt.Sprintf("%.2f MiB", float64(bytes)/(1<<20)), "")
}

// formatDuration rounds d to three significant digits.
func formatDuration(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // A sync.Pool's contents survive one collection.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// expect returns err, or an error if a call that succeeded gave the wrong result.
func expect[V comparable](err error, what string, got, want V) error {
	if err == nil && got != want {
		return fmt.Errorf("%s is %v, want %v", what, got, want)
	}
	return err
}

func shuffle[V any](r *run, s []V) {
	r.random.Shuffle(len(s), func(i, j int) { s[i], s[j] = s[j], s[i] })
}
