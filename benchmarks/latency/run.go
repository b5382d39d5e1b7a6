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

// A trial is one run of a case. Its first failure ends ctx, and so its measurements.
type trial struct {
	sweepCase
	scale float64
	dir   string
	out   io.Writer

	ctx      context.Context
	fail     context.CancelCauseFunc
	random   *rand.Rand
	client   *mnsclient.Client // once a queue is open through it
	cleanUps []func() error
}

func (t *trial) run(ctx context.Context) error {
	t.ctx, t.fail = context.WithCancelCause(ctx)
	defer t.fail(nil)
	t.random = rand.New(rand.NewPCG(1, 2))
	runtime.GC()
	t.body(t)
	for _, cleanUp := range slices.Backward(t.cleanUps) {
		t.check(cleanUp())
	}
	return context.Cause(t.ctx)
}

// check fails the trial on an error, and reports whether it is still going.
func (t *trial) check(err error) bool {
	if err != nil {
		t.fail(err)
	}
	return t.ctx.Err() == nil
}

// scaled returns n at the trial's scale. Only 0 becomes 0.
func (t *trial) scaled(n int) int { return max(int(float64(n)*t.scale), min(n, 1)) }

// once times a single call.
func (t *trial) once(operation string, call func() error) {
	t.each(operation, 1, func(int) error { return call() })
}

// each times n calls, one after another.
func (t *trial) each(operation string, n int, call func(i int) error) {
	t.together(operation, 1, n, call)
}

// together times n calls, which the goroutines share evenly.
func (t *trial) together(operation string, goroutines, n int, call func(i int) error) {
	if n == 0 || !t.check(nil) {
		return
	}
	var running sync.WaitGroup
	longest := make([]time.Duration, goroutines)
	gate := make(chan struct{})
	pprof.Do(t.ctx, pprof.Labels("case", t.name, "operation", operation), func(context.Context) {
		for g := range goroutines {
			running.Go(func() {
				<-gate
				start := time.Now()
				var before, worst time.Duration
				for i := g; i < n; i += goroutines {
					if err := call(i); err != nil {
						t.fail(fmt.Errorf("%s, call %d: %w", operation, i, err))
						return
					}
					after := time.Since(start)
					before, worst = after, max(worst, after-before)
				}
				longest[g] = worst
			})
		}
	})
	start := time.Now()
	close(gate)
	running.Wait()
	mean := time.Since(start) / time.Duration(n)
	if n == 1 {
		mean = longest[0] // without the goroutine's own start
	}
	t.row(operation, n, brief(mean), brief(slices.Max(longest)))
}

func (t *trial) row(operation string, calls int, mean, longest string) {
	if t.check(nil) {
		fmt.Fprintf(t.out, "| %s | %s | %d | %s | %s |\n", t.name, operation, calls, mean, longest)
	}
}

// size reports a number of bytes in the column of the mean.
func (t *trial) size(what string, bytes int64) {
	t.row(what, 1, fmt.Sprintf("%.2f MiB", float64(bytes)/(1<<20)), "")
}

// brief prints d to three digits.
func brief(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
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

func shuffle[V any](t *trial, s []V) {
	t.random.Shuffle(len(s), func(i, j int) { s[i], s[j] = s[j], s[i] })
}
