package mnsserver_test

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/mnsserver"
)

func TestCreatingAQueueAgainSucceedsOnlyWithTheSameAttributes(t *testing.T) {
	f := start(t, mnsserver.Config{})
	const url = "http://" + host + "/queues/new"
	equal(t, "Location", f.do("PUT /queues/new", "").is(201).Header().Get("Location"), url)
	equal(t, "Location", f.do("PUT /queues/new", "<Queue><VisibilityTimeout>30</VisibilityTimeout></Queue>").is(204).Header().Get("Location"), url)
	f.do("PUT /queues/new", "<Queue><VisibilityTimeout>31</VisibilityTimeout></Queue>").fails(409, "QueueAlreadyExist")
	f.do("PUT /queues/NEW", "<Queue><VisibilityTimeout>31</VisibilityTimeout></Queue>").is(201)
}

func TestSettingAttributesKeepsThoseLeftOutAndTakesEffect(t *testing.T) {
	mock := clock.NewMock()
	mock.Set(time.Unix(100, 0))
	f := start(t, mnsserver.Config{Clock: mock})
	f.do("PUT /queues/q?metaoverride=true", "<Queue><VisibilityTimeout>5</VisibilityTimeout><LoggingEnabled>tRUE</LoggingEnabled></Queue>").is(204)
	mock.Add(time.Second)
	f.do("PUT /queues/q?MetaOverride=True", "<Queue><MaximumMessageSize>1024</MaximumMessageSize><MessageRetentionPeriod>60</MessageRetentionPeriod></Queue>").is(204)

	f.do("POST "+messages, message(strings.Repeat("x", 1025))).fails(400, "InvalidArgument")
	f.do("POST "+messages, element("Messages", strings.Repeat(message(strings.Repeat("x", 1024)), 4))).is(201)
	f.do("POST "+messages, element("Messages", strings.Repeat(message("", "<DelaySeconds>600</DelaySeconds>"), 2))).is(201)
	equal(t, "NextVisibleTime", f.receive().NextVisibleTime, 106_000)
	equal(t, "attributes", f.do("GET /queues/q", "").is(200).Body.String(), document("Queue",
		"<QueueName>q</QueueName><CreateTime>100</CreateTime><LastModifyTime>101</LastModifyTime><DelaySeconds>0</DelaySeconds>"+
			"<MaximumMessageSize>1024</MaximumMessageSize><MessageRetentionPeriod>60</MessageRetentionPeriod><VisibilityTimeout>5</VisibilityTimeout>"+
			"<PollingWaitSeconds>0</PollingWaitSeconds><LoggingEnabled>True</LoggingEnabled>"+
			"<ActiveMessages>3</ActiveMessages><InactiveMessages>1</InactiveMessages><DelayMessages>2</DelayMessages>"))
	mock.Add(time.Minute)
	equal(t, "expired", f.q.Stats().Totals.Expired, 4)
}

func TestAttributesAndNamesOutOfRangeAreRefused(t *testing.T) {
	f := start(t, mnsserver.Config{})
	for name, values := range map[string][]string{
		"DelaySeconds":           {"-1", "604801"},
		"MaximumMessageSize":     {"0", "1023", "65537"},
		"MessageRetentionPeriod": {"0", "59", "604801"},
		"VisibilityTimeout":      {"0", "43201", "1s"},
		"PollingWaitSeconds":     {"-1", "31"},
		"LoggingEnabled":         {"maybe"},
	} {
		for _, value := range values {
			f.do("PUT /queues/new", element("Queue", element(name, value))).fails(400, "InvalidArgument")
			f.do("PUT /queues/q?metaoverride=true", element("Queue", element(name, value))).fails(400, "InvalidArgument")
		}
	}
	for _, name := range []string{"-a", "a.b", "..", "%00", "%C3%A9"} {
		f.do("PUT /queues/"+name, "").fails(400, "InvalidQueueName")
		f.do("DELETE /queues/"+name, "").fails(400, "InvalidQueueName")
	}
	f.do("PUT /queues/", "").fails(400, "QueueNameLengthError")
	f.do("PUT /queues/"+strings.Repeat("a", 121), "").fails(400, "QueueNameLengthError")
	f.do("PUT /queues/"+strings.Repeat("a", 120), "").is(201)
	f.do("PUT /queues/new?metaoverride=true", "<Queue/>").fails(404, "QueueNotExist")
	f.do("GET /queues/new", "").fails(404, "QueueNotExist")
}

func TestDeletingAQueueDropsItsMessagesAndMakesRoomForAnother(t *testing.T) {
	f := start(t, mnsserver.Config{MaxQueues: 1})
	f.send("old")
	f.do("PUT /queues/other", "").fails(400, "QueueNumExceededLimit")
	f.do("DELETE /queues/q", "").is(204)
	f.do("DELETE /queues/q", "").is(204)
	f.do("PUT /queues/q", "").is(201)
	f.do("GET "+messages, "").fails(404, "MessageNotExist")
}

