package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/worker"
)

type webhook struct{ URL, Event string }

var client = &http.Client{
	Timeout: time.Minute,
	// Following a redirect would turn the POST into a GET, and lose the event.
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// dispatch makes one attempt to deliver a webhook. worker.Run takes care of retries, leases and
// shutdown.
func dispatch(ctx context.Context, m leaseq.Message[webhook]) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, m.Body.URL, strings.NewReader(m.Body.Event))
	if err != nil {
		return worker.Permanent(err)
	}
	req.Header.Set("Idempotency-Key", m.ID.String()) // the same on every attempt
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 4096) // so that the connection can be reused
	switch wait, _ := strconv.ParseInt(resp.Header.Get("Retry-After"), 10, 32); {
	case resp.StatusCode/100 == 2:
		return nil
	case resp.StatusCode == http.StatusGone:
		return worker.Permanent(errors.New(resp.Status))
	case wait > 0:
		return worker.RetryAfter(time.Duration(wait)*time.Second, errors.New(resp.Status))
	}
	return errors.New(resp.Status)
}
