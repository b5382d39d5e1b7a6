package main

import (
	"log/slog"
	"sync"
	"time"

	"github.com/leaseq/leaseq"
)

const maxExpiriesLogged = 100 // in a second, for each queue

// An expiryLog logs each message that a queue's retention drops. Of a flood, it logs the start and then the number.
type expiryLog struct {
	logger *slog.Logger

	mu    sync.Mutex
	count int // in this second
}

func (l *expiryLog) record(e leaseq.Event) {
	if e.Kind != leaseq.EventExpired {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.count++; l.count == 1 {
		time.AfterFunc(time.Second, l.endSecond)
	}
	if l.count <= maxExpiriesLogged {
		l.logger.Warn("retention dropped a message", "id", e.ID, "attempts", e.DequeueCount)
	}
}

func (l *expiryLog) endSecond() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.count > maxExpiriesLogged {
		l.logger.Warn("retention dropped more messages", "count", l.count-maxExpiriesLogged)
	}
	l.count = 0
}