func TestListingPagesThroughThePrefixInOrderOfName(t *testing.T) {
	f := start(t, mnsserver.Config{})
	for _, name := range []string{"p-3", "a", "p-1", "p-4", "p-2"} {
		f.do("PUT /queues/"+name, "").is(201)
	}
	listed := func(name string) string { return element("Queue", element("QueueURL", "http://"+host+"/queues/"+name)) }
	first := f.do("GET /queues", "", "x-mns-prefix: p", "x-mns-ret-number: 2")
	equal(t, "first page", first.Body.String(), document("Queues", listed("p-1")+listed("p-2")+"<NextMarker>p-3</NextMarker>"))
	last := f.do("GET /queues", "", "x-mns-prefix: p", "x-mns-ret-number: 2", "x-mns-marker: p-3")
	equal(t, "last page", last.Body.String(), document("Queues", listed("p-3")+listed("p-4")))
	equal(t, "no match", f.do("GET /queues", "", "x-mns-prefix: z").Body.String(), document("Queues", ""))
	equal(t, "with attributes", f.do("GET /queues/", "", "x-mns-with-meta: true").field("QueueName"), "a,p-1,p-2,p-3,p-4,q")
	f.do("GET /queues", "", "x-mns-ret-number: 1001").fails(400, "InvalidArgument")
}

func wraps(t *testing.T, err, sentinel error) {
	t.Helper()
	if !errors.Is(err, sentinel) {
		t.Errorf("got %v, want %v", err, sentinel)
	}
}

func TestGoCallersGetSentinelErrors(t *testing.T) {
	for _, cfg := range []mnsserver.Config{
		{},
		{Unsigned: true, Keys: map[string]string{"id": "secret"}},
		{Keys: map[string]string{"id": ""}},
		{Unsigned: true, MaxQueues: -1},
	} {
		_, err := mnsserver.New(cfg)
		wraps(t, err, leaseq.ErrInvalidArgument)
	}
	f := start(t, mnsserver.Config{})
	_, err := f.CreateQueue("q", mnsserver.Attributes{DelaySeconds: 1})
	wraps(t, err, leaseq.ErrInvalidArgument)
	check(t, f.DeleteQueue("q"))
	_, err = f.Queue("q")
	wraps(t, err, leaseq.ErrQueueNotFound)
	check(t, f.Close())
	_, err = f.CreateQueue("q", mnsserver.Attributes{})
	wraps(t, err, leaseq.ErrClosed)
	for _, line := range []string{"GET /queues", "DELETE /queues/q", "GET " + messages} {
		f.do(line, "").fails(500, "InternalError")
	}
}

// A mapStore remembers queues but not their messages, and can be made to fail.
type mapStore struct {
	saved   map[string]mnsserver.QueueInfo
	failure error
}

func (s *mapStore) List() ([]mnsserver.QueueInfo, error) {
	return slices.Collect(maps.Values(s.saved)), s.failure
}

func (*mapStore) Open(_ string, cfg leaseq.Config) (*leaseq.Queue[string], error) {
	return leaseq.New[string](cfg)
}

func (s *mapStore) Save(info mnsserver.QueueInfo) error {
	if s.failure == nil {
		s.saved[info.Name] = info
	}
	return s.failure
}

func (s *mapStore) Remove(name string) error {
	if s.failure == nil {
		delete(s.saved, name)
	}
	return s.failure
}

func TestTheNextServerOnAStoreHasTheSameQueues(t *testing.T) {
	store := &mapStore{saved: map[string]mnsserver.QueueInfo{}}
	first := start(t, mnsserver.Config{Store: store, Clock: clock.NewMock()})
	first.do("PUT /queues/kept", "").is(201)
	first.do("PUT /queues/kept?metaoverride=true", "<Queue><DelaySeconds>7</DelaySeconds></Queue>").is(204)
	first.do("PUT /queues/gone", "").is(201)
	first.do("DELETE /queues/gone", "").is(204)

	second := start(t, mnsserver.Config{Store: store})
	list := func(f fixture) string { return f.do("GET /queues", "", "x-mns-with-meta: true").is(200).Body.String() }
	equal(t, "queues", list(second), list(first))
	kept, err := second.Queue("kept")
	check(t, err)
	equal(t, "delay", kept.Config().Delay, 7*time.Second)
}

func TestAStoreErrorIsLoggedButNotSentAndTheRequestCanBeRetried(t *testing.T) {
	var log strings.Builder
	store := &mapStore{saved: map[string]mnsserver.QueueInfo{}}
	f := start(t, mnsserver.Config{Store: store, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	store.failure = errors.New("/private/path: disk full")

	failed := f.do("PUT /queues/new", "").fails(500, "InternalError")
	equal(t, "reply has the cause", strings.Contains(failed.Body.String(), "private"), false)
	equal(t, "log has the cause and the ID", strings.Contains(log.String(), "disk full") && strings.Contains(log.String(), failed.field("RequestId")), true)
	f.do("GET /queues/new", "").fails(404, "QueueNotExist")
	f.do("PUT /queues/q?metaoverride=true", "<Queue><DelaySeconds>7</DelaySeconds></Queue>").fails(500, "InternalError")
	equal(t, "delay", f.q.Config().Delay, 0)
	f.do("DELETE /queues/q", "").fails(500, "InternalError")

	store.failure = nil
	f.do("DELETE /queues/q", "").is(204)
	equal(t, "queues in the store", len(store.saved), 0)
}
