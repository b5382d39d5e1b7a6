package leaseqtest_test

import (
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
	"github.com/leaseq/leaseq/leaseqtest"
	"github.com/leaseq/leaseq/mnsserver"
)

// serverStatus makes a request signed with secret and returns its status, or 0 if it got no reply.
func serverStatus(s *leaseqtest.Server, secret, method, path, body string) int {
	r, err := http.NewRequest(method, s.URL+path, strings.NewReader(body))
	if err != nil {
		return 0
	}
	r.Header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	mns.Sign(r, s.AccessKeyID, secret)
	reply, err := http.DefaultClient.Do(r)
	if err != nil {
		return 0
	}
	defer reply.Body.Close()
	return reply.StatusCode
}

func TestATestCanSendOverHTTPMoveTimeAndAssert(t *testing.T) {
	t.Parallel()
	s := leaseqtest.NewServer(t, "jobs")
	const delayed = "<Message><MessageBody>later</MessageBody><DelaySeconds>3600</DelaySeconds></Message>"
	if got := serverStatus(s, s.AccessKeySecret, http.MethodPost, "/queues/jobs/messages", delayed); got != http.StatusCreated {
		t.Fatalf("status %d", got)
	}
	leaseqtest.AssertBodies(t, s.Queue("jobs"), leaseq.Delayed, "later")
	s.Clock.Add(time.Hour)
	leaseqtest.AssertBodies(t, s.Queue("jobs"), leaseq.Active, "later")
}

func TestAServerChecksSignaturesUnlessAskedNotTo(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		cfg    mnsserver.Config
		secret string
		want   int
	}{
		{mnsserver.Config{}, "guess", http.StatusForbidden},
		{mnsserver.Config{Keys: map[string]string{"mine": "known"}}, "known", http.StatusOK},
		{mnsserver.Config{Unsigned: true}, "guess", http.StatusOK},
	} {
		if got := serverStatus(leaseqtest.NewServerWith(t, c.cfg), c.secret, http.MethodGet, "/queues", ""); got != c.want {
			t.Errorf("%+v: status %d, want %d", c.cfg, got, c.want)
		}
	}
}

func TestAServerStopsWithItsTestEvenDuringALongPoll(t *testing.T) {
	t.Parallel()
	poll := make(chan int, 1)
	t.Run("polling", func(t *testing.T) {
		s := leaseqtest.NewServer(t, "jobs")
		go func() {
			poll <- serverStatus(s, s.AccessKeySecret, http.MethodGet, "/queues/jobs/messages?waitseconds=30", "")
		}()
		leaseqtest.WaitForReceivers(t, s.Queue("jobs"), 1)
	})
	if got := <-poll; got != http.StatusNotFound {
		t.Errorf("the poll ended with status %d", got)
	}
}

// A serverScope is a test whose clean-ups run on demand, and whose failure is only recorded.
type serverScope struct {
	testing.TB
	cleanUps []func()
	failed   bool
}

func (s *serverScope) Cleanup(f func()) { s.cleanUps = append(s.cleanUps, f) }

func (s *serverScope) Fatalf(string, ...any) {
	s.failed = true
	runtime.Goexit()
}

func (s *serverScope) end() {
	for _, f := range s.cleanUps {
		f()
	}
}

func TestMisusingAServerFailsTheTest(t *testing.T) {
	t.Parallel()
	for name, misuse := range map[string]func(testing.TB){
		"a missing queue": func(t testing.TB) { leaseqtest.NewServer(t).Queue("jobs") },
		"an invalid name": func(t testing.TB) { leaseqtest.NewServer(t, "no spaces") },
		"a real clock":    func(t testing.TB) { leaseqtest.NewServerWith(t, mnsserver.Config{Clock: clock.New()}) },
	} {
		scope := &serverScope{TB: t}
		var running sync.WaitGroup
		running.Go(func() { misuse(scope) })
		running.Wait()
		scope.end()
		if !scope.failed {
			t.Errorf("%s did not fail the test", name)
		}
	}
}

// BenchmarkNewServer times from the call to the reply to a first request.
func BenchmarkNewServer(b *testing.B) {
	for b.Loop() {
		scope := &serverScope{TB: b}
		s := leaseqtest.NewServer(scope, "jobs")
		if got := serverStatus(s, s.AccessKeySecret, http.MethodGet, "/queues/jobs", ""); got != http.StatusOK {
			b.Fatalf("status %d", got)
		}
		b.StopTimer()
		scope.end()
		b.StartTimer()
	}
}
