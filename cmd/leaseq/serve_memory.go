package main

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// memoryAllowance is for connections, requests, replies and garbage. The rest of 256 MiB is the program's own text.
const memoryAllowance = 216 << 20

// limitGarbage keeps Go's memory limit just above what is stored, until ctx ends.
// Left to itself, the collector lets garbage take as much again as everything in use.
func limitGarbage(ctx context.Context, stored func() int64) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	inUse := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	for tick := time.Tick(100 * time.Millisecond); ; {
		metrics.Read(inUse)
		floor := int64(inUse[0].Value.Uint64()+inUse[1].Value.Uint64()) / 4 * 5 // below this, the collector would never rest
		debug.SetMemoryLimit(max(stored()/8*9+memoryAllowance, floor))          // an eighth is the allocator's rounding
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}
