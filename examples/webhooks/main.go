// Webhooks delivers each customer's events in order, to endpoints that fail in the usual ways.
// The dispatcher is in dispatcher.go. This file runs it against a loopback server that simulates
// the customers.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"strings"
	"sync"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/worker"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	// The default backoff starts at 1 s; this one keeps the demonstration short.
	cfg := worker.Config{Concurrency: 8, Backoff: func(int) time.Duration { return 300 * time.Millisecond }}
	if err := run(ctx, os.Stdout, cfg); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, cfg worker.Config) error {
	endpoints := &customers{seen: map[string][]string{}}
	server := httptest.NewServer(endpoints)
	defer server.Close()

	q, err := leaseq.New[webhook](leaseq.Config{MaxDequeueCount: 3})
	if err != nil {
		return err
	}
	defer q.Close()
	names := []string{"healthy", "flaky", "down", "gone"}
	for _, name := range names {
		for _, event := range []string{"created", "paid"} {
			// A group delivers one message at a time, so "paid" cannot overtake "created", even
			// while "created" is Delayed between two attempts.
			if _, err := q.Send(ctx, webhook{server.URL + "/" + name, event}, leaseq.WithGroup(name)); err != nil {
				return err
			}
		}
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() { // stop when the work is done; a real service would run until it gets a signal
		defer stop()
		_ = q.WaitEmpty(ctx)
	}()
	if err := worker.Run(ctx, q, dispatch, cfg); err != nil {
		return err
	}

	for _, name := range names {
		fmt.Fprintf(out, "%s: %s\n", name, endpoints.history(name))
		for m := range q.Messages(leaseq.Dead) {
			if m.Group == name {
				fmt.Fprintf(out, "  dead letter: %s, on attempt %d, of %q\n", m.Body.Event, m.DequeueCount, m.DeadReason)
			}
		}
	}
	return nil
}

// customers simulates the endpoints. Each path behaves as its name says, and every reply is
// recorded.
type customers struct {
	mu   sync.Mutex
	seen map[string][]string
}

func (c *customers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	event, err := io.ReadAll(r.Body)
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	name, status := strings.TrimPrefix(r.URL.Path, "/"), http.StatusOK
	switch {
	case name == "down", name == "flaky" && len(c.seen[name]) < 2:
		status = http.StatusServiceUnavailable
	case name == "gone":
		status = http.StatusGone
	}
	c.seen[name] = append(c.seen[name], fmt.Sprintf("%s %d", event, status))
	w.WriteHeader(status)
}

func (c *customers) history(name string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Join(c.seen[name], ", ")
}
