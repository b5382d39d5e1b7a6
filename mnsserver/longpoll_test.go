package mnsserver_test

import (
	"context"
	"errors"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/mnsserver"
)

const longPoll = "GET " + messages + "?waitseconds=20"

// poll makes a long poll in the background.
func (f fixture) poll(ctx context.Context) <-chan reply {
	done := make(chan reply, 1)
	go func() { done <- f.serve(request(ctx, longPoll, "")) }()
	return done
}

// In these tests the synctest clock stands in for real time, and the queues use a separate mock
// clock.
func TestALongPollEnds(t *testing.T) {
	for name, c := range map[string]struct {
		event func(fixture, *clock.Mock)
		code  string // "" for a message
		took  time.Duration
	}{
		"when a message arrives": {event: func(f fixture, _ *clock.Mock) { f.send("hello") }},
		"when a delay is over": {event: func(f fixture, mock *clock.Mock) {
			f.send("hello", "<DelaySeconds>5</DelaySeconds>")
			mock.Add(5 * time.Second)
		}},
		"when its wait has passed on the mock":  {event: func(_ fixture, mock *clock.Mock) { mock.Add(20 * time.Second) }, code: "MessageNotExist"},
		"when its wait has passed in real time": {event: func(fixture, *clock.Mock) {}, code: "MessageNotExist", took: 20 * time.Second},
		"when its queue is deleted":             {event: func(f fixture, _ *clock.Mock) { f.do("DELETE /queues/q", "") }, code: "QueueNotExist"},
		"when the server is closed":             {event: func(f fixture, _ *clock.Mock) { check(f.t, f.Close()) }, code: "MessageNotExist"},
		"on time after a message that XML cannot carry": {event: func(f fixture, mock *clock.Mock) {
			mock.Add(15 * time.Second)
			_, err := f.q.Send(context.Background(), "\x00")
			check(f.t, err)
			synctest.Wait()
			equal(f.t, "still waiting", f.q.Stats().Waiting, 1)
			mock.Add(5 * time.Second)
		}, code: "MessageNotExist"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				mock := clock.NewMock()
				f := start(t, mnsserver.Config{Clock: mock})
				began, done := time.Now(), f.poll(t.Context())
				synctest.Wait()
				equal(t, "waiting", f.q.Stats().Waiting, 1)
				c.event(f, mock)
				if got := <-done; c.code == "" {
					equal(t, "body", got.is(200).field("MessageBody"), "hello")
				} else {
					got.fails(404, c.code)
				}
				equal(t, "real time", time.Since(began).Truncate(time.Second), c.took)
			})
		})
	}
}

func TestWaitSecondsOverridesTheQueuesWaitEvenWithZero(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, mnsserver.Config{})
		took := func(query string) time.Duration {
			began := time.Now()
			f.do("GET "+messages+query, "").fails(404, "MessageNotExist")
			return time.Since(began)
		}
		equal(t, "by default", took(""), 0)
		f.do("PUT /queues/q?metaoverride=true", "<Queue><PollingWaitSeconds>7</PollingWaitSeconds></Queue>").is(204)
		equal(t, "the queue's", took(""), 7*time.Second)
		equal(t, "zero", took("?waitseconds=0"), 0)
		equal(t, "its own", took("?WaitSeconds=2"), 2*time.Second)
		equal(t, "a peek", took("?peekonly=true"), 0)
	})
}

func TestPastTheLimitOnLongPollsAReceiveDoesNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, mnsserver.Config{MaxLongPolls: 1})
		for range 2 { // the first round must not leave its poll counted
			began, first := time.Now(), f.poll(t.Context())
			synctest.Wait()
			f.do(longPoll, "").fails(404, "MessageNotExist")
			equal(t, "time passed", time.Since(began), 0)
			f.send("hello")
			(<-first).is(200)
		}
	})
}

type brokenConnection struct{ *httptest.ResponseRecorder }

func (brokenConnection) FlushError() error { return errors.New("broken pipe") }

func TestADisconnectedClientTakesNoMessage(t *testing.T) {
	for name, leave := range map[string]func(fixture){
		"while it waited": func(f fixture) {
			ctx, cancel := context.WithCancel(context.Background())
			done := f.poll(ctx)
			synctest.Wait()
			cancel()
			<-done
			f.send("hello")
		},
		"as the message was handed over": func(f fixture) {
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			cfg := f.q.Config()
			cfg.OnEvent = func(e leaseq.Event) {
				if e.Kind == leaseq.EventReceived {
					cancel()
				}
			}
			check(f.t, f.q.Reconfigure(cfg))
			f.send("hello")
			<-f.poll(ctx)
		},
		"before the reply was written": func(f fixture) {
			f.send("hello")
			f.ServeHTTP(brokenConnection{httptest.NewRecorder()}, request(context.Background(), longPoll, ""))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := start(t, mnsserver.Config{})
				leave(f)
				equal(t, "DequeueCount for the next client", f.receive().DequeueCount, 1)
			})
		})
	}
}
