package mnsserver_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq/mnsserver"
)

const (
	published     = "/topics/t/messages"
	subscriptions = "/topics/t/subscriptions"
	queueEndpoint = "acs:mns:any:127:queues/q"
	simplified    = "<NotifyContentFormat>SIMPLIFIED</NotifyContentFormat>"
)

// startWithTopic adds a topic named t to the fixture.
func startWithTopic(t testing.TB, cfg mnsserver.Config) fixture {
	f := start(t, cfg)
	f.do("PUT /topics/t", "").is(201)
	return f
}

func (f fixture) subscribe(name, endpoint string, elements ...string) reply {
	return f.do("PUT "+subscriptions+"/"+name, element("Subscription", element("Endpoint", endpoint), strings.Join(elements, "")))
}

func (f fixture) publish(body string, elements ...string) reply {
	return f.do("POST "+published, message(body, elements...))
}

func (r reply) has(fields map[string]string) {
	r.t.Helper()
	for name, want := range fields {
		equal(r.t, r.line+": "+name, r.field(name), want)
	}
}

func TestATopicsAttributes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, mnsserver.Config{})
		for _, status := range []int{201, 204} {
			equal(t, "Location", f.do("PUT /topics/t", "").is(status).Header().Get("Location"), "http://"+host+"/topics/t")
		}
		logging := element("Topic", element("LoggingEnabled", "true"))
		f.do("PUT /topics/t", logging).fails(409, "TopicAlreadyExist")
		time.Sleep(time.Minute)
		f.do("PUT /topics/t?metaoverride=true", logging).is(204)
		f.do("PUT /topics/t?metaoverride=true", element("Topic", element("MaximumMessageSize", "1024"))).is(204)
		f.do("PUT /topics/t?metaoverride=true", element("Topic", element("MaximumMessageSize", "1023"))).fails(400, "InvalidArgument")
		f.do("GET /topics/t", "").is(200).has(map[string]string{
			"TopicName": "t", "CreateTime": "946684800", "LastModifyTime": "946684860", "MaximumMessageSize": "1024",
			"MessageRetentionPeriod": "86400", "MessageCount": "0", "LoggingEnabled": "True",
		})
		f.publish(strings.Repeat("x", 1024)).is(201)
		f.publish(strings.Repeat("x", 1025)).fails(400, "InvalidArgument")
		f.publish(strings.Repeat("x", 1024), userProperties(property("a", "b", "STRING"))).fails(400, "InvalidArgument")

		f.subscribe("s", queueEndpoint).is(201)
		for range 2 {
			f.do("DELETE /topics/t", "").is(204)
		}
		for _, line := range []string{"GET /topics/t", "PUT /topics/t?metaoverride=true", "POST " + published, "GET " + subscriptions, "PUT " + subscriptions + "/s"} {
			f.do(line, "").fails(404, "TopicNotExist")
		}
		f.do("PUT /topics/t", "").is(201)
		f.do("GET "+subscriptions+"/s", "").fails(404, "SubscriptionNotExist")
	})
}

func TestASubscriptionsAttributes(t *testing.T) {
	f := startWithTopic(t, mnsserver.Config{Account: "42"})
	const s = subscriptions + "/s"
	for _, status := range []int{201, 204} {
		equal(t, "Location", f.subscribe("s", queueEndpoint).is(status).Header().Get("Location"), "http://"+host+s)
	}
	f.subscribe("s", " "+queueEndpoint+"\n", element("NotifyContentFormat", "xml")).is(204)
	f.subscribe("s", queueEndpoint, simplified).fails(409, "SubscriptionAlreadyExist")
	f.do("PUT "+s+"?metaoverride=true", element("Subscription", element("FilterTag", "a"))).is(204)
	f.do("PUT "+s+"?metaoverride=true", element("Subscription", element("NotifyStrategy", "EXPONENTIAL_DECAY_RETRY"))).is(204)
	f.do("PUT "+s+"?metaoverride=true", element("Subscription", simplified)).fails(400, "InvalidArgument")
	f.do("GET "+s, "").is(200).has(map[string]string{
		"SubscriptionName": "s", "Subscriber": "42", "TopicOwner": "42", "TopicName": "t", "Endpoint": queueEndpoint,
		"FilterTag": "a", "NotifyStrategy": "EXPONENTIAL_DECAY_RETRY", "NotifyContentFormat": "XML",
	})
	for range 2 {
		f.do("DELETE "+s, "").is(204)
	}
	f.do("PUT "+s+"?metaoverride=true", "").fails(404, "SubscriptionNotExist")
	f.do("DELETE /topics/none/subscriptions/s", "").is(204)
}

