package main

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/leaseq/leaseq/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// The lines are sorted, and name no replica: both depend on timing.
const want = `4 jobs sent, 4 done; confirmed: kettle, teapot, mug, tray
order 1 (kettle) committed
order 1 confirmed
order 2 (piano) rolled back: the card was declined
order 3 (teapot) committed
order 3 confirmed
order 4 (mug) committed
order 4 confirmed
order 5 (tray) committed
order 5 confirmed
`

func TestOnlyCommittedOrdersAreConfirmedAndNothingIsLeft(t *testing.T) {
	schema := pgtest.Schema(t)
	var out strings.Builder
	if err := run(t.Context(), pgtest.URL(t), schema, &out); err != nil {
		t.Fatal(err)
	}
	lines := strings.Lines(regexp.MustCompile(` by replica [AB]`).ReplaceAllString(out.String(), ""))
	if got := strings.Join(slices.Sorted(lines), ""); got != want {
		t.Errorf("the output is\n%s\nwant\n%s", got, want)
	}
	if err := pgtest.Pool(t).QueryRow(t.Context(), "SELECT FROM pg_namespace WHERE nspname = $1", schema).Scan(); !errors.Is(err, pgx.ErrNoRows) {
		t.Errorf("the schema may be left: %v", err)
	}
}

func TestWithoutAURLItSaysHowToGiveOne(t *testing.T) {
	if err := run(t.Context(), "", "unused", io.Discard); !errors.Is(err, errNoDatabase) {
		t.Errorf("got %v, want %v", err, errNoDatabase)
	}
}
