package mnsclient_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/mnsclient"
)

var (
	undone   = []step{unreachable, refuse(429, "TooManyRequests"), refuse(400, "QpsLimitExceeded"), answer(429, "slow down")}
	doubtful = []step{broken, hang, refuse(500, "InternalError"), answer(502, "<html>Bad Gateway")}
)

func TestASendIsRetriedOnlyIfItIsKnownToHaveHadNoEffect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, failure := range undone {
			q, s := scripted(t, failure, failure, stored)
			ok(t, errOf(q.Send(t.Context(), "m")))
			equal(t, len(s.requests), 3)
			equal(t, bodyOf(t, s, 2), bodyOf(t, s, 0))
		}
		for _, failure := range append(doubtful, answer(201, "<Message><MessageId>"), answer(201, "<Message/>"), answer(201, "<Messages/>")) {
			q, s := scripted(t, failure)
			fails(t, errOf(q.Send(t.Context(), "m")), mnsclient.ErrUnknownOutcome)
			fails(t, errOf(q.SendBatch(t.Context(), make([]leaseq.Outgoing[string], 2))), mnsclient.ErrUnknownOutcome)
			equal(t, len(s.requests), 2)
		}
	})
}

func TestOtherCallsAreRetriedAfterAnyTransientError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, failure := range append(doubtful, undone...) {
			q, _ := scripted(t, failure, delivered, failure, delivered, failure, delivered, failure, done, failure, done)
			ok(t, errOf(q.Receive(t.Context())))
			ok(t, errOf(q.Peek(t.Context())))
			ok(t, errOf(q.ChangeVisibility(t.Context(), receipt("h"), 0)))
			ok(t, q.Delete(t.Context(), receipt("h")))
			ok(t, q.DeleteBatch(t.Context(), []leaseq.Receipt{receipt("h")}))
		}
	})
}

func TestARetryThatFindsItsReceiptStaleReportsAnUnknownOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, _ := scripted(t, broken, noMessage, broken, noMessage, broken, document(404, "Errors", deleteError("MessageNotExist", "h")),
			unreachable, noMessage)
		fails(t, q.Delete(t.Context(), receipt("h")), leaseq.ErrStaleReceipt, mnsclient.ErrUnknownOutcome)
		fails(t, errOf(q.ChangeVisibility(t.Context(), receipt("h"), 0)), leaseq.ErrStaleReceipt, mnsclient.ErrUnknownOutcome)
		fails(t, q.DeleteBatch(t.Context(), []leaseq.Receipt{receipt("h")}), leaseq.ErrStaleReceipt, mnsclient.ErrUnknownOutcome)
		fails(t, q.Delete(t.Context(), receipt("h")), leaseq.ErrStaleReceipt)
	})
}

func TestRetriesAreBoundedAndBackOffWithJitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		firstPauses := map[time.Duration]bool{}
		for range 3 {
			q, s := scripted(t, refuse(429, "TooManyRequests"))
			fails(t, errOf(q.Send(t.Context(), "m")), mnsclient.ErrThrottled)
			equal(t, len(s.times), 5)
			for i := range 4 {
				if pause, most := s.times[i+1].Sub(s.times[i]), 100*time.Millisecond<<i; pause < most/2 || pause > most {
					t.Errorf("pause %d is %v, want %v to %v", i, pause, most/2, most)
				}
			}
			firstPauses[s.times[1].Sub(s.times[0])] = true
		}
		if len(firstPauses) == 1 {
			t.Error("the pauses have no jitter")
		}
	})
}

func TestARequestThatHangsTimesOutAfterItsLongPoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, s := scripted(t, hang, delivered)
		ok(t, errOf(q.Receive(t.Context(), leaseq.WithWait(20*time.Second))))
		equal(t, s.times[1].Sub(s.times[0]).Truncate(time.Second), 30*time.Second)
		equal(t, s.requests[1].URL.RawQuery, "waitseconds=0") // the wait is used up

		q, _ = scripted(t, hang)
		err := errOf(q.Send(t.Context(), "m"))
		mentions(t, err, "RequestTimeout")
		equal(t, errors.Is(err, context.DeadlineExceeded), false) // the caller's context is alive
	})
}

