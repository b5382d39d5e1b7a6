package mnsserver_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
	"github.com/leaseq/leaseq/mnsserver"
)

const (
	host     = "127.0.0.1:8080"
	messages = "/queues/q/messages"
)

// A fixture is a Server with one queue, named q, that is called without a socket.
type fixture struct {
	*mnsserver.Server
	t testing.TB
	q *leaseq.Queue[string]
}

func start(t testing.TB, cfg mnsserver.Config) fixture {
	t.Helper()
	cfg.Unsigned = cfg.Keys == nil && cfg.Users == nil
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	s, err := mnsserver.New(cfg)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	q, err := s.CreateQueue("q", mnsserver.Attributes{})
	check(t, err)
	return fixture{s, t, q}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

// request builds a request from a line such as "GET /queues" and headers such as "Host: a".
func request(ctx context.Context, line, body string, headers ...string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	r := httptest.NewRequestWithContext(ctx, method, target, strings.NewReader(body))
	if !r.URL.IsAbs() {
		r.Host = host
	}
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			r.Host = value
		} else {
			r.Header.Set(name, value)
		}
	}
	return r
}

type reply struct {
	*httptest.ResponseRecorder
	t    testing.TB
	line string
}

func (f fixture) serve(r *http.Request) reply {
	w := httptest.NewRecorder()
	f.ServeHTTP(w, r)
	return reply{w, f.t, r.Method + " " + r.RequestURI}
}

func (f fixture) do(line, body string, headers ...string) reply {
	return f.serve(request(context.Background(), line, body, headers...))
}

// message returns a <Message> with the given body, which must be escaped, and other elements.
func message(body string, elements ...string) string {
	return "<Message><MessageBody>" + body + "</MessageBody>" + strings.Join(elements, "") + "</Message>"
}

func element(name string, content ...string) string {
	return "<" + name + ">" + strings.Join(content, "") + "</" + name + ">"
}

func (f fixture) send(body string, elements ...string) reply {
	f.t.Helper()
	return f.do("POST "+messages, message(body, elements...)).is(http.StatusCreated)
}

func (f fixture) receive() *mns.Message {
	f.t.Helper()
	return decode(f.do("GET "+messages, "").is(http.StatusOK), &mns.Message{})
}

func (r reply) is(status int) reply {
	r.t.Helper()
	if r.Code != status {
		r.t.Fatalf("%s: status %d, want %d: %.400s", r.line, r.Code, status, r.Body)
	}
	return r
}

func (r reply) fails(status int, code string) reply {
	r.t.Helper()
	equal(r.t, r.line+": code", r.is(status).field("Code"), code)
	return r
}

// fields returns the text of each element with that name, found without the server's own types.
func (r reply) fields(name string) (texts []string) {
	for _, match := range regexp.MustCompile("<"+name+">(.*?)</"+name+">").FindAllStringSubmatch(r.Body.String(), -1) {
		texts = append(texts, match[1])
	}
	return texts
}

func (r reply) field(name string) string { return strings.Join(r.fields(name), ",") }

func decode[D mns.Document](r reply, doc D) D {
	r.t.Helper()
	_, err := mns.Decode(r.Body.Bytes(), doc)
	check(r.t, err)
	return doc
}
