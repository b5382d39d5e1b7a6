package postgres

import "github.com/benbjohnson/clock"

// SetClock makes c measure waits on a mock. Call it before any queue is opened.
func (c *Client) SetClock(mock clock.Clock) { c.clock = mock }

// IsListening reports whether notices are known to arrive.
func (c *Client) IsListening() bool { return c.listening.Load() }
