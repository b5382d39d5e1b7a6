package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/leaseq/leaseq"
)

func TestEveryCasePassesItsChecksAndPrintsARow(t *testing.T) {
	var out strings.Builder
	if err := run([]string{"-scale", "0.001", "-dir", t.TempDir()}, &out); err != nil {
		t.Fatal(err)
	}
	for _, c := range allCases() {
		if !strings.Contains(out.String(), "\n| "+c.name+" | ") {
			t.Errorf("%s has no row", c.name)
		}
	}
}

func TestRunPicksCases(t *testing.T) {
	var out strings.Builder
	if err := run([]string{"-scale", "0.001", "-dir", t.TempDir(), "-run", "^floor"}, &out); err != nil {
		t.Fatal(err)
	}
	if lines := strings.Count(out.String(), "\n"); lines != 3 {
		t.Errorf("want a heading and one row, got:\n%s", &out)
	}
	if err := run([]string{"-run", "no such case"}, &out); err == nil {
		t.Error("a pattern that matches nothing is accepted")
	}
}

func TestAFailedCallFailsItsCaseAndPrintsNothing(t *testing.T) {
	var out strings.Builder
	failing := trial{out: &out, sweepCase: sweepCase{body: func(t *trial) {
		t.once("first", func() error { return leaseq.ErrEmpty })
		t.once("second", func() error { return nil })
	}}}
	if err := failing.run(t.Context()); !errors.Is(err, leaseq.ErrEmpty) || out.Len() > 0 {
		t.Errorf("got the error %v and the output %q", err, &out)
	}
}