func TestASendEndsWithItsContextAndSaysWhetherItMayHaveHappened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		send := func(s step) error {
			ctx, cancel := context.WithTimeoutCause(t.Context(), 20*time.Millisecond, errors.New("a cause"))
			defer cancel()
			q, _ := scripted(t, s)
			return errOf(q.Send(ctx, "m"))
		}
		fails(t, send(hang), context.DeadlineExceeded, mnsclient.ErrUnknownOutcome)
		fails(t, send(unreachable), context.DeadlineExceeded)
	})
}

func cancelledAfter(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(d, cancel)
	t.Cleanup(cancel)
	return ctx
}

func TestACancelledReceiveWaitsOnlyForAPollThatHasJustStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, _ := scripted(t, func(r *http.Request) (*http.Response, error) {
			if time.Sleep(50 * time.Millisecond); r.Context().Err() != nil {
				return hang(r)
			}
			return delivered(r)
		}, hang)
		ok(t, errOf(q.Receive(cancelledAfter(t, time.Millisecond))))
		for after, want := range map[time.Duration]time.Duration{time.Millisecond: 500 * time.Millisecond, time.Second: time.Second} {
			start := time.Now()
			fails(t, errOf(q.Receive(cancelledAfter(t, after))), context.Canceled)
			equal(t, time.Since(start), want)
		}
	})
}

func TestACallCancelledDuringBackoffKeepsTheLastError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, _ := scripted(t, refuse(429, "TooManyRequests"))
		fails(t, errOf(q.Send(cancelledAfter(t, time.Millisecond), "m")), context.Canceled, mnsclient.ErrThrottled)
	})
}

func TestOneGracePeriodCoversABatchThatIsDeletedOneByOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, _ := scripted(t, refuse(400, "ReceiptHandleError"), hang)
		start := time.Now()
		err := q.DeleteBatch(cancelledAfter(t, time.Second), []leaseq.Receipt{receipt("a"), receipt("b"), receipt("c")})
		fails(t, err, context.Canceled, mnsclient.ErrUnknownOutcome)
		equal(t, time.Since(start), 3*time.Second)
	})
}

func TestACallWithAReceiptOutlastsACancellationButKeepsItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, _ := scripted(t, hang, hang, delivered, done)
		start := time.Now()
		fails(t, q.Delete(cancelledAfter(t, time.Second), receipt("h")), context.Canceled, mnsclient.ErrUnknownOutcome)
		equal(t, time.Since(start), 3*time.Second)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		fails(t, q.Delete(ctx, receipt("h")), context.DeadlineExceeded, mnsclient.ErrUnknownOutcome)
		equal(t, time.Since(start), 4*time.Second)

		ok(t, errOf(q.ChangeVisibility(ctx, receipt("h"), 0)))
		ok(t, q.Delete(ctx, receipt("h")))
		ok(t, q.DeleteBatch(ctx, []leaseq.Receipt{receipt("h")}))
	})
}

func TestANonMNSReplyIsNeverMistakenForTheServices(t *testing.T) {
	for _, reply := range []step{answer(404, "404 page not found"), answer(403, "<html>Forbidden</html>"), answer(200, "<html></html>"), answer(200, ""), answer(200, "<Message/>")} {
		q, _ := scripted(t, reply)
		for _, err := range []error{errOf(q.Receive(t.Context())), errOf(q.Peek(t.Context())), q.Delete(t.Context(), receipt("h"))} {
			equal(t, as[*mnsclient.Error](t, err).Unwrap(), nil)
		}
	}
	for _, failures := range []string{"", deleteError("MessageNotExist", "another")} {
		q, _ := scripted(t, document(404, "Errors", failures))
		fails(t, q.DeleteBatch(t.Context(), []leaseq.Receipt{receipt("h")}), mnsclient.ErrUnknownOutcome)
	}
}

type endlessReader struct{}

func (endlessReader) Read(p []byte) (int, error) { return len(p), nil }

func TestAReplyIsReadUpToTheLimitAndNoFurther(t *testing.T) {
	// The largest valid reply: a full batch in which every byte of the bodies and properties is
	// escaped to six.
	const largest = 16 * (6*65536 + 50*(6*4096+256+100) + 1000)
	large, _ := scripted(t, answer(201, strings.Repeat(" ", largest)))
	ok(t, large.Delete(t.Context(), receipt("h")))

	q, s := scripted(t, func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Body: io.NopCloser(endlessReader{})}, nil
	})
	mentions(t, errOf(q.Peek(t.Context())), "longer than the limit")
	equal(t, len(s.requests), 1)
}

