package leaseq_test

import (
	"flag"
	"testing"

	"pgregory.net/rapid"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/index"
	"github.com/leaseq/leaseq/internal/model"
)

// Runs are seeded so that they repeat. To explore, pass -rapid.seed=0 and a large -rapid.checks.
func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "300", "rapid.steps": "60"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

func checkAgainstModel(t *testing.T, subject model.Subject) {
	defer func(degree int) { index.Degree = degree }(index.Degree)
	index.Degree = 2
	subject.Open, subject.Check = leaseq.New[string], (*leaseq.Queue[string]).CheckInvariants
	rapid.Check(t, func(t *rapid.T) { model.Run(t, subject) })
}

func TestStoreAgreesWithTheModel(t *testing.T) {
	checkAgainstModel(t, model.Subject{Sequential: true})
}

func TestBlockedCallsCancellationAndCloseAgreeWithTheModel(t *testing.T) {
	checkAgainstModel(t, model.Subject{})
}
