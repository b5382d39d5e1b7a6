package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestEveryCasePassesItsChecksAndPrintsARow(t *testing.T) {
	t.Run("without a database", func(t *testing.T) {
		t.Setenv(postgresVariable, "")
		requireRows(t, "")
	})
	t.Run("on PostgreSQL", func(t *testing.T) {
		t.Setenv(postgresVariable, pgtest.URL(t))
		requireRows(t, "/postgres/")
	})
}

func requireRows(t *testing.T, partOfName string) {
	var out strings.Builder
	if err := execute([]string{"-scale", "0.001", "-dir", t.TempDir(), "-run", partOfName}, &out); err != nil {
		t.Fatal(err)
	}
	for _, c := range allCases() {
		if strings.Contains(c.name, partOfName) && !strings.Contains(out.String(), "\n| "+c.name+" | ") {
			t.Errorf("%s has no row", c.name)
		}
	}
}

func TestTheRunFlagSelectsCases(t *testing.T) {
	var out strings.Builder
	if err := execute([]string{"-scale", "0.001", "-dir", t.TempDir(), "-run", "^baseline"}, &out); err != nil {
		t.Fatal(err)
	}
	if lines := strings.Count(out.String(), "\n"); lines != 3 {
		t.Errorf("want a heading and one row, got:\n%s", &out)
	}
	if err := execute([]string{"-run", "no such case"}, &out); err == nil {
		t.Error("a pattern that matches nothing is accepted")
	}
}

func TestAFailedCallFailsItsCaseAndPrintsNothing(t *testing.T) {
	var out strings.Builder
	failing := run{out: &out, benchCase: benchCase{measure: func(r *run) {
		r.timeOne("first", func() error { return leaseq.ErrEmpty })
		r.timeOne("second", func() error { return nil })
	}}}
	if err := failing.execute(t.Context()); !errors.Is(err, leaseq.ErrEmpty) || out.Len() > 0 {
		t.Errorf("got the error %v and the output %q", err, &out)
	}
}
