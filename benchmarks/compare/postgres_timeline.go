package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// A timeline measures a steady load in equal intervals.
type timeline struct {
	intervals int
	each      time.Duration
	progress  io.Writer // gets a line after each interval
}

func newTimeline(total time.Duration, intervals int, progress io.Writer) timeline {
	return timeline{intervals, total / time.Duration(intervals), progress}
}

// underSnapshot returns the time per message for a plain backlog and for the load alone. The
// figures of watch follow, with an old snapshot open.
func (t timeline) underSnapshot(callers int, send sendFunc) func(*run) []float64 {
	return func(r *run) []float64 {
		plain := r.plainBacklog(0, r.messages, usualHandlers)
		l := r.startLoad(callers, send, 0)
		before, _ := t.interval(l, "before the snapshot")
		var figures []float64
		r.must(r.postgres().withSnapshot(r.ctx, func() { figures = t.watch(l) }))
		l.finish()
		return t.withSlowdowns([]float64{plain, before}, figures, before)
	}
}

// soak returns the time per message for a plain backlog, and then the figures of watch.
func (t timeline) soak(r *run) []float64 {
	plain := r.plainBacklog(0, r.messages, usualHandlers)
	l := r.startLoad(64, replica.send, 100)
	figures := t.watch(l)
	l.finish()
	return t.withSlowdowns([]float64{plain}, figures, figures[0])
}

// withSlowdowns joins the figures, and adds how much slower the slowest interval was than start,
// and than the plain backlog, which is first in baselines.
func (t timeline) withSlowdowns(baselines, figures []float64, start float64) []float64 {
	slowest := slices.Max(figures[:t.intervals])
	return slices.Concat(baselines, figures, []float64{slowest / start, slowest / baselines[0]})
}

// rows describes the figures of withSlowdowns. start names the time that the load is compared with.
func (t timeline) rows(name, start string, baselines ...row) []row {
	var rates, sizes []row
	for i := range t.intervals {
		rates = append(rates, row{fmt.Sprintf("%s: %s", name, t.span(i)), rate})
		sizes = append(sizes, row{fmt.Sprintf("%s: tables at %v", name, t.startOf(i+1)), diskSize})
	}
	return slices.Concat([]row{{name + ": plain backlog", rate}}, baselines, rates, sizes, []row{
		{name + ": worst slowdown against " + start, factor}, {name + ": worst slowdown against the plain backlog", factor},
	})
}

func (t timeline) startOf(i int) time.Duration {
	return (time.Duration(i) * t.each).Round(time.Millisecond)
}

func (t timeline) span(i int) string { return fmt.Sprintf("%v to %v", t.startOf(i), t.startOf(i+1)) }

// watch returns the time per message in each interval, and then the tables' size after each.
func (t timeline) watch(l *steadyLoad) []float64 {
	figures := make([]float64, 2*t.intervals)
	for i := range t.intervals {
		figures[i], figures[t.intervals+i] = t.interval(l, t.span(i))
	}
	return figures
}

func (t timeline) interval(l *steadyLoad, label string) (perMessage, bytes float64) {
	r := l.r
	start, before := time.Now(), l.handled.Load()
	await(r, time.After(t.each))
	perMessage = float64(time.Since(start)) / float64(max(1, l.handled.Load()-before))

	tables, err := r.postgres().tables(r.ctx)
	r.must(err)
	var sizes []string
	for _, table := range tables {
		bytes += float64(table.Bytes)
		sizes = append(sizes, table.Name+" "+diskSize.format(float64(table.Bytes)))
	}
	fmt.Fprintf(t.progress, "  %s, %s: %s; %s\n", r.peer.name, label, rate.format(perMessage), strings.Join(sizes, ", "))
	return perMessage, bytes
}
