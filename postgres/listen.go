package postgres

import (
	"context"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/leaseq/leaseq/internal/rules"
)

// A notice on this channel is a queue's ID, and then the version of its state if the notice is from a round.
const channel = "leaseq"

const (
	pingInterval = 30 * time.Second // of silence, after which the connection is checked
	replyTimeout = 10 * time.Second

	// While the client cannot listen, blocked calls ask this often, and it tries to listen again this often.
	fallbackInterval = time.Second
	deafPause        = 10 * time.Minute // in place of that, if notices do not arrive
)

var errDeaf = errors.New("notices do not arrive; behind a pooler that cannot LISTEN, set Config.PollInterval")

// needListener starts listening, unless the client polls. So a process that never waits has no connection for it.
func (c *Client) needListener() {
	if c.pollInterval == 0 {
		c.startListener.Do(func() { c.listener.Go(c.keepListening) })
	}
}

func (c *Client) keepListening() {
	for warned := false; ; {
		err := c.listen()
		if c.lifetime.Err() != nil {
			return
		}
		if c.setListening(false) || !warned {
			c.logger.Warn("postgres: cannot listen; polling until that works again", "error", err)
			warned = true
		}
		pause := fallbackInterval
		if errors.Is(err, errDeaf) {
			pause = deafPause
		}
		select {
		case <-time.After(pause):
		case <-c.lifetime.Done():
			return
		}
	}
}

// setListening reports whether that is a change. If so, notices may have been missed, and every queue looks for itself.
func (c *Client) setListening(listening bool) (changed bool) {
	if c.listening.Swap(listening) == listening {
		return false
	}
	for _, q := range c.openQueues() {
		q.notice(math.MaxInt64)
	}
	return true
}

// listen passes on the notices of one connection, until that fails.
func (c *Client) listen() error {
	setUp, cancel := context.WithTimeout(c.lifetime, replyTimeout)
	defer cancel()
	pooled, err := c.pool.Acquire(setUp)
	if err != nil {
		return err
	}
	conn := pooled.Hijack()
	defer conn.Close(c.lifetime)
	if _, err := conn.Exec(setUp, "LISTEN "+channel); err != nil {
		return err
	}
	if err := c.probe(setUp, conn); err != nil {
		return err
	}
	c.setListening(true)

	for {
		quiet, cancel := context.WithTimeout(c.lifetime, pingInterval)
		notice, err := conn.WaitForNotification(quiet)
		cancel()
		if err == nil {
			c.dispatch(notice.Payload)
		} else if !errors.Is(quiet.Err(), context.DeadlineExceeded) {
			return err
		} else if err := c.ping(conn); err != nil {
			return err
		}
	}
}

// probe checks that a notice from another connection arrives. A pooler can accept a LISTEN and then deliver nothing.
func (c *Client) probe(ctx context.Context, conn *pgx.Conn) error {
	payload := "probe " + strconv.FormatUint(rules.NewNonce(), 10)
	if _, err := c.pool.Exec(ctx, "SELECT pg_notify($1, $2)", channel, payload); err != nil {
		return err
	}
	for {
		switch notice, err := conn.WaitForNotification(ctx); {
		case err == nil && notice.Payload == payload:
			return nil
		case err != nil && ctx.Err() != nil && c.ping(conn) == nil:
			return errDeaf
		case err != nil:
			return err
		}
	}
}

func (c *Client) ping(conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(c.lifetime, replyTimeout)
	defer cancel()
	return conn.Ping(ctx)
}

func (c *Client) dispatch(payload string) {
	idText, versionText, _ := strings.Cut(payload, " ")
	id, _ := strconv.ParseInt(idText, 10, 64) // anything else gives 0, which no queue has
	version, err := strconv.ParseInt(versionText, 10, 64)
	if err != nil {
		version = math.MaxInt64
	}
	c.mu.Lock()
	q := c.queues[id]
	c.mu.Unlock()
	if q != nil {
		q.notice(version)
	}
}
