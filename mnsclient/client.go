package mnsclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 2 * time.Second
)

// A Client talks to one endpoint and manages its queues; [NewQueue] gives their
// messages. It is safe for concurrent use. Share one, since it keeps the connections.
type Client struct {
	endpoint       string // scheme://host
	keys           keySource
	http           *http.Client
	requestTimeout time.Duration
	maxAttempts    int
	longestPoll    int // seconds
}

// New returns a Client, or a [leaseq.ErrInvalidArgument] that says what is wrong
// with cfg. It sends no request.
func New(cfg Config) (*Client, error) {
	endpoint, errEndpoint := parseEndpoint(cfg.Endpoint)
	keys, errKeys := cfg.keySource()
	if err := cmp.Or(errEndpoint, errKeys); err != nil {
		return nil, err
	}
	if cfg.RequestTimeout < 0 || cfg.MaxAttempts < 0 {
		return nil, invalid("RequestTimeout is %v and MaxAttempts is %d; neither may be negative", cfg.RequestTimeout, cfg.MaxAttempts)
	}
	const forever = 100 * 365 * 24 * time.Hour // leaves room to add a poll
	c := &Client{
		endpoint:       endpoint,
		keys:           keys,
		http:           cfg.httpClient(),
		requestTimeout: min(cmp.Or(cfg.RequestTimeout, 10*time.Second), forever),
		maxAttempts:    cmp.Or(cfg.MaxAttempts, 5),
		longestPoll:    mns.WaitRange.Max,
	}
	limits := []time.Duration{c.http.Timeout}
	if transport, ok := c.http.Transport.(*http.Transport); ok {
		limits = append(limits, transport.ResponseHeaderTimeout)
	}
	for _, limit := range limits {
		if limit > 0 {
			c.longestPoll = int(min(limit/2, seconds(c.longestPoll)) / time.Second)
		}
	}
	return c, nil
}

// CloseIdleConnections closes the connections that no call is using. The Client
// stays usable, and needs no other closing.
func (c *Client) CloseIdleConnections() { c.http.CloseIdleConnections() }

// do makes a request, and repeats it where that is harmless.
func (c *Client) do(ctx context.Context, r *request) (*reply, error) {
	if err := checkContext(ctx); err != nil {
		return nil, err
	}
	var doubtful bool // an attempt may have changed something
	for start, n := time.Now(), 1; ; n++ {
		result, fate, err := c.attempt(ctx, r, time.Since(start))
		if err == nil {
			result.repeated = doubtful
			return result, nil
		}
		doubtful = doubtful || r.effect != reads && (fate == interrupted || fate == garbled)
		again := fate == deferred || fate == interrupted && r.effect != adds
		if again && n < c.maxAttempts {
			ended := pause(ctx, backoff(n))
			if ended == nil {
				continue
			}
			if !errors.Is(err, ended) {
				err = fmt.Errorf("%w; the last attempt gave: %w", ended, err)
			}
		}
		if doubtful {
			err = unknown(err)
		}
		return nil, r.failed(err)
	}
}

// rotated reports whether err refused a key that has since been replaced.
func (c *Client) rotated(ctx context.Context, used Credentials, err error) bool {
	if !errors.Is(err, leaseq.ErrDenied) {
		return false
	}
	current, err := c.keys(ctx)
	return err == nil && current != used
}

// backoff returns the pause after the nth failure in a row.
func backoff(n int) time.Duration {
	d := min(firstPause<<min(n-1, 10), longestPause)
	return d - rand.N(d/2)
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

var errNilContext = invalid("the context is nil")

func checkContext(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	return ctx.Err()
}
