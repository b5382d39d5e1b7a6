package main

import "reflect"

var channelPeer = &peer{
	name: "channel",
	note: "The floor: a buffered Go channel, sized beforehand for every message. No lease, delete, delay or priority.",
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

func (c *channelQueue) take() (int, error) {
	body, ok := <-c.ch
	if !ok {
		return 0, errClosed
	}
	return numberOf(body), nil
}

// hiddenBytes counts the buffer, which exists before the first send.
func (c *channelQueue) hiddenBytes() (int, error) {
	return cap(c.ch) * int(reflect.TypeFor[string]().Size()), nil
}

func (c *channelQueue) left() (int, error) { return len(c.ch), nil }

func (c *channelQueue) close() error {
	close(c.ch)
	return nil
}
