package main

import "reflect"

var channelPeer = &peer{
	name: "channel",
	note: "A baseline: a buffered Go channel with room for every message. It has no leases, deletes, delays or priorities.",
	open: func(s setup) (queue, error) { return &channelQueue{s.bodies, make(chan string, s.capacity)}, nil },
}

type channelQueue struct {
	bodies
	ch chan string
}

func (c *channelQueue) send(number int) error {
	c.ch <- c.body(number)
	return nil
}

func (c *channelQueue) consume() (int, error) {
	body, ok := <-c.ch
	if !ok {
		return 0, errClosed
	}
	return numberOf(body), nil
}

// extraBytes counts the buffer, which exists before the first send.
func (c *channelQueue) extraBytes() (int, error) {
	return cap(c.ch) * int(reflect.TypeFor[string]().Size()), nil
}

func (c *channelQueue) remaining() (int, error) { return len(c.ch), nil }

func (c *channelQueue) close() error {
	close(c.ch)
	return nil
}
