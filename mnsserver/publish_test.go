package mnsserver_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
	"github.com/leaseq/leaseq/mnsserver"
)

// drain returns the bodies that a queue gives, one at a time, once the server has nothing more to do.
func drain(t *testing.T, q *leaseq.Queue[string]) (bodies []string) {
	for {
		synctest.Wait()
		d, err := q.Receive(t.Context(), leaseq.WithWait(0))
		if err != nil {
			return bodies
		}
		check(t, q.Delete(t.Context(), d.Receipt))
		bodies = append(bodies, d.Body)
	}
}

func setCapacity(t *testing.T, q *leaseq.Queue[string], n int) {
	cfg := q.Config()
	cfg.MaxMessages = n
	check(t, q.Reconfigure(cfg))
}

func TestEachFormatInAQueue(t *testing.T) {
	md5 := mns.BodyMD5("<a\"中\r>")
	for format, want := range map[string]string{
		"SIMPLIFIED": "<a\"中\r>%.0s",
		"JSON": `{"TopicOwner":"42","TopicName":"t","Subscriber":"42","SubscriptionName":"s","MessageId":"%s",` +
			`"Message":"<a\"中\r>","MessageMD5":"` + md5 + `","MessageTag":"tag","PublishTime":"946684800000"}`,
		"XML": `<?xml version="1.0" encoding="UTF-8"?><Notification xmlns="http://mns.aliyuncs.com/doc/v1"><TopicOwner>42</TopicOwner><TopicName>t</TopicName>` +
			`<Subscriber>42</Subscriber><SubscriptionName>s</SubscriptionName><MessageId>%s</MessageId><Message>&lt;a"中&#xD;&gt;</Message>` +
			`<MessageMD5>` + md5 + `</MessageMD5><MessageTag>tag</MessageTag><PublishTime>946684800000</PublishTime></Notification>`,
	} {
		synctest.Test(t, func(t *testing.T) {
			f := startWithTopic(t, mnsserver.Config{Account: "42"})
			f.subscribe("s", queueEndpoint, element("NotifyContentFormat", format)).is(201)
			sent := f.publish("&lt;a\"中\r>", element("MessageTag", "tag"), userProperties(property("n", "1", "NUMBER")), systemProperty("baggage", "b")).is(201)
			got := f.receive()
			equal(t, "the MD5", sent.field("MessageBodyMD5"), md5)
			equal(t, format, got.MessageBody, fmt.Sprintf(want, sent.field("MessageId")))
			equal(t, "the properties", fmt.Sprint(got.UserProperties, got.SystemProperties), "[{n 1 NUMBER}] [{baggage b STRING}]")
		})
	}
}

func TestASubscriptionGetsWhatIsPublishedWithItsTagWhileItExists(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startWithTopic(t, mnsserver.Config{})
		tagged, err := f.CreateQueue("tagged", mnsserver.Attributes{})
		check(t, err)
		f.publish("before").is(201)
		f.subscribe("all", queueEndpoint, simplified).is(201)
		f.subscribe("some", "acs:mns:r:1:queues/tagged", simplified, element("FilterTag", "a")).is(201)
		for _, tag := range []string{"a", "A", "", "ab"} {
			f.publish("tag:"+tag, element("MessageTag", tag)).is(201)
		}
		f.do("DELETE "+subscriptions+"/all", "").is(204)
		f.publish("after").is(201)
		equal(t, "the deliveries", fmt.Sprint(drain(t, f.q), drain(t, tagged)), "[tag:a tag:A tag: tag:ab] [tag:a]")
	})
}

func TestAQueueThatIsFullOrMissingForHoursGetsEveryMessageAndDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startWithTopic(t, mnsserver.Config{})
		free, err := f.CreateQueue("free", mnsserver.Attributes{})
		check(t, err)
		setCapacity(t, f.q, 1)
		for _, name := range []string{"q", "missing", "free"} {
			f.subscribe(name, "acs:mns:r:1:queues/"+name, simplified).is(201)
		}
		for i := range 20 {
			f.publish(largeBody[:1000*i]).is(201)
		}
		equal(t, "in the free queue", free.Stats().Active, 20)
		time.Sleep(2 * time.Hour)
		equal(t, "the count", f.do("GET /topics/t", "").field("MessageCount"), "39")
		late, err := f.CreateQueue("missing", mnsserver.Attributes{})
		check(t, err)
		time.Sleep(time.Second)
		equal(t, "the deliveries", fmt.Sprint(len(strings.Join(drain(t, f.q), "")), len(strings.Join(drain(t, late), ""))), "190000 190000")
	})
}

func TestAFIFOQueueGetsEachGroupInOrderThroughTheBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startWithTopic(t, mnsserver.Config{Queues: []mnsserver.QueueConfig{{Name: "q", FIFO: true}}})
		setCapacity(t, f.q, 2)
		f.subscribe("s", queueEndpoint, simplified).is(201)
		f.publish("m").fails(400, "FifoMissingMessageGroupId")
		var want []string
		for i := range 30 {
			want = append(want, strconv.Itoa(i))
			f.publish(want[i], element("MessageGroupId", "g")).is(201)
			if i == 20 {
				setCapacity(t, f.q, 0)
			}
		}
		equal(t, "the order", fmt.Sprint(drain(t, f.q)), fmt.Sprint(want))
	})
}

func TestBacklogsCountTowardsTheLimitOnStoredBytes(t *testing.T) {
	f := startWithTopic(t, mnsserver.Config{MaxStoredBytes: 1 << 20})
	for _, name := range []string{"a", "b", "c"} {
		f.subscribe(name, "acs:mns:r:1:queues/missing", simplified).is(201)
	}
	for range 5 {
		f.publish(largeBody).is(201)
	}
	f.publish(largeBody).fails(429, "TooManyRequests")
	f.do("DELETE "+subscriptions+"/a", "").is(204)
	f.publish(largeBody).is(201)
	f.subscribe("xml", "acs:mns:r:1:queues/missing").is(201)
	f.publish(largeBody).fails(400, "InvalidArgument") // no queue could take it in an envelope
}

func TestPublishesGoOnWhileOtherSubscriptionsComeAndGo(t *testing.T) {
	f := startWithTopic(t, mnsserver.Config{})
	f.subscribe("steady", queueEndpoint).is(201)
	var publishers sync.WaitGroup
	for range 4 {
		publishers.Go(func() {
			for range 200 {
				equal(t, "the status", f.publish("m").Code, 201)
			}
		})
	}
	for range 50 {
		f.subscribe("brief", "acs:mns:r:1:queues/missing").is(201)
		f.do("DELETE "+subscriptions+"/brief", "").is(204)
	}
	publishers.Wait()
	equal(t, "the deliveries", f.q.Stats().Active, 800)
	check(t, f.Close())
	f.publish("m").fails(500, "InternalError")
}
