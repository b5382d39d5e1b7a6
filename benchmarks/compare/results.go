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

// filter returns the sections with only the workloads and peers whose names match.
func filter(sections []section, workloads, peers *regexp.Regexp) []section {
	var chosen []section
	for _, s := range sections {
		kept := section{title: s.title}
		for _, w := range s.workloads {
			w := *w
			w.peers = slices.DeleteFunc(slices.Clone(w.peers), func(p sizedPeer) bool { return !peers.MatchString(p.name) })
			if workloads.MatchString(w.name) && len(w.peers) > 0 {
				kept.workloads = append(kept.workloads, &w)
			}
		}
		if len(kept.workloads) > 0 {
			chosen = append(chosen, kept)
		}
	}
	return chosen
}

// results holds what a comparison measured.
type results struct {
	sections []section
	rounds   int
	scale    float64
	samples  map[cell][]float64 // one for each round
}

// A cell identifies one peer's figure in one row.
type cell struct {
	row  *row
	peer string
}

// runRounds runs each workload on each of its peers once per round. The peers take turns
// within a workload, and a different one goes first in each round, so that changes in the
// speed of the machine affect them all alike.
func (h harness) runRounds(ctx context.Context, sections []section, rounds int, progress io.Writer) (*results, error) {
	res := &results{sections, rounds, h.scale, map[cell][]float64{}}
	for round := range rounds {
		for _, s := range sections {
			for _, w := range s.workloads {
				start := time.Now()
				for turn := range w.peers {
					if err := res.add(ctx, h, w, w.peers[(round+turn)%len(w.peers)]); err != nil {
						return nil, err
					}
				}
				fmt.Fprintf(progress, "round %d of %d: %s took %.1f s\n", round+1, rounds, w.name, time.Since(start).Seconds())
			}
		}
	}
	return res, nil
}

// add runs w on one peer and stores the figures.
func (res *results) add(ctx context.Context, h harness, w *workload, p sizedPeer) (err error) {
	var figures []float64
	pprof.Do(ctx, pprof.Labels("workload", w.name, "peer", p.name), func(ctx context.Context) {
		figures, err = h.runOnce(ctx, w, p)
	})
	if err != nil {
		return fmt.Errorf("%s, %s: %w", w.name, p.name, err)
	}
	for i, figure := range figures {
		c := cell{&w.rows[i], p.name}
		res.samples[c] = append(res.samples[c], figure)
	}
	return nil
}

// ratio returns the peer's median cost divided by leaseq's, if the two can be compared. Above
// 1, leaseq did better.
func (res *results) ratio(c cell) (float64, bool) {
	leaseqSamples, peerSamples := res.samples[cell{c.row, leaseqName}], res.samples[c]
	if c.peer == leaseqName || !c.row.unit.isCost() || leaseqSamples == nil || peerSamples == nil || median(leaseqSamples) <= 0 || median(peerSamples) <= 0 {
		return 0, false
	}
	return median(peerSamples) / median(leaseqSamples), true
}

// peers lists a section's peers in the order in which they first appear, each name once.
func (s section) peers() []*peer {
	var peers []*peer
	for _, w := range s.workloads {
		for _, p := range w.peers {
			if !slices.ContainsFunc(peers, func(seen *peer) bool { return seen.name == p.name }) {
				peers = append(peers, p.peer)
			}
		}
	}
	return peers
}
