package mnsclient_test

// These tests check the client against Alibaba's reference, because the client and mnsserver
// could share a mistake. The replies have the reference's layout and values. Only the digests
// are changed, since those in the reference do not match its bodies.

import (
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/mnsclient"
)

const (
	testBody   = "This is a test message"
	testMD5    = "FAFB00F5732AB283681E124BF8747ED1"
	testID     = "5F290C926D472878-2-14D9529A8FA-200000001"
	testHandle = "1-ODU4OTkzNDU5My0xNDMyNzI3ODI3LTItOA=="

	sentFields   = "<MessageId>\n" + testID + "\n</MessageId>\n<MessageBodyMD5>\n" + testMD5 + "\n</MessageBodyMD5>"
	peekedFields = sentFields + `
<MessageBody>This is a test message</MessageBody>
<EnqueueTime>1250700979248</EnqueueTime>
<FirstDequeueTime>1250700779318</FirstDequeueTime >
<DequeueCount>1</DequeueCount >
<Priority>8</Priority>`
	receivedFields = peekedFields + "<ReceiptHandle>" + testHandle + "</ReceiptHandle><NextVisibleTime>1250700799348</NextVisibleTime>"
)

func document(status int, root, content string) step {
	const layout = `<?xml version="1.0" encoding="UTF-8" ?>` + "\n" + `<%s xmlns="http://mns.aliyuncs.com/doc/v1/">` + "\n%s\n</%[1]s>\n"
	return answer(status, fmt.Sprintf(layout, root, content))
}

func messages(status int, entries ...string) step {
	return document(status, "Messages", "<Message>"+strings.Join(entries, "</Message>\n<Message>")+"</Message>")
}

func deleteError(code, handle string) string {
	return fmt.Sprintf("<Error>\n<ErrorCode>%s</ErrorCode>\n<ErrorMessage>Message not exist.</ErrorMessage>\n<ReceiptHandle>%s</ReceiptHandle>\n</Error>", code, handle)
}

func bodyOf(t *testing.T, s *script, i int) string {
	t.Helper()
	body, err := io.ReadAll(s.requests[i].Body)
	ok(t, err)
	return string(body)
}

func TestASendIsWrittenAndSignedAsTheReferenceSays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{steps: []step{document(201, "Message", sentFields)}}
		cfg := s.config()
		cfg.AccessKeyID, cfg.AccessKeySecret, cfg.SecurityToken = "key", "secret\n", "token"
		sent, err := mnsclient.NewQueue(newClient(t, cfg), "q", codec.String()).Send(t.Context(), testBody,
			leaseq.WithDelay(time.Minute), leaseq.WithPriority(1), leaseq.WithAttributes(map[string]string{"k": "<v>"}))
		ok(t, err)
		equal(t, sent.ID.String(), testID)

		body, header := bodyOf(t, s, 0), s.requests[0].Header
		equal(t, strings.ReplaceAll(body, ">\n<", "><"), `<?xml version="1.0" encoding="UTF-8"?><Message xmlns="http://mns.aliyuncs.com/doc/v1">`+
			`<MessageBody>This is a test message</MessageBody><DelaySeconds>60</DelaySeconds><Priority>1</Priority><UserProperties>`+
			`<PropertyValue><Name>k</Name><Value>&lt;v&gt;</Value><Type>STRING</Type></PropertyValue></UserProperties></Message>`)
		digest := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%x", md5.Sum([]byte(body))))
		mac := hmac.New(sha1.New, []byte("secret"))
		fmt.Fprintf(mac, "POST\n%s\ntext/xml;charset=utf-8\nSat, 01 Jan 2000 00:00:00 GMT\nx-mns-version:2015-06-06\n/queues/q/messages", digest)
		equal(t, header.Get("Authorization"), "MNS key:"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
		equal(t, header.Get("Content-MD5"), digest)
		equal(t, header.Get("Security-Token"), "token")
	})
}

