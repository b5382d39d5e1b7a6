package mnsserver_test

import (
	"bufio"
	"context"
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq/mnsserver"
)

// A pipeListener carries connections in memory, so that they work in a synctest bubble.
type pipeListener struct {
	conns chan net.Conn
	once  sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.conns) })
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

// listen runs Serve. Each dial sends text on a new connection; stop ends Serve and waits for it.
func (f fixture) listen() (dial func(text string) net.Conn, stop func()) {
	l := &pipeListener{conns: make(chan net.Conn)}
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { equal(f.t, "Serve's error", f.Serve(ctx, l), nil) })
	stop = func() { cancel(); serving.Wait() }
	f.t.Cleanup(stop)
	return func(text string) net.Conn {
		client, server := net.Pipe()
		f.t.Cleanup(func() { client.Close() })
		l.conns <- server
		go io.WriteString(client, text) //nolint:errcheck // a server that refuses a request may not read all of it
		synctest.Wait()
		return client
	}, stop
}

func readAll(t *testing.T, conn net.Conn) string {
	t.Helper()
	text, err := io.ReadAll(conn)
	check(t, err)
	return string(text)
}

func TestRequestsInTheStyleOfEachSDKAreAccepted(t *testing.T) {
	const prolog = `<?xml version="1.0" encoding="UTF-8"`
	hexDigest := func(body string) []byte { return fmt.Appendf(nil, "%x", md5.Sum([]byte(body))) }
	rawDigest := func(body string) []byte { sum := md5.Sum([]byte(body)); return sum[:] }
	for name, d := range map[string]struct {
		baseURL, contentType, extra, body, handleName string
		digest                                        func(string) []byte
		mnsDate                                       bool
	}{
		"Go": {
			contentType: "application/xml", digest: hexDigest, handleName: "ReceiptHandle",
			body: "<Message><MessageBody>a&lt;b</MessageBody><DelaySeconds>0</DelaySeconds><Priority>8</Priority></Message>",
		},
		"Java": {
			contentType: "text/xml;charset=UTF-8", extra: "Expect: 100-continue\r\n", handleName: "ReceiptHandle",
			body: prolog + ` standalone="no"?><Message xmlns="http://mns.aliyuncs.com/doc/v1"><MessageBody>a&lt;b</MessageBody></Message>`,
		},
		"PHP": {
			contentType: "text/xml", extra: "security-token: t\r\n", handleName: "receiptHandle",
			body: prolog + "?>\n<Message xmlns=\"http://mns.aliyuncs.com/doc/v1/\"><MessageBody>a&lt;b</MessageBody></Message>\n",
		},
		"Python": {
			contentType: "text/xml;charset=UTF-8", digest: hexDigest, handleName: "ReceiptHandle",
			body: `<?xml version="1.0" encoding="utf-8"?><Message xmlns="http://mns.aliyuncs.com/doc/v1/"><MessageBody>a&lt;b</MessageBody></Message>`,
		},
		"Node": {
			contentType: "text/xml", digest: hexDigest, mnsDate: true, handleName: "receiptHandle",
			body: prolog + `?><Message xmlns="http://mns.aliyuncs.com/doc/v1/"><MessageBody><![CDATA[a<b]]></MessageBody></Message>`,
		},
		"a proxy, with a raw digest": {baseURL: "http://account.mns.example.com", digest: rawDigest, handleName: "RECEIPTHANDLE", body: message("a&lt;b")},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := start(t, mnsserver.Config{Keys: keys})
				dial, _ := f.listen()
				// Compute the signature independently, so that the test does not check the
				// server's code against itself.
				expect := func(method, resource, body string, wants ...string) {
					t.Helper()
					date, digest, signed := time.Now().UTC().Format(http.TimeFormat), "", "x-mns-version:2015-06-06\n"
					if d.digest != nil {
						digest = base64.StdEncoding.EncodeToString(d.digest(body))
					}
					if d.mnsDate {
						signed = "x-mns-date:" + date + "\n" + signed
					}
					mac := hmac.New(sha1.New, []byte("secret"))
					fmt.Fprintf(mac, "%s\n%s\n%s\n%s\n%s%s", method, digest, d.contentType, date, signed, resource)
					got := readAll(t, dial(fmt.Sprintf(
						"%s %s%s HTTP/1.1\r\nHost: %s\r\nConnection: close\r\ndate: %s\r\ncontent-md5: %s\r\ncontent-type: %s\r\n%s%sauthorization: MNS id:%s\r\nContent-Length: %d\r\n\r\n%s",
						method, d.baseURL, resource, host, date, digest, d.contentType, strings.ReplaceAll(signed, "\n", "\r\n"), d.extra,
						base64.StdEncoding.EncodeToString(mac.Sum(nil)), len(body), body)))
					for _, want := range append(wants, "\r\nx-mns-request-id: ", "\r\nx-mns-version: 2015-06-06\r\n") {
						if !strings.Contains(got, want) {
							t.Errorf("%s %s: no %q in\n%s", method, resource, want, got)
						}
					}
				}
				expect("POST", messages, d.body, "201 Created")
				expect("GET", messages+"?peekonly=true", "", "200 OK", "<MessageBody>a&lt;b</MessageBody>")
				delivery, err := f.q.Receive(t.Context())
				check(t, err)
				expect("DELETE", messages+"?"+d.handleName+"=1-a+b/c%3D=", "", "<Code>ReceiptHandleError</Code>")
				expect("DELETE", messages+"?"+d.handleName+"="+delivery.Receipt.String(), "", "204 No Content")
			})
		})
	}
}

