package mnsserver_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
	"github.com/leaseq/leaseq/mnsserver"
)

// A benchClient runs cycles. One cycle sends, receives and deletes a message, in three requests.
type benchClient struct {
	transport http.RoundTripper
	url       string
	signed    bool
	request   string
	reply     bytes.Buffer
}

func (c *benchClient) call(method, query, body string) error {
	r, err := http.NewRequest(method, c.url+messages+query, strings.NewReader(body))
	if err != nil {
		return err
	}
	if c.signed {
		r.Header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
		r.Header.Set(mns.HeaderVersion, mns.Version)
		mns.Sign(r, "id", "secret")
	}
	reply, err := c.transport.RoundTrip(r)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	c.reply.Reset()
	if _, err := c.reply.ReadFrom(reply.Body); err != nil {
		return err
	}
	if reply.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s: %s: %s", method, reply.Status, &c.reply)
	}
	return nil
}

func (c *benchClient) cycle() error {
	if err := c.call(http.MethodPost, "", c.request); err != nil {
		return err
	}
	if err := c.call(http.MethodGet, "", ""); err != nil {
		return err
	}
	_, rest, _ := bytes.Cut(c.reply.Bytes(), []byte("<ReceiptHandle>"))
	handle, _, _ := bytes.Cut(rest, []byte("<"))
	return c.call(http.MethodDelete, "?ReceiptHandle="+string(handle), "")
}

// runCycles shares b.N cycles among copies of c, each with a connection of its own.
func runCycles(b *testing.B, c benchClient, clients, size int) {
	c.request = message(strings.Repeat("x", size))
	if c.transport == nil {
		transport := &http.Transport{MaxIdleConnsPerHost: clients}
		defer transport.CloseIdleConnections()
		c.transport = transport
	}
	var (
		started atomic.Int64
		running sync.WaitGroup
		longest = make([]time.Duration, clients)
	)
	b.ReportAllocs()
	b.ResetTimer()
	for i := range clients {
		c := c
		running.Go(func() {
			for started.Add(1) <= int64(b.N) {
				begun := time.Now()
				if err := c.cycle(); err != nil {
					b.Error(err)
					return
				}
				longest[i] = max(longest[i], time.Since(begun))
			}
		})
	}
	running.Wait()
	b.ReportMetric(float64(slices.Max(longest).Microseconds()), "longest-µs")
}

// onLoopback runs Serve until the benchmark ends, and returns its URL.
func (f fixture) onLoopback() string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(f.t, err)
	var serving sync.WaitGroup
	ctx := f.t.Context()
	serving.Go(func() { equal(f.t, "Serve's error", f.Serve(ctx, l), nil) })
	f.t.Cleanup(serving.Wait)
	return "http://" + l.Addr().String()
}

func serveFunc(b *testing.B, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	b.Cleanup(server.Close)
	return server.URL
}

// emptyHandler is a baseline that does no work and sends empty replies.
func emptyHandler(b *testing.B) string {
	return serveFunc(b, func(http.ResponseWriter, *http.Request) {})
}

// replayHandler replays a Server's own three replies. It is the baseline for any server that
// speaks MNS.
func replayHandler(b *testing.B) string {
	f := start(b, mnsserver.Config{})
	replies := map[string]reply{http.MethodPost: f.send(strings.Repeat("x", 64))}
	replies[http.MethodGet] = f.do("GET "+messages, "").is(http.StatusOK)
	replies[http.MethodDelete] = f.do("DELETE "+messages+"?ReceiptHandle="+replies[http.MethodGet].field("ReceiptHandle"), "").is(http.StatusNoContent)
	return serveFunc(b, func(w http.ResponseWriter, r *http.Request) {
		canned := replies[r.Method]
		maps.Copy(w.Header(), canned.Header())
		w.WriteHeader(canned.Code)
		_, _ = w.Write(canned.Body.Bytes())
	})
}

// BenchmarkCycle times a cycle over loopback with a 64-byte body, the client's work included.
func BenchmarkCycle(b *testing.B) {
	stored := func(options ...leaseq.SendOption) func(*testing.B) benchClient {
		return func(b *testing.B) benchClient {
			f, body := start(b, mnsserver.Config{}), strings.Repeat("x", 64)
			for range 100_000 {
				_, err := f.q.Send(context.Background(), body, options...)
				check(b, err)
			}
			return benchClient{url: f.onLoopback()}
		}
	}
	withPolicies := func(n int) func(*testing.B) benchClient {
		return func(b *testing.B) benchClient {
			policies := []string{"AliyunMNSReadOnlyAccess", policy("Allow", "*Message", "/queues/*/messages")}
			for len(policies) < n {
				policies = append(policies, policy("Deny", "Delete*", fmt.Sprintf("/queues/live-%d-*", len(policies))))
			}
			return benchClient{url: start(b, mnsserver.Config{Users: []mnsserver.User{{ID: "id", Secret: "secret", Policies: policies}}}).onLoopback(), signed: true}
		}
	}
	for _, clients := range []int{1, 16} {
		for _, c := range []struct {
			name  string
			setUp func(*testing.B) benchClient
		}{
			{"empty-handler", func(b *testing.B) benchClient { return benchClient{url: emptyHandler(b)} }},
			{"canned-replies", func(b *testing.B) benchClient { return benchClient{url: replayHandler(b)} }},
			{"unsigned", func(b *testing.B) benchClient { return benchClient{url: start(b, mnsserver.Config{}).onLoopback()} }},
			{"signed", func(b *testing.B) benchClient {
				return benchClient{url: start(b, mnsserver.Config{Keys: keys}).onLoopback(), signed: true}
			}},
			{"3-policies", withPolicies(3)},
			{"1000-policies", withPolicies(1000)},
			{"100k-active", stored()},
			{"100k-delayed", stored(leaseq.WithDelay(time.Hour))},
		} {
			b.Run(fmt.Sprintf("clients=%d/%s", clients, c.name), func(b *testing.B) { runCycles(b, c.setUp(b), clients, 64) })
		}
	}
}

// inProcess is a transport that calls the handler itself.
type inProcess struct{ http.Handler }

func (h inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return &http.Response{StatusCode: w.Code, Body: io.NopCloser(w.Body)}, nil
}

// BenchmarkBodySize times one client's cycle by the size of the body.
func BenchmarkBodySize(b *testing.B) {
	for _, size := range []int{0, 64, 1 << 10, 16 << 10, 64 << 10} {
		b.Run(fmt.Sprintf("%d/empty-handler", size), func(b *testing.B) { runCycles(b, benchClient{url: emptyHandler(b)}, 1, size) })
		b.Run(fmt.Sprintf("%d/loopback", size), func(b *testing.B) {
			runCycles(b, benchClient{url: start(b, mnsserver.Config{}).onLoopback()}, 1, size)
		})
		b.Run(fmt.Sprintf("%d/no-socket", size), func(b *testing.B) {
			runCycles(b, benchClient{transport: inProcess{start(b, mnsserver.Config{})}, url: "http://" + host}, 1, size)
		})
	}
}
