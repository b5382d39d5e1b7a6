//go:build !race

package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// flood sends the request on that many new connections, and returns when each has had the first byte of a reply or was closed.
// The rest of each reply is never read.
func (p *serverProcess) flood(clients int, request string) {
	var all sync.WaitGroup
	for range clients {
		conn, err := net.Dial("tcp", strings.TrimPrefix(p.url, "http://"))
		must(p.t, err)
		defer conn.Close()
		go io.Copy(conn, struct{ io.Reader }{strings.NewReader(request)}) //nolint:errcheck // the server may refuse it halfway
		all.Go(func() { _, _ = conn.Read(make([]byte, 1)) })
	}
	all.Wait()
	p.expect(http.StatusOK, "GET /queues/other", "")
}

func TestFloodsOfEachKindLeaveTheServerWithinItsMemory(t *testing.T) {
	const storedMiB, allowedMiB = 16, 256
	p := startServe(t, "--queue", "q", "--queue", "other", "--max-stored", fmt.Sprint(storedMiB))
	must(t, unix.Prlimit(p.cmd.Process.Pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: 640 << 20, Max: 640 << 20}, nil))
	post := func(body string) string {
		return fmt.Sprintf("POST /queues/q/messages HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	}
	var header strings.Builder
	for i := range 8000 {
		fmt.Fprintf(&header, "%x:\r\n", i)
	}

	p.flood(40, post("<Message"+strings.Repeat(` a=""`, 800_000)+"/>"))
	p.flood(40, post(messageXML("\uFFFD"+strings.Repeat("&#9;", 1_000_000))))
	p.flood(100, post(messageXML(strings.Repeat("x", 4<<20-100))))
	p.flood(300, post(messageXML(strings.Repeat(">", 64<<10))))
	p.flood(100, "GET /queues/q/messages?peekonly=true&numOfMessages=16 HTTP/1.1\r\nHost: localhost\r\n\r\n")
	p.flood(500, "GET /queues/q HTTP/1.1\r\nHost: localhost\r\n"+header.String()+"\r\n")
	p.expect(http.StatusOK, "GET /queues/q/messages", "")

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	must(t, err)
	_, after, _ := strings.Cut(string(status), "VmHWM:")
	var peakKiB int
	if _, err := fmt.Sscan(after, &peakKiB); err != nil || peakKiB>>10 > storedMiB+allowedMiB {
		t.Errorf("the peak was %d MiB (%v)", peakKiB>>10, err)
	}
}
