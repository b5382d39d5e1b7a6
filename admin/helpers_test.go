package admin_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/admin"
	"github.com/leaseq/leaseq/internal/adminapi"
	"github.com/leaseq/leaseq/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func errOf[V any](_ V, err error) error { return err }

func equal[V comparable](tb testing.TB, got, want V) {
	tb.Helper()
	if got != want {
		tb.Fatalf("got %v, want %v", got, want)
	}
}

func contains(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			tb.Fatalf("%q is not in\n%.3000s", part, text)
		}
	}
}

// A site is a handler that admits everyone.
type site struct {
	*admin.Handler
	tb testing.TB
}

func newSite(tb testing.TB, cfg admin.Config) site {
	tb.Helper()
	if cfg.Authorize == nil {
		cfg.Authorize = func(*http.Request) error { return nil }
	}
	h, err := admin.New(cfg)
	check(tb, err)
	return site{h, tb}
}

func newQueue[T any](tb testing.TB, cfg leaseq.Config) *leaseq.Queue[T] {
	tb.Helper()
	q, err := leaseq.New[T](cfg)
	check(tb, err)
	tb.Cleanup(func() { _ = q.Close() })
	return q
}

// withQueue returns a site that has the one queue "jobs".
func withQueue[T any](tb testing.TB, cfg admin.Config) (site, *leaseq.Queue[T]) {
	s, q := newSite(tb, cfg), newQueue[T](tb, leaseq.Config{})
	admin.Add(s.Handler, "jobs", q)
	return s, q
}

// do makes a request such as "GET api/queues", checks its status, and returns the reply. Headers are names and values in turn.
func (s site) do(status int, line, body string, headers ...string) *httptest.ResponseRecorder {
	s.tb.Helper()
	method, target, _ := strings.Cut(line, " ")
	r, w := httptest.NewRequest(method, "/ops/"+target, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.Header.Set("Accept", "text/html")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	if s.ServeHTTP(w, r); w.Code != status {
		s.tb.Fatalf("%s: status %d, want %d: %.2000s", line, w.Code, status, w.Body)
	}
	return w
}

func (s site) text(target string) string {
	s.tb.Helper()
	return s.do(http.StatusOK, "GET "+target, "").Body.String()
}

func call[V any](s site, line, body string) (reply V) {
	s.tb.Helper()
	check(s.tb, json.Unmarshal(s.do(http.StatusOK, line, body).Body.Bytes(), &reply))
	return reply
}

// bodies returns those of every message in a state, read in pages of n.
func (s site) bodies(state adminapi.State, n string) string {
	s.tb.Helper()
	var all []string
	for cursor := ""; ; {
		page := call[adminapi.Page](s, "GET api/messages?state="+string(state)+"&limit="+n+"&cursor="+cursor, "")
		for _, m := range page.Messages {
			equal(s.tb, m.State, state)
			all = append(all, m.Body.Text)
		}
		if cursor = page.Next; cursor == "" {
			return strings.Join(all, " ")
		}
	}
}

type workQueue interface {
	leaseq.Interface[string]
	leaseq.Admin[string]
	leaseq.Retrier
	leaseq.DeadLetterer
}

func send(tb testing.TB, q workQueue, body string, opts ...leaseq.SendOption) leaseq.ID {
	tb.Helper()
	sent, err := q.Send(tb.Context(), body, opts...)
	check(tb, err)
	return sent.ID
}

// lease sends a message that goes first, and receives it.
func lease(tb testing.TB, q workQueue, body string) leaseq.Delivery[string] {
	tb.Helper()
	send(tb, q, body, leaseq.WithPriority(1))
	d, err := q.Receive(tb.Context(), leaseq.WithWait(0), leaseq.WithVisibility(time.Hour))
	check(tb, err)
	return d
}

// fillEveryState makes two messages in each state, such as "dead1" and "dead2". It returns their IDs, and the receipts that are good.
func fillEveryState(tb testing.TB, q workQueue) (ids map[string]string, receipts []string) {
	ids = map[string]string{}
	for i, n := range []string{"1", "2"} {
		delay, group := time.Duration(i+1)*time.Hour, leaseq.WithGroup("g")
		running, retrying, dead := lease(tb, q, "running"+n), lease(tb, q, "retrying"+n), lease(tb, q, "dead"+n)
		check(tb, q.Retry(tb.Context(), retrying.Receipt, delay, "order 1000"+n+" timed out"))
		check(tb, q.DeadLetter(tb.Context(), dead.Receipt, "HTTP 50"+n))
		scheduled, err := q.Send(tb.Context(), "scheduled"+n, leaseq.WithDelay(delay))
		check(tb, err)
		ids["running"+n], ids["retrying"+n], ids["dead"+n], ids["scheduled"+n] = running.ID.String(), retrying.ID.String(), dead.ID.String(), scheduled.ID.String()
		receipts = append(receipts, running.Receipt.String(), scheduled.Receipt.String())
		if i == 0 {
			ids["ready1"] = send(tb, q, "ready1", group).String()
		} else {
			ids["ready2"] = send(tb, q, "ready2").String()
		}
		ids["blocked"+n] = send(tb, q, "blocked"+n, group).String()
	}
	return ids, receipts
}
