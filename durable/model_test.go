package durable

import (
	"os"
	"testing"

	"pgregory.net/rapid"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/internal/model"
)

func init() { model.SetDefaults("100") }

func TestADurableQueueAgreesWithTheModelAcrossRestarts(t *testing.T) {
	path := newPath(t)
	rapid.Check(t, func(t *rapid.T) {
		t.Cleanup(func() { os.Remove(path) })
		model.Run(t, model.Subject{Durable: true, Open: func(cfg leaseq.Config) (*queue, error) { return Open(path, codec.String(), cfg) }})
	})
}
