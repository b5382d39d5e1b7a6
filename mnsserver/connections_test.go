package mnsserver_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq/mnsserver"
)

const getQueue = "GET /queues/q HTTP/1.1\r\nHost: localhost\r\n"

func replyOn(t *testing.T, conn net.Conn) *http.Response {
	t.Helper()
	r, err := http.ReadResponse(bufio.NewReader(conn), nil)
	check(t, err)
	_, err = io.Copy(io.Discard, r.Body)
	check(t, err)
	return r
}

// countClosed adds to closed when the server has closed conn.
func countClosed(conn net.Conn, closed *atomic.Int64) {
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		closed.Add(1)
	}()
}

func TestAtTheLimitOnConnectionsStalledOnesMakeRoomAndLongPollsStay(t *testing.T) {
	for _, stalled := range []string{"", getQueue, getQueue + "\r\n", "POST " + messages + " HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"} {
		synctest.Test(t, func(t *testing.T) {
			f := start(t, mnsserver.Config{MaxLongPolls: 1})
			dial, _ := f.listen()
			poll := dial("GET " + messages + "?waitseconds=30 HTTP/1.1\r\nHost: localhost\r\n\r\n")
			var closed atomic.Int64
			for range 1000 {
				countClosed(dial(stalled), &closed)
			}
			begun := time.Now()
			for range 3 {
				r := replyOn(t, dial(getQueue+"\r\n"))
				equal(t, "a newcomer's status", r.StatusCode, 200)
				check(t, r.Body.Close())
			}
			equal(t, "the wait", time.Since(begun), time.Second)
			equal(t, "the connections closed", closed.Load(), 3)
			f.send("m")
			r := replyOn(t, poll)
			equal(t, "the poll's status", r.StatusCode, 200)
			check(t, r.Body.Close())
		})
	}
}

func TestABusyClientIsAskedToCloseWhileAnotherWaitsForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dial, _ := start(t, mnsserver.Config{MaxLongPolls: 1}).listen()
		busy := dial(getQueue)
		for range 1000 {
			dial("")
		}
		newcomer, begun := dial(getQueue+"\r\n"), time.Now()
		_, err := io.WriteString(busy, "\r\n")
		check(t, err)
		for conn, wantClose := range []bool{true, false} {
			r := replyOn(t, []net.Conn{busy, newcomer}[conn])
			equal(t, "asked to close", r.Close, wantClose)
			check(t, r.Body.Close())
		}
		equal(t, "the wait", time.Since(begun), 0)
	})
}

func TestLargeHeadersTakeTheirShareOfTheBudgetAndGiveItBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var header strings.Builder
		for i := range 8000 {
			fmt.Fprintf(&header, "%x:\r\n", i)
		}
		dial, _ := start(t, mnsserver.Config{}).listen()
		var closed atomic.Int64
		for range 100 {
			countClosed(dial(getQueue+header.String()), &closed)
		}
		small := replyOn(t, dial(getQueue+"\r\n"))
		check(t, small.Body.Close())
		time.Sleep(9 * time.Second)
		if left := 100 - closed.Load(); small.StatusCode != http.StatusOK || left < 1 || left > 32 {
			t.Errorf("%d connections hold a header, and a small request got status %d", left, small.StatusCode)
		}
		time.Sleep(time.Minute)
		for range 100 {
			large := replyOn(t, dial(getQueue+header.String()+"\r\n"))
			equal(t, "the status of one by itself", large.StatusCode, 200)
			check(t, large.Body.Close())
		}
	})
}
