package durable

import (
	"flag"
	"os"
	"testing"

	"pgregory.net/rapid"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/model"
)

// To explore beyond the seeded runs, pass -rapid.seed=0 and a large -rapid.checks.
func init() {
	check(flag.Set("rapid.seed", "1"))
	check(flag.Set("rapid.steps", "60"))
}

func TestADurableQueueAgreesWithTheModelAcrossRestarts(t *testing.T) {
	path := newPath(t)
	rapid.Check(t, func(t *rapid.T) {
		t.Cleanup(func() { os.Remove(path) })
		model.Run(t, model.Subject{Durable: true, Open: func(cfg leaseq.Config) (*queue, error) { return openUnsynced(path, cfg) }})
	})
}
