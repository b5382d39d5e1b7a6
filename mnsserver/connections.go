package mnsserver

import (
	"container/list"
	"context"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// spareConnections is how many connections there may be besides Config.MaxLongPolls. Each takes about 23 KiB.
	spareConnections = 1000

	// stallTime is how long a connection must have been in one state, before it is closed to make room.
	stallTime = time.Second
)

// A connectionSet holds a listener to a number of connections. At that number, the next one waits. Room comes
// from clients that are asked to close after their reply, and from closing those that have stalled or been idle the longest.
type connectionSet struct {
	limit  int
	closed chan struct{} // hints that there may be room

	mu      sync.Mutex
	all     map[net.Conn]*connection
	byStall list.List // of the connections that are not in a long poll, the longest in its state first
	crowded bool      // a connection is waiting for room
}

// A connection's fields are guarded by its set's mu.
type connection struct {
	set   *connectionSet
	conn  net.Conn
	used  bool // it has carried a request
	since time.Time
	place *list.Element // in byStall, or nil
}

type connectionKey struct{}

// connectionOf returns the connection of a request's context, or nil if the request did not come through Serve.
func connectionOf(ctx context.Context) *connection {
	c, _ := ctx.Value(connectionKey{}).(*connection)
	return c
}

// admit is an [http.Server.ConnContext], which runs in the loop that accepts connections.
func (s *connectionSet) admit(ctx context.Context, conn net.Conn) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.all) >= s.limit && ctx.Err() == nil {
		wait := stallTime
		if front := s.byStall.Front(); front != nil {
			oldest := front.Value.(*connection)
			if wait -= time.Since(oldest.since); wait <= 0 {
				oldest.dropLocked()
				continue
			}
		}
		s.crowded = true
		s.mu.Unlock()
		select {
		case <-s.closed:
		case <-ctx.Done():
		case <-time.After(wait):
		}
		s.mu.Lock()
		s.crowded = false
	}
	c := &connection{set: s, conn: conn}
	s.all[conn] = c
	if ctx.Err() != nil { // closeUnused may have run already
		c.dropLocked()
	}
	return context.WithValue(ctx, connectionKey{}, c)
}

// onState is an [http.Server.ConnState].
func (s *connectionSet) onState(conn net.Conn, state http.ConnState) {
	if metered, ok := conn.(interface{ onState(http.ConnState) }); ok {
		metered.onState(state)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch c := s.all[conn]; {
	case c == nil:
	case state == http.StateClosed, state == http.StateHijacked:
		c.forgetLocked()
		select {
		case s.closed <- struct{}{}:
		default:
		}
	default:
		c.used = state != http.StateNew
		c.touchLocked()
	}
}

// shed asks each client to close its connection after its reply, while another is waiting for room.
func (s *connectionSet) shed(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		if s.crowded {
			w.Header().Set("Connection", "close")
		}
		s.mu.Unlock()
		next.ServeHTTP(w, r)
	})
}

// closeUnused closes the connections that have never carried a request.
// Clients open such spares, and [http.Server.Shutdown] would wait its whole grace period for them.
func (s *connectionSet) closeUnused() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.all {
		if !c.used {
			c.dropLocked()
		}
	}
}

func (c *connection) touchLocked() {
	if c.since = time.Now(); c.place != nil {
		c.set.byStall.MoveToBack(c.place)
	} else if c.set.all[c.conn] != nil {
		c.place = c.set.byStall.PushBack(c)
	}
}

func (c *connection) unlistLocked() {
	if c.place != nil {
		c.set.byStall.Remove(c.place)
		c.place = nil
	}
}

func (c *connection) forgetLocked() {
	c.unlistLocked()
	delete(c.set.all, c.conn)
}

func (c *connection) dropLocked() {
	c.forgetLocked()
	_ = socketOf(c.conn).Close() // closing TLS would write, and so could block
}

// setPolling says whether the connection is in a long poll, which is not a stall. c may be nil.
func (c *connection) setPolling(polling bool) {
	if c == nil {
		return
	}
	c.set.mu.Lock()
	defer c.set.mu.Unlock()
	if polling {
		c.unlistLocked()
	} else {
		c.touchLocked()
	}
}

// clientDisconnected reports whether a request's client is known to have disconnected. It may make a system call.
func clientDisconnected(ctx context.Context) bool {
	c := connectionOf(ctx)
	return ctx.Err() != nil || c != nil && peerClosed(socketOf(c.conn))
}

// socketOf returns what is under conn's layers.
func socketOf(conn net.Conn) net.Conn {
	if layer, ok := conn.(interface{ NetConn() net.Conn }); ok {
		return socketOf(layer.NetConn())
	}
	return conn
}
