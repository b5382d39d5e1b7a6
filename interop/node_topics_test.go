//go:build interop

package interop

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/leaseq/leaseq/internal/mns"
)

func TestNodeManagesTopics(t *testing.T) {
	t.Parallel()
	endpoint := startServer(t)
	node := newSDK(t, endpoint, keyID, keySecret)
	url := endpoint + "/topics/news-"

	has(t, node.call("createTopic", "news-1").is(201).Headers, object{"location": url + "1"})
	node.call("createTopic", "news-1").is(204)
	node.call("createTopic", "news-1", object{"LoggingEnabled": "true"}).throws(409, "TopicAlreadyExist")
	node.call("createTopic", "news-2").is(201)
	node.call("setTopicAttributes", "news-1", object{"MaximumMessageSize": "2048"}).is(204)
	has(t, body[object](node.call("getTopicAttributes", "news-1").is(200)), object{"TopicName": "news-1", "MaximumMessageSize": "2048", "LoggingEnabled": "False"})
	columnIs(t, body[[]object](node.call("listTopic").is(200)), "TopicURL", url+"1", url+"2")
	columnIs(t, body[[]object](node.call("listTopic", "news-2", 5, "news").is(200)), "TopicURL", url+"2")
	node.call("publishMessage", "none", object{"MessageBody": "m"}).throws(404, "TopicNotExist")
}

// subscribe makes the request itself, because the SDK's method is empty.
func subscribe(t *testing.T, url, elements string) {
	r, err := http.NewRequest(http.MethodPut, url, strings.NewReader("<Subscription>"+elements+"</Subscription>"))
	check(t, err)
	r.Header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	mns.Sign(r, keyID, keySecret)
	reply, err := http.DefaultClient.Do(r)
	check(t, err)
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusCreated {
		t.Fatal(reply.Status)
	}
}

func TestNodeReceivesWhatItPublishes(t *testing.T) {
	t.Parallel()
	endpoint := startServer(t)
	node := newSDK(t, endpoint, keyID, keySecret)
	node.call("createTopic", "news").is(201)
	subscribe(t, endpoint+"/topics/news/subscriptions/s", "<Endpoint>acs:mns:r:1:queues/q</Endpoint><FilterTag>a</FilterTag><NotifyContentFormat>JSON</NotifyContentFormat>")

	node.call("publishMessage", "news", object{"MessageBody": "filtered out"}).is(201)
	sent := body[object](node.call("publishMessage", "news", object{"MessageBody": "hi 中", "MessageTag": "a"}).is(201))
	var notification object
	check(t, json.Unmarshal([]byte(body[object](node.call("receiveMessage", "q").is(200))["MessageBody"]), &notification))
	has(t, notification, object{"Message": "hi 中", "MessageId": sent["MessageId"], "MessageMD5": sent["MessageBodyMD5"], "TopicName": "news"})
}
