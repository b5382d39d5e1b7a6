package admin_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"runtime"
	"strings"
	"testing"
	"weak"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/admin"
	"github.com/leaseq/leaseq/internal/adminapi"
)

var allActions = []string{"run-now", "redrive", "cancel", "pause", "resume", "purge", "send"}

// everyRead returns a target for each way of looking at the messages.
func everyRead(ids map[string]string) []string {
	targets := []string{"", "metrics", "admin.css", "api/queues", "api/errors"}
	for _, state := range adminapi.States {
		targets = append(targets, "queue?state="+string(state), "api/messages?state="+string(state))
	}
	for _, id := range ids {
		targets = append(targets, "details?id="+id, "api/message?id="+id)
	}
	return targets
}

func TestNewNeedsAnAuthorize(t *testing.T) {
	if _, err := admin.New(admin.Config{}); !errors.Is(err, leaseq.ErrInvalidArgument) {
		t.Fatal(err)
	}
}

func TestARefusedRequestLearnsNothing(t *testing.T) {
	s, q := withQueue[string](t, admin.Config{Authorize: func(*http.Request) error { return errors.New("go away") }})
	ids, _ := fillEveryState(t, q)
	lines := []string{"GET api/backup", "GET api/body", "GET nothing", "GET queue?queue=jobs"}
	for _, target := range everyRead(ids) {
		lines = append(lines, "GET "+target)
	}
	for _, action := range allActions {
		lines = append(lines, "POST change?action="+action, "POST api/"+action)
	}
	for _, line := range lines {
		equal(t, strings.Trim(strings.TrimPrefix(s.do(http.StatusForbidden, line, "").Body.String(), `{"error":`), "\"}\n"), "go away")
	}
}

func TestLoopbackOnly(t *testing.T) {
	for _, c := range []struct {
		from, host, header string
		admitted           bool
	}{
		{"127.0.0.1:9", "localhost:80", "", true}, {"[::1]:9", "[::1]:80", "", true}, {"[::ffff:127.0.0.1]:9", "LOCALHOST", "", true},
		{"192.0.2.1:9", "localhost", "", false}, {"", "localhost", "", false}, {"127.0.0.1:9", "", "", false},
		{"127.0.0.1:9", "rebound.example", "", false}, {"127.0.0.1:9", "127.0.0.1.example", "", false},
		{"127.0.0.1:9", "localhost", "Forwarded", false}, {"127.0.0.1:9", "localhost", "X-Forwarded-For", false},
		{"127.0.0.1:9", "localhost", "X-Forwarded-Proto", false}, {"127.0.0.1:9", "localhost", "X-Real-IP", false}, {"127.0.0.1:9", "localhost", "Via", false},
	} {
		r := &http.Request{RemoteAddr: c.from, Host: c.host, Header: http.Header{}}
		if r.Header.Set(c.header, ""); (admin.LoopbackOnly(r) == nil) != c.admitted {
			t.Errorf("%+v: %v", c, admin.LoopbackOnly(r))
		}
	}
}

func TestBasicAuth(t *testing.T) {
	s := newSite(t, admin.Config{Authorize: admin.BasicAuth("a", "b")})
	contains(t, s.do(http.StatusUnauthorized, "GET ", "").Header().Get("WWW-Authenticate"), "Basic")
	s.do(http.StatusUnauthorized, "GET ", "", "Authorization", "Basic YTpj") // a:c
	s.do(http.StatusOK, "GET ", "", "Authorization", "Basic YTpi")
	newSite(t, admin.Config{Authorize: admin.BasicAuth("", "")}).do(http.StatusForbidden, "GET ", "")
}

func TestAChangeNeedsAPostFromTheSameOriginToAWritableDashboard(t *testing.T) {
	s, q := withQueue[string](t, admin.Config{})
	readOnly := newSite(t, admin.Config{ReadOnly: true})
	admin.Add(readOnly.Handler, "jobs", q)
	ids, _ := fillEveryState(t, q)
	for _, action := range allActions {
		for _, line := range []string{"POST change?action=" + action, "POST api/" + action} {
			s.do(http.StatusForbidden, line, "", "Sec-Fetch-Site", "cross-site")
			s.do(http.StatusForbidden, line, "", "Origin", "https://other.example")
			readOnly.do(http.StatusForbidden, line, "")
		}
		s.do(http.StatusMethodNotAllowed, "GET api/"+action, "")
	}
	for _, target := range everyRead(ids) {
		equal(t, strings.Contains(readOnly.text(target), `method="post"`), false)
	}
	contains(t, s.do(http.StatusOK, "POST change?action=purge", "").Body.String(), "12 messages", "cannot be undone")
	contains(t, s.do(http.StatusOK, "POST change?action=cancel", "all=dead").Body.String(), "2 messages", "cannot be undone")
	equal(t, q.Stats().Totals.Removed, 0)
	equal(t, q.Stats().Paused, false)
}

func TestReceiptsAreNeverShownAndNorAreHiddenBodies(t *testing.T) {
	s, q := withQueue[string](t, admin.Config{HideBodies: true})
	ids, secrets := fillEveryState(t, q)
	for body := range ids {
		secrets = append(secrets, body)
	}
	for _, target := range everyRead(ids) {
		for _, secret := range secrets {
			if strings.Contains(s.text(target), secret) {
				t.Errorf("%s shows %s", target, secret)
			}
		}
	}
	s.do(http.StatusForbidden, "GET api/body?id="+ids["dead1"], "")
	s.do(http.StatusForbidden, "GET api/backup", "")
}

func TestItWorksUnderAnyPrefixWhetherOrNotThatIsStripped(t *testing.T) {
	s, _ := withQueue[string](t, admin.Config{})
	mux := http.NewServeMux()
	mux.Handle("/a/b/", s)
	mux.Handle("/api/", s)
	mux.Handle("/bare", http.StripPrefix("/bare", s))
	mux.Handle("/bare/", http.StripPrefix("/bare", s))
	mux.Handle("/slash/", http.StripPrefix("/slash/", s))
	server := httptest.NewServer(mux)
	defer server.Close()
	visit := func(method, address string) (final *url.URL, body string) {
		t.Helper()
		r, err := http.NewRequest(method, address, nil)
		check(t, err)
		reply, err := server.Client().Do(r)
		check(t, err)
		defer reply.Body.Close()
		text, err := io.ReadAll(reply.Body)
		check(t, err)
		equal(t, reply.StatusCode, http.StatusOK)
		return reply.Request.URL, string(text)
	}
	for _, prefix := range []string{"/a/b", "/bare", "/slash"} {
		home, page := visit(http.MethodGet, server.URL+prefix)
		equal(t, home.Path, prefix+"/")
		contains(t, page, `href="queue?queue=jobs"`, `href="admin.css"`)
		visit(http.MethodGet, home.String()+"admin.css")
		_, reply := visit(http.MethodGet, home.String()+"api/queues")
		contains(t, reply, `{"name":"jobs"`)
		after, page := visit(http.MethodPost, home.String()+"change?action=pause")
		equal(t, after.Path, prefix+"/queue")
		contains(t, page, "This queue is paused")
	}
	_, page := visit(http.MethodGet, server.URL+"/api/queue")
	contains(t, page, "<!doctype html>")
	_, reply := visit(http.MethodGet, server.URL+"/api/api/queues")
	contains(t, reply, `{"name":"jobs"`)
}

func TestAHandlerThatIsDroppedIsCollected(t *testing.T) {
	s, _ := withQueue[string](t, admin.Config{})
	handler := weak.Make(s.Handler)
	runtime.GC()
	equal(t, handler.Value(), nil)
}
