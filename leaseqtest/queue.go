package leaseqtest

import (
	"testing"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
)

// New returns an in-memory queue and the mock clock that it runs on. The queue is closed
// when the test ends. To share a clock between queues, put the mock in cfg.Clock.
// Any other clock, or an invalid cfg, fails the test.
func New[T any](t testing.TB, cfg leaseq.Config) (*leaseq.Queue[T], *clock.Mock) {
	t.Helper()
	mock, isMock := cfg.Clock.(*clock.Mock)
	if cfg.Clock != nil && !isMock {
		t.Fatalf("leaseqtest.New: Config.Clock is a %T, want nil or a *clock.Mock", cfg.Clock)
	}
	if mock == nil {
		mock = clock.NewMock()
	}
	cfg.Clock = mock
	q, err := leaseq.New[T](cfg)
	if err != nil {
		t.Fatalf("leaseqtest.New: %v", err)
	}
	t.Cleanup(func() { _ = q.Close() }) // only a durable queue can fail to close
	return q, mock
}