func TestErrorTextFromTheServiceIsShortenedAndEscaped(t *testing.T) {
	q, _ := scripted(t, answer(400, "<Error><Code>A\nB\u009b</Code><Message>one\ntwo\u202e"+strings.Repeat("x", 10_000)+"</Message></Error>"))
	text := errOf(q.Peek(t.Context())).Error()
	if strings.ContainsAny(text, "\n\u009b\u202e") || len(text) > 1000 || !strings.Contains(text, `one\ntwo`) {
		t.Errorf("the error is %q", text)
	}
}

func TestARedirectIsNotFollowedWhateverTheHTTPClient(t *testing.T) {
	s := &script{steps: []step{func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusTemporaryRedirect, Header: http.Header{"Location": {"https://other.invalid"}}}, nil
	}}}
	cfg := s.config()
	mentions(t, errOf(mnsclient.NewQueue(newClient(t, cfg), "q", codec.String()).Send(t.Context(), "m")), "redirects are not followed")
	equal(t, len(s.requests), 1)
	equal(t, cfg.HTTPClient.CheckRedirect == nil, true)
}

// What net/http does by itself can only be seen on a real connection.
func TestTheRealTransportReplaysNoSendAndAFailedHandshakeSentNothing(t *testing.T) {
	var sends atomic.Int32
	handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if sends.Add(1) > 1 {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, "<Message><MessageId>id</MessageId></Message>")
	})
	server := httptest.NewServer(handler)
	defer server.Close()
	q := mnsclient.NewQueue(newClient(t, mnsclient.Config{Endpoint: server.URL}), "q", codec.String())
	ok(t, errOf(q.Send(t.Context(), "opens the connection")))
	fails(t, errOf(q.Send(t.Context(), "m")), mnsclient.ErrUnknownOutcome)

	cfg := mnsclient.Config{Endpoint: strings.Replace(server.URL, "http", "https", 1), MaxAttempts: 1}
	fails(t, errOf(mnsclient.NewQueue(newClient(t, cfg), "q", codec.String()).Send(t.Context(), "m")))
	equal(t, sends.Load(), 2)
}

func FuzzNoReplyCausesAPanicOrAnEmptySuccess(f *testing.F) {
	for _, body := range []string{"<Message>" + receivedFields + "</Message>", "<Messages><Message/></Messages>", "<Errors>" + deleteError("X", "h") + "</Errors>", "<Error/>"} {
		f.Add(uint16(200), body)
		f.Add(uint16(404), body)
	}
	f.Fuzz(func(t *testing.T, status uint16, body string) {
		cfg := (&script{steps: []step{answer(int(status), body)}}).config()
		cfg.MaxAttempts = 1
		q := mnsclient.NewQueue(newClient(t, cfg), "q", codec.String())
		if d, err := q.Receive(t.Context(), noWait, leaseq.WithVisibility(time.Second)); err == nil && d.Receipt.IsZero() {
			t.Error("a delivery has no receipt")
		}
		if sent, err := q.SendBatch(t.Context(), make([]leaseq.Outgoing[string], 1)); err == nil && sent[0].ID.IsZero() {
			t.Error("a sent message has no ID")
		}
		if err := q.DeleteBatch(t.Context(), []leaseq.Receipt{receipt("h")}); err == nil && status/100 != 2 {
			t.Error("a failed delete gave no error")
		}
	})
}

func TestALostReplyIsNotRepeatedOnEveryIdleConnection(t *testing.T) {
	const idle = 20
	var arrived sync.WaitGroup
	var receives atomic.Int64
	arrived.Add(idle)
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			receives.Add(1 + r.ContentLength) // -1 would mean that it has been sent with a body
			panic(http.ErrAbortHandler)
		}
		arrived.Done()
		arrived.Wait()
		w.WriteHeader(http.StatusNoContent)
	}))
	defer gateway.Close()
	q := mnsclient.NewQueue(newClient(t, mnsclient.Config{Endpoint: gateway.URL, MaxAttempts: 1}), "q", codec.String())
	var deletes sync.WaitGroup
	for range idle {
		deletes.Go(func() { equal(t, q.Delete(t.Context(), receipt("h")), nil) })
	}
	deletes.Wait()
	fails(t, errOf(q.ReceiveBatch(t.Context(), 16, noWait)))
	equal(t, receives.Load(), 1)
}