func TestListsOfTopicsAndSubscriptions(t *testing.T) {
	f := startWithTopic(t, mnsserver.Config{})
	for _, name := range []string{"a3", "a1", "b", "a2"} {
		f.do("PUT /topics/"+name, "").is(201)
		f.subscribe(name, queueEndpoint).is(201)
	}
	for kind, path := range map[string]string{"Topic": "/topics", "Subscription": subscriptions} {
		url := "http://" + host + path
		f.do("GET "+path, "", "x-mns-prefix: a", "x-mns-ret-number: 2").is(200).
			has(map[string]string{kind + "URL": url + "/a1," + url + "/a2", "NextMarker": "a3", kind + "Name": ""})
		last := f.do("GET "+path+"/", "", "x-mns-prefix: a", "x-mns-marker: a3", "x-mns-with-meta: true").is(200)
		last.has(map[string]string{kind + "URL": url + "/a3", kind + "Name": "a3"})
		equal(t, "empty elements, on which the Python SDK fails", len(last.fields("NextMarker"))+len(last.fields("FilterTag")), 0)
	}
}

func TestBadTopicRequestsNameTheirCause(t *testing.T) {
	f := startWithTopic(t, mnsserver.Config{MaxQueues: 2})
	f.do("PUT /queues/small", element("Queue", element("MaximumMessageSize", "1024"))).is(201)
	f.do("PUT /topics/second", "").is(201)
	f.subscribe("first", queueEndpoint).is(201)
	for _, c := range []struct {
		got         reply
		code, cause string
	}{
		{f.do("PUT /topics/a_b", ""), "TopicNameInvalid", "hyphens"},
		{f.do("DELETE /topics/t%2Ffirst", ""), "TopicNameInvalid", "hyphens"},
		{f.do("GET /queues/t%2Ffirst/messages", ""), "InvalidQueueName", "hyphens"},
		{f.do("PUT /topics/"+strings.Repeat("t", 121), ""), "TopicNameLengthError", "120"},
		{f.do("PUT /topics/third", ""), "TopicNumExceededLimit", "2"},
		{f.subscribe("a/b", queueEndpoint), "SubscriptionNameInvalid", "hyphens"},
		{f.do("DELETE "+subscriptions+"/..", ""), "SubscriptionNameInvalid", "hyphens"},
		{f.subscribe(strings.Repeat("s", 256), queueEndpoint), "SubscriptionNameLengthError", "255"},
		{f.subscribe("s", ""), "EndpointInvalid", "must be"},
		{f.subscribe("s", "mail:directmail:a@example.com"), "EndpointInvalid", "no mail"},
		{f.subscribe("s", "sms:directsms:anonymous"), "EndpointInvalid", "no mail, SMS"},
		{f.subscribe("s", "acs:mns:r:1:queues/a_b"), "EndpointInvalid", "hyphens"},
		{f.subscribe("s", "acs:mns:r:1:queues/small"), "EndpointInvalid", "below the topic"},
		{f.subscribe("s", "http://user@127.0.0.1/"), "EndpointInvalid", "user name"},
		{f.subscribe("s", "http://127.0.0.1:port/"), "EndpointInvalid", "port"},
		{f.subscribe("s", queueEndpoint, element("NotifyContentFormat", "STREAM")), "InvalidArgument", "SIMPLIFIED"},
		{f.subscribe("s", queueEndpoint, element("NotifyStrategy", "NONE")), "InvalidArgument", "BACKOFF_RETRY"},
		{f.subscribe("s", queueEndpoint, element("FilterTag", strings.Repeat("中", 17))), "InvalidArgument", "16"},
		{f.publish("m", element("MessageTag", "a\nb")), "InvalidArgument", "control"},
		{f.do("POST "+published, "<Message/>"), "InvalidArgument", "MessageBody"},
		{f.do("POST "+published, element("Messages", message("m"))), "MalformedXML", "root"},
		{f.publish(largeBody), "InvalidArgument", "subscription \"first\""},
	} {
		if message := c.got.fails(400, c.code).field("Message"); !strings.Contains(message, c.cause) {
			t.Errorf("%s: %q is not in %q", c.got.line, c.cause, message)
		}
	}
	f.subscribe("second", queueEndpoint).is(201)
	f.subscribe("third", queueEndpoint).fails(400, "SubscriptionNumExceededLimit")
	equal(t, "the messages delivered", f.q.Stats().Totals.Sent, 0)
}

