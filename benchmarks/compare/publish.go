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

// readPage returns the page's text before the begin marker and after the end marker.
func readPage(docs string) (before, after string, err error) {
	path := filepath.Join(docs, pageName)
	page, err := os.ReadFile(path)
	if err != nil {
		return "", "", err
	}
	before, rest, _ := strings.Cut(string(page), beginMarker)
	_, after, found := strings.Cut(rest, endMarker)
	if !found {
		return "", "", fmt.Errorf("%s must contain %s and then %s, which mark where the tables go", path, beginMarker, endMarker)
	}
	return before, after, nil
}

// publish writes the chart to the docs folder, and replaces the text between the page's
// markers with the report.
func (res *results) publish(docs string) error {
	before, after, err := readPage(docs)
	if err != nil {
		return err
	}
	if err := res.drawChart(filepath.Join(docs, chartName)); err != nil {
		return err
	}
	page := fmt.Sprintf("%s%s\n![How many times faster leaseq is than each peer](%s)\n\n%s\n%s%s",
		before, beginMarker, chartName, res.markdown(), endMarker, after)
	return os.WriteFile(filepath.Join(docs, pageName), []byte(page), 0o644)
}
