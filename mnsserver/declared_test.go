package mnsserver_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
	"github.com/leaseq/leaseq/mnsserver"
)

func group(id string) string { return element("MessageGroupId", id) }

func TestAFIFOQueueServesEachGroupInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, mnsserver.Config{Queues: []mnsserver.QueueConfig{{Name: "q", FIFO: true}}})
		f.do("DELETE /queues/q", "").is(204)
		f.do("PUT /queues/q", "").is(201) // it is still a FIFO queue
		f.do("POST "+messages, message("m")).fails(400, "FifoMissingMessageGroupId")
		f.do("POST "+messages, element("Messages", message("m", group("a")), message("m"))).fails(400, "FifoMissingMessageGroupId")
		f.do("POST "+messages, message("m", group(strings.Repeat("g", 1025)))).fails(400, "InvalidArgument")
		f.send("a1", group("a"))
		f.send("a2", group("a"), element("Priority", "1"))
		q, err := f.Queue("q")
		check(t, err)
		_, err = q.Send(t.Context(), "b1", leaseq.WithGroup("b"))
		check(t, err)
		f.do("GET "+messages+"?numOfMessages=16", "").has(map[string]string{"MessageBody": "a1,b1", "MessageGroupId": "a,b"})
		f.do("GET "+messages, "").fails(404, "MessageNotExist")
		time.Sleep(30 * time.Second)
		for _, want := range []string{"a1", "a2"} {
			m := f.receive()
			equal(t, "the next", m.MessageBody, want)
			f.do("DELETE "+messages+"?ReceiptHandle="+m.ReceiptHandle, "").is(204)
		}
	})
}

func withDeadLetters(targetIsFIFO bool) mnsserver.Config {
	return mnsserver.Config{Region: "r", Account: "42", Queues: []mnsserver.QueueConfig{{Name: "q", MaxReceiveCount: 2, DeadLetterQueue: "dead"}, {Name: "dead", FIFO: targetIsFIFO}}}
}

// exhaust lets two leases lapse on each of n messages.
func (f fixture) exhaust(n int, wait func(time.Duration)) {
	for range 2 {
		for range n {
			f.receive()
		}
		wait(30 * time.Second)
	}
}

func TestAMessageIsInTheDeadLetterQueueAsSoonAsItsLastLeaseLapses(t *testing.T) {
	for _, targetIsFIFO := range []bool{false, true} {
		cfg, mock := withDeadLetters(targetIsFIFO), clock.NewMock()
		cfg.Clock = mock
		f := start(t, cfg)
		for _, name := range []string{"q", "dead"} {
			f.do("PUT /queues/"+name+"?metaoverride=true", element("Queue", element("DelaySeconds", "60"))).is(204)
		}
		id := f.send("m", element("DelaySeconds", "0"), element("Priority", "3"), userProperties(property("n", "1", "NUMBER"))).field("MessageId")
		f.exhaust(1, mock.Add)
		m := decode(f.do("GET /queues/dead/messages", "").is(200), &mns.Message{})
		equal(t, "the message", fmt.Sprint(m.MessageBody, m.Priority, m.DequeueCount, m.UserProperties, m.SystemProperties),
			"m3 1 [{n 1 NUMBER}] [{DLQMessageType QUEUE STRING} {DLQOriginMessageId "+id+" STRING} {DLQSourceArn acs:mns:r:42:/queues/q STRING}]")
		equal(t, "has a group", m.MessageGroupID != "", targetIsFIFO)
		equal(t, "left behind", f.q.Stats().Dead+f.q.Stats().Active, 0)
	}
}

func TestDeadMessagesStayUntilTheDeadLetterQueueCanTakeThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, withDeadLetters(false))
		f.do("DELETE /queues/dead", "").is(204)
		for range 20 {
			f.send(largeBody)
			f.send("small")
		}
		f.exhaust(40, time.Sleep)
		time.Sleep(time.Minute)
		equal(t, "without the queue", f.q.Stats().Dead, 40)
		dead, err := f.CreateQueue("dead", mnsserver.Attributes{MaximumMessageSize: 1024})
		check(t, err)
		time.Sleep(time.Minute)
		equal(t, "with a low limit", fmt.Sprint(f.q.Stats().Dead, dead.Stats().Active), "20 20")
		f.do("PUT /queues/dead?metaoverride=true", element("Queue", element("MaximumMessageSize", "65536"))).is(204)
		time.Sleep(time.Minute)
		equal(t, "in the end", fmt.Sprint(f.q.Stats().Dead, dead.Stats().Active), "0 40")

		f.send("another")
		f.exhaust(1, time.Sleep)
		synctest.Wait()
		equal(t, "with nobody looking", dead.Stats().Active, 41)
	})
}

func TestABadQueueConfigIsRefused(t *testing.T) {
	for cause, q := range map[string]mnsserver.QueueConfig{
		"same name":               {Name: "other"},
		"hyphens":                 {Name: "a b"},
		"negative":                {Name: "q", MaxReceiveCount: -1},
		"its own":                 {Name: "q", MaxReceiveCount: 1, DeadLetterQueue: "q"},
		"by way of others":        {Name: "q", MaxReceiveCount: 1, DeadLetterQueue: "last"},
		"not one of the queues":   {Name: "q", MaxReceiveCount: 1, DeadLetterQueue: "typo"},
		"needs a MaxReceiveCount": {Name: "q", DeadLetterQueue: "other"},
	} {
		_, err := mnsserver.New(mnsserver.Config{Unsigned: true, Queues: []mnsserver.QueueConfig{{Name: "other"}, q, {Name: "last", MaxReceiveCount: 1, DeadLetterQueue: "q"}}})
		if !errors.Is(err, leaseq.ErrInvalidArgument) || !strings.Contains(err.Error(), "queue 2") || !strings.Contains(err.Error(), cause) {
			t.Errorf("%+v gives %v", q, err)
		}
	}
}
