package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func subscriptionXML(endpoint string) string {
	return "<Subscription><Endpoint>" + endpoint + "</Endpoint><NotifyContentFormat>SIMPLIFIED</NotifyContentFormat>" +
		"<NotifyStrategy>EXPONENTIAL_DECAY_RETRY</NotifyStrategy></Subscription>"
}

func mustContain(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%s is not in %s", part, text)
	}
}

func TestAPublishedMessageReachesEachSubscriptionThroughAKill(t *testing.T) {
	var isUp atomic.Bool
	pushed := make(chan string, 1)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); isUp.Load() {
			pushed <- string(body)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer receiver.Close()
	dir, topic := t.TempDir(), "/topics/"+strings.Repeat("T", 120)
	p := startServe(t, "--data", dir, "--queue", "early")
	p.expect(http.StatusCreated, "PUT "+topic, "")
	p.expect(http.StatusCreated, "PUT "+strings.ToLower(topic), "")
	p.expect(http.StatusNoContent, "PUT /?accountmeta=true", "<Account><LoggingBucket>logs</LoggingBucket></Account>")
	for name, endpoint := range map[string]string{"a": "acs:mns:r:1:queues/early", "A": "acs:mns:r:1:queues/late", strings.Repeat("s", 255): receiver.URL} {
		p.expect(http.StatusCreated, "PUT "+topic+"/subscriptions/"+name, subscriptionXML(endpoint))
	}
	before := p.expect(http.StatusOK, "GET "+topic+"/subscriptions/a", "")
	p.expect(http.StatusCreated, "POST "+topic+"/messages", messageXML("news"))
	for retrying := 0; retrying == 0; { // a delivery in flight would have to wait for its lease
		retrying = strings.Count(p.expect(http.StatusOK, "GET /metrics", ""), `state="retrying"} 1`)
	}
	p.kill()

	isUp.Store(true)
	p = startServe(t, "--data", dir, "--config", fileWith(t, `{"queues": [{"name": "late"}]}`))
	for _, name := range []string{"early", "late"} {
		mustContain(t, p.expect(http.StatusOK, "GET /queues/"+name+"/messages?waitseconds=30", ""), ">news<")
	}
	mustContain(t, <-pushed, "news")
	mustContain(t, p.expect(http.StatusOK, "GET "+topic+"/subscriptions/a", ""), before)
	mustContain(t, p.expect(http.StatusOK, "GET /?accountmeta=true", ""), "logs")
	p.expect(http.StatusNotFound, "GET "+strings.ToLower(topic)+"/subscriptions/a", "")
	p.expect(http.StatusNoContent, "DELETE "+topic, "")
	if left, _ := filepath.Glob(filepath.Join(dir, "*"+folderSuffix)); len(left) != 2 {
		t.Errorf("the folders are %v", left)
	}
}

// topicRecord is what version 2 of the format stores for a topic with that list of subscriptions.
const (
	topicRecord        = `{"version": 2, "maximumMessageSize": 2048, "loggingEnabled": true, ` + recordTimes + `, "subscriptions": [%s]}`
	subscriptionRecord = `{"name": "s", "endpoint": "acs:mns:r:1:queues/q", "filterTag": "tag", "notifyStrategy": "BACKOFF_RETRY",
		"notifyContentFormat": "JSON", "serverURL": "http://127.0.0.1:8910", ` + recordTimes + `}`
	recordTimes = `"createTime": "2027-01-01T00:00:00Z", "lastModifyTime": "2027-01-01T00:00:01Z"`
)

// newDataDirWithTopic has a topic t, whose subscription s has one message in its backlog.
func newDataDirWithTopic(t *testing.T) (d *dataDir, backlogFolder string) {
	d = &dataDir{path: t.TempDir()}
	p := startServe(t, "--data", d.path)
	p.expect(http.StatusCreated, "PUT /topics/t", "")
	p.expect(http.StatusCreated, "PUT /topics/t/subscriptions/s", subscriptionXML("acs:mns:r:1:queues/q"))
	p.expect(http.StatusCreated, "POST /topics/t/messages", messageXML("m"))
	operator{t, []string{"--url", p.url}}.ok("stats", "t/s ")
	p.kill()
	return d, d.folder("t/s")
}

