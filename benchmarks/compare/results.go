package main

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"runtime/pprof"
	"slices"
	"time"
)

// choose returns the part of sections whose workloads and peers match.
func choose(sections []section, workloads, peers *regexp.Regexp) []section {
	var chosen []section
	for _, s := range sections {
		kept := section{title: s.title}
		for _, w := range s.workloads {
			w := *w
			w.entrants = slices.DeleteFunc(slices.Clone(w.entrants), func(e entrant) bool { return !peers.MatchString(e.name) })
			if workloads.MatchString(w.name) && len(w.entrants) > 0 {
				kept.workloads = append(kept.workloads, &w)
			}
		}
		if len(kept.workloads) > 0 {
			chosen = append(chosen, kept)
		}
	}
	return chosen
}

// results holds what a race measured.
type results struct {
	sections []section
	rounds   int
	scale    float64
	samples  map[cell][]float64 // one for each round
}

// A cell is one peer's place in one row.
type cell struct {
	row  *row
	peer string
}

// race runs every trial once a round. Peers take turns within a workload, and a
// different one starts each round, so that a drifting machine treats them alike.
func (tr track) race(ctx context.Context, sections []section, rounds int, progress io.Writer) (*results, error) {
	r := &results{sections, rounds, tr.scale, map[cell][]float64{}}
	for round := range rounds {
		for _, s := range sections {
			for _, w := range s.workloads {
				start := time.Now()
				for turn := range w.entrants {
					if err := r.add(ctx, tr, w, w.entrants[(round+turn)%len(w.entrants)]); err != nil {
						return nil, err
					}
				}
				fmt.Fprintf(progress, "round %d of %d: %s took %.1f s\n", round+1, rounds, w.name, time.Since(start).Seconds())
			}
		}
	}
	return r, nil
}

// add runs one trial and keeps its figures.
func (r *results) add(ctx context.Context, tr track, w *workload, e entrant) (err error) {
	var figures []float64
	pprof.Do(ctx, pprof.Labels("workload", w.name, "peer", e.name), func(ctx context.Context) {
		figures, err = tr.run(ctx, w, e)
	})
	if err != nil {
		return fmt.Errorf("%s, %s: %w", w.name, e.name, err)
	}
	for i, figure := range figures {
		c := cell{&w.rows[i], e.name}
		r.samples[c] = append(r.samples[c], figure)
	}
	return nil
}

// lead returns how many times better leaseq did than the cell's peer, if the two can be compared.
func (r *results) lead(c cell) (ratio float64, ok bool) {
	ours, theirs := r.samples[cell{c.row, us}], r.samples[c]
	if c.peer == us || !c.row.unit.isCost() || ours == nil || theirs == nil || median(ours) <= 0 || median(theirs) <= 0 {
		return 0, false
	}
	return median(theirs) / median(ours), true
}

// peers lists a section's peers, each name once, in the order of first appearance.
func (s section) peers() []*peer {
	var peers []*peer
	for _, w := range s.workloads {
		for _, e := range w.entrants {
			if !slices.ContainsFunc(peers, func(p *peer) bool { return p.name == e.name }) {
				peers = append(peers, e.peer)
			}
		}
	}
	return peers
}