func TestEachSDKsDialectOfTheTopicCalls(t *testing.T) {
	const namespace, mail = ` xmlns="http://mns.aliyuncs.com/doc/v1`, `<DirectMail>{&quot;Subject&quot;: &#34;s&#34;}</DirectMail>`
	for sdk, d := range map[string]struct{ prolog, namespace, end, endpoint, topic, publish string }{
		"Go":     {"", "", "", "r:127", "<LoggingEnabled>false</LoggingEnabled>", element("MessageAttributes", mail)},
		"Java":   {`<?xml version="1.0" encoding="UTF-8" standalone="no"?>`, namespace + `"`, "", "cn-test:127", "", element("MessageAttributes", element("DM", `{"a":0}`))},
		"Node":   {"", namespace + `/"`, "", "r:1", "<LoggingEnabled>true</LoggingEnabled>", systemProperty("baggage", "v")},
		"PHP":    {`<?xml version="1.0" encoding="UTF-8"?>` + "\n", namespace + `/"`, "\n", "0:127", "<MessageRetentionPeriod>3600</MessageRetentionPeriod>", element("MessageAttributes", mail)},
		"Python": {`<?xml version="1.0" encoding="utf-8"?>`, namespace + `/"`, "", "r:1", "<LoggingEnabled>True</LoggingEnabled>", element("MessageGroupId", "g")},
	} {
		f := start(t, mnsserver.Config{})
		doc := func(root, content string) string {
			return fmt.Sprintf("%s<%s%s>%s</%[2]s>%[5]s", d.prolog, root, d.namespace, content, d.end)
		}
		f.do("PUT /topics/t", doc("Topic", d.topic)).is(201)
		f.do("PUT "+subscriptions+"/s", doc("Subscription", element("Endpoint", "acs:mns:"+d.endpoint+":queues/q")+simplified)).is(201)
		f.do("PUT "+subscriptions+"/s?metaoverride=true", doc("Subscription", "<NotifyStrategy>BACKOFF_RETRY</NotifyStrategy><FilterTag>a</FilterTag>")).is(204)
		f.do("POST "+published, doc("Message", "<MessageBody>hi &lt;中&gt;</MessageBody><MessageTag>a</MessageTag>"+d.publish)).is(201)
		equal(t, sdk, f.receive().MessageBody, "hi <中>")
		f.do("PUT /?accountmeta=true", doc("Account", "<LoggingBucket>b</LoggingBucket>")).is(204)
	}
}

func TestTheAccountsCalls(t *testing.T) {
	f := start(t, mnsserver.Config{})
	for _, step := range [][2]string{{element("LoggingBucket", "logs"), "logs"}, {"", "logs"}, {"<LoggingBucket/>", ""}} {
		f.do("PUT /?accountmeta=true", element("Account", step[0])).is(204)
		equal(t, "the bucket", fmt.Sprint(f.do("GET /?accountmeta=true", "").is(200).fields("LoggingBucket")), "["+step[1]+"]")
	}
	f.do("PUT /?accountmeta=true", element("Account", element("LoggingBucket", strings.Repeat("b", 64)))).fails(400, "InvalidArgument")
	equal(t, "the order", f.do("POST /commonbuy/openservice", "").is(200).field("OrderId"), "1")
}

func TestAStoreThatCannotKeepTopicsRefusesThem(t *testing.T) {
	f := start(t, mnsserver.Config{Store: struct{ mnsserver.Store }{mnsserver.MemoryStore}})
	f.do("PUT /topics/t", "").fails(400, "InvalidRequestURL")
	f.do("GET /topics/t", "").fails(404, "TopicNotExist")
}
