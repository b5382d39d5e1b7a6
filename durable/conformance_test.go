package durable_test

import (
	"path/filepath"
	"testing"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/durable"
	"github.com/leaseq/leaseq/leaseqtest"
)

func TestTheDurableQueueConforms(t *testing.T) {
	leaseqtest.Conformance(t, func(t *testing.T) leaseqtest.Subject { return openSubject(t, leaseq.Config{}) })
}

func TestTheDurableQueueConformsAsAWorkQueue(t *testing.T) {
	leaseqtest.WorkQueueConformance(t, openSubject)
}

func openSubject(t *testing.T, cfg leaseq.Config) leaseqtest.Subject {
	mock := clock.NewMock()
	cfg.Clock = mock
	q, err := durable.Open(filepath.Join(t.TempDir(), "queue.db"), codec.String(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := q.Close(); err != nil {
			t.Error(err)
		}
	})
	return leaseqtest.Subject{Queue: q, Advance: mock.Add}
}