func TestReceivesAndPeeksReadTheReferenceReplies(t *testing.T) {
	q, s := scripted(t, document(200, "Message", receivedFields), messages(200, receivedFields, receivedFields),
		document(200, "Message", peekedFields), messages(200, peekedFields))
	want := leaseq.Delivery[string]{
		Message: leaseq.Message[string]{
			Body: testBody, State: leaseq.Inactive, Priority: 8, DequeueCount: 1,
			EnqueueTime: time.UnixMilli(1250700979248), FirstDequeueTime: time.UnixMilli(1250700779318),
		},
		Lease: leaseq.Lease{Receipt: receipt(testHandle), NextVisibleTime: time.UnixMilli(1250700799348)},
	}
	ok(t, want.ID.UnmarshalText([]byte(testID)))

	d, err := q.Receive(t.Context(), leaseq.WithWait(10*time.Second))
	ok(t, err)
	equal(t, d, want)
	ds, err := q.ReceiveBatch(t.Context(), 16, noWait)
	ok(t, err)
	equal(t, ds, []leaseq.Delivery[string]{want, want})
	want.State = leaseq.Active
	m, err := q.Peek(t.Context())
	ok(t, err)
	equal(t, m, want.Message)
	ms, err := q.PeekBatch(t.Context(), 1)
	ok(t, err)
	equal(t, ms, []leaseq.Message[string]{want.Message})
	equal(t, s.lines(), []string{
		"GET /queues/q/messages?waitseconds=10",
		"GET /queues/q/messages?numOfMessages=16&waitseconds=0",
		"GET /queues/q/messages?peekonly=true",
		"GET /queues/q/messages?numOfMessages=1&peekonly=true",
	})
}

func TestReceiptsAreEscapedAndChangeVisibilityAcceptsEitherRootElement(t *testing.T) {
	const fields = "<ReceiptHandle>\nTbZj6wDWli+9CEauMZc8ZRv37sIW2iJKq3M9Mx/TS1\n</ReceiptHandle ><NextVisibleTime>1250700979298</NextVisibleTime>"
	for _, root := range []string{"Message", "ChangeVisibility"} {
		q, s := scripted(t, document(200, root, fields), done)
		lease, err := q.ChangeVisibility(t.Context(), receipt("a+b/c=&d#%"), 50*time.Second)
		ok(t, err)
		equal(t, lease.NextVisibleTime, time.UnixMilli(1250700979298))
		ok(t, q.Delete(t.Context(), lease.Receipt))
		equal(t, s.lines(), []string{
			"PUT /queues/q/messages?ReceiptHandle=a%2Bb%2Fc%3D%26d%23%25&VisibilityTimeout=50",
			"DELETE /queues/q/messages?ReceiptHandle=TbZj6wDWli%2B9CEauMZc8ZRv37sIW2iJKq3M9Mx%2FTS1",
		})
	}
}

func TestASendBatchThatFailsInPartIsABatchErrorAndIsNotRetried(t *testing.T) {
	q, s := scripted(t, messages(500, "<ErrorCode>InternalError</ErrorCode><ErrorMessage>Internal error.</ErrorMessage>", sentFields))
	sent, err := q.SendBatch(t.Context(), []leaseq.Outgoing[string]{{Body: "a"}, {Body: testBody}})
	errs := as[*leaseq.BatchError](t, err).Errs
	equal(t, as[*mnsclient.Error](t, errs[0]).Code, "InternalError")
	equal(t, errs[1], nil)
	equal(t, []string{sent[0].ID.String(), sent[1].ID.String()}, []string{"", testID})
	equal(t, len(s.requests), 1)
}

func TestDeleteBatchPutsEachFailureAtItsIndex(t *testing.T) {
	q, s := scripted(t, document(404, "Errors", deleteError("ReceiptHandleError", "c")+deleteError("MessageNotExist", testHandle)))
	err := q.DeleteBatch(t.Context(), []leaseq.Receipt{receipt(testHandle), {}, receipt("b"), receipt("c"), receipt("b")})
	errs := as[*leaseq.BatchError](t, err).Errs
	fails(t, errs[0], leaseq.ErrStaleReceipt)
	fails(t, errs[1], leaseq.ErrInvalidReceipt)
	equal(t, errs[2], nil)
	fails(t, errs[3], leaseq.ErrInvalidReceipt)
	fails(t, errs[4], leaseq.ErrStaleReceipt)
	equal(t, strings.Count(bodyOf(t, s, 0), "<ReceiptHandle>"), 3)
}