const rawPoll = longPoll + " HTTP/1.1\r\nHost: localhost\r\n\r\n"

func TestClosingTheConnectionEndsItsLongPoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, mnsserver.Config{})
		dial, _ := f.listen()
		for _, text := range []string{rawPoll, longPoll + " HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\n\r\n "} {
			conn := dial(text)
			equal(t, "waiting", f.q.Stats().Waiting, 1)
			conn.Close()
			synctest.Wait()
			equal(t, "waiting after the client left", f.q.Stats().Waiting, 0)
		}
	})
}

func TestStoppingEndsLongPollsAndDoesNotWaitForUnusedConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, mnsserver.Config{})
		dial, stop := f.listen()
		poll, began := dial(rawPoll), time.Now()
		dial("")
		go stop()
		equal(t, "the poll's reply is MessageNotExist", strings.Contains(readAll(t, poll), "<Code>MessageNotExist</Code>"), true)
		stop()
		equal(t, "whole seconds to stop", time.Since(began).Truncate(time.Second), 0)
	})
}

func TestStoppingGivesAStalledRequestThreeSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dial, stop := start(t, mnsserver.Config{}).listen()
		dial("POST " + messages + " HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n")
		began := time.Now()
		stop()
		equal(t, "time to stop", time.Since(began), 3*time.Second)
	})
}

func TestSlowAndIdleClientsTimeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dial, _ := start(t, mnsserver.Config{}).listen()
		for text, want := range map[string]time.Duration{
			"GET /queues HTTP/1.1\r\n": 10 * time.Second,
			"PUT /queues/a HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n": 30 * time.Second,
			"GET /queues HTTP/1.1\r\nHost: localhost\r\n\r\n":                        2 * time.Minute,
		} {
			began := time.Now()
			readAll(t, dial(text))
			equal(t, text, time.Since(began).Truncate(time.Second), want)
		}
	})
}

func TestTheLongestPollOutlastsTheTimeouts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, mnsserver.Config{})
		dial, _ := f.listen()
		conn := dial("GET " + messages + "?waitseconds=30 HTTP/1.1\r\n")
		time.Sleep(9 * time.Second)
		_, err := io.WriteString(conn, "Host: localhost\r\n\r\n")
		check(t, err)
		time.Sleep(29 * time.Second)
		f.send("just in time")
		status, err := bufio.NewReader(conn).ReadString('\n')
		check(t, err)
		equal(t, "status", status, "HTTP/1.1 200 OK\r\n")
	})
}

func TestServeReturnsTheErrorOfAListenerThatFails(t *testing.T) {
	l := &pipeListener{conns: make(chan net.Conn)}
	check(t, l.Close())
	wraps(t, start(t, mnsserver.Config{}).Serve(t.Context(), l), net.ErrClosed)
}
