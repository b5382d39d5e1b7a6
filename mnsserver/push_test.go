package mnsserver_test

import (
	"crypto"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
	"github.com/leaseq/leaseq/mnsserver"
)

func endpoint(t testing.TB, handler http.HandlerFunc) string {
	receiver := httptest.NewServer(handler)
	t.Cleanup(receiver.Close)
	return receiver.URL
}

// verify checks a push's signature as Alibaba's documentation tells receivers to.
func (f fixture) verify(r *http.Request) error {
	lines := []string{r.Method, r.Header.Get("Content-Md5"), r.Header.Get("Content-Type"), r.Header.Get("Date")}
	for _, name := range slices.Sorted(maps.Keys(r.Header)) {
		if strings.HasPrefix(name, "X-Mns-") {
			lines = append(lines, strings.ToLower(name)+":"+r.Header.Get(name))
		}
	}
	digest := sha1.Sum([]byte(strings.Join(append(lines, r.RequestURI), "\n")))
	url, _ := base64.StdEncoding.DecodeString(r.Header.Get("x-mns-signing-cert-url"))
	signature, _ := base64.StdEncoding.DecodeString(r.Header.Get("Authorization"))
	equal(f.t, "the certificate's host", strings.HasPrefix(string(url), "http://"+host+"/"), true)
	block, _ := pem.Decode(f.do("GET "+string(url), "").is(200).Body.Bytes())
	certificate, err := x509.ParseCertificate(block.Bytes)
	check(f.t, err)
	return rsa.VerifyPKCS1v15(certificate.PublicKey.(*rsa.PublicKey), crypto.SHA1, digest[:], signature)
}

func TestAPushIsSignedAndHasItsFormatsHeaders(t *testing.T) {
	pushes, bodies := make(chan *http.Request, 1), make(chan string, 1)
	url := endpoint(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		pushes <- r.Clone(t.Context())
		bodies <- string(body)
	})
	for _, c := range []struct{ format, path, wantPath, contentType, start, tag string }{
		{"XML", "", "/notifications", "text/xml", "<?xml", ""},
		{"JSON", "/a%20b?c=d", "/a%20b?c=d", "application/json", `{"Topic`, ""},
		{"SIMPLIFIED", "/", "/", "text/plain", "hello", "中"},
	} {
		f := start(t, mnsserver.Config{Keys: keys, AllowPush: []string{"localhost"}})
		f.signedBy("id", "PUT /topics/t", "").is(201)
		f.signedBy("id", "PUT "+subscriptions+"/s", element("Subscription", element("Endpoint", url+c.path), element("NotifyContentFormat", c.format))).is(201)
		id := f.signedBy("id", "POST "+published, message("hello", element("MessageTag", "中"))).is(201).field("MessageId")
		r, body := <-pushes, <-bodies
		check(t, f.verify(r))
		check(t, mns.CheckContentMD5(r.Header.Get("Content-Md5"), []byte(body)))
		equal(t, c.format, fmt.Sprint(r.RequestURI, r.Header.Get("Content-Type"), r.Header.Get("x-mns-message-tag")), c.wantPath+c.contentType+";charset=utf-8"+c.tag)
		equal(t, "the body "+body, strings.HasPrefix(body, c.start) && strings.Contains(body+r.Header.Get("x-mns-message-id"), id), true)
		if r.Header.Set("x-mns-version", "forged"); f.verify(r) == nil {
			t.Error("a changed header passes")
		}
	}
}

// A watchingStore reports how each attempt on the backlog t/s ends.
type watchingStore struct {
	mnsserver.TopicStore
	backlog *leaseq.Queue[string]
	ends    chan leaseq.Event
}

