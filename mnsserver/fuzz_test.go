package mnsserver_test

import (
	"encoding/xml"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/leaseq/leaseq/internal/mns"
	"github.com/leaseq/leaseq/mnsserver"
)

func FuzzNoRequestCausesAPanicAServerErrorOrABrokenReply(f *testing.F) {
	properties := userProperties(property("a", "1", "NUMBER"), property("b", "AA==", "BINARY")) + systemProperty("baggage", "c")
	f.Add("POST", messages, "", message("a\r&lt;<![CDATA[\r]]>", "<DelaySeconds>1</DelaySeconds><Priority>2</Priority>", properties))
	f.Add("POST", messages, "Content-MD5: AAAA", element("Messages", message("a"), message("b", "<MessageGroupId>g</MessageGroupId>")))
	f.Add("GET", messages+"?numOfMessages=2&waitseconds=1", "Referer: http://localhost/", "")
	f.Add("GET", messages+"?peekonly=true", "Origin: null", "")
	f.Add("PUT", messages+"?receiptHandle=HANDLE&visibilityTimeout=9", "", "")
	f.Add("DELETE", messages+"?ReceiptHandle=HANDLE", "", "")
	f.Add("DELETE", messages, "", "<ReceiptHandles><ReceiptHandle>HANDLE</ReceiptHandle><ReceiptHandle>x</ReceiptHandle></ReceiptHandles>")
	f.Add("PUT", "/queues/r", "", "\uFEFF<?xml version='1.0'?><Queue xmlns='x'><LoggingEnabled>true</LoggingEnabled></Queue>")
	f.Add("PUT", "/queues/q?metaoverride=true", "", "<Queue><MaximumMessageSize>1024</MaximumMessageSize></Queue>")
	f.Add("GET", "/queues", "x-mns-ret-number: 1", "")
	f.Add("GET", "/queues/q", "Authorization: MNS id:x", "")
	f.Add("DELETE", "/queues/q", "", "")
	f.Add("PUT", "/topics/t?metaoverride=true", "", "<Topic><MaximumMessageSize>1024</MaximumMessageSize></Topic>")
	f.Add("PUT", subscriptions+"/r", "", element("Subscription", element("Endpoint", queueEndpoint), element("FilterTag", "a"), simplified))
	f.Add("GET", subscriptions, "x-mns-with-meta: true", "")
	f.Add("POST", published, "", message("a", element("MessageTag", "a"), properties))
	f.Add("PUT", "/?accountmeta=true", "", element("Account", element("LoggingBucket", "b")))

	f.Fuzz(func(t *testing.T, method, target, header, body string) {
		for _, cfg := range []mnsserver.Config{{AllowPush: []string{}}, {Keys: keys}} { // neither can push, or look up a host
			s := start(t, cfg)
			s.signedBy("id", "PUT /topics/t", "").is(201)
			s.signedBy("id", "PUT "+subscriptions+"/s", element("Subscription", element("Endpoint", queueEndpoint))).is(201)
			// One message is leased, and one is left so that no poll waits.
			for range 2 {
				_, err := s.q.Send(t.Context(), "a")
				check(t, err)
			}
			d, err := s.q.Receive(t.Context())
			check(t, err)
			live := strings.NewReplacer("HANDLE", d.Receipt.String())

			r := request(t.Context(), "GET /", live.Replace(body), header)
			r.Method = method
			if r.URL, err = url.ParseRequestURI(live.Replace(target)); err != nil {
				return // net/http refuses it before the handler
			}
			got := s.serve(r)
			if got.Code >= http.StatusInternalServerError {
				t.Fatalf("status %d: %s", got.Code, got.Body)
			}
			if got.Header().Get("Content-Type") == mns.ContentType {
				check(t, xml.Unmarshal(got.Body.Bytes(), new(struct{})))
			}
		}
	})
}
