package mnsserver_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/durable"
	"github.com/leaseq/leaseq/mnsserver"
)

var largeBody = strings.Repeat("x", 64<<10)

func TestSendsStopAtTheLimitOnStoredBytesAndReceivesGoOn(t *testing.T) {
	f := start(t, mnsserver.Config{MaxStoredBytes: 1 << 20})
	f.do("PUT /queues/other", "").is(201)
	for range 3 { // what has come and gone does not count
		for range 15 {
			f.send(largeBody)
		}
		for _, body := range []string{message(largeBody), element("Messages", message(largeBody))} {
			equal(t, "names the limit", strings.Contains(f.do("POST /queues/other/messages", body).fails(429, "TooManyRequests").field("Message"), "1048576"), true)
		}
		for range 15 {
			f.do("DELETE "+messages+"?ReceiptHandle="+f.receive().ReceiptHandle, "").is(204)
		}
	}
}

func TestAnErrorRepeatsLittleOfItsRequest(t *testing.T) {
	f := start(t, mnsserver.Config{})
	for _, size := range []int{900_000, 4_000_000} {
		for _, got := range []reply{
			f.do("DELETE "+messages, element("ReceiptHandles", element("ReceiptHandle", strings.Repeat(">", size)))),
			f.do("GET /queues", "", "Date: any", "Host: "+strings.Repeat("h", size)),
		} {
			if got.Code/100 != 4 || got.Body.Len() > 5000 {
				t.Errorf("%s: status %d, with %d bytes", got.line, got.Code, got.Body.Len())
			}
		}
	}
}

// A stalledClient stops in the middle of its request or of a large reply, until ctx ends.
type stalledClient struct {
	*httptest.ResponseRecorder
	ctx  context.Context
	held *atomic.Int64 // the bytes of all the buffers that the server is waiting with
}

func (c stalledClient) stall(buffer []byte) (int, error) {
	c.held.Add(int64(len(buffer)))
	<-c.ctx.Done()
	return 0, io.ErrUnexpectedEOF
}

func (c stalledClient) Read(buffer []byte) (int, error) { return c.stall(buffer) }

func (c stalledClient) Write(reply []byte) (int, error) {
	if len(reply) < 4096 {
		return c.ResponseRecorder.Write(reply)
	}
	return c.stall(reply)
}

func TestClientsThatStallOnOneQueueHoldLittleMemoryAndDelayNoOther(t *testing.T) {
	for _, line := range []string{"POST " + messages, "GET " + messages + "?numOfMessages=16&peekonly=true", "GET " + messages + "?numOfMessages=4"} {
		synctest.Test(t, func(t *testing.T) {
			f := start(t, mnsserver.Config{})
			f.do("PUT /queues/other", "").is(201)
			for range 2000 {
				_, err := f.q.Send(t.Context(), largeBody)
				check(t, err)
			}
			ctx, giveUp := context.WithCancel(t.Context())
			var clients sync.WaitGroup
			var held, refused atomic.Int64
			for range 500 {
				clients.Go(func() {
					c, r := stalledClient{httptest.NewRecorder(), ctx, &held}, request(ctx, line, "")
					if r.Method == http.MethodPost {
						r.Body, r.ContentLength = io.NopCloser(c), 1<<20
					}
					if f.ServeHTTP(c, r); c.Code == http.StatusTooManyRequests {
						refused.Add(1)
					}
				})
			}
			synctest.Wait()
			begun := time.Now()
			f.do("POST /queues/other/messages", message(largeBody)).is(201)
			f.do("GET /queues/other/messages?numOfMessages=16", "").is(200)
			f.send("a small message gets into the same queue")
			equal(t, "the wait", time.Since(begun), 0)

			time.Sleep(5 * time.Second)
			if held.Load() == 0 || held.Load() > 32<<20 || refused.Load() < 400 || f.q.Stats().Inactive > 4*int(500-refused.Load()) {
				t.Errorf("%s: %d bytes are held, %d clients were refused, and %d messages are leased", line, held.Load(), refused.Load(), f.q.Stats().Inactive)
			}
			giveUp()
			clients.Wait()
			f.send(largeBody)
		})
	}
}

func TestManyLargeRequestsWaitTheirTurnAndAllSucceed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, mnsserver.Config{})
		var clients sync.WaitGroup
		for i := range 300 {
			clients.Go(func() {
				r := request(t.Context(), "POST "+messages, message(largeBody))
				if i%2 == 0 {
					r.ContentLength = -1
				}
				equal(t, "a send", f.serve(r).Code, 201)
				equal(t, "a peek", f.do("GET "+messages+"?numOfMessages=16&peekonly=true", "").Code, 200)
			})
		}
		clients.Wait()
	})
}

