package mnsserver_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
	"github.com/leaseq/leaseq/mnsserver"
)

func document(root, content string) string {
	return `<?xml version="1.0" encoding="UTF-8"?><` + root + ` xmlns="http://mns.aliyuncs.com/doc/v1">` + content + "</" + root + ">"
}

func TestEachReplyFromSendToDeleteHasItsDocumentedForm(t *testing.T) {
	mock := clock.NewMock()
	mock.Set(time.UnixMilli(1000))
	f := start(t, mnsserver.Config{Clock: mock})
	const md5 = "<MessageBodyMD5>900150983CD24FB0D6963F7D28E17F72</MessageBodyMD5>"

	sent := f.send("abc", "<Priority>3</Priority>")
	id := element("MessageId", sent.field("MessageId"))
	equal(t, "send", sent.Body.String(), document("Message", id+md5))
	equal(t, "Content-Type", sent.Header().Get("Content-Type"), "text/xml;charset=utf-8")

	equal(t, "peek", f.do("GET "+messages+"?peekonly=true", "").is(200).Body.String(), document("Message", id+md5+
		"<MessageBody>abc</MessageBody><EnqueueTime>1000</EnqueueTime><FirstDequeueTime>1000</FirstDequeueTime>"+
		"<DequeueCount>0</DequeueCount><Priority>3</Priority>"))

	mock.Add(time.Second)
	received := f.do("GET "+messages+"?numOfMessages=1", "").is(200)
	first := received.field("ReceiptHandle")
	equal(t, "receive", received.Body.String(), document("Messages", element("Message", id, element("ReceiptHandle", first), md5,
		"<MessageBody>abc</MessageBody><EnqueueTime>1000</EnqueueTime><NextVisibleTime>32000</NextVisibleTime>",
		"<FirstDequeueTime>2000</FirstDequeueTime><DequeueCount>1</DequeueCount><Priority>3</Priority>")))

	changed := f.do("PUT "+messages+"?receiptHandle="+first+"&visibilityTimeout=5", "").is(200)
	second := changed.field("ReceiptHandle")
	equal(t, "change", changed.Body.String(), document("ChangeVisibility", element("ReceiptHandle", second)+"<NextVisibleTime>7000</NextVisibleTime>"))

	f.do("DELETE "+messages+"?ReceiptHandle="+first, "").fails(404, "MessageNotExist")
	mock.Add(5 * time.Second)
	f.do("DELETE "+messages+"?ReceiptHandle="+second, "").fails(404, "MessageNotExist")
	third := f.receive().ReceiptHandle
	f.do("DELETE "+messages+"?ReceiptHandle="+third, "").is(204)

	used := f.do("DELETE "+messages+"?ReceiptHandle="+third, "").is(404)
	requestID := strings.Join(used.Header()[mns.HeaderRequestID], ",") //nolint:staticcheck // the name must not be canonical
	equal(t, "length of the request ID", len(requestID), 24)
	equal(t, "error", used.Body.String(), document("Error",
		"<Code>MessageNotExist</Code><Message>Message not exist.</Message><RequestId>"+requestID+"</RequestId><HostId>http://"+host+"</HostId>"))
}

func TestABodyComesBackExactlyAsSent(t *testing.T) {
	f := start(t, mnsserver.Config{})
	for sent, want := range map[string]string{
		"":                              "",
		"  \t\n":                        "  \t\n",
		"&lt;a b=&quot;c'&gt;&amp;amp;": `<a b="c'>&amp;`,
		"<![CDATA[<a>&amp;]]>]]&gt;":    "<a>&amp;]]>",
		"a&#13;&#10;b\r\nc\r":           "a\r\nb\r\nc\r",
		"\uFEFF日本語 مرحبا 😀\uFFFD\u0085": "\uFEFF日本語 مرحبا 😀\uFFFD\u0085",
		strings.Repeat("&amp;", 65536):  strings.Repeat("&", 65536),
	} {
		digest := f.send(sent).field("MessageBodyMD5")
		if got := f.receive(); got.MessageBody != want || got.MessageBodyMD5 != mns.BodyMD5(want) || digest != got.MessageBodyMD5 {
			t.Errorf("%.60q came back as %.60q, with digests %s and %s", sent, got.MessageBody, digest, got.MessageBodyMD5)
		}
	}
}

