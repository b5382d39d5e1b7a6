package mnsclient

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"
)

// Config sets up a [Client]. Printing or logging it shows no credentials.
type Config struct {
	// Endpoint is the account's address, such as
	// https://ACCOUNT.mns.REGION.aliyuncs.com. Without a scheme it means https,
	// or http for a loopback host. Required.
	Endpoint string

	// AccessKeyID and AccessKeySecret sign every request, and SecurityToken goes
	// with a temporary key. Default: none, and requests are not signed.
	AccessKeyID, AccessKeySecret, SecurityToken string

	// Credentials is an alternative to the three fields above, for keys that rotate. It is
	// called for each request, possibly concurrently, so it should cache its result. Default:
	// nil.
	Credentials func(context.Context) (Credentials, error)

	// HTTPClient sends the requests. Redirects are never followed, whatever its settings. If it
	// has a Timeout, or its Transport has a ResponseHeaderTimeout, a long poll lasts at most
	// half of that. Default: a client that keeps up to 1,024 idle connections and honours the
	// environment's proxy variables.
	HTTPClient *http.Client

	// RequestTimeout is the timeout of one attempt. A long poll gets its wait in addition.
	// Default: 10 s.
	RequestTimeout time.Duration

	// MaxAttempts is how many times a request may be tried; 1 turns retries off. The backoff
	// between attempts doubles from 100 ms to 2 s, and jitter shortens it by up to half.
	// Default: 5.
	MaxAttempts int
}

// String describes c without its credentials.
func (c Config) String() string {
	endpoint, err := parseEndpoint(c.Endpoint)
	if err != nil {
		endpoint = "(invalid)"
	}
	return fmt.Sprintf("{Endpoint:%s Credentials:%s RequestTimeout:%v MaxAttempts:%d}", endpoint, redacted, c.RequestTimeout, c.MaxAttempts)
}

// Format prints [Config.String] for every verb.
func (c Config) Format(f fmt.State, _ rune) { fmt.Fprint(f, c.String()) }

// LogValue logs [Config.String].
func (c Config) LogValue() slog.Value { return slog.StringValue(c.String()) }

// parseEndpoint returns scheme://host. Its errors do not quote the input, which may contain a
// password.
func parseEndpoint(text string) (string, error) {
	text = strings.TrimSpace(text)
	hasScheme := strings.Contains(text, "://")
	if !hasScheme {
		text = "https://" + text
	}
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return "", invalidArgument("the endpoint must be an http or https URL, such as https://ACCOUNT.mns.REGION.aliyuncs.com")
	case u.User != nil:
		return "", invalidArgument("the endpoint must not hold a user name or password")
	case path.Clean("/"+u.Path) != "/" || u.RawQuery != "" || u.Fragment != "":
		return "", invalidArgument("the endpoint must end after its host and port, with no path or query")
	}
	if host := u.Hostname(); !hasScheme && (strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()) {
		u.Scheme = "http"
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host}).String(), nil
}

func (c Config) httpClient() *http.Client {
	var client http.Client
	if c.HTTPClient != nil {
		client = *c.HTTPClient
	} else {
		client.Transport = &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
			TLSHandshakeTimeout: 10 * time.Second,
			MaxIdleConnsPerHost: 1024,
			// Keep this short, so that the client closes an idle connection before the server
			// does. A send that races with the server's close has an unknown outcome.
			IdleConnTimeout: 30 * time.Second,
		}
	}
	// On a redirect, net/http would forward the security token and the body to any host.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &client
}
