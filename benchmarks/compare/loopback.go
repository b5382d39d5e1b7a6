package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
)

// maxClients is the number of connections that a loopback keeps open.
const maxClients = 16

// A loopback is a server on 127.0.0.1 and the plain client that every HTTP peer is called through.
type loopback struct {
	url    string
	client *http.Client
	server *httptest.Server // nil if the server is another process
}

func dialLoopback(url string) loopback {
	return loopback{url: url, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: maxClients}}}
}

func newLoopback(h http.Handler) loopback {
	server := httptest.NewServer(h)
	l := dialLoopback(server.URL)
	l.server = server
	return l
}

// call returns the reply's body, or an error unless the status is a success.
func (l loopback) call(method, path, contentType, body string) (string, error) {
	req, err := http.NewRequest(method, l.url+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	if body != "" {
		req.Header.Set("Content-Type", contentType)
	}
	resp, err := l.client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if resp.StatusCode >= http.StatusMultipleChoices {
		return "", fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, reply)
	}
	return string(reply), err
}

func (l loopback) close() error {
	if l.client.CloseIdleConnections(); l.server != nil {
		l.server.Close()
	}
	return nil
}

// textAfter returns the text between the first occurrence of tag and the next tag, or "". An
// XML decoder would add the client's time to the server's figure, and no value that is read
// here is escaped.
func textAfter(reply, tag string) string {
	_, rest, _ := strings.Cut(reply, tag)
	text, _, _ := strings.Cut(rest, "<")
	return text
}

var emptyHandlerPeer = &peer{
	name: "net/http",
	note: "A baseline. It gets the same three requests as leaseq, and answers them with a handler that does nothing. The messages stay in the client.",
	open: func(s setup) (queue, error) {
		l := newLoopback(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		return &emptyHandler{mnsQueue{s.bodies, l}, make(chan int, s.capacity)}, nil
	},
}

type emptyHandler struct {
	mns  mnsQueue
	sent chan int
}

func (e *emptyHandler) send(number int) error {
	e.sent <- number
	return e.mns.send(number)
}

func (e *emptyHandler) consume() (int, error) {
	_, err := e.mns.consume()
	return <-e.sent, err
}

func (e *emptyHandler) remaining() (int, error) { return len(e.sent), nil }

func (e *emptyHandler) close() error { return e.mns.close() }
