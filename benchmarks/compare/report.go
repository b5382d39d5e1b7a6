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

const tableLegend = `- The ratio in brackets says how many times better leaseq did than that peer. It is **bold** if it is below 1, where the peer did better.
- A ratio has ≈ before it if the two ranges of results overlap, so the difference may be noise.
- Spread is a peer's highest result minus its lowest, divided by its median. The column shows the largest spread in the row.
- A dash means that the peer did not run that workload.
`

// markdown returns the report: the tables of figures, and notes on the peers and workloads.
func (res *results) markdown() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Measured on %s. Each figure is the median over the rounds (`-rounds %d`), in which the peers take turns.\n", machine(), res.rounds)
	fmt.Fprintf(&b, "Times and sizes are per message, and rates are in messages per second. Bodies are %d bytes. Every message arrived exactly once.\n\n", bodySize)
	b.WriteString(tableLegend)
	for _, s := range res.sections {
		fmt.Fprintf(&b, "\n### %s\n\n", s.title)
		res.writeFigures(&b, s)
		b.WriteString("\n")
		for _, p := range s.peers() {
			fmt.Fprintf(&b, "- **%s**%s: %s\n", p.name, version(p.module), p.note)
		}
		b.WriteString("\n")
		res.writeWorkloads(&b, s)
	}
	return b.String()
}

func (res *results) writeFigures(out io.Writer, s section) {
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
				line = append(line, res.figure(cell{row, p.name}))
			}
			writeLine(out, append(line, res.spread(row, w.peers))...)
		}
	}
}

func (res *results) figure(c cell) string {
	samples := res.samples[c]
	if samples == nil {
		return "–"
	}
	text := c.row.unit.format(median(samples))
	switch ratio, ok := res.ratio(c); {
	case !ok:
		return text
	case res.rounds > 1 && overlap(samples, res.samples[cell{c.row, leaseqName}]):
		return fmt.Sprintf("%s (≈%s)", text, factor.format(ratio))
	case ratio < 1:
		return fmt.Sprintf("%s (**%s**)", text, factor.format(ratio))
	default:
		return fmt.Sprintf("%s (%s)", text, factor.format(ratio))
	}
}

func overlap(a, b []float64) bool {
	return slices.Min(a) <= slices.Max(b) && slices.Min(b) <= slices.Max(a)
}

func (res *results) spread(row *row, peers []sizedPeer) string {
	if !row.unit.isCost() || res.rounds == 1 {
		return ""
	}
	var widest float64
	for _, p := range peers {
		samples := res.samples[cell{row, p.name}]
		widest = max(widest, (slices.Max(samples)-slices.Min(samples))/median(samples))
	}
	return percent.format(widest)
}

func (res *results) writeWorkloads(out io.Writer, s section) {
	writeLine(out, "Workload", "What it does", "Messages")
	fmt.Fprintln(out, "|---|---|---|")
	for _, w := range s.workloads {
		writeLine(out, "`"+w.name+"`", w.description, res.sizes(w))
	}
}

// sizes says how much work each peer got. Peers that got the same amount are listed together.
func (res *results) sizes(w *workload) string {
	var order []size
	names := map[size][]string{}
	for _, p := range w.peers {
		s := p.scaled(res.scale)
		if names[s] == nil {
			order = append(order, s)
		}
		names[s] = append(names[s], p.name)
	}
	var parts []string
	for _, s := range order {
		text := english.Sprintf("%s: %d", strings.Join(names[s], ", "), s.messages)
		if s.delayed > 0 {
			text += english.Sprintf(" with %d delayed", s.delayed)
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
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo") // Only Linux has it; elsewhere the report omits the CPU model.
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
