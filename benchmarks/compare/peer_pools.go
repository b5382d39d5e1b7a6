package main

import (
	"context"
	"errors"

	"github.com/alitto/pond/v2"
	"github.com/panjf2000/ants/v2"
)

var pondPeer = &peer{
	name: "pond", module: "github.com/alitto/pond/v2",
	note: "A goroutine pool with an unbounded queue of functions. It has no leases, retries, delays or priorities. Tasks go in with Go, which makes no future.",
	open: openPool(func(handlers int, handle func(int)) (func(int) error, func(), error) {
		p := pond.NewPool(handlers)
		return func(number int) error { return p.Go(func() { handle(number) }) }, p.StopAndWait, nil
	}),
}

var antsPeer = &peer{
	name: "ants", module: "github.com/panjf2000/ants/v2",
	note: "A goroutine pool with no queue: a send waits for a free goroutine. It has no leases, retries, delays or priorities. It is the pool with one function, so a task is an integer.",
	open: openPool(func(handlers int, handle func(int)) (func(int) error, func(), error) {
		p, err := ants.NewPoolWithFuncGeneric(handlers, handle)
		if err != nil {
			return nil, nil, err
		}
		return p.Invoke, p.Release, nil
	}),
}

type poolStarter func(handlers int, handle func(int)) (submit func(int) error, stop func(), _ error)

// A poolQueue is a goroutine pool. It takes messages only while runHandlers runs, and from one sender.
type poolQueue struct {
	start   poolStarter
	started chan func(int) error
	submit  func(int) error
}

func openPool(start poolStarter) func(setup) (queue, error) {
	return func(setup) (queue, error) {
		return &poolQueue{start: start, started: make(chan func(int) error, 1)}, nil
	}
}

func (p *poolQueue) send(number int) error {
	if p.submit == nil {
		p.submit = <-p.started
	}
	return p.submit(number)
}

func (p *poolQueue) runHandlers(ctx context.Context, handlers int, handle func(int)) error {
	submit, stop, err := p.start(handlers, handle)
	if err != nil {
		return err
	}
	defer stop()
	p.started <- submit
	<-ctx.Done()
	return nil
}

func (*poolQueue) consume() (int, error)   { return 0, errors.ErrUnsupported }
func (*poolQueue) remaining() (int, error) { return 0, nil }
func (*poolQueue) close() error            { return nil }
