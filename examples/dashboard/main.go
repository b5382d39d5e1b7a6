// Dashboard serves package admin on this machine, over the made-up jobs of a small shop. Some fail,
// some are scheduled, and some wait for their group.
//
//	go run ./examples/dashboard
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/leaseq/leaseq/admin"
)

func main() {
	port := flag.Int("port", 8920, "the port on 127.0.0.1; 0 picks a free one")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *port)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, port int) error {
	dashboard, err := admin.New(admin.Config{Authorize: admin.LoopbackOnly})
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return err
	}
	fmt.Printf("The dashboard is at http://%s/. Press Ctrl-C to stop.\n", listener.Addr())

	server := &http.Server{Handler: dashboard, ReadHeaderTimeout: 10 * time.Second}
	ctx, stop := context.WithCancel(ctx)
	served := make(chan error)
	go func() {
		err := server.Serve(listener)
		stop()
		served <- err
	}()
	err = errors.Join(runShop(ctx, dashboard), server.Close())
	if errServe := <-served; !errors.Is(errServe, http.ErrServerClosed) {
		return errServe
	}
	return err
}
