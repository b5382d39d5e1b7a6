package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/leaseq/leaseq/internal/load"
)

// A benchReport is what bench prints.
type benchReport struct {
	Queue string `json:"queue"`
	load.Result
	Error string `json:"error,omitempty"`
}

func (r benchReport) writeJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

func (r benchReport) writeText(w io.Writer) error {
	var text strings.Builder
	row := func(label, format string, args ...any) {
		fmt.Fprintf(&text, "%-11s %s\n", label, fmt.Sprintf(format, args...))
	}
	c := r.Config
	row("workload", "%s queue, producers %d, consumers %d, batch %d, %s-byte bodies, %v",
		r.Queue, c.Producers, c.Consumers, c.Batch, withCommas(int64(c.BodySize)), roundDuration(r.Elapsed))
	row("throughput", "%s messages/s handled, %s sent", formatRate(r.Throughput), formatRate(r.SendRate))
	row("latency", "%s", formatPercentiles(r.Latency))
	if c.Rate > 0 {
		row("send lag", "%s", formatPercentiles(r.SendLag))
	}
	const mib = 1 << 20
	row("memory", "peak heap %.1f MiB, peak total %.1f MiB, %.2f allocations a message",
		float64(r.Memory.PeakHeap)/mib, float64(r.Memory.PeakTotal)/mib, r.Memory.AllocsPerMessage)
	row("messages", "%s sent, %s handled, %s failures, %s duplicates, %s corrupt, %s lost",
		withCommas(r.Sent), withCommas(r.Handled), withCommas(r.Failures), withCommas(r.Duplicates), withCommas(r.Corrupt), withCommas(r.Lost))

	if r.Interrupted {
		row("note", "interrupted")
	}
	if r.Unfinished > 0 {
		row("note", "the run ended with %s messages unaccounted for", withCommas(r.Unfinished))
	}
	if r.FellBehind {
		row("note", "the consumers fell behind, so a longer run would show a higher latency")
	}
	if r.TooShort {
		row("note", "the --duration is too short for these delays and handler times, so the throughput reads too low")
	}
	if r.BacklogFull {
		row("note", "the --backlog of %s filled up and blocked the producers", withCommas(int64(c.Backlog)))
	}
	if intended := c.Rate * r.Elapsed.Seconds(); float64(r.Sent+int64(c.Producers*c.Batch)) < 0.95*intended {
		row("note", "the producers fell short of the --rate of %s", formatRate(c.Rate))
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

func formatRate(rate float64) string {
	if rate < 100 {
		return strconv.FormatFloat(rate, 'f', 1, 64)
	}
	return withCommas(int64(rate + 0.5))
}

// withCommas formats n, which must not be negative, with commas between the thousands.
func withCommas(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", withCommas(n/1000), n%1000)
}

// A progressLine shows progress on one line of a terminal, by overwriting that line.
type progressLine struct {
	terminal *os.File // nil if the output is not a terminal; nothing is written then
	duration time.Duration
	shown    int // the length of the text that is on the line now
}

func newProgressLine(w io.Writer, duration time.Duration) *progressLine {
	line := &progressLine{duration: duration}
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		line.terminal = f
	}
	return line
}

func (l *progressLine) show(p load.Progress) {
	if p.Draining {
		l.write(fmt.Sprintf("draining: %s messages left", withCommas(p.Sent-p.Handled)))
		return
	}
	l.write(fmt.Sprintf("%v of %v: %s handled, %s/s, backlog %s", p.Elapsed.Truncate(time.Second), l.duration,
		withCommas(p.Handled), formatRate(float64(p.Handled)/max(p.Elapsed, 1).Seconds()), withCommas(p.Sent-p.Handled)))
}

func (l *progressLine) clear() { l.write("") }

// write replaces the line with text. It uses only spaces and carriage returns, which every
// terminal understands.
func (l *progressLine) write(text string) {
	if l.terminal == nil {
		return
	}
	padded := fmt.Sprintf("%-*s", l.shown, text)
	if width, _, err := term.GetSize(int(l.terminal.Fd())); err == nil && width > 0 {
		padded = padded[:min(len(padded), width-1)] // a line that wraps cannot be overwritten
	}
	fmt.Fprint(l.terminal, "\r", padded, "\r")
	l.shown = len(text)
}
