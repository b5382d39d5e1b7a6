package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const (
	pageName    = "performance.md"
	chartName   = "comparison.svg"
	beginMarker = "<!-- comparison:begin -->"
	endMarker   = "<!-- comparison:end -->"
)

// readPage returns the page's text up to the begin marker and from the end marker, both left out.
func readPage(docs string) (before, after string, err error) {
	path := filepath.Join(docs, pageName)
	page, err := os.ReadFile(path)
	if err != nil {
		return "", "", err
	}
	before, rest, _ := strings.Cut(string(page), beginMarker)
	_, after, found := strings.Cut(rest, endMarker)
	if !found {
		return "", "", fmt.Errorf("%s needs %s and then %s, to mark where the tables go", path, beginMarker, endMarker)
	}
	return before, after, nil
}

// publish draws the chart in docs, and replaces what stands between the page's markers.
func (r *results) publish(docs string) error {
	before, after, err := readPage(docs)
	if err != nil {
		return err
	}
	if err := r.drawChart(filepath.Join(docs, chartName)); err != nil {
		return err
	}
	page := fmt.Sprintf("%s%s\n![How many times faster leaseq is than each peer](%s)\n\n%s\n%s%s",
		before, beginMarker, chartName, r.markdown(), endMarker, after)
	return os.WriteFile(filepath.Join(docs, pageName), []byte(page), 0o644)
}
