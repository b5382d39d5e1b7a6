package mnsserver

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
)

// A header takes memory for its text, in a buffer and then in strings, and for a map's entry for each line.
const (
	headerByteCost = 2
	headerLineCost = 160
	freeHeaderCost = 8 << 10 // far above an SDK's header, and a browser's with few cookies
)

// A meteredListener charges its connections' large headers to the budget. Package http
// reads a header before any handler runs, and one of 64 KiB in short lines takes 1 MiB.
type meteredListener struct {
	net.Listener
	server *Server
}

func (l meteredListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if _, isTLS := conn.(*tls.Conn); err != nil || isTLS { // package http must see that one as it is, in case it speaks HTTP/2
		return conn, err
	}
	metered := &meteredConn{Conn: conn, budget: &l.server.budget, hold: hold{queue: headerHolder}}
	if l.server.cfg.TLS == nil {
		return metered, nil
	}
	metered.Conn = tls.Server(conn, l.server.cfg.TLS)
	return meteredTLSConn{metered, l.server.cfg.Logger}, nil
}

// A meteredConn needs no lock. Package http reads in a second goroutine only while a handler runs, and no field changes then.
type meteredConn struct {
	net.Conn
	budget   *budget
	hold     hold
	inHeader bool
	cost     int // of the current header so far
}

func (c *meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if !c.inHeader {
		return n, err
	}
	text, _, _ := bytes.Cut(p[:n], []byte("\r\n\r\n"))
	if c.cost += headerByteCost*len(text) + headerLineCost*bytes.Count(text, []byte("\n")); c.cost > freeHeaderCost {
		if c.budget.resize(context.Background(), &c.hold, c.cost, budgetWait) != nil {
			return 0, &net.OpError{Op: "read", Err: errBusy} // for which package http closes the connection
		}
	}
	return n, err
}

func (c *meteredConn) onState(state http.ConnState) {
	if c.inHeader = state == http.StateNew || state == http.StateIdle; state != http.StateActive {
		c.cost = 0
		c.budget.release(&c.hold)
	}
}

func (c *meteredConn) NetConn() net.Conn { return c.Conn }

// CloseWrite lets package http end a connection so that the client still gets its last reply.
func (c *meteredConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

// A meteredTLSConn does what package http does for a plain [tls.Conn].
type meteredTLSConn struct {
	*meteredConn
	logger *slog.Logger
}

// ConnectionState is called once, before the first read. After a failed handshake, that read fails too.
func (c meteredTLSConn) ConnectionState() tls.ConnectionState {
	secure := c.Conn.(*tls.Conn)
	ctx, cancel := context.WithTimeout(context.Background(), headerTimeout)
	defer cancel()
	var notTLS tls.RecordHeaderError
	switch err := secure.HandshakeContext(ctx); {
	case errors.As(err, &notTLS) && notTLS.Conn != nil:
		_, _ = io.WriteString(notTLS.Conn, "HTTP/1.0 400 Bad Request\r\n\r\nThis server speaks HTTPS.\n")
	case err != nil && !errors.Is(err, io.EOF):
		c.logger.Warn("a TLS handshake failed", "client", secure.RemoteAddr(), "error", err)
	}
	return secure.ConnectionState()
}
