package main

import (
	"path/filepath"

	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/durable"
)

var durablePeer = &peer{
	name: leaseqName,
	note: "A queue from durable.Open. It appends to a log, and syncs once per commit. " +
		"Each send, receive and delete waits for its commit, and concurrent calls share one (group commit).",
	open: func(s setup) (queue, error) {
		q, err := durable.Open(filepath.Join(s.dir, "leaseq.db"), codec.String(), leaseqConfig)
		return &leaseqQueue{s.bodies, q}, err
	},
}
