package main

import (
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq/admin"
	"github.com/leaseq/leaseq/mnsserver"
)

func TestTheDashboardFollowsTheServersQueues(t *testing.T) {
	p := startServe(t, "--queue", "first")
	o := operator{t, []string{"--url", p.url}}
	p.expect(http.StatusCreated, "PUT /queues/second", "")
	o.ok("send hello -q second")
	o.expect(1, []string{"pause"}, "name a queue")
	for _, check := range [][2]string{
		{p.expect(http.StatusOK, "GET /queues/second/messages", ""), "hello"},
		{p.expect(http.StatusOK, "GET /admin", ""), "queue?queue=second"},
		{p.expect(http.StatusOK, "GET /metrics", ""), `leaseq_messages{queue="second",state="running"} 1`},
		{p.expect(http.StatusOK, "GET /healthz", ""), "ok"},
	} {
		if !strings.Contains(check[0], check[1]) {
			t.Errorf("%s is not in %s", check[1], check[0])
		}
	}
	p.expect(http.StatusNoContent, "DELETE /queues/second", "")
	o.ok("stats", `TROUBLE\nfirst .*\n$`)
}

func TestWithAKeyTheDashboardAndTheMetricsNeedIt(t *testing.T) {
	t.Setenv(keyIDVariable, "id")
	t.Setenv(keySecretVariable, "secret")
	p := startServe(t, "--queue", "jobs")
	p.expect(http.StatusOK, "GET /healthz", "")
	for _, line := range []string{"GET /admin/", "GET /metrics", "GET /admin/api/queues", "POST /admin/api/purge"} {
		p.expect(http.StatusUnauthorized, line, "")
	}
	signed := operator{t, []string{"--url", p.url}}
	signed.ok("send m", "Sent")
	t.Setenv(keySecretVariable, "wrong")
	signed.expect(1, []string{"stats"}, "signature does not match")
	p.url = strings.Replace(p.url, "://", "://id:secret@", 1)
	p.expect(http.StatusOK, "GET /admin/", "")
	p.expect(http.StatusOK, "GET /metrics", "")
}

func TestHealthzFailsWithStorageAndNamesNoQueue(t *testing.T) {
	dir := t.TempDir()
	p := startServe(t, "--data", dir, "--queue", "private")
	p.expect(http.StatusOK, "GET /healthz", "")
	file := filepath.Join((&dataDir{path: dir}).folder("private"), messagesName)
	must(t, os.Truncate(file, 100))
	p.expect(http.StatusInternalServerError, "POST /queues/private/messages", messageXML("m"))
	for range 2 { // the write has failed, and then the file cannot be opened
		if reply := p.expect(http.StatusServiceUnavailable, "GET /healthz", ""); strings.Contains(reply, "private") {
			t.Error(reply)
		}
		operator{t, []string{"--url", p.url}}.ok("stats", "private.* damaged")
		p.kill()
		p = startServe(t, "--data", dir)
	}
}

func TestTheServerLogsWhatRetentionDropsWithoutFloodingTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		dashboard, err := admin.New(admin.Config{Authorize: admin.LoopbackOnly})
		must(t, err)
		store := &watchedStore{TopicStore: mnsserver.MemoryStore, dashboard: dashboard, logger: slog.New(slog.NewTextHandler(&log, nil))}
		server, err := mnsserver.New(mnsserver.Config{Unsigned: true, Store: store})
		must(t, err)
		defer server.Close()
		q, err := server.CreateQueue("jobs", mnsserver.Attributes{MessageRetentionPeriod: 60})
		must(t, err)
		first, err := q.Send(t.Context(), "m")
		for i := 1; i < 250 && err == nil; i++ {
			_, err = q.Send(t.Context(), "m")
		}
		must(t, err)
		time.Sleep(62 * time.Second)
		synctest.Wait()
		if text := log.String(); strings.Count(text, "\n") != 101 || !strings.Contains(text, "queue=jobs id="+first.ID.String()) || !strings.Contains(text, "count=150") {
			t.Error(text)
		}
	})
}
