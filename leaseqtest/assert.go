package leaseqtest

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
)

const (
	// waitLimit bounds every wait, in real time. Only a failing test waits this long.
	waitLimit = 10 * time.Second

	// A failure lists this many messages of each state, and this many characters of each value.
	shownMessages = 10
	shownChars    = 80
)

// Counts is the number of messages in each state.
type Counts struct{ Active, Inactive, Delayed, Dead int }

func countsOf(s leaseq.Stats) Counts { return Counts{s.Active, s.Inactive, s.Delayed, s.Dead} }

// WaitForReceivers returns once at least n receivers are blocked on q, after
// which it is safe to move the clock. It stops the test after 10 s of real time.
func WaitForReceivers[T any](t testing.TB, q *leaseq.Queue[T], n int) {
	t.Helper()
	if got, ok := waitForStats(q, func(s leaseq.Stats) bool { return s.Waiting >= n }); !ok {
		t.Fatalf("after %v, %d receivers are blocked, want %d\n%s", waitLimit, got.Waiting, n, contents(q))
	}
}

// WaitForCounts returns once q holds exactly want, for tests in which other
// goroutines do the work. It stops the test after 10 s of real time.
func WaitForCounts[T any](t testing.TB, q *leaseq.Queue[T], want Counts) {
	t.Helper()
	if got, ok := waitForStats(q, func(s leaseq.Stats) bool { return countsOf(s) == want }); !ok {
		t.Fatalf("after %v, counts are %+v, want %+v\n%s", waitLimit, countsOf(got), want, contents(q))
	}
}

// AssertCounts checks that q holds exactly want. If not, the test fails but continues.
func AssertCounts[T any](t testing.TB, q *leaseq.Queue[T], want Counts) {
	t.Helper()
	if got := countsOf(q.Stats()); got != want {
		t.Errorf("counts are %+v, want %+v\n%s", got, want, contents(q))
	}
}

// AssertBodies checks that the messages in a state have the bodies in want, in the
// order of [leaseq.Queue.Messages]. If not, the test fails but continues.
// Bodies are compared with [reflect.DeepEqual].
func AssertBodies[T any](t testing.TB, q *leaseq.Queue[T], state leaseq.State, want ...T) {
	t.Helper()
	n := 0
	for m := range q.Messages(state) {
		if n == len(want) {
			t.Errorf("%v message %d is %s, want only %d messages\n%s", state, n, quote(m.Body), n, contents(q))
			return
		}
		if !reflect.DeepEqual(m.Body, want[n]) {
			t.Errorf("%v message %d is %s, want %s%s\n%s", state, n, quote(m.Body), quote(want[n]), difference(m.Body, want[n]), contents(q))
			return
		}
		n++
	}
	if n < len(want) {
		t.Errorf("%v message %d is missing, want %s\n%s", state, n, quote(want[n]), contents(q))
	}
}

func waitForStats[T any](q *leaseq.Queue[T], done func(leaseq.Stats) bool) (leaseq.Stats, bool) {
	start := time.Now()
	for pause := time.Microsecond; ; pause = min(2*pause, 5*time.Millisecond) {
		if s := q.Stats(); done(s) || time.Since(start) >= waitLimit {
			return s, done(s)
		}
		time.Sleep(pause)
	}
}

// contents lists the first messages of each state.
func contents[T any](q *leaseq.Queue[T]) string {
	counts, now := countsOf(q.Stats()), q.Config().Clock.Now()
	if counts == (Counts{}) {
		return "the queue is empty"
	}
	var b strings.Builder
	b.WriteString("the queue holds:")
	list := func(state leaseq.State, total int) {
		n := 0
		for m := range q.Messages(state) {
			if n == shownMessages {
				fmt.Fprintf(&b, "\n  %v and %d more", state, total-n)
				return
			}
			fmt.Fprintf(&b, "\n  %v %s", state, describe(m, now))
			n++
		}
	}
	list(leaseq.Active, counts.Active)
	list(leaseq.Inactive, counts.Inactive)
	list(leaseq.Delayed, counts.Delayed)
	list(leaseq.Dead, counts.Dead)
	return b.String()
}

func describe[T any](m leaseq.Message[T], now time.Time) string {
	s := fmt.Sprintf("%s id=%v priority=%d attempts=%d", quote(m.Body), m.ID, m.Priority, m.DequeueCount)
	if m.VisibleTime.After(now) {
		s += fmt.Sprintf(" visible-in=%v", m.VisibleTime.Sub(now))
	}
	if m.Group != "" {
		s += " group=" + quote(m.Group)
	}
	if m.LastError != "" {
		s += " last-error=" + quote(m.LastError)
	}
	if m.DeadReason != "" && m.DeadReason != m.LastError {
		s += " dead-reason=" + quote(m.DeadReason)
	}
	return s
}

// difference shows where two values first differ, if quote would cut them off before that point.
func difference[T any](got, want T) string {
	a, b := textOf(got), textOf(want)
	at := 0
	for at < min(len(a), len(b)) && a[at] == b[at] {
		at++
	}
	if at < shownChars {
		return ""
	}
	return fmt.Sprintf("; from byte %d it is %s, want %s", at, quote(a[at:]), quote(b[at:]))
}

func textOf[T any](v T) string {
	if r := reflect.ValueOf(v); r.Kind() == reflect.Slice && r.Type().Elem().Kind() == reflect.Uint8 {
		return string(r.Bytes())
	}
	return fmt.Sprintf("%+v", v)
}

// quote prints any value as one short line that is safe for a terminal.
func quote[T any](v T) string {
	text := textOf(v)
	if head := fmt.Sprintf("%.*s", shownChars, text); len(head) < len(text) {
		return fmt.Sprintf("%q... (%d bytes)", head, len(text))
	}
	return fmt.Sprintf("%q", text)
}
