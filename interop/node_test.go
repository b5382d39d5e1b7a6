//go:build interop

package interop

import (
	"crypto/md5"
	"fmt"
	"html"
	"slices"
	"strings"
	"testing"
)

func column(rows []object, name string) (values []string) {
	for _, row := range rows {
		values = append(values, row[name])
	}
	return values
}

func columnIs(t *testing.T, rows []object, name string, want ...string) {
	t.Helper()
	if got := column(rows, name); !slices.Equal(got, want) {
		t.Errorf("%s is %q, want %q", name, got, want)
	}
}

func TestNodeManagesQueues(t *testing.T) {
	t.Parallel()
	endpoint := startServer(t)
	node := newSDK(t, endpoint, keyID, keySecret)
	url := endpoint + "/queues/jobs-"

	has(t, node.call("createQueue", "jobs-1", object{"VisibilityTimeout": "60"}).is(201).Headers, object{"location": url + "1"})
	has(t, node.call("createQueue", "jobs-1", object{"VisibilityTimeout": "60"}).is(204).Headers, object{"location": url + "1"})
	node.call("createQueue", "jobs-1").throws(409, "QueueAlreadyExist")
	node.call("createQueue", "jobs-2").is(201)

	node.call("setQueueAttributes", "jobs-1", object{"DelaySeconds": "600", "LoggingEnabled": "true"}).is(204)
	node.call("sendMessage", "jobs-1", object{"MessageBody": "later"}).is(201)
	has(t, body[object](node.call("getQueueAttributes", "jobs-1").is(200)), object{
		"QueueName": "jobs-1", "DelaySeconds": "600", "VisibilityTimeout": "60", "LoggingEnabled": "True",
		"MaximumMessageSize": "65536", "MessageRetentionPeriod": "345600", "PollingWaitSeconds": "0",
		"ActiveMessages": "0", "InactiveMessages": "0", "DelayMessages": "1",
	})

	columnIs(t, body[[]object](node.call("listQueue").is(200)), "QueueURL", url+"1", url+"2", endpoint+"/queues/q")
	columnIs(t, body[[]object](node.call("listQueue", "", 1, "jobs").is(200)), "QueueURL", url+"1")
	columnIs(t, body[[]object](node.call("listQueue", "jobs-2", 5, "jobs").is(200)), "QueueURL", url+"2")

	node.call("deleteQueue", "jobs-1").is(204)
	node.call("getQueueAttributes", "jobs-1").throws(404, "QueueNotExist")
}

func TestNodeTakesOneMessageFromSendToDelete(t *testing.T) {
	t.Parallel()
	node := connect(t)
	id := body[object](node.call("sendMessage", "q", object{"MessageBody": "hello", "Priority": "3"}).is(201))["MessageId"]
	has(t, body[object](node.call("peekMessage", "q").is(200)), object{"MessageId": id, "MessageBody": "hello", "DequeueCount": "0", "Priority": "3"})

	first := body[object](node.call("receiveMessage", "q").is(200))
	has(t, first, object{"MessageId": id, "MessageBody": "hello", "DequeueCount": "1"})
	node.call("peekMessage", "q").throws(404, "MessageNotExist")
	shortened := body[object](node.call("changeMessageVisibility", "q", first["ReceiptHandle"], 1).is(200))
	node.call("deleteMessage", "q", first["ReceiptHandle"]).throws(404, "MessageNotExist")

	second := body[object](node.call("receiveMessage", "q", 30).is(200))
	has(t, second, object{"MessageId": id, "DequeueCount": "2", "FirstDequeueTime": first["FirstDequeueTime"]})
	node.call("changeMessageVisibility", "q", shortened["ReceiptHandle"], 5).throws(404, "MessageNotExist")
	node.call("deleteMessage", "q", second["ReceiptHandle"]).is(204)
	node.call("receiveMessage", "q").throws(404, "MessageNotExist")
}

func TestNodeWorksInBatches(t *testing.T) {
	t.Parallel()
	node := connect(t)
	sent := column(body[[]object](node.call("batchSendMessage", "q", []object{
		{"MessageBody": "a"}, {"MessageBody": "b"}, {"MessageBody": "urgent", "Priority": "1"},
	}).is(201)), "MessageId")
	columnIs(t, body[[]object](node.call("batchPeekMessage", "q", 16).is(200)), "MessageId", sent[2], sent[0], sent[1])

	one := body[[]object](node.call("batchReceiveMessage", "q", 1).is(200))
	columnIs(t, one, "MessageBody", "urgent")
	rest := body[[]object](node.call("batchReceiveMessage", "q", 16, 5).is(200))
	columnIs(t, rest, "MessageBody", "a", "b")

	node.call("batchDeleteMessage", "q", column(rest, "ReceiptHandle")).is(204)
	failures := body[[]object](node.call("batchDeleteMessage", "q", []string{rest[0]["ReceiptHandle"], one[0]["ReceiptHandle"], "junk"}).is(404))
	columnIs(t, failures, "ErrorCode", "MessageNotExist", "ReceiptHandleError")
	columnIs(t, failures, "ReceiptHandle", rest[0]["ReceiptHandle"], "junk")
	has(t, body[object](node.call("getQueueAttributes", "q")), object{"ActiveMessages": "0", "InactiveMessages": "0"})
}

