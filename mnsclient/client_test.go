package mnsclient_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/leaseqtest"
	"github.com/leaseq/leaseq/mnsclient"
)

func TestCommonFormsOfAnEndpointAreAccepted(t *testing.T) {
	for written, want := range map[string]string{
		" https://mns.invalid/ \n": "https://mns.invalid",
		"HTTP://mns.invalid:81//":  "http://mns.invalid:81",
		"http://127.0.0.1:8910/.":  "http://127.0.0.1:8910",
		"1.mns.region.invalid":     "https://1.mns.region.invalid",
		"localhost:8910":           "http://localhost:8910",
		"[::1]:8910/":              "http://[::1]:8910",
	} {
		s := &script{steps: []step{done}}
		cfg := s.config()
		cfg.Endpoint = written
		ok(t, newClient(t, cfg).DeleteQueue(t.Context(), "q"))
		equal(t, s.requests[0].URL.String(), want+"/queues/q")
	}
}

func TestABadConfigIsRefusedWithoutShowingASecret(t *testing.T) {
	const endpoint = "https://mns.invalid"
	rotating := func(context.Context) (mnsclient.Credentials, error) { return mnsclient.Credentials{}, nil }
	for _, cfg := range []mnsclient.Config{
		{},
		{Endpoint: "ftp://mns.invalid"},
		{Endpoint: "https://user:hush@mns.invalid"},
		{Endpoint: "https://user:hush"},
		{Endpoint: endpoint + "/queues/q"},
		{Endpoint: endpoint + "?key=hush"},
		{Endpoint: endpoint, AccessKeySecret: "hush"},
		{Endpoint: endpoint, SecurityToken: "hush"},
		{Endpoint: endpoint, AccessKeyID: "a", AccessKeySecret: "b", SecurityToken: "hush\r\nX: y"},
		{Endpoint: endpoint, AccessKeyID: "a", AccessKeySecret: "hush", Credentials: rotating},
		{Endpoint: endpoint, MaxAttempts: -1},
		{Endpoint: endpoint, RequestTimeout: -1},
	} {
		_, err := mnsclient.New(cfg)
		fails(t, err, leaseq.ErrInvalidArgument)
		equal(t, strings.Contains(fmt.Sprint(err, cfg), "hush"), false)
	}
}

func TestCredentialsAreNeverPrintedLoggedOrPutInErrors(t *testing.T) {
	s := &script{steps: []step{func(r *http.Request) (*http.Response, error) {
		return answer(403, fmt.Sprintf("<Error><Code>AccessDenied</Code><Message>%v</Message></Error>", r.Header))(r)
	}}}
	cfg := s.config()
	cfg.AccessKeyID, cfg.AccessKeySecret, cfg.SecurityToken = "hush-key-id", "hush-secret", "hush-token"
	keys := mnsclient.Credentials{AccessKeyID: "hush-key-id", AccessKeySecret: "hush-secret", SecurityToken: "hush-token"}
	client := newClient(t, cfg)
	q := mnsclient.NewQueue(client, "q", codec.String())
	err := errOf(q.Peek(t.Context()))
	fails(t, err, leaseq.ErrDenied)

	var out strings.Builder
	for _, v := range []any{cfg, &cfg, struct{ C mnsclient.Config }{cfg}, keys, &keys, struct{ K mnsclient.Credentials }{keys}, client, *client, q, err, as[*mnsclient.Error](t, err).Message} {
		fmt.Fprintf(&out, "%v %+[1]v %#[1]v %[1]s %[1]d\n", v)
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", v)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", v)
	}
	if strings.Contains(out.String(), "hush") {
		t.Error(out.String())
	}
}

func TestRotatingCredentialsAreFetchedForEachAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		token, outage := "first", errors.New("STS is down")
		denied := refuse(403, "AccessDenied")
		s := &script{steps: []step{func(r *http.Request) (*http.Response, error) {
			token = "second" // it expires on the way
			return denied(r)
		}, stored, denied}}
		cfg := s.config()
		cfg.Credentials = func(context.Context) (mnsclient.Credentials, error) {
			if token == "" {
				return mnsclient.Credentials{}, outage
			}
			return mnsclient.Credentials{AccessKeyID: "id", AccessKeySecret: "secret", SecurityToken: token}, nil
		}
		q := mnsclient.NewQueue(newClient(t, cfg), "q", codec.String())

		ok(t, errOf(q.Send(t.Context(), "m")))
		equal(t, s.requests[1].Header.Get("Security-Token"), "second")
		fails(t, errOf(q.Send(t.Context(), "m")), leaseq.ErrDenied)
		token = ""
		fails(t, errOf(q.Send(t.Context(), "m")), outage)
		equal(t, len(s.requests), 3)
	})
}

