package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq/mnsserver"
)

func messageXML(body string) string {
	return "<Message><MessageBody>" + body + "</MessageBody></Message>"
}

func receiptHandleIn(reply string) string {
	return regexp.MustCompile("<ReceiptHandle>(.*?)<").FindStringSubmatch(reply)[1]
}

func TestQueuesAttributesMessagesAndLeasesSurviveAKill(t *testing.T) {
	args := []string{"--data", filepath.Join(t.TempDir(), "new", "data") + string(filepath.Separator), "--queue", "jobs"}
	const jobs = "/queues/jobs/messages"
	p := startServe(t, args...)
	p.expect(http.StatusNoContent, "PUT /queues/jobs?metaoverride=true", "<Queue><VisibilityTimeout>600</VisibilityTimeout></Queue>")
	p.expect(http.StatusCreated, "POST "+jobs, "<Messages>"+messageXML("deleted")+messageXML("leased")+"</Messages>")
	p.expect(http.StatusCreated, "POST "+jobs, "<Message><MessageBody>"+strings.Repeat("x", 2000)+"</MessageBody>"+
		"<UserProperties><PropertyValue><Name>n</Name><Value>1</Value><Type>NUMBER</Type></PropertyValue></UserProperties></Message>")
	p.expect(http.StatusNoContent, "DELETE "+jobs+"?ReceiptHandle="+receiptHandleIn(p.expect(http.StatusOK, "GET "+jobs, "")), "")
	lease := receiptHandleIn(p.expect(http.StatusOK, "GET "+jobs, ""))
	// The queue now holds a message that it would no longer accept.
	p.expect(http.StatusNoContent, "PUT /queues/jobs?metaoverride=true", "<Queue><MaximumMessageSize>1024</MaximumMessageSize></Queue>")
	p.expect(http.StatusCreated, "PUT /queues/gone", "")
	p.expect(http.StatusCreated, "POST /queues/gone/messages", messageXML("old"))
	p.expect(http.StatusNoContent, "DELETE /queues/gone", "")
	state := func() string {
		return p.expect(http.StatusOK, "GET /queues/jobs", "") + p.expect(http.StatusOK, "GET "+jobs+"?peekonly=true&numOfMessages=16", "")
	}
	before := state()

	p.kill()
	p = startServe(t, args...)
	if after := state(); after != before {
		t.Errorf("before the kill:\n%s\nafter it:\n%s", before, after)
	}
	p.expect(http.StatusNoContent, "DELETE "+jobs+"?ReceiptHandle="+lease, "")
	p.expect(http.StatusCreated, "PUT /queues/gone", "")
	p.expect(http.StatusNotFound, "GET /queues/gone/messages", "")
}

func TestNamesThatDifferOnlyInCaseGetSeparatePrivateFolders(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	expectExit(t, 0, "listening", "serve", "--addr", "127.0.0.1:0", "--data", dir, "--queue", "jobs", "--queue", "Jobs", "--queue", strings.Repeat("J", 120))
	folded := map[string]bool{}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		must(t, err)
		folded[strings.ToLower(path)] = true
		if runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return nil
	}))
	if want := 2 + 3*3; len(folded) != want { // the directory and its lock; each queue's folder and two files
		t.Errorf("there are %d paths, want %d: %v", len(folded), want, folded)
	}
}

func TestASecondServerOnADirectoryWaitsForTheFirstAndSaysSo(t *testing.T) {
	dir := t.TempDir()
	first := startServe(t, "--data", dir)
	expectExit(t, 1, "another leaseq serve is using it", "serve", "--addr", "127.0.0.1:0", "--data", dir)
	first.expect(http.StatusCreated, "PUT /queues/jobs", "")

	logs, logWriter := io.Pipe()
	go func() {
		if line, _ := bufio.NewReader(logs).ReadString('\n'); strings.Contains(line, "waiting for another leaseq serve") {
			first.kill()
		}
	}()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	second, err := openDataDir(ctx, dir, slog.New(slog.NewTextHandler(logWriter, nil)))
	must(t, err)
	must(t, second.Close())
}

// newDataDirWithQueue returns a data directory that has one queue, and that queue's folder.
func newDataDirWithQueue(t *testing.T) (dir, folder string) {
	t.Helper()
	dir = t.TempDir()
	expectExit(t, 0, "listening", "serve", "--addr", "127.0.0.1:0", "--data", dir, "--queue", "jobs")
	return dir, (&dataDir{path: dir}).folder("jobs")
}

func TestAnInterruptedCreationOrDeletionLeavesNoQueue(t *testing.T) {
	for name, interrupt := range map[string]func(dir, folder string) error{
		"creation": func(_, folder string) error {
			return os.Rename(filepath.Join(folder, infoName), filepath.Join(folder, tempInfoName))
		},
		"deletion": func(dir, folder string) error { return os.Rename(folder, filepath.Join(dir, trashName)) },
	} {
		t.Run(name, func(t *testing.T) {
			dir, folder := newDataDirWithQueue(t)
			must(t, interrupt(dir, folder))
			p := startServe(t, "--data", dir)
			if _, err := os.Stat(filepath.Join(dir, trashName)); err == nil {
				t.Error("the deleted queue's files are still there")
			}
			p.expect(http.StatusNotFound, "GET /queues/jobs", "")
			p.expect(http.StatusCreated, "PUT /queues/jobs", "")
		})
	}
}

