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
	minBackoff = 100 * time.Millisecond
	maxBackoff = 2 * time.Second
)

// A Client talks to one endpoint and manages its queues. Use [NewQueue] to send and receive
// messages. A Client is safe for concurrent use. Share one, because it holds the connection
// pool.
type Client struct {
	endpoint       string // scheme://host
	credentials    credentialSource
	http           *http.Client
	requestTimeout time.Duration
	maxAttempts    int
	maxPollSeconds int
}

// New returns a Client, or a [leaseq.ErrInvalidArgument] that says what is wrong
// with cfg. It sends no request.
func New(cfg Config) (*Client, error) {
	endpoint, errEndpoint := parseEndpoint(cfg.Endpoint)
	credentials, errCredentials := cfg.credentialSource()
	if err := cmp.Or(errEndpoint, errCredentials); err != nil {
		return nil, err
	}
	if cfg.RequestTimeout < 0 || cfg.MaxAttempts < 0 {
		return nil, invalidArgument("RequestTimeout is %v and MaxAttempts is %d; neither may be negative", cfg.RequestTimeout, cfg.MaxAttempts)
	}
	const forever = 100 * 365 * 24 * time.Hour // small enough that adding a poll's wait cannot overflow
	c := &Client{
		endpoint:       endpoint,
		credentials:    credentials,
		http:           cfg.httpClient(),
		requestTimeout: min(cmp.Or(cfg.RequestTimeout, 10*time.Second), forever),
		maxAttempts:    cmp.Or(cfg.MaxAttempts, 5),
		maxPollSeconds: mns.WaitRange.Max,
	}
	// A long poll must end well before any timeout of the HTTP client.
	timeouts := []time.Duration{c.http.Timeout}
	if transport, ok := c.http.Transport.(*http.Transport); ok {
		timeouts = append(timeouts, transport.ResponseHeaderTimeout)
	}
	for _, timeout := range timeouts {
		if timeout > 0 {
			c.maxPollSeconds = int(min(timeout/2, seconds(c.maxPollSeconds)) / time.Second)
		}
	}
	return c, nil
}

// CloseIdleConnections closes the connections that no call is using. The Client
// stays usable, and needs no other closing.
func (c *Client) CloseIdleConnections() { c.http.CloseIdleConnections() }

// do sends a request, and retries it after a transient error if that is safe.
func (c *Client) do(ctx context.Context, r *request) (*reply, error) {
	if err := checkContext(ctx); err != nil {
		return nil, err
	}
	var mayHaveApplied bool // some attempt so far may have taken effect
	for start, n := time.Now(), 1; ; n++ {
		result, outcome, err := c.attempt(ctx, r, time.Since(start))
		if err == nil {
			result.mayHaveApplied = mayHaveApplied
			return result, nil
		}
		mayHaveApplied = mayHaveApplied || r.kind != readRequest && (outcome == outcomeUnknown || outcome == outcomeBadReply)
		canRetry := outcome == outcomeNotApplied || outcome == outcomeUnknown && r.kind != sendRequest
		if canRetry && n < c.maxAttempts {
			ctxErr := sleep(ctx, backoff(n))
			if ctxErr == nil {
				continue
			}
			if !errors.Is(err, ctxErr) {
				err = fmt.Errorf("%w; the last attempt gave: %w", ctxErr, err)
			}
		}
		if mayHaveApplied {
			err = withUnknownOutcome(err)
		}
		return nil, r.wrapError(err)
	}
}

// credentialsRotated reports whether err is a rejection of credentials that have since been
// replaced.
func (c *Client) credentialsRotated(ctx context.Context, used Credentials, err error) bool {
	if !errors.Is(err, leaseq.ErrDenied) {
		return false
	}
	current, err := c.credentials(ctx)
	return err == nil && current != used
}

// backoff returns how long to wait after the nth failure in a row.
func backoff(n int) time.Duration {
	d := min(minBackoff<<min(n-1, 10), maxBackoff)
	return d - rand.N(d/2)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

var errNilContext = invalidArgument("the context is nil")

func checkContext(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	return ctx.Err()
}
