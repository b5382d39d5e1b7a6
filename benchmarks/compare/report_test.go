package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheTableGivesMediansAndMarksAFasterPeer(t *testing.T) {
	w := &workload{
		name: "cycle", rows: []row{{"Cycle", duration}},
		peers: []sizedPeer{leaseqPeer.sized(64), channelPeer.sized(64), goqitePeer.sized(64)},
	}
	r := results{sections: []section{{"In memory", []*workload{w}}}, rounds: 3, scale: 1, samples: map[cell][]float64{
		{&w.rows[0], "leaseq"}:  {250, 200, 150},
		{&w.rows[0], "channel"}: {50, 50, 50},
		{&w.rows[0], "goqite"}:  {48_000, 49_000, 48_640},
	}}
	want := "| Cycle | 200 ns | 50 ns (**0.25×**) | 48.6 µs (243×) | 50% |\n"
	if got := r.markdown(); !strings.Contains(got, want) {
		t.Errorf("want the line\n%sin\n%s", want, got)
	}
}

func TestPublishingReplacesOnlyWhatIsBetweenTheMarkers(t *testing.T) {
	docs := t.TempDir()
	path := filepath.Join(docs, pageName)
	before, after := "# Performance\n"+beginMarker, endMarker+"\nMore.\n"
	if err := os.WriteFile(path, []byte(before+"stale"+after), 0o600); err != nil {
		t.Fatal(err)
	}
	args := []string{"-workloads=^cycle$", "-peers=leaseq|channel", "-scale=0.01", "-docs", docs, "-dir", docs}
	var printed strings.Builder
	if err := execute(t.Context(), args, &printed, io.Discard); err != nil {
		t.Fatal(err)
	}
	raw, err := os.ReadFile(path)
	if page := string(raw); err != nil || !strings.HasPrefix(page, before) || !strings.HasSuffix(page, after) ||
		!strings.Contains(page, printed.String()) || !strings.Contains(page, "| Cycle |") || strings.Contains(page, "stale") {
		t.Errorf("the page is\n%s\nerror: %v", page, err)
	}
	if chart, err := os.ReadFile(filepath.Join(docs, chartName)); err != nil || !strings.Contains(string(chart), ">channel<") {
		t.Errorf("the chart does not name the peer; error: %v", err)
	}
}

func TestAPageWithoutMarkersIsRefusedBeforeMeasuring(t *testing.T) {
	docs := t.TempDir()
	if err := os.WriteFile(filepath.Join(docs, pageName), []byte(endMarker+beginMarker), 0o600); err != nil {
		t.Fatal(err)
	}
	var progress strings.Builder
	err := execute(t.Context(), []string{"-scale=0.0001", "-docs", docs, "-dir", docs}, io.Discard, &progress)
	if err == nil || !strings.Contains(err.Error(), beginMarker) || progress.Len() > 0 {
		t.Errorf("got %v, after %q", err, progress.String())
	}
}

func TestOnlyAFullComparisonWritesToTheDocs(t *testing.T) {
	for arg, want := range map[string]string{
		"-rounds=5": "../docs", "-peers=leaseq": "", "-workloads=cycle": "", "-scale=0.5": "", "-cpuprofile=cpu.out": "", "-postgres": "",
	} {
		o, err := parse([]string{arg})
		if err != nil {
			t.Fatal(err)
		}
		if o.docs != want {
			t.Errorf("%s writes to %q, want %q", arg, o.docs, want)
		}
	}
}