func TestAnExplicitDelayOfZeroOverridesTheQueuesAndAnAbsentOneInheritsIt(t *testing.T) {
	mock := clock.NewMock()
	f := start(t, mnsserver.Config{Clock: mock})
	f.do("PUT /queues/q?metaoverride=true", "<Queue><DelaySeconds>10</DelaySeconds></Queue>").is(204)

	equal(t, "handle with no delay", f.send("now", "<DelaySeconds>0</DelaySeconds>").field("ReceiptHandle"), "")
	f.do("DELETE "+messages+"?ReceiptHandle="+f.send("cancelled").field("ReceiptHandle"), "").is(204)
	batch := f.do("POST "+messages, element("Messages", message("later"))).is(201)
	equal(t, "handle in a batch", batch.field("ReceiptHandle"), "")

	equal(t, "at once", f.do("GET "+messages+"?numOfMessages=16", "").field("MessageBody"), "now")
	mock.Add(10 * time.Second)
	equal(t, "when due", f.do("GET "+messages+"?numOfMessages=16", "").field("MessageBody"), "later")
}

func TestABatchDeleteRemovesWhatItCanAndNamesTheRest(t *testing.T) {
	f := start(t, mnsserver.Config{})
	f.do("POST "+messages, element("Messages", message("a"), message("b"), message("c", "<Priority>1</Priority>"))).is(201)
	equal(t, "peeked", f.do("GET "+messages+"?peekonly=true&numOfMessages=2", "").field("MessageBody"), "c,a")
	handles := f.do("GET "+messages+"?numOfMessages=16", "").fields("ReceiptHandle")
	deleteAll := func(handles ...string) reply {
		return f.do("DELETE "+messages, "<ReceiptHandles><ReceiptHandle>\n "+strings.Join(handles, " </ReceiptHandle><ReceiptHandle>")+"</ReceiptHandle></ReceiptHandles>")
	}

	deleteAll(handles[0]).is(204)
	equal(t, "reply", deleteAll(handles[1], handles[0], "&lt;é", handles[2]).is(404).Body.String(), document("Errors",
		element("Error", "<ErrorCode>MessageNotExist</ErrorCode><ErrorMessage>Message not exist.</ErrorMessage>", element("ReceiptHandle", handles[0]))+
			element("Error", "<ErrorCode>ReceiptHandleError</ErrorCode><ErrorMessage>the receipt handle is malformed</ErrorMessage>", element("ReceiptHandle", "&lt;é"))))
	equal(t, "deleted", f.q.Stats().Totals.Deleted, 3)
}

func property(name, value, kind string) string {
	return element("Name", name) + element("Value", value) + element("Type", kind)
}

func userProperties(properties ...string) string {
	return "<UserProperties><PropertyValue>" + strings.Join(properties, "</PropertyValue><PropertyValue>") + "</PropertyValue></UserProperties>"
}

func systemProperty(name, value string) string {
	return element("SystemProperties", element("SystemPropertyValue", property(name, value, "STRING")))
}

func TestPropertiesKeepTheirTypesAndAreAttributesInGo(t *testing.T) {
	f := start(t, mnsserver.Config{})
	properties := "<MessageGroupId>g</MessageGroupId>" + systemProperty("baggage", "k=v") + userProperties(
		property("baggage", " a&amp;b ", "STRING"), property("bin", "AP8=", "BINARY"), property("empty", "", "STRING"),
		property("n", "-1.5e3", "NUMBER"), property("ok", "true", "BOOLEAN"),
	)
	f.send("first", properties)
	f.send("second", strings.Replace(properties, ">true<", ">\n  true\n<", 1))

	m, err := f.q.Peek(t.Context())
	check(t, err)
	want := map[string]string{
		"baggage": " a&b ", "bin": "AP8=", "empty": "", "n": "-1.5e3", "ok": "true",
		"mns:type:bin": "BINARY", "mns:type:n": "NUMBER", "mns:type:ok": "BOOLEAN", "mns:system:baggage": "k=v", "mns:group": "g",
	}
	if !maps.Equal(m.Attributes, want) {
		t.Errorf("attributes are %q, want %q", m.Attributes, want)
	}
	// Both messages are received at once, so their group did not order them.
	for _, query := range []string{"?peekonly=true&numOfMessages=2", "?numOfMessages=2"} {
		if got := f.do("GET "+messages+query, "").Body.String(); strings.Count(strings.ReplaceAll(got, ">\n<", "><"), properties) != 2 {
			t.Errorf("%s gives %s", query, got)
		}
	}
}

