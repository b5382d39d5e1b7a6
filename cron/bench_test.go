//go:build unix

package cron_test

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/leaseqtest"
)

const manyEntries = 10_000

// distantEntries have markers, and no tick for two days.
func distantEntries() []entry {
	return entries(manyEntries, fmt.Sprintf("CRON_TZ=Europe/Berlin 0 0 * * %d", time.Now().AddDate(0, 0, 4).Weekday()))
}

// startAndWait returns once every entry has its marker, which is when the first sweep begins.
func startAndWait(b *testing.B, q *queue, all []entry) (stop func()) {
	started := make(chan struct{})
	signal := sync.OnceFunc(func() { close(started) })
	stop = start(b, remote{queue: q, around: func(_ context.Context, method string, call func() error) error {
		if method == "List" {
			signal()
		}
		return call()
	}}, all...)
	<-started
	return stop
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkIdle measures the CPU time of the whole process for each second of real time. Give it -benchtime=60x.
func BenchmarkIdle(b *testing.B) {
	for name, all := range map[string][]entry{"entries=0": nil, "entries=10000": distantEntries()} {
		b.Run(name, func(b *testing.B) {
			startAndWait(b, newQueue(b, leaseq.Config{}), all)
			time.Sleep(time.Second) // for the first sweep
			debug.FreeOSMemory()
			before := cpuTime(b)
			for b.Loop() {
				time.Sleep(time.Second)
			}
			b.ReportMetric(float64((cpuTime(b)-before).Microseconds())/float64(b.N), "cpu-µs/s")
		})
	}
}

func eachQueue(b *testing.B, bench func(b *testing.B, q *queue)) {
	b.Run("memory", func(b *testing.B) { bench(b, newQueue(b, leaseq.Config{})) })
	b.Run("durable", func(b *testing.B) { bench(b, openDurable(b, filepath.Join(b.TempDir(), "queue"))) })
}

// BenchmarkStart measures the first start of 10,000 entries.
func BenchmarkStart(b *testing.B) {
	eachQueue(b, func(b *testing.B, q *queue) {
		all := distantEntries()
		for b.Loop() {
			startAndWait(b, q, all)()
			check(b, q.Purge(b.Context()))
		}
	})
}

// BenchmarkMissedTickBesideABacklog measures how long a restart takes to find a missed tick among a million Delayed messages.
func BenchmarkMissedTickBesideABacklog(b *testing.B) {
	q, mock := leaseqtest.New[string](b, leaseq.Config{})
	for range 1_000_000 {
		_, err := q.Send(b.Context(), "unrelated", leaseq.WithDelay(6*day))
		check(b, err)
	}
	all := entries(1, "@every 1s")
	startAndWait(b, q, all)()
	for b.Loop() {
		mock.Add(time.Second)
		stop := start(b, q, all...)
		d, err := q.Receive(b.Context())
		check(b, err)
		check(b, q.Delete(b.Context(), d.Receipt))
		stop()
	}
}

// BenchmarkTicksAtOnce measures how long after their time the last of 10,000 ticks is Active.
func BenchmarkTicksAtOnce(b *testing.B) {
	eachQueue(b, func(b *testing.B, q *queue) {
		const period = 20 * time.Second
		time.Sleep(time.Until(time.Now().Truncate(period).Add(period)))
		startAndWait(b, q, entries(manyEntries, fmt.Sprint("@every ", period)))
		var late time.Duration
		for want := manyEntries; b.Loop(); want += manyEntries {
			for q.Stats().Active < want {
				time.Sleep(5 * time.Millisecond)
			}
			late += time.Since(time.Now().Truncate(period))
		}
		b.ReportMetric(float64(late.Milliseconds())/float64(b.N), "ms-late")
	})
}
