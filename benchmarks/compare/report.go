package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
)

// markdown returns the tables, with what a reader needs to judge them.
func (r *results) markdown() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Measured on %s. Rounds: %d, with the peers interleaved; each figure is the median.\n", machine(), r.rounds)
	fmt.Fprintf(&b, "Bodies are %d bytes, figures are for one message, and every message arrived exactly once.\n", bodySize)
	b.WriteString("The ratio in brackets says how many times better leaseq did: **bold** marks one below 1, where it lost, and ≈ one where the rounds overlap.\n" +
		"Spread is the widest range of one peer's rounds, over its median. A dash marks a workload that the peer did not run.\n")
	for _, s := range r.sections {
		fmt.Fprintf(&b, "\n### %s\n\n", s.title)
		r.writeFigures(&b, s)
		b.WriteString("\n")
		for _, p := range s.peers() {
			fmt.Fprintf(&b, "- **%s**%s: %s\n", p.name, version(p.module), p.note)
		}
		b.WriteString("\n")
		r.writeWorkloads(&b, s)
	}
	return b.String()
}

func (r *results) writeFigures(out io.Writer, s section) {
	peers := s.peers()
	head := []string{""}
	for _, p := range peers {
		head = append(head, p.name)
	}
	writeLine(out, append(head, "Spread")...)
	fmt.Fprintf(out, "|---|%s\n", strings.Repeat("--:|", len(peers)+1))
	for _, w := range s.workloads {
		for i := range w.rows {
			row := &w.rows[i]
			line := []string{row.label}
			for _, p := range peers {
				line = append(line, r.figure(cell{row, p.name}))
			}
			writeLine(out, append(line, r.spread(row, w.entrants))...)
		}
	}
}

func (r *results) figure(c cell) string {
	samples := r.samples[c]
	if samples == nil {
		return "–"
	}
	text := c.row.unit.format(median(samples))
	switch lead, ok := r.lead(c); {
	case !ok:
		return text
	case r.rounds > 1 && overlap(samples, r.samples[cell{c.row, us}]):
		return fmt.Sprintf("%s (≈%s)", text, factor.format(lead))
	case lead < 1:
		return fmt.Sprintf("%s (**%s**)", text, factor.format(lead))
	default:
		return fmt.Sprintf("%s (%s)", text, factor.format(lead))
	}
}

func overlap(a, b []float64) bool {
	return slices.Min(a) <= slices.Max(b) && slices.Min(b) <= slices.Max(a)
}

func (r *results) spread(row *row, entrants []entrant) string {
	if !row.unit.isCost() || r.rounds == 1 {
		return ""
	}
	var widest float64
	for _, e := range entrants {
		samples := r.samples[cell{row, e.name}]
		widest = max(widest, (slices.Max(samples)-slices.Min(samples))/median(samples))
	}
	return share.format(widest)
}

func (r *results) writeWorkloads(out io.Writer, s section) {
	writeLine(out, "Workload", "What it does", "Messages")
	fmt.Fprintln(out, "|---|---|---|")
	for _, w := range s.workloads {
		writeLine(out, "`"+w.name+"`", w.about, r.sizes(w))
	}
}

// sizes says how much work each entrant got, naming together those that got the same.
func (r *results) sizes(w *workload) string {
	var order []size
	names := map[size][]string{}
	for _, e := range w.entrants {
		s := e.scaled(r.scale)
		if names[s] == nil {
			order = append(order, s)
		}
		names[s] = append(names[s], e.name)
	}
	var parts []string
	for _, s := range order {
		text := english.Sprintf("%s: %d", strings.Join(names[s], ", "), s.messages)
		if s.parked > 0 {
			text += english.Sprintf(" with %d delayed", s.parked)
		}
		if s.waiters > 0 {
			text += english.Sprintf(" with %d waiting", s.waiters)
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, "; ")
}

func writeLine(out io.Writer, cells ...string) {
	fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
}

func machine() string {
	text := fmt.Sprintf("%d cores, %s/%s, %s", runtime.GOMAXPROCS(0), runtime.GOOS, runtime.GOARCH, runtime.Version())
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo") // Only Linux has it; elsewhere the model goes unnamed.
	if model := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(cpuinfo); model != nil {
		return fmt.Sprintf("%s, %s", model[1], text)
	}
	return text
}

// version returns " (module version)" as built into this program, or "".
func version(module string) string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range info.Deps {
			if dep.Path == module {
				return fmt.Sprintf(" (`%s` %s)", dep.Path, dep.Version)
			}
		}
	}
	return ""
}
