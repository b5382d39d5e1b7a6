// Package push makes the signed HTTP requests by which a topic notifies an endpoint. It does not retry.
package push

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/leaseq/leaseq/internal/mns"
)

const (
	timeout       = 5 * time.Second // the service's
	maxIdle       = 128             // connections
	maxReplyBytes = 16 << 10        // of the header, and of the body
)

// A Pusher is safe for concurrent use.
type Pusher struct {
	transport *http.Transport // used without a Client, so no redirect is followed
}

// New returns a Pusher that connects only to those hosts, and never through a proxy.
func New(allowed Hosts) *Pusher {
	return &Pusher{
		&http.Transport{
			DialContext: allowed.dial, TLSHandshakeTimeout: timeout, DisableCompression: true, MaxResponseHeaderBytes: maxReplyBytes,
			MaxIdleConns: maxIdle, MaxIdleConnsPerHost: maxIdle, IdleConnTimeout: 30 * time.Second,
		},
	}
}

// Close closes the idle connections.
func (p *Pusher) Close() { p.transport.CloseIdleConnections() }

// ParseEndpoint returns the URL to post to.
func ParseEndpoint(endpoint string) (*url.URL, error) {
	u, err := url.Parse(endpoint)
	switch {
	case err != nil:
		return nil, errors.Unwrap(err)
	case u.Hostname() == "" || strings.Contains(u.RawQuery, " "):
		return nil, errors.New("the URL needs a host, and may have no space")
	case u.User != nil:
		return nil, errors.New("the URL may have no user name or password, since the Authorization header has the signature")
	}
	u.Path = cmp.Or(u.Path, "/notifications")
	return u, nil
}

// A Request is one push.
type Request struct {
	Endpoint  string
	ServerURL string            // where the receiver can get the certificate
	Header    map[string]string // must have the Content-Type
	Body      string
}

// Post returns nil if the endpoint answers with a 2xx in time. Its errors do not quote the URL, whose query may have a secret.
func (p *Pusher) Post(ctx context.Context, push Request) error {
	r, err := newRequest(push)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the endpoint did not answer within %v", timeout))
	defer cancel()
	reply, err := p.transport.RoundTrip(r.WithContext(ctx))
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	_, _ = io.CopyN(io.Discard, reply.Body, maxReplyBytes) // so that the connection can be used again
	if reply.StatusCode/100 != 2 {
		return fmt.Errorf("the endpoint answered with status %d", reply.StatusCode)
	}
	return nil
}

func newRequest(push Request) (*http.Request, error) {
	u, err := ParseEndpoint(push.Endpoint)
	if err != nil {
		return nil, err
	}
	r, err := http.NewRequest(http.MethodPost, u.String(), strings.NewReader(push.Body))
	if err != nil {
		return nil, err
	}
	for name, value := range push.Header {
		r.Header.Set(name, value)
	}
	r.Header.Set("User-Agent", "Aliyun Notification Service Agent")
	r.Header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	r.Header.Set("Content-Md5", mns.ContentMD5([]byte(push.Body)))
	r.Header.Set(mns.HeaderVersion, mns.Version)
	r.Header.Set(mns.HeaderRequestID, mns.NewRequestID())
	if err := sign(r, push.ServerURL); err != nil {
		return nil, err
	}
	r.Header = respell(r.Header)
	return r, nil
}

// respell writes the names as the service does. The SDKs' sample receivers match them case-sensitively.
func respell(canonical http.Header) http.Header {
	header := make(http.Header, len(canonical))
	for name, values := range canonical {
		if strings.HasPrefix(name, "X-Mns-") {
			name = strings.ToLower(name)
		} else if name == "Content-Md5" {
			name = "Content-md5"
		}
		header[name] = values
	}
	return header
}
