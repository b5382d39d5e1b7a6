package main

import (
	"io"
	"net/http"
	"sync"
)

// A localTransport calls a handler in this process, and streams its reply.
type localTransport struct{ http.Handler }

func (t localTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	body, pipe := io.Pipe()
	w := &localReply{PipeWriter: pipe, header: http.Header{}, status: make(chan int, 1)}
	w.serving.Go(func() {
		defer pipe.Close()
		t.ServeHTTP(w, r)
		w.WriteHeader(http.StatusOK)
	})
	return &http.Response{StatusCode: <-w.status, Body: localBody{body, &w.serving}}, nil
}

type localReply struct {
	*io.PipeWriter
	header  http.Header
	status  chan int
	once    sync.Once
	serving sync.WaitGroup
}

func (w *localReply) Header() http.Header    { return w.header }
func (w *localReply) WriteHeader(status int) { w.once.Do(func() { w.status <- status }) }

func (w *localReply) Write(data []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.PipeWriter.Write(data)
}

// A localBody's Close waits for the handler, so that the queue can then be closed.
type localBody struct {
	io.ReadCloser
	serving *sync.WaitGroup
}

func (b localBody) Close() error {
	defer b.serving.Wait()
	return b.ReadCloser.Close()
}
