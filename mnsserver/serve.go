package mnsserver

import (
	"context"
	"log/slog"
	"math"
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

// Serve answers HTTP on l, with limits on the number of clients and on slow and idle ones, until ctx
// ends. It then ends the long polls with MessageNotExist, gives other requests
// three seconds to finish, and returns nil. It closes l but not the Server.
func (s *Server) Serve(ctx context.Context, l net.Listener) error { return s.ServeHandler(ctx, l, s) }

// ServeHandler is [Server.Serve] with a handler of your own, which answers some paths itself and passes the rest to s.
func (s *Server) ServeHandler(ctx context.Context, l net.Listener, handler http.Handler) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	connections := &connectionSet{limit: min(s.cfg.MaxLongPolls, math.MaxInt-spareConnections) + spareConnections, closed: make(chan struct{}, 1), all: map[net.Conn]*connection{}}
	server := &http.Server{
		Handler:           connections.shed(handler),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnContext:       connections.admit,
		ConnState:         connections.onState,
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
		if err := server.Serve(meteredListener{l, s}); ctx.Err() == nil {
			failure = err
			cancel()
		}
	})
	<-ctx.Done()
	connections.closeUnused()

	grace, stop := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer stop()
	if server.Shutdown(grace) != nil {
		_ = server.Close() // it can fail only on the listener, which is closed already
	}
	serving.Wait()
	return failure
}