func TestTheServerRefusesAWrongKeyOrNone(t *testing.T) {
	s := leaseqtest.NewServer(t, "q")
	for _, cfg := range []mnsclient.Config{{Endpoint: s.URL}, {Endpoint: s.URL, AccessKeyID: s.AccessKeyID, AccessKeySecret: "wrong"}} {
		fails(t, errOf(newClient(t, cfg).GetQueueAttributes(t.Context(), "q")), leaseq.ErrDenied)
	}
}

func TestQueuesAreCreatedReadChangedListedAndDeleted(t *testing.T) {
	s := leaseqtest.NewServer(t, "other")
	c, ctx := newClient(t, configFor(s)), t.Context()
	for range 2 {
		ok(t, c.CreateQueue(ctx, "jobs", mnsclient.Delay(time.Minute), mnsclient.VisibilityTimeout(1500*time.Millisecond),
			mnsclient.Retention(time.Hour), mnsclient.MaxBodySize(2048), mnsclient.Logging(true)))
	}
	fails(t, c.CreateQueue(ctx, "jobs"), mnsclient.ErrQueueExists)
	q := mnsclient.NewQueue(c, "jobs", codec.String())
	ok(t, errOf(q.Send(ctx, "m")))
	fails(t, errOf(q.Send(ctx, strings.Repeat("x", 2049))), leaseq.ErrInvalidArgument)

	s.Clock.Add(time.Second)
	ok(t, c.SetQueueAttributes(ctx, "jobs", mnsclient.Delay(0), mnsclient.PollingWait(5*time.Second), mnsclient.Attribute{}))
	for _, bad := range []mnsclient.Attribute{mnsclient.VisibilityTimeout(0), mnsclient.Retention(time.Second), mnsclient.MaxBodySize(1), mnsclient.Delay(-1)} {
		fails(t, c.SetQueueAttributes(ctx, "jobs", bad), leaseq.ErrInvalidArgument)
	}
	info, err := c.GetQueueAttributes(ctx, "jobs")
	ok(t, err)
	equal(t, info, mnsclient.QueueInfo{
		Name: "jobs", CreateTime: time.Unix(0, 0), LastModifyTime: time.Unix(1, 0), Delayed: 1,
		VisibilityTimeout: 2 * time.Second, Retention: time.Hour, PollingWait: 5 * time.Second, MaxBodySize: 2048, Logging: true,
	})

	for prefix, want := range map[string][]string{"": {"jobs", "other"}, "j": {"jobs"}, "x": nil} {
		var names []string
		for name, err := range c.ListQueues(ctx, prefix) {
			ok(t, err)
			names = append(names, name)
		}
		equal(t, names, want)
	}
	ok(t, c.DeleteQueue(ctx, "jobs"))
	fails(t, errOf(c.GetQueueAttributes(ctx, "jobs")), leaseq.ErrQueueNotFound)
	fails(t, errOf(q.Receive(ctx)), leaseq.ErrQueueNotFound)
}

func TestSixtyFourGoroutinesKeepTheirConnections(t *testing.T) {
	const goroutines = 64
	q, _ := newServedQueue(t)
	var (
		opened    atomic.Int32
		connected sync.WaitGroup
	)
	// Each goroutine holds its first connection of a round until all have one.
	round := func() {
		connected.Add(goroutines)
		var wg sync.WaitGroup
		for range goroutines {
			meet := sync.OnceFunc(func() { connected.Done(); connected.Wait() })
			ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
				ConnectStart: func(_, _ string) { opened.Add(1) },
				GotConn:      func(httptrace.GotConnInfo) { meet() },
			})
			wg.Go(func() {
				if err := cycle(ctx, q, make([]leaseq.Outgoing[string], 1)); err != nil {
					t.Error(err)
				}
				fails(t, q.Delete(ctx, receipt("malformed")), leaseq.ErrInvalidReceipt)
			})
		}
		wg.Wait()
	}
	for range 5 {
		round()
	}
	// net/http drops a connection whose writer is slow to report, as under heavy load.
	if n := opened.Load(); n < goroutines || n >= 2*goroutines {
		t.Errorf("%d requests opened %d connections, want about %d", 5*4*goroutines, n, goroutines)
	}
}
