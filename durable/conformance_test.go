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
	leaseqtest.Conformance(t, func(t *testing.T) leaseqtest.Subject {
		mock := clock.NewMock()
		q, err := durable.Open(filepath.Join(t.TempDir(), "queue.db"), codec.String(), leaseq.Config{Clock: mock})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			if err := q.Close(); err != nil {
				t.Error(err)
			}
		})
		return leaseqtest.Subject{Queue: q, Advance: mock.Add}
	})
}