func TestAttributesFromGoAreUserPropertiesEvenWithAMisusedReservedName(t *testing.T) {
	f := start(t, mnsserver.Config{})
	_, err := f.q.Send(t.Context(), "", leaseq.WithAttributes(map[string]string{"a": "x", "mns:type:a": "BOOLEAN", "mns:system:b": "y"}))
	check(t, err)
	want := []mns.Property{
		{Name: "a", Value: "x", Type: mns.String},
		{Name: "mns:system:b", Value: "y", Type: mns.String},
		{Name: "mns:type:a", Value: "BOOLEAN", Type: mns.String},
	}
	if got := f.receive().UserProperties; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func numberProperties(n, nameLength, valueLength int) string {
	properties := make([]string, n)
	for i := range properties {
		properties[i] = property(fmt.Sprintf("%0*d", nameLength, i), strings.Repeat("1", valueLength), "NUMBER")
	}
	return userProperties(properties...)
}

func TestABatchWithEverythingAtItsLimitIsAccepted(t *testing.T) {
	f := start(t, mnsserver.Config{})
	properties := strings.ReplaceAll(numberProperties(50, 256, 960), "NUMBER", "BINARY")
	largest := message(strings.Repeat("x", 4096), properties, systemProperty("traceparent", "t"), "<MessageGroupId>g</MessageGroupId>")
	f.do("POST "+messages, element("Messages", strings.Repeat(largest, 16))).is(201)
	equal(t, "properties", len(f.receive().UserProperties), 50)
}

func TestAPropertysValueIsCountedInCharactersAndANumberIsNotChecked(t *testing.T) {
	f, chinese := start(t, mnsserver.Config{}), strings.Repeat("中", 4096)
	f.send("", userProperties(property("a.b", chinese, "STRING"), property("n", "NaN", "NUMBER")))
	equal(t, "properties", fmt.Sprint(f.receive().UserProperties), "[{a.b "+chinese+" STRING} {n NaN NUMBER}]")
}

func TestForThePHPSDKABatchEndsAtTheFirstMessageWithUserProperties(t *testing.T) {
	f := start(t, mnsserver.Config{})
	f.send("a")
	for _, body := range []string{"b", "c"} {
		f.send(body, userProperties(property("p", body, "STRING")))
	}
	const batch, php = "GET " + messages + "?numOfMessages=16", "User-Agent: aliyun-sdk-php/1.4.0(Linux/6.1.0/x86_64;8.2.37)"
	equal(t, "peeked by another", f.do(batch+"&peekonly=true", "").field("MessageBody"), "a,b,c")
	equal(t, "peeked", f.do(batch+"&peekonly=true", "", php).field("MessageBody"), "a,b")
	equal(t, "received", f.do(batch, "", php).field("MessageBody"), "a,b")
	equal(t, "the attempts of the rest", f.do(batch, "", php).field("DequeueCount"), "1")
}

func TestAMessageThatXMLCannotCarryIsKeptUnchangedAndBlocksNoOther(t *testing.T) {
	f := start(t, mnsserver.Config{})
	ctx := t.Context()
	for _, m := range []leaseq.Outgoing[string]{
		{Body: "nul\x00"},
		{Body: "value", Options: []leaseq.SendOption{leaseq.WithAttributes(map[string]string{"a": "\xff"})}},
		{Body: "name", Options: []leaseq.SendOption{leaseq.WithAttributes(map[string]string{"\x1b": ""})}},
	} {
		_, err := f.q.Send(ctx, m.Body, m.Options...)
		check(t, err)
	}
	f.do("GET "+messages+"?peekonly=true", "").fails(404, "MessageNotExist")
	f.send("good")
	equal(t, "peeked", f.do("GET "+messages+"?peekonly=true", "").field("MessageBody"), "good")
	equal(t, "Active after peeks", f.q.Stats().Active, 4)
	equal(t, "received", f.receive().MessageBody, "good")

	var dead []string
	for m := range f.q.Messages(leaseq.Dead) {
		dead = append(dead, m.Body+" / "+m.DeadReason)
	}
	equal(t, "Dead", strings.Join(dead, "\n"), "nul\x00 / body: XML cannot carry U+0000, at byte 3\n"+
		`value / attribute "a": XML cannot carry invalid UTF-8, at byte 0`+"\n"+
		`name / attribute "\x1b": XML cannot carry U+001B, at byte 0`)
}

func TestASendToAFullQueueIsRefusedAtOnce(t *testing.T) {
	f := start(t, mnsserver.Config{})
	cfg := f.q.Config()
	cfg.MaxMessages = 1
	check(t, f.q.Reconfigure(cfg))
	f.do("PUT /queues/q?metaoverride=true", "<Queue/>").is(204) // keeps what Go set
	f.send("a")
	f.do("POST "+messages, message("b")).fails(429, "TooManyRequests")
	f.do("POST "+messages, element("Messages", message("b"))).fails(429, "TooManyRequests")
}

func TestABadRequestGetsItsErrorAndChangesNothing(t *testing.T) {
	const post, get, put, del = "POST " + messages, "GET " + messages, "PUT " + messages, "DELETE " + messages
	f := start(t, mnsserver.Config{Clock: clock.NewMock()})
	f.send("kept")
	before := f.q.Stats()
	var manyParameters string
	for i := range 33 {
		manyParameters += "&p" + strconv.Itoa(i)
	}

	for _, c := range []struct{ line, body, code, cause string }{
		{post, "", "MalformedXML", "no root"},
		{post, "<Queue/>", "MalformedXML", "Message or Messages"},
		{post, message("<b>unescaped</b>"), "MalformedXML", "escape"},
		{post, "<Message>" + strings.Repeat("<a>", 1000), "MalformedXML", "nested"},
		{post, "<Message/>", "InvalidArgument", "MessageBody"},
		{post, message(strings.Repeat("é", 32769)), "InvalidArgument", "65538"},
		{post, message(strings.Repeat("x", 4<<20)), "InvalidArgument", "4194304"},
		{post, message("", "<Priority>0</Priority>"), "InvalidArgument", "Priority"},
		{post, message("", "<Priority>17</Priority>"), "InvalidArgument", "Priority"},
		{post, message("", "<DelaySeconds>-1</DelaySeconds>"), "InvalidArgument", "DelaySeconds"},
		{post, message("", "<DelaySeconds>604801</DelaySeconds>"), "InvalidArgument", "DelaySeconds"},
		{post, message("", "<DelaySeconds>99999999999999999999</DelaySeconds>"), "InvalidArgument", "DelaySeconds"},
		{post, message("", numberProperties(51, 2, 1)), "InvalidArgument", "51"},
		{post, message("", numberProperties(1, 257, 1)), "InvalidArgument", "256"},
		{post, message("", numberProperties(1, 1, 4097)), "InvalidArgument", "4097"},
		{post, message("", userProperties(property("mns:group", "", "STRING"))), "InvalidArgument", "name"},
		{post, message("", userProperties(property(".a", "", ""))), "InvalidArgument", "begin or end"},
		{post, message("", userProperties(property("a.", "", ""))), "InvalidArgument", "begin or end"},
		{post, message("", userProperties(property("a..b", "", ""))), "InvalidArgument", "two in a row"},
		{post, message(strings.Repeat("x", 65529), userProperties(property("a", "b", "STRING"))), "InvalidArgument", "both together"},
		{post, "<Message" + strings.Repeat(` a=">"`, 1000) + "/>", "MalformedXML", "a tag is longer"},
		{post, message("\uFFFD" + strings.Repeat("&#9;", 1<<18)), "InvalidArgument", "MessageBody is longer"},
		{post, element("Messages", strings.Repeat("<Message/>", 1101)), "MalformedXML", "more than 1100"},
		{post, message("", userProperties(property("a", "x", "BOOLEAN"))), "InvalidArgument", "BOOLEAN"},
		{post, message("", userProperties(property("a", "!", "BINARY"))), "InvalidArgument", "BINARY"},
		{post, message("", userProperties(property("a", "1", "INT"))), "InvalidArgument", "INT"},
		{post, message("", userProperties(property("a", "", ""), property("a", "", ""))), "InvalidArgument", "two"},
		{post, message("", systemProperty("mine", "")), "InvalidArgument", "traceparent"},
		{post, message("", element("MessageGroupId", strings.Repeat("g", 4097))), "InvalidArgument", "MessageGroupId"},
		{post, "<Messages/>", "InvalidArgument", "number of messages"},
		{post, element("Messages", strings.Repeat(message(""), 17)), "InvalidArgument", "17"},
		{post, element("Messages", message("good"), "<Message/>"), "InvalidArgument", "message 2 of 2"},
		{post, element("Messages", strings.Repeat(message(strings.Repeat("x", 32769)), 2)), "InvalidArgument", "65538"},
		{get + "?numOfMessages=0", "", "InvalidArgument", "numOfMessages"},
		{get + "?numOfMessages=17", "", "InvalidArgument", "numOfMessages"},
		{get + "?waitseconds=31", "", "InvalidArgument", "waitseconds"},
		{get + "?waitseconds=soon", "", "InvalidArgument", "soon"},
		{get + "?peekonly=yes", "", "InvalidArgument", "peekonly"},
		{get + "?peekonly", "", "InvalidArgument", "peekonly"},
		{get + "?peekonly=false&PeekOnly=true", "", "InvalidQueryString", "two values"},
		{get + "?waitseconds=%zz", "", "InvalidQueryString", "%zz"},
		{get + "?" + manyParameters, "", "InvalidQueryString", "32"},
		{del, "", "MissingReceiptHandle", ""},
		{del + "?ReceiptHandle=", "", "MissingReceiptHandle", ""},
		{del + "?ReceiptHandle=1-a+b/c==", "", "ReceiptHandleError", ""},
		{del + "?ReceiptHandle=%00", "", "ReceiptHandleError", ""},
		{del + "?ReceiptHandle=a", "<ReceiptHandles/>", "InvalidArgument", "both"},
		{del, "<ReceiptHandles/>", "InvalidArgument", "number of receipt handles"},
		{del, element("ReceiptHandles", strings.Repeat("<ReceiptHandle/>", 17)), "InvalidArgument", "17"},
		{put + "?visibilityTimeout=1", "", "MissingReceiptHandle", ""},
		{put + "?receiptHandle=a", "", "MissingVisibilityTimeout", ""},
		{put + "?receiptHandle=a&visibilityTimeout=1", "", "ReceiptHandleError", ""},
		{put + "?receiptHandle=a&visibilityTimeout=0", "", "InvalidArgument", "43200"},
		{put + "?receiptHandle=a&visibilityTimeout=43201", "", "InvalidArgument", "43200"},
		{"HEAD " + messages, "", "InvalidRequestURL", "HEAD"},
		{get + "/more", "", "InvalidRequestURL", "more"},
		{"GET /tropics", "", "InvalidRequestURL", "tropics"},
		{"POST /queues/q", "", "InvalidRequestURL", "POST"},
		{"GET /queues/a_b/messages", "", "InvalidQueueName", "a_b"},
	} {
		got := f.do(c.line, c.body).fails(http.StatusBadRequest, c.code)
		if !strings.Contains(got.field("Message"), c.cause) {
			t.Errorf("%s %.80s: %q does not mention %q", c.line, c.body, got.field("Message"), c.cause)
		}
	}
	f.do(post, message("a"), "Content-MD5: "+mns.ContentMD5(nil)).fails(400, "InvalidDegist")
	chunked := request(context.Background(), post, message(strings.Repeat("x", 4<<20)))
	chunked.ContentLength = -1
	equal(t, "names the limit", strings.Contains(f.serve(chunked).fails(400, "InvalidArgument").field("Message"), "4194304"), true)
	for _, method := range []string{"POST", "GET", "PUT", "DELETE"} {
		f.do(method+" /queues/Q/messages", message("m")).fails(404, "QueueNotExist")
	}
	equal(t, "stats", f.q.Stats(), before)
}
