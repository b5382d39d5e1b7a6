package leaseqtest

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// A recorder is a testing.TB that records a failure instead of failing the real test.
type recorder struct {
	testing.TB
	output   strings.Builder
	failed   bool
	cleanups []func()
}

// failureOf runs a test, and returns its output if it fails.
func failureOf(t *testing.T, test func(testing.TB)) string {
	r, done := &recorder{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		test(r)
	}()
	<-done
	for _, cleanup := range r.cleanups {
		cleanup()
	}
	if !r.failed {
		return ""
	}
	return r.output.String()
}

func (r *recorder) Cleanup(f func())  { r.cleanups = append(r.cleanups, f) }
func (r *recorder) Failed() bool      { return r.failed }
func (r *recorder) Skip(...any)       { runtime.Goexit() }
func (r *recorder) Fatal(args ...any) { r.Fatalf("%s", fmt.Sprint(args...)) }

func (r *recorder) Logf(format string, args ...any) { fmt.Fprintf(&r.output, format+"\n", args...) }

func (r *recorder) Errorf(format string, args ...any) {
	r.failed = true
	r.Logf(format, args...)
}

func (r *recorder) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

func wantFailure(t *testing.T, test func(testing.TB), parts ...string) string {
	t.Helper()
	got := failureOf(t, test)
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("the failure lacks %q:\n%s", part, got)
		}
	}
	return got
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
