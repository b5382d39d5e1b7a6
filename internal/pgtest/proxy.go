package pgtest

import (
	"bytes"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

// Proxy stands between clients and a server, on a loopback port, and breaks their connections on demand.
type Proxy struct {
	// URL is the server's connection string, with the proxy's address.
	URL string

	network, address string // of the server
	running          sync.WaitGroup

	mu      sync.Mutex // guards the rest
	links   map[*link]bool
	trigger *string // the reply to the next request that contains this is dropped
}

// link is one connection through the proxy.
type link struct {
	client, server net.Conn
	dropsReply     atomic.Bool
}

// NewProxy starts a proxy for the server at serverURL. It stops when the test ends.
func NewProxy(tb testing.TB, serverURL string) *Proxy {
	tb.Helper()
	server, err := pgconn.ParseConfig(serverURL)
	if err != nil {
		tb.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	p := &Proxy{URL: withAddress(serverURL, listener.Addr().String()), links: map[*link]bool{}}
	p.network, p.address = pgconn.NetworkAddress(server.Host, server.Port)
	var accepting sync.WaitGroup
	accepting.Go(func() { p.accept(listener) })
	tb.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		p.Cut()
		p.running.Wait()
	})
	return p
}

// Cut closes every connection. New ones are still accepted.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.close()
	}
}

// DropNextReply lets the next request through, on whichever connection, and closes that connection
// when the server replies. The client cannot tell whether the request took effect.
func (p *Proxy) DropNextReply() { p.DropReplyTo("") }

// DropReplyTo is [Proxy.DropNextReply] for the next request that contains text, such as a message's body.
// It passes over the driver's own requests, like pings. It cannot see into a connection that uses TLS.
func (p *Proxy) DropReplyTo(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trigger = &text
}

func (p *Proxy) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial(p.network, p.address)
		if err != nil {
			client.Close()
			continue
		}
		l := &link{client: client, server: server}
		p.mu.Lock()
		p.links[l] = true
		p.mu.Unlock()
		p.running.Go(func() {
			p.forward(l, client, server, func(request []byte) bool {
				if p.takeTrigger(request) {
					l.dropsReply.Store(true)
				}
				return true
			})
		})
		p.running.Go(func() { p.forward(l, server, client, func([]byte) bool { return !l.dropsReply.Load() }) })
	}
}

// forward copies one direction of l until it fails or pass refuses some data. Then it closes l.
func (p *Proxy) forward(l *link, from, to net.Conn, pass func([]byte) bool) {
	for buf := make([]byte, 64<<10); ; {
		n, err := from.Read(buf)
		if err != nil || !pass(buf[:n]) {
			break
		}
		if _, err := to.Write(buf[:n]); err != nil {
			break
		}
	}
	l.close()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, l)
}

// takeTrigger reports whether the reply to request is the one to drop.
func (p *Proxy) takeTrigger(request []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.trigger == nil || !bytes.Contains(request, []byte(*p.trigger)) {
		return false
	}
	p.trigger = nil
	return true
}

func (l *link) close() {
	l.client.Close()
	l.server.Close()
}

// withAddress changes the host and port of a connection string, in either of its two forms.
func withAddress(connString, address string) string {
	u, err := url.Parse(connString)
	if err != nil || !strings.HasPrefix(u.Scheme, "postgres") {
		host, port, _ := net.SplitHostPort(address)
		return connString + " host=" + host + " port=" + port
	}
	query := u.Query()
	query.Del("host")
	query.Del("port")
	u.Host, u.RawQuery = address, strings.ReplaceAll(query.Encode(), "+", "%20")
	return u.String()
}
