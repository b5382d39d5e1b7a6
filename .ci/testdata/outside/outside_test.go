package outside

import (
	"testing"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/leaseqtest"
)

func TestTheQueueConforms(t *testing.T) {
	leaseqtest.Conformance(t, func(*testing.T) leaseqtest.Subject {
		mock := clock.NewMock()
		return leaseqtest.Subject{Queue: &Queue{Clock: mock}, Advance: mock.Add}
	})
}

func TestTheWrapperConforms(t *testing.T) {
	leaseqtest.Conformance(t, func(t *testing.T) leaseqtest.Subject {
		q, mock := leaseqtest.New[string](t, leaseq.Config{})
		return leaseqtest.Subject{Queue: UrgentFirst{q}, Advance: mock.Add}
	})
}

func TestTheWrapperPutsUrgentMessagesFirstUnlessTheyHaveAPriority(t *testing.T) {
	q, _ := leaseqtest.New[string](t, leaseq.Config{})
	urgent := leaseq.WithAttributes(map[string]string{"urgent": "yes"})
	for _, m := range []leaseq.Outgoing[string]{
		{Body: "plain"},
		{Body: "chosen", Options: []leaseq.SendOption{urgent, leaseq.WithPriority(16)}},
		{Body: "urgent", Options: []leaseq.SendOption{urgent}},
	} {
		if _, err := (UrgentFirst{q}).Send(t.Context(), m.Body, m.Options...); err != nil {
			t.Fatal(err)
		}
	}
	leaseqtest.AssertBodies(t, q, leaseq.Active, "urgent", "plain", "chosen")
}