// diskStore keeps its queues in files, so that reading their bodies takes memory.
type diskStore struct {
	mnsserver.TopicStore
	dir string
}

func (s diskStore) Open(name string, cfg leaseq.Config) (*leaseq.Queue[string], error) {
	return durable.Open(filepath.Join(s.dir, name+".db"), codec.String(), cfg)
}

func TestManyLongPollsThatWakeTogetherOnDiskAreAllAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, mnsserver.Config{Store: diskStore{mnsserver.MemoryStore, t.TempDir()}})
		check(t, f.q.Pause(t.Context()))
		var clients sync.WaitGroup
		for range 300 {
			f.do("POST "+messages, element("Messages", strings.Repeat(message("m"), 16))).is(201)
			clients.Go(func() {
				equal(t, "a batch", len(f.do("GET "+messages+"?numOfMessages=16&waitseconds=30", "").fields("MessageId")), 16)
			})
		}
		synctest.Wait()
		check(t, f.q.Resume(t.Context()))
		clients.Wait()
	})
}

func TestLargeDeliveriesToAFullQueueHoldUpNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, large := startWithTopic(t, mnsserver.Config{}), largeBody[:60_000]
		setCapacity(t, f.q, 1)
		for i := range 100 {
			f.subscribe(fmt.Sprint("s", i), queueEndpoint, simplified).is(201)
		}
		for range 6 {
			f.publish(large).is(201)
		}
		time.Sleep(time.Second)
		f.do("PUT /topics/other", "").is(201)
		f.do("PUT /topics/other/subscriptions/s", element("Subscription", element("Endpoint", "acs:mns:r:1:queues/late"), simplified)).is(201)
		f.do("POST /topics/other/messages", message(large)).is(201)
		late, err := f.CreateQueue("late", mnsserver.Attributes{})
		check(t, err)
		time.Sleep(5 * time.Second)
		equal(t, "the messages in the other queue", late.Stats().Active, 1)
	})
}

func TestALargeDeliveryToAFullQueueKeepsItsPlaceAmongSmallOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, large := startWithTopic(t, mnsserver.Config{}), largeBody[:5000]
		setCapacity(t, f.q, 1)
		f.subscribe("s", queueEndpoint, simplified).is(201)
		for _, body := range []string{"small", "small", "small", large} {
			f.publish(body).is(201)
			synctest.Wait()
		}
		for i := range 4 {
			f.publish("small").is(201)
			time.Sleep(2 * time.Second)
			d, err := f.q.Receive(t.Context())
			check(t, err)
			check(t, f.q.Delete(t.Context(), d.Receipt))
			equal(t, "whether it is the large one", d.Body == large, i == 3)
		}
	})
}

// slowReader gives 32 KiB in each millisecond.
type slowReader struct{ io.Reader }

func (r slowReader) Read(p []byte) (int, error) {
	time.Sleep(time.Millisecond)
	return r.Reader.Read(p[:min(len(p), 32<<10)])
}

func TestManyLargeRequestsOfUnknownLengthThatArriveTogetherAllSucceed(t *testing.T) {
	for _, size := range []int{180_000, 1_100_000} {
		synctest.Test(t, func(t *testing.T) {
			f, padding := start(t, mnsserver.Config{}), strings.Repeat(element("Unknown", strings.Repeat("x", 10_000)), size/10_000)
			var clients sync.WaitGroup
			for range 20 {
				clients.Go(func() {
					r := request(t.Context(), "POST "+messages, element("Message", element("MessageBody", "m"), padding))
					r.ContentLength, r.Body = -1, io.NopCloser(slowReader{r.Body})
					equal(t, "a send", f.serve(r).Code, 201)
				})
			}
			clients.Wait()
		})
	}
}

func TestManyLargePublishesWaitTheirTurnAndAllSucceed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startWithTopic(t, mnsserver.Config{})
		for i := range 100 {
			f.subscribe(strconv.Itoa(i), queueEndpoint, element("FilterTag", strconv.Itoa(i/10))).is(201)
		}
		var clients sync.WaitGroup
		for range 60 {
			clients.Go(func() { equal(t, "a publish", f.publish(largeBody[:60_000], element("MessageTag", "1")).Code, 201) })
		}
		clients.Wait()
	})
}
