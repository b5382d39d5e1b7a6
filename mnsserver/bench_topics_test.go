package mnsserver_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leaseq/leaseq/mnsserver"
)

// BenchmarkPublish times a publish without a socket, until every subscriber has the message.
func BenchmarkPublish(b *testing.B) {
	for _, c := range []struct {
		to                string
		subscribers, size int
	}{
		{"queue", 1, 100}, {"queue", 100, 100}, {"queue", 1, 60_000}, {"queue", 100, 60_000},
		{"disk", 1, 100}, {"disk", 100, 100}, {"disk", 1, 60_000}, {"disk", 100, 60_000},
		{"http", 1, 100}, {"http", 10, 100}, {"http", 1, 60_000},
	} {
		b.Run(fmt.Sprintf("%s/subscribers=%d/bytes=%d", c.to, c.subscribers, c.size), func(b *testing.B) {
			var pushes sync.WaitGroup
			var cfg mnsserver.Config
			if c.to == "disk" {
				cfg.Store = diskStore{mnsserver.MemoryStore, b.TempDir()}
			}
			f, url, body := startWithTopic(b, cfg), queueEndpoint, strings.Repeat("x", c.size)
			if c.to == "http" {
				url = endpoint(b, func(http.ResponseWriter, *http.Request) { pushes.Done() })
			}
			for i := range c.subscribers {
				f.subscribe(fmt.Sprint(i), url).is(201)
			}
			var longest time.Duration
			for b.Loop() {
				if c.to == "http" {
					pushes.Add(c.subscribers)
				}
				begun := time.Now()
				f.publish(body).is(201)
				pushes.Wait()
				longest = max(longest, time.Since(begun))
				check(b, f.q.Purge(b.Context()))
			}
			b.ReportMetric(float64(longest.Microseconds()), "longest-µs")
		})
	}
}
