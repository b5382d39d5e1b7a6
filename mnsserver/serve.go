package mnsserver

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	requestTimeout = 30 * time.Second // to read the headers and the body
	replyTimeout   = 90 * time.Second // starts after the headers, so it must cover the body and the longest poll
	idleTimeout    = 2 * time.Minute
	shutdownGrace  = 3 * time.Second
)

// Serve answers HTTP on l, with timeouts for slow and idle clients, until ctx
// ends. It then ends the long polls with MessageNotExist, gives other requests
// three seconds to finish, and returns nil. It closes l but not the Server.
func (s *Server) Serve(ctx context.Context, l net.Listener) error { return s.ServeHandler(ctx, l, s) }

// ServeHandler is [Server.Serve] with a handler of your own, which answers some paths itself and passes the rest to s.
func (s *Server) ServeHandler(ctx context.Context, l net.Listener, handler http.Handler) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	server := &http.Server{
		Handler:     handler,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if secure, ok := conn.(*tls.Conn); ok {
				conn = secure.NetConn()
			}
			return context.WithValue(ctx, connKey{}, conn)
		},
		ConnState:         closeUnused(ctx),
		ErrorLog:          slog.NewLogLogger(s.cfg.Logger.Handler(), slog.LevelError),
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      replyTimeout,
		IdleTimeout:       idleTimeout,
	}
	var (
		serving sync.WaitGroup
		failure error
	)
	serving.Go(func() {
		if err := server.Serve(l); ctx.Err() == nil {
			failure = err
			cancel()
		}
	})
	<-ctx.Done()

	grace, stop := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer stop()
	if server.Shutdown(grace) != nil {
		_ = server.Close() // it can fail only on the listener, which is closed already
	}
	serving.Wait()
	return failure
}

type connKey struct{}

// clientDisconnected reports whether a request's client is known to have disconnected. It may
// make a system call.
func clientDisconnected(ctx context.Context) bool {
	conn, ok := ctx.Value(connKey{}).(net.Conn)
	return ctx.Err() != nil || ok && peerClosed(conn)
}

// closeUnused returns a ConnState hook. When ctx ends, the hook closes the connections that have
// never carried a request. Clients open such spare connections, and Shutdown would wait the
// whole grace period for them.
func closeUnused(ctx context.Context) func(net.Conn, http.ConnState) {
	var unused sync.Map // maps a net.Conn to the func() bool that cancels its closing
	return func(conn net.Conn, state http.ConnState) {
		if state == http.StateNew {
			unused.Store(conn, context.AfterFunc(ctx, func() { _ = conn.Close() }))
		} else if cancelClose, ok := unused.LoadAndDelete(conn); ok {
			cancelClose.(func() bool)()
		}
	}
}