func TestABatchRefusedWholeForOneHandleIsDeletedOneByOne(t *testing.T) {
	q, _ := scripted(t, refuse(400, "ReceiptHandleError"), done, refuse(400, "ReceiptHandleError"))
	errs := as[*leaseq.BatchError](t, q.DeleteBatch(t.Context(), []leaseq.Receipt{receipt("good"), receipt("bad")})).Errs
	equal(t, errs[0], nil)
	fails(t, errs[1], leaseq.ErrInvalidReceipt)
}

func TestAnErrorCarriesItsCodeRequestIDAndSentinel(t *testing.T) {
	for code, c := range map[string]struct {
		status int
		want   error
	}{
		"QueueNotExist":              {404, leaseq.ErrQueueNotFound},
		"MessageNotExist":            {404, leaseq.ErrStaleReceipt},
		"ReceiptHandleError":         {400, leaseq.ErrInvalidReceipt},
		"InvalidArgument":            {400, leaseq.ErrInvalidArgument},
		"MissingAuthorizationHeader": {400, leaseq.ErrDenied},
		"SignatureDoesNotMatch":      {403, leaseq.ErrDenied},
		"AccessDenied":               {403, leaseq.ErrDenied},
	} {
		q, s := scripted(t, refuse(c.status, code))
		err := q.Delete(t.Context(), receipt("h"))
		fails(t, err, c.want)
		e := as[*mnsclient.Error](t, err)
		equal(t, fmt.Sprint(e.StatusCode, e.Code, e.RequestID), fmt.Sprint(c.status, code, requestID))
		mentions(t, err, code)
		mentions(t, err, requestID)
		equal(t, len(s.requests), 1)
	}
}

func TestADigestIsCheckedUnlessTheMessageHasProperties(t *testing.T) {
	damaged := strings.Replace(receivedFields, "test", "text", 1)
	q, _ := scripted(t, document(200, "Message", damaged))
	equal(t, as[*leaseq.DecodeError](t, errOf(q.Receive(t.Context()))).Lease.Receipt, receipt(testHandle))

	const properties = "<UserProperties><PropertyValue><Name>n</Name><Value>1</Value><Type>NUMBER</Type></PropertyValue></UserProperties>"
	q, _ = scripted(t, document(200, "Message", damaged+properties))
	d, err := q.Receive(t.Context())
	ok(t, err)
	equal(t, d.Attributes, map[string]string{"n": "1"})

	q, _ = scripted(t, document(201, "Message", sentFields))
	fails(t, errOf(q.Send(t.Context(), "another body")), mnsclient.ErrUnknownOutcome)
	ok(t, errOf(q.Send(t.Context(), "another body", leaseq.WithAttributes(map[string]string{"k": "v"}))))
}

func TestListQueuesFetchesEachPageWhenItIsReachedAndStopsAtALoop(t *testing.T) {
	page := func(name, marker string) step {
		return document(200, "Queues", "<Queue><QueueURL>http://mns.invalid/queues/"+name+"</QueueURL></Queue>"+marker)
	}
	s := &script{steps: []step{page("a1", "<NextMarker>m</NextMarker>"), page("a2", "")}}
	var names []string
	for name, err := range newClient(t, s.config()).ListQueues(t.Context(), "a") {
		ok(t, err)
		names = append(names, name)
		equal(t, len(s.requests), len(names))
	}
	equal(t, names, []string{"a1", "a2"})
	equal(t, s.requests[1].Header.Get("X-Mns-Prefix")+" "+s.requests[1].Header.Get("X-Mns-Marker"), "a m")

	s = &script{steps: []step{page("a1", "<NextMarker>m</NextMarker>")}}
	var last error
	for _, last = range newClient(t, s.config()).ListQueues(t.Context(), "") {
		continue
	}
	mentions(t, last, "NextMarker")
}
