package postgres

import "github.com/benbjohnson/clock"

// SetClock makes c measure waits on a mock. Call it before any queue is opened.
func (c *Client) SetClock(mock clock.Clock) { c.clock = mock }

// IsAsleep reports whether calls are parked that only a notice or the queue's timer will wake.
func (q *Queue[T]) IsAsleep() bool {
	c := q.combiner
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.calls) > 0 && !c.running && (c.client.pollInterval > 0 || c.client.listening.Load())
}
