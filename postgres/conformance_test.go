package postgres_test

import (
	"testing"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/internal/pgtest"
	"github.com/leaseq/leaseq/leaseqtest"
	"github.com/leaseq/leaseq/postgres"
)

func TestTheQueueConforms(t *testing.T) {
	openSubject := subjectsInOneSchema(t)
	leaseqtest.Conformance(t, func(t *testing.T) leaseqtest.Subject { return openSubject(t, leaseq.Config{}) })
}

func TestTheQueueConformsAsAWorkQueue(t *testing.T) {
	leaseqtest.WorkQueueConformance(t, subjectsInOneSchema(t))
}

// subjectsInOneSchema gives each rule a queue of its own, among those that the earlier rules have left.
func subjectsInOneSchema(t *testing.T) func(*testing.T, leaseq.Config) leaseqtest.Subject {
	clock := newClock(t)
	client := newClient(t, pgtest.Schema(t), clock)
	return func(t *testing.T, cfg leaseq.Config) leaseqtest.Subject {
		q, err := postgres.Open(t.Context(), client, t.Name(), codec.String(), cfg)
		check(t, err)
		return leaseqtest.Subject{Queue: q, Advance: clock.Add}
	}
}
