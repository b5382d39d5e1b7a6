package main

import (
	"path/filepath"

	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/durable"
)

var durablePeer = &peer{
	name: us,
	note: "durable.Open, on bbolt, which syncs twice for a commit. Each send, receive and delete waits for its commit, and concurrent calls share one.",
	open: func(s setup) (queue, error) {
		q, err := durable.Open(filepath.Join(s.dir, "leaseq.db"), codec.String(), leaseqConfig)
		return &leaseqQueue{s.bodies, q}, err
	},
}
