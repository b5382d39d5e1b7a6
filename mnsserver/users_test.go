package mnsserver_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/leaseq/leaseq/internal/mns"
	"github.com/leaseq/leaseq/mnsserver"
)

func policy(effect, action, path string) string {
	return fmt.Sprintf(`{"Version": "1", "Statement": [{"Effect": %q, "Action": "mns:%s", "Resource": "acs:mns:*:*:%s"}]}`, effect, action, path)
}

// asUser makes one request to a new server, as a user with those policies.
func asUser(t *testing.T, line, body string, policies ...string) reply {
	f := start(t, mnsserver.Config{Keys: keys, Users: []mnsserver.User{{ID: "user", Secret: "secret", Policies: policies}}})
	f.signedBy("id", "PUT /topics/t", "").is(201)
	return f.signedBy("user", line, body)
}

func (f fixture) signedBy(id, line, body string, headers ...string) reply {
	r := request(f.t.Context(), line, body, append(headers, "Date: "+time.Now().UTC().Format(http.TimeFormat))...)
	mns.Sign(r, id, "secret")
	return f.serve(r)
}

var operations = []struct{ action, line, body string }{
	{"ListQueue", "GET /queues", ""},
	{"CreateQueue", "PUT /queues/q", ""},
	{"SetQueueAttributes", "PUT /queues/q?metaoverride=true", ""},
	{"GetQueueAttributes", "GET /queues/q", ""},
	{"DeleteQueue", "DELETE /queues/q", ""},
	{"SendMessage", "POST " + messages, message("m")},
	{"BatchSendMessage", "POST " + messages, element("Messages", message("m"))},
	{"ReceiveMessage", "GET " + messages, ""},
	{"BatchReceiveMessage", "GET " + messages + "?numOfMessages=1", ""},
	{"PeekMessage", "GET " + messages + "?peekonly=true", ""},
	{"BatchPeekMessage", "GET " + messages + "?numOfMessages=2&peekonly=true", ""},
	{"DeleteMessage", "DELETE " + messages + "?ReceiptHandle=h", ""},
	{"BatchDeleteMessage", "DELETE " + messages, element("ReceiptHandles", element("ReceiptHandle", "h"))},
	{"ChangeMessageVisibility", "PUT " + messages + "?ReceiptHandle=h&VisibilityTimeout=1", ""},
	{"ListTopic", "GET /topics", ""},
	{"CreateTopic", "PUT /topics/t", ""},
	{"SetTopicAttributes", "PUT /topics/t?metaoverride=true", ""},
	{"GetTopicAttributes", "GET /topics/t", ""},
	{"DeleteTopic", "DELETE /topics/t", ""},
	{"PublishMessage", "POST " + published, message("m")},
	{"ListSubscriptionByTopic", "GET " + subscriptions, ""},
	{"Subscribe", "PUT " + subscriptions + "/s", element("Subscription", element("Endpoint", queueEndpoint))},
	{"SetSubscriptionAttributes", "PUT " + subscriptions + "/s?metaoverride=true", ""},
	{"GetSubscriptionAttributes", "GET " + subscriptions + "/s", ""},
	{"Unsubscribe", "DELETE " + subscriptions + "/s", ""},
	{"GetAccountAttributes", "GET /?accountmeta=true", ""},
	{"SetAccountAttributes", "PUT /?accountmeta=true", ""},
	{"OpenService", "POST /commonbuy/openservice", ""},
}

func TestEachOperationAgainstAllowDenyAndNoStatement(t *testing.T) {
	const full, readOnly = "AliyunMNSFullAccess", "AliyunMNSReadOnlyAccess"
	for _, op := range operations {
		path, _, _ := strings.Cut(strings.Fields(op.line)[1], "?")
		expect := func(want bool, policies ...string) {
			t.Helper()
			equal(t, fmt.Sprint(op.action, " is allowed by ", policies), asUser(t, op.line, op.body, policies...).Code != http.StatusForbidden, want)
		}
		expect(false)
		expect(true, full)
		expect(strings.HasPrefix(op.action, "Get") || strings.HasPrefix(op.action, "List"), readOnly)
		expect(false, policy("Allow", op.action, "/queues/other"))
		for _, named := range operations {
			covers := op.action == named.action || op.action == "Batch"+named.action
			expect(covers, policy("Allow", named.action, path))
			expect(!covers, policy("Deny", named.action, path), full)
		}
	}
}

func TestADeniedCallerLearnsNothingAboutWhatExists(t *testing.T) {
	for _, op := range operations {
		for _, body := range []string{op.body, "<broken"} {
			present, missing := asUser(t, op.line, body), asUser(t, strings.NewReplacer("/queues/q", "/queues/Q", "/topics/t", "/topics/T").Replace(op.line), body)
			equal(t, op.action, strings.ToLower(missing.field("Code")+missing.field("Message")), strings.ToLower(present.field("Code")+present.field("Message")))
		}
	}
}

func TestAnotherSpellingOfAPathDoesNotEscapeADeny(t *testing.T) {
	for _, target := range []string{"/queues/%71/messages", "/queues/q/messages/", messages + "?PEEKONLY=False"} {
		asUser(t, "GET "+target, "", "AliyunMNSFullAccess", policy("Deny", "ReceiveMessage", messages)).fails(403, "AccessDenied")
	}
}

func TestATemporaryKeyNeedsItsTokenAndTheAccountsKeyNoPolicy(t *testing.T) {
	f := start(t, mnsserver.Config{Keys: keys, Users: []mnsserver.User{{ID: "STS.a", Secret: "secret", Token: "token", Policies: []string{"AliyunMNSFullAccess"}}}})
	f.signedBy("STS.a", "GET /queues", "").fails(403, "AccessDenied")
	f.signedBy("STS.a", "GET /queues", "", "security-token: other").fails(403, "AccessDenied")
	f.signedBy("STS.a", "GET /queues", "", "security-token: token").is(200)
	f.signedBy("id", "DELETE /queues/q", "").is(204)
	if _, err := mnsserver.New(mnsserver.Config{Keys: keys, Users: []mnsserver.User{{ID: "id", Secret: "s"}}}); err == nil {
		t.Error("a user has taken the account's ID")
	}
}

func TestASubscriptionDoesNotGetAroundADenyOnItsQueue(t *testing.T) {
	for _, name := range []string{"q", "missing"} {
		body := element("Subscription", element("Endpoint", "acs:mns:r:1:queues/"+name))
		asUser(t, "PUT "+subscriptions+"/s", body, "AliyunMNSFullAccess", policy("Deny", "*", "/queues*")).fails(403, "AccessDenied")
	}
}
