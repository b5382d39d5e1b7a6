package model

import (
	"context"
	"errors"
	"time"

	"pgregory.net/rapid"

	"github.com/leaseq/leaseq"
)

// Shared is one queue on a server, which several clients can have open at once.
type Shared struct {
	// Open opens the queue through a new client.
	Open func(cfg leaseq.Config) (Client, error)
	// Clock is the server's. It stands still until it is moved, and counts in microseconds.
	Clock interface {
		Now() time.Time
		Add(d time.Duration)
	}
}

// Client is a shared queue, as one client has it open.
type Client interface {
	Queue
	Reconfigure(ctx context.Context, cfg leaseq.Config) error
	// SendInTransaction sends in a transaction of its own, which it then commits or rolls back.
	SendInTransaction(ctx context.Context, commit bool, body string, opts ...leaseq.SendOption) (leaseq.Sent, error)
	Close() error
}

// RunShared is [Run] for a shared queue. That does real I/O, so calls are made one at a time, outside a bubble.
func RunShared(t *rapid.T, subject Shared) {
	m := &machine{sequential: true, durable: true}
	s := &shared{m: m, subject: subject}
	actions := m.actions()
	actions["transaction"], actions["drain"] = s.sendInTransaction, m.drain
	m.driver = s
	m.run(t, subject.Clock.Now(), time.Microsecond, actions)
	s.compareAll(t)
}

// shared is the driver for a queue on a server.
type shared struct {
	m       *machine
	subject Shared
	clients []Client
	client  Client // the one that makes the next step
}

func (s *shared) open(t *rapid.T) {
	for range rapid.IntRange(1, 2).Draw(t, "clients") {
		c, err := s.subject.Open(s.m.cfg)
		if err != nil {
			t.Fatalf("open: %v", err)
		}
		s.clients = append(s.clients, c)
		s.client, s.m.queue = c, c
	}
}

func (s *shared) close() (err error) {
	for _, c := range s.clients {
		err = errors.Join(err, c.Close())
	}
	s.clients = nil
	return err
}

// forget has nothing to do, because the server keeps everything.
func (s *shared) forget() {}

// reconfigure tells every client, because each has its own defaults for a call.
func (s *shared) reconfigure() (err error) {
	for _, c := range s.clients {
		err = errors.Join(err, c.Reconfigure(context.Background(), s.m.cfg))
	}
	return err
}

const (
	callTimeout = 30 * time.Second      // for a call that should return
	blockedTime = 10 * time.Millisecond // for a call that should not; too short a time can only miss a fault
)

// launch waits for the call. One that should block must still be blocked when its context ends.
func (s *shared) launch(c *call, run func(context.Context) result) {
	timeout := callTimeout
	if c.want == nil {
		timeout = blockedTime
		s.m.finish(c, context.DeadlineExceeded)
	}
	var ctx context.Context
	ctx, c.cancel = context.WithTimeout(context.Background(), timeout)
	r := run(ctx)
	r.at = s.m.now
	c.got <- r
}

func (s *shared) wait() {}

func (s *shared) sleep(d time.Duration) { s.subject.Clock.Add(d) }

// inspect often does not look. Looking makes the queue catch up with the clock,
// and every other call must be able to do that for itself.
func (s *shared) inspect(t *rapid.T) {
	if !rapid.Bool().Draw(t, "unobserved") {
		s.compareAll(t)
	}
	s.client = s.clients[rapid.IntRange(0, len(s.clients)-1).Draw(t, "client")]
	s.m.queue = s.client
}

func (s *shared) compareCounts(t *rapid.T) {
	stats, err := s.client.Counts(context.Background())
	sameError(t, err, nil)
	s.m.sameStats(t, stats)
}

func (s *shared) compareAll(t *rapid.T) {
	s.compareCounts(t)
	for state := leaseq.Active; state <= leaseq.Dead; state++ {
		s.m.sameListing(t, s.m.list(t, state, largestBatch), s.m.in(state))
	}
}

// sendInTransaction is a send that does not wait for room and gives no receipt.
func (s *shared) sendInTransaction(t *rapid.T) {
	m, d := s.m, s.m.drawUnsent(t)
	if rapid.IntRange(0, 3).Draw(t, "roll back") == 3 {
		if _, err := s.client.SendInTransaction(context.Background(), false, d.Body, m.sendOptions(d)...); !errors.Is(err, leaseq.ErrFull) {
			sameError(t, err, nil)
		}
		return
	}
	c := &call{kind: sending, batch: []unsent{d}, failIfFull: true, noReceipt: true}
	m.start(c, func(ctx context.Context) (r result) {
		r.sent, r.err = one(s.client.SendInTransaction(ctx, true, d.Body, m.sendOptions(d)...))
		return r
	})
	s.compareCounts(t) // the message joins the queue at the next call, so the clock must not move before one
}
