package mnsclient_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/leaseqtest"
	"github.com/leaseq/leaseq/mnsclient"
)

type queue = mnsclient.Queue[string]

var noWait = leaseq.WithWait(0)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errOf[V any](_ V, err error) error { return err }

func equal[V any](t testing.TB, got, want V) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// fails checks that err wraps each of wants, and ErrUnknownOutcome only if that is among them.
func fails(t testing.TB, err error, wants ...error) {
	t.Helper()
	doubtful := false
	for _, want := range wants {
		doubtful = doubtful || errors.Is(want, mnsclient.ErrUnknownOutcome)
		if !errors.Is(err, want) {
			t.Errorf("the error is %v, want %v", err, want)
		}
	}
	if err == nil || !doubtful && errors.Is(err, mnsclient.ErrUnknownOutcome) {
		t.Errorf("the error is %v, want one with a known outcome", err)
	}
}

func mentions(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("the error is %v, want it to mention %q", err, text)
	}
}

func as[E error](t testing.TB, err error) (target E) {
	t.Helper()
	if !errors.As(err, &target) {
		t.Fatalf("the error is %v, want a %T", err, target)
	}
	return target
}

func receipt(text string) (r leaseq.Receipt) {
	if err := r.UnmarshalText([]byte(text)); err != nil {
		panic(err)
	}
	return r
}

func newClient(t testing.TB, cfg mnsclient.Config) *mnsclient.Client {
	t.Helper()
	c, err := mnsclient.New(cfg)
	ok(t, err)
	t.Cleanup(c.CloseIdleConnections)
	return c
}

func configFor(s *leaseqtest.Server) mnsclient.Config {
	return mnsclient.Config{Endpoint: s.URL, AccessKeyID: s.AccessKeyID, AccessKeySecret: s.AccessKeySecret}
}

// newServedQueue returns the queue "q" of a new server that checks signatures.
func newServedQueue(t testing.TB) (*queue, *leaseqtest.Server) {
	t.Helper()
	s := leaseqtest.NewServer(t, "q")
	return mnsclient.NewQueue(newClient(t, configFor(s)), "q", codec.String()), s
}

// A step is what a scripted service does with one request.
type step func(*http.Request) (*http.Response, error)

// A script is a fake transport that answers each request with its next step. It repeats the last
// step forever.
type script struct {
	steps []step

	mu       sync.Mutex
	requests []*http.Request
	times    []time.Time
}

func (s *script) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	next := s.steps[min(len(s.requests), len(s.steps)-1)]
	s.requests, s.times = append(s.requests, r), append(s.times, time.Now())
	s.mu.Unlock()
	return next(r)
}

func (s *script) config() mnsclient.Config {
	return mnsclient.Config{Endpoint: "https://mns.invalid", HTTPClient: &http.Client{Transport: s}}
}

// lines returns each request's method and target.
func (s *script) lines() (lines []string) {
	for _, r := range s.requests {
		lines = append(lines, r.Method+" "+r.URL.RequestURI())
	}
	return lines
}

func scripted(t testing.TB, steps ...step) (*queue, *script) {
	s := &script{steps: steps}
	return mnsclient.NewQueue(newClient(t, s.config()), "q", codec.String()), s
}

const requestID = "512B2A634403E52B1956133E"

func answer(status int, body string) step {
	return func(*http.Request) (*http.Response, error) {
		header := http.Header{"X-Mns-Request-Id": {requestID}}
		return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(strings.NewReader(body))}, nil
	}
}

func refuse(status int, code string) step {
	return answer(status, fmt.Sprintf("<Error><Code>%s</Code><Message>Refused.</Message></Error>", code))
}

var (
	stored    = answer(201, "<Message><MessageId>id</MessageId></Message>")
	delivered = answer(200, "<Message><MessageId>id</MessageId><ReceiptHandle>h</ReceiptHandle><MessageBody>m</MessageBody></Message>")
	done      = answer(204, "")
	noMessage = refuse(404, "MessageNotExist")
)

func broken(*http.Request) (*http.Response, error) { return nil, io.ErrUnexpectedEOF }

func unreachable(r *http.Request) (*http.Response, error) {
	httptrace.ContextClientTrace(r.Context()).GetConn(r.Host)
	return nil, errors.New("connection refused")
}

func hang(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

// afterLongPoll runs a step when the request's long poll has run out.
func afterLongPoll(then step) step {
	return func(r *http.Request) (*http.Response, error) {
		wait, _ := time.ParseDuration(r.URL.Query().Get("waitseconds") + "s")
		select {
		case <-time.After(wait):
			return then(r)
		case <-r.Context().Done():
			return hang(r)
		}
	}
}
