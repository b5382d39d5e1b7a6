package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/leaseq/leaseq/internal/human"
	"github.com/leaseq/leaseq/internal/load"
)

// A benchReport is what bench prints.
type benchReport struct {
	Queue string `json:"queue"`
	load.Result
	Error string `json:"error,omitempty"`
}

func (r benchReport) writeText(w io.Writer) error {
	var text strings.Builder
	row := func(label, format string, args ...any) {
		fmt.Fprintf(&text, "%-11s %s\n", label, fmt.Sprintf(format, args...))
	}
	c := r.Config
	row("workload", "%s queue, producers %d, consumers %d, batch %d, %s-byte bodies, %v",
		r.Queue, c.Producers, c.Consumers, c.Batch, human.Count(c.BodySize), roundDuration(r.Elapsed))
	row("throughput", "%s messages/s handled, %s sent", human.Rate(r.Throughput), human.Rate(r.SendRate))
	row("latency", "%s", formatPercentiles(r.Latency))
	if c.Rate > 0 {
		row("send lag", "%s", formatPercentiles(r.SendLag))
	}
	const mib = 1 << 20
	row("memory", "peak heap %.1f MiB, peak total %.1f MiB, %.2f allocations a message",
		float64(r.Memory.PeakHeap)/mib, float64(r.Memory.PeakTotal)/mib, r.Memory.AllocsPerMessage)
	row("messages", "%s sent, %s handled, %s failures, %s duplicates, %s corrupt, %s lost",
		human.Count(r.Sent), human.Count(r.Handled), human.Count(r.Failures), human.Count(r.Duplicates), human.Count(r.Corrupt), human.Count(r.Lost))

	if r.Interrupted {
		row("note", "interrupted")
	}
	if r.Unfinished > 0 {
		row("note", "the run ended with %s messages unaccounted for", human.Count(r.Unfinished))
	}
	if r.FellBehind {
		row("note", "the consumers fell behind, so a longer run would show a higher latency")
	}
	if r.TooShort {
		row("note", "the --duration is too short for these delays and handler times, so the throughput reads too low")
	}
	if r.BacklogFull {
		row("note", "the --backlog of %s filled up and blocked the producers", human.Count(c.Backlog))
	}
	if intended := c.Rate * r.Elapsed.Seconds(); float64(r.Sent+int64(c.Producers*c.Batch)) < 0.95*intended {
		row("note", "the producers fell short of the --rate of %s", human.Rate(c.Rate))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func formatPercentiles(p load.Percentiles) string {
	if p.Count == 0 {
		return "no messages"
	}
	return fmt.Sprintf("p50 %v, p90 %v, p99 %v, p99.9 %v, max %v", roundDuration(p.P50), roundDuration(p.P90), roundDuration(p.P99), roundDuration(p.P999), roundDuration(p.Max))
}

// roundDuration rounds d to three significant digits.
func roundDuration(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 && unit < time.Second {
		unit *= 10
	}
	return d.Round(unit)
}

func describeProgress(p load.Progress, duration time.Duration) string {
	if p.Draining {
		return fmt.Sprintf("draining: %s messages left", human.Count(p.Sent-p.Handled))
	}
	return fmt.Sprintf("%v of %v: %s handled, %s/s, backlog %s", p.Elapsed.Truncate(time.Second), duration,
		human.Count(p.Handled), human.Rate(float64(p.Handled)/max(p.Elapsed, 1).Seconds()), human.Count(p.Sent-p.Handled))
}