func TestNodeGetsBackTheBodyItSent(t *testing.T) {
	t.Parallel()
	node := connect(t)
	for _, text := range []string{"", "  outer spaces\t", "a\r\nb\rc\n", `<a b="c">&amp;'</a>`, "日本語 مرحبا 😀", strings.Repeat("x", 65536)} {
		// The SDK escapes nothing, so its users do.
		for _, escaped := range []string{html.EscapeString(text), "<![CDATA[" + text + "]]>"} {
			digest := object{"MessageBodyMD5": fmt.Sprintf("%X", md5.Sum([]byte(text)))}
			has(t, body[object](node.call("sendMessage", "q", object{"MessageBody": escaped}).is(201)), digest)
			received := body[object](node.call("receiveMessage", "q").is(200))
			has(t, received, digest)
			has(t, received, object{"MessageBody": text})
		}
	}
}

func TestNodeGetsBackThePropertiesItSent(t *testing.T) {
	t.Parallel()
	node := connect(t)
	user := object{"Name": "attempt", "Value": "2", "Type": "NUMBER"}
	system := object{"Name": "baggage", "Value": "k=v", "Type": "STRING"}
	node.call("sendMessage", "q", map[string]any{
		"MessageBody":      "a",
		"UserProperties":   map[string]object{"PropertyValue": user},
		"SystemProperties": map[string]object{"SystemPropertyValue": system},
	}).is(201)
	for _, method := range []string{"peekMessage", "receiveMessage"} {
		got := body[struct{ UserProperties, SystemProperties []map[string][]object }](node.call(method, "q").is(200))
		has(t, got.UserProperties[0]["PropertyValue"][0], user)
		has(t, got.SystemProperties[0]["SystemPropertyValue"][0], system)
	}
}

func TestNodesLongPollEndsOnAMessageATimeoutOrQueueDeletion(t *testing.T) {
	t.Parallel()
	endpoint := startServer(t)
	poller, other := newSDK(t, endpoint, keyID, keySecret), newSDK(t, endpoint, keyID, keySecret)

	poller.begin("receiveMessage", "q", 30)
	other.call("sendMessage", "q", object{"MessageBody": "due", "DelaySeconds": "1"}).is(201)
	has(t, body[object](poller.finish().is(200)), object{"MessageBody": "due"})

	poller.begin("batchReceiveMessage", "q", 16, 30)
	other.call("receiveMessage", "q", 1).throws(404, "MessageNotExist")
	other.call("deleteQueue", "q").is(204)
	poller.finish().throws(404, "QueueNotExist")
}

func TestNodeThrowsTheErrorOfEachBadCall(t *testing.T) {
	t.Parallel()
	endpoint := startServer(t)
	newSDK(t, endpoint, keyID, "wrong").call("listQueue").throws(403, "SignatureDoesNotMatch")
	newSDK(t, endpoint, "unknown", keySecret).call("listQueue").throws(403, "InvalidAccessKeyId")

	node, good := newSDK(t, endpoint, keyID, keySecret), object{"MessageBody": "a"}
	node.call("createQueue", "a_b").throws(400, "InvalidQueueName")
	node.call("createQueue", strings.Repeat("a", 121)).throws(400, "QueueNameLengthError")
	node.call("setQueueAttributes", "q", object{"VisibilityTimeout": "0"}).throws(400, "InvalidArgument")
	node.call("listQueue", "", 1001, "").throws(400, "InvalidArgument")
	node.call("sendMessage", "q", object{}).throws(400, "InvalidArgument")
	node.call("sendMessage", "q", object{"MessageBody": "a", "Priority": "17"}).throws(400, "InvalidArgument")
	node.call("sendMessage", "q", object{"MessageBody": strings.Repeat("x", 65537)}).throws(400, "InvalidArgument")
	node.call("sendMessage", "q", object{"MessageBody": "a & b"}).throws(400, "MalformedXML")
	node.call("sendMessage", "q", object{"MessageBody": "<b>not escaped</b>"}).throws(400, "MalformedXML")
	node.call("batchSendMessage", "q", slices.Repeat([]object{good}, 17)).throws(400, "InvalidArgument")
	node.call("receiveMessage", "q", 31).throws(400, "InvalidArgument")
	node.call("batchReceiveMessage", "q", 17).throws(400, "InvalidArgument")
	node.call("batchPeekMessage", "q", 16).throws(404, "MessageNotExist")
	node.call("deleteMessage", "q", "1-a+b/c==").throws(400, "ReceiptHandleError")
	node.call("deleteMessage", "q", "").throws(400, "MissingReceiptHandle")
	node.call("changeMessageVisibility", "q", "a", "").throws(400, "MissingVisibilityTimeout")
	node.call("changeMessageVisibility", "q", "a", 0).throws(400, "InvalidArgument")

	for method, args := range map[string][]any{
		"setQueueAttributes": nil, "sendMessage": {good}, "batchSendMessage": {[]object{good}},
		"receiveMessage": nil, "batchReceiveMessage": {2}, "peekMessage": nil, "batchPeekMessage": {2},
		"deleteMessage": {"a"}, "batchDeleteMessage": {[]string{"a"}}, "changeMessageVisibility": {"a", 1},
	} {
		node.call(method, append([]any{"missing"}, args...)...).throws(404, "QueueNotExist")
	}
}
