package admin

import (
	"context"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/leaseq/leaseq/internal/adminapi"
)

const (
	sampleInterval = 10 * time.Second
	historySpan    = time.Hour
	rateSpan       = time.Minute
)

// startSampling reads every queue at intervals. It keeps no goroutine in between, and does not keep h alive.
func (h *Handler) startSampling() {
	handler := weak.Make(h)
	time.AfterFunc(sampleInterval, func() {
		if h := handler.Value(); h != nil {
			ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
			defer cancel()
			readAll(ctx, h.sorted())
			h.startSampling()
		}
	})
}

// A sample is what the charts need of a status. The totals wrap around, which their differences survive.
type sample struct {
	at                        time.Duration // since processStart
	ready, sent, done, failed uint32
}

var processStart = time.Now()

func (s *status) sample() sample {
	t := &s.stats.Totals
	return sample{s.at.Sub(processStart), uint32(s.stats.Active), uint32(t.Sent), uint32(t.Deleted), uint32(t.Retried + t.DeadLettered)}
}

func (s sample) ratesSince(earlier sample) adminapi.Rates {
	seconds := (s.at - earlier.at).Seconds()
	return adminapi.Rates{
		Sent: float64(s.sent-earlier.sent) / seconds, Done: float64(s.done-earlier.done) / seconds, Failed: float64(s.failed-earlier.failed) / seconds,
	}
}

// A history is a queue's samples of the last hour, oldest first. There are at most 410.
type history struct {
	mu      sync.Mutex
	samples []sample
}

// add keeps s unless it comes too soon. The first few may come quickly, so that a new queue soon has a chart.
func (h *history) add(s sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	minGap := sampleInterval - time.Second
	if len(h.samples) < 10 {
		minGap = time.Second
	}
	if n := len(h.samples); n == 0 || s.at-h.samples[n-1].at >= minGap {
		h.samples = append(slices.DeleteFunc(h.samples, func(old sample) bool { return s.at-old.at > historySpan }), s)
	}
}

// upTo returns at most n samples, evenly picked, that end with now. They are at least a second apart.
func (h *history) upTo(now sample, n int) (picked []sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	step := len(h.samples)/(n-1) + 1
	for i := 0; i < len(h.samples) && now.at-h.samples[i].at >= time.Second; i += step {
		picked = append(picked, h.samples[i])
	}
	return append(picked, now)
}

// rates returns those since the latest sample that is a minute older than now, or else since the first. It is nil if that is too new.
func (h *history) rates(now sample) *adminapi.Rates {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i, s := range slices.Backward(h.samples) {
		if age := now.at - s.at; age >= rateSpan || i == 0 && age >= time.Second {
			rates := now.ratesSince(s)
			return &rates
		}
	}
	return nil
}