func (s *watchingStore) Open(name string, cfg leaseq.Config) (q *leaseq.Queue[string], err error) {
	if name != "t/s" {
		return s.TopicStore.Open(name, cfg)
	}
	cfg.OnEvent = func(e leaseq.Event) {
		if e.Kind == leaseq.EventRetried || e.Kind == leaseq.EventDead || e.Kind == leaseq.EventDeleted {
			s.ends <- e
		}
	}
	s.backlog, err = s.TopicStore.Open(name, cfg)
	return s.backlog, err
}

func TestAFailingPushIsRetriedByItsStrategyAndFollowsNoRedirect(t *testing.T) {
	for strategy, retries := range map[string]int{"BACKOFF_RETRY": 3, "EXPONENTIAL_DECAY_RETRY": 176} {
		var pushes atomic.Int64
		url := endpoint(t, func(w http.ResponseWriter, r *http.Request) {
			if pushes.Add(1); r.URL.Path != "/moved" {
				http.Redirect(w, r, "/moved", http.StatusTemporaryRedirect)
			}
		})
		store, mock := &watchingStore{TopicStore: mnsserver.MemoryStore, ends: make(chan leaseq.Event, 1)}, clock.NewMock()
		f := startWithTopic(t, mnsserver.Config{Store: store, Clock: mock})
		f.subscribe("s", url, element("NotifyStrategy", strategy)).is(201)
		f.publish("m").is(201)
		e := <-store.ends
		for next := time.Second; e.Kind == leaseq.EventRetried; e, next = <-store.ends, min(2*next, 512*time.Second) {
			m, err := store.backlog.Get(t.Context(), e.ID)
			check(t, err)
			if delay := m.VisibleTime.Sub(mock.Now()); retries == 3 && (delay < 10*time.Second || delay > 20*time.Second) || retries > 3 && delay != next {
				t.Fatalf("%s waits %v after attempt %d", strategy, delay, e.DequeueCount)
			}
			check(t, store.backlog.Reschedule(t.Context(), e.ID, mock.Now()))
		}
		equal(t, "the end", fmt.Sprint(e.Kind, pushes.Load(), e.DeadReason), fmt.Sprint(leaseq.EventDead, retries+1, "the endpoint answered with status 307"))
	}
}

func TestAnEndpointThatHangsHoldsUpNoOther(t *testing.T) {
	arrived := make(chan int64)
	f := startWithTopic(t, mnsserver.Config{})
	stuck := endpoint(t, func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })
	for i := range 60 { // enough to take every shared slot
		f.subscribe(fmt.Sprint(i), stuck).is(201)
	}
	f.subscribe("well", endpoint(t, func(_ http.ResponseWriter, r *http.Request) { arrived <- r.ContentLength }), simplified).is(201)
	for range 10 {
		f.publish(largeBody).is(201)
		equal(t, "the size", <-arrived, int64(len(largeBody)))
	}
	f.do("DELETE "+subscriptions+"/well", "").is(204)
	equal(t, "what waits", f.do("GET /topics/t", "").field("MessageCount"), "600")
}

func TestOnlyAllowedHostsCanBeSubscribed(t *testing.T) {
	url := endpoint(t, nil)
	for _, c := range []struct {
		cfg  mnsserver.Config
		want int
	}{
		{mnsserver.Config{}, 201},
		{mnsserver.Config{Keys: keys}, 400},
		{mnsserver.Config{AllowPush: []string{}}, 400},
		{mnsserver.Config{AllowPush: []string{"127.0.0.2"}}, 400},
		{mnsserver.Config{Keys: keys, AllowPush: []string{" 127.0.0.1/8"}}, 201},
	} {
		f := start(t, c.cfg)
		f.signedBy("id", "PUT /topics/t", "").is(201)
		for i, spelling := range []string{"127.0.0.1", "localhost", "[::ffff:127.0.0.1]"} {
			f.signedBy("id", fmt.Sprint("PUT ", subscriptions, "/s", i), element("Subscription", element("Endpoint", strings.Replace(url, "127.0.0.1", spelling, 1)))).is(c.want)
		}
	}
}