func TestADamagedQueueAnswersWithAnErrorAndTheOthersAreServed(t *testing.T) {
	write := func(name, text string) func(string) error {
		return func(folder string) error { return os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600) }
	}
	for cause, damage := range map[string]func(folder string) error{
		infoName:                 write(infoName, "{"),
		"version 2":              write(infoName, `{"Version": 2}`),
		`describes queue "../x"`: write(infoName, `{"Version": 1, "Name": "../x"}`),
		"MaximumMessageSize":     write(infoName, `{"Version": 1, "Name": "jobs"}`),
		messagesName:             write(messagesName, "not a queue"),
		"it is empty":            write(messagesName, ""),
		"leaseq salvage":         func(folder string) error { return os.Truncate(filepath.Join(folder, messagesName), 12_300) },
		"info.json: ":            func(folder string) error { return os.Remove(filepath.Join(folder, infoName)) },
		"are missing":            func(folder string) error { return os.Remove(filepath.Join(folder, messagesName)) },
	} {
		dir, folder := newDataDirWithQueue(t)
		must(t, damage(folder))
		before := contentsOf(t, folder)
		p := startServe(t, "--data", dir, "--queue", "jobs", "--queue", "healthy")
		p.expect(http.StatusCreated, "POST /queues/healthy/messages", messageXML("m"))
		for _, request := range []string{"GET /queues/jobs", "PUT /queues/jobs", "PUT /queues/jobs?metaoverride=true", "GET /queues/jobs/messages"} {
			if reply := p.expect(http.StatusInternalServerError, request, ""); !strings.Contains(reply, "unavailable") || strings.Contains(reply, dir) {
				t.Errorf("%s gave %s", request, reply)
			}
		}
		if p.kill(); !strings.Contains(strings.ReplaceAll(p.log.String(), `\"`, `"`), cause) || contentsOf(t, folder) != before {
			t.Errorf("the folder has changed, or the log lacks %q: %s", cause, &p.log)
		}
	}
}

func contentsOf(t *testing.T, folder string) (all string) {
	entries, err := os.ReadDir(folder)
	must(t, err)
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(folder, entry.Name()))
		must(t, err)
		all += entry.Name() + string(data)
	}
	return all
}

func TestADamagedQueueWhoseNameIsUnknownIsNotReplaced(t *testing.T) {
	dir := t.TempDir()
	expectExit(t, 0, "listening", "serve", "--addr", "127.0.0.1:0", "--data", dir, "--queue", "Jobs")
	must(t, os.WriteFile(filepath.Join((&dataDir{path: dir}).folder("Jobs"), infoName), nil, 0o600))
	startServe(t, "--data", dir).expect(http.StatusInternalServerError, "PUT /queues/Jobs", "")
}

func TestCheckAndSalvageReportAMessageThatIsLost(t *testing.T) {
	dir, folder := newDataDirWithQueue(t)
	p := startServe(t, "--data", dir)
	for _, body := range []string{"first", "rotten", "last"} {
		p.expect(http.StatusCreated, "POST /queues/jobs/messages", messageXML(body))
	}
	path, rescued := filepath.Join(folder, messagesName), filepath.Join(dir, "rescued.db")
	expectExit(t, 1, "already open", "check", path)
	p.kill()
	expectExit(t, 0, "intact messages: 3", "check", path)

	data, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, bytes.Replace(data, []byte("rotten"), []byte("rottan"), 1), 0o600))
	expectExit(t, 1, "leaseq salvage", "check", path)
	expectExit(t, 2, `expected "<to>"`, "salvage", path)
	expectExit(t, 0, "intact messages: 2\nlost messages: 1\nlost: ", "salvage", path, rescued)
	expectExit(t, 1, "already exists", "salvage", path, rescued)
	must(t, os.Rename(rescued, path))
	if reply := startServe(t, "--data", dir).expect(http.StatusOK, "GET /queues/jobs", ""); !strings.Contains(reply, "<ActiveMessages>2<") {
		t.Errorf("after the salvage: %s", reply)
	}
}

// The sample directory is in version 1 of the format, and must never be regenerated. The test
// uses a mock clock, so that the sample's message does not expire.
func TestADataDirectoryOfVersion1Opens(t *testing.T) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		t.Skip("the sample is a little-endian bbolt file")
	}
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/data-v1")))
	store, err := openDataDir(t.Context(), dir, slog.Default())
	must(t, err)
	defer store.Close()
	server, err := mnsserver.New(mnsserver.Config{Unsigned: true, Store: store, Clock: clock.NewMock()})
	must(t, err)
	defer server.Close()
	for path, wants := range map[string][]string{
		"/queues/Jobs": {
			"<DelaySeconds>7<", "<MaximumMessageSize>2048<", "<MessageRetentionPeriod>600000<", "<VisibilityTimeout>45<",
			"<PollingWaitSeconds>9<", "<LoggingEnabled>True<", "<CreateTime>1798887919<", "<LastModifyTime>1798887919<",
		},
		"/queues/Jobs/messages?peekonly=true": {
			"<MessageBody>kept<", "<MessageGroupId>g<", "<SystemPropertyValue><Name>baggage<",
			"<PropertyValue><Name>n</Name>\n<Value>1</Value>\n<Type>NUMBER<",
		},
	} {
		reply := httptest.NewRecorder()
		server.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil))
		for _, want := range wants {
			if !strings.Contains(reply.Body.String(), want) {
				t.Errorf("%s lacks %q: %s", path, want, reply.Body)
			}
		}
	}
}
