package durable

import "github.com/leaseq/leaseq/internal/journal"

const relayChunk = 512 // messages handed over at a time

// relay hands messages to a restorer on a second goroutine, so that rebuilding the
// queue's indexes overlaps with reading and decoding the file.
type relay[T any] struct {
	filling []loaded[T]
	full    chan []loaded[T]
	empty   chan []loaded[T]
	result  chan error
}

type loaded[T any] struct {
	journal.Message
	body T
}

func startRelay[T any](to journal.Restorer[T]) *relay[T] {
	const spares = 8
	r := &relay[T]{full: make(chan []loaded[T], spares+1), empty: make(chan []loaded[T], spares+1), result: make(chan error)}
	for range spares {
		r.empty <- nil
	}
	go func() {
		var err error
		for chunk := range r.full {
			for i := 0; i < len(chunk) && err == nil; i++ {
				err = to.Message(&chunk[i].Message, chunk[i].body)
			}
			r.empty <- chunk[:0]
		}
		r.result <- err
	}()
	return r
}

func (r *relay[T]) add(m *journal.Message, body T) {
	if r.filling = append(r.filling, loaded[T]{*m, body}); len(r.filling) == relayChunk {
		r.full <- r.filling
		r.filling = <-r.empty
	}
}

// finish ends the goroutine, and returns the restorer's first error.
func (r *relay[T]) finish() error {
	r.full <- r.filling
	close(r.full)
	return <-r.result
}
