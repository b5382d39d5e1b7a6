//go:build unix

package mnsserver_test

import (
	"io"
	"net"
	"strings"
	"testing"

	"github.com/leaseq/leaseq/leaseqtest"
	"github.com/leaseq/leaseq/mnsserver"
)

func TestAClientThatHasJustClosedItsSocketTakesNoMessage(t *testing.T) {
	s := leaseqtest.NewServerWith(t, mnsserver.Config{Unsigned: true}, "q")
	q := s.Queue("q")
	for range 50 {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
		if err == nil {
			_, err = io.WriteString(conn, "GET /queues/q/messages?waitseconds=30 HTTP/1.1\r\nHost: localhost\r\n\r\n")
		}
		if err != nil {
			t.Fatal(err)
		}
		leaseqtest.WaitForReceivers(t, q, 1)
		conn.Close()
		if _, err := q.Send(t.Context(), "m"); err != nil {
			t.Fatal(err)
		}
		leaseqtest.WaitForCounts(t, q, leaseqtest.Counts{Active: 1})
		if err := q.Purge(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
}