func TestATopicsRecordOfVersion2OpensAndDecidesWhichBacklogsStay(t *testing.T) {
	d, folder := newDataDirWithTopic(t)
	must(t, d.SaveRecord("topic-t", fmt.Appendf(nil, topicRecord, subscriptionRecord)))
	p := startServe(t, "--data", d.path)
	mustContain(t, p.expect(http.StatusOK, "GET /topics/t", ""), "<CreateTime>1798761600</CreateTime><LastModifyTime>1798761601</LastModifyTime>"+
		"<MaximumMessageSize>2048</MaximumMessageSize><LoggingEnabled>True</LoggingEnabled><MessageRetentionPeriod>86400</MessageRetentionPeriod><MessageCount>1<")
	mustContain(t, p.expect(http.StatusOK, "GET /topics/t/subscriptions/s", ""),
		"queues/q</Endpoint><FilterTag>tag</FilterTag><NotifyStrategy>BACKOFF_RETRY</NotifyStrategy><NotifyContentFormat>JSON<")
	p.kill()

	must(t, d.SaveRecord("topic-t", fmt.Appendf(nil, topicRecord, ""))) // as after a crash in Unsubscribe
	startServe(t, "--data", d.path).expect(http.StatusNotFound, "GET /topics/t/subscriptions/s", "")
	if exists(folder, "") {
		t.Error("the backlog is still there")
	}
}

func TestADamagedTopicAcknowledgesNothingAndKeepsItsMessagesUntilItIsDeleted(t *testing.T) {
	for name, damage := range map[string]func(d *dataDir, folder string) error{
		"a broken record":   func(d *dataDir, _ string) error { return d.SaveRecord("topic-t", []byte("{")) },
		"a newer record":    func(d *dataDir, _ string) error { return d.SaveRecord("topic-t", []byte(`{"version": 3}`)) },
		"no record":         func(d *dataDir, _ string) error { return d.RemoveRecord("topic-t") },
		"a broken backlog":  func(_ *dataDir, folder string) error { return os.Truncate(filepath.Join(folder, infoName), 1) },
		"a missing backlog": func(_ *dataDir, folder string) error { return os.Rename(folder, folder+".moved") },
	} {
		t.Run(name, func(t *testing.T) {
			d, folder := newDataDirWithTopic(t)
			must(t, damage(d, folder))
			p := startServe(t, "--data", d.path)
			p.expect(http.StatusInternalServerError, "POST /topics/t/messages", messageXML("m"))
			p.expect(http.StatusOK, "GET /topics", "")
			kept := exists(folder, messagesName) || exists(folder+".moved", messagesName)
			p.expect(http.StatusNoContent, "DELETE /topics/t", "")
			if !kept || exists(folder, "") {
				t.Errorf("the backlog was kept: %v; it is there after the deletion: %v", kept, exists(folder, ""))
			}
			p.expect(http.StatusCreated, "PUT /topics/t", "")
			p.expect(http.StatusOK, "GET /healthz", "")
		})
	}
}

func TestTheConfigFileMakesFIFOAndDeadLetterQueues(t *testing.T) {
	p := startServe(t, "--data", t.TempDir(), "--config", fileWith(t,
		`{"queues": [{"name": "jobs", "fifo": true, "maxReceiveCount": 1, "deadLetterQueue": "dead"}, {"name": "dead"}]}`))
	p.expect(http.StatusNoContent, "PUT /queues/jobs?metaoverride=true", "<Queue><VisibilityTimeout>1</VisibilityTimeout></Queue>")
	p.expect(http.StatusBadRequest, "POST /queues/jobs/messages", messageXML("m"))
	p.expect(http.StatusCreated, "POST /queues/jobs/messages", "<Message><MessageBody>m</MessageBody><MessageGroupId>g</MessageGroupId></Message>")
	p.expect(http.StatusOK, "GET /queues/jobs/messages", "")
	mustContain(t, p.expect(http.StatusOK, "GET /queues/dead/messages?waitseconds=30", ""), "DLQOriginMessageId")
}
