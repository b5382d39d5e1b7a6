package mnsserver

import (
	"sync"
	"sync/atomic"

	"github.com/leaseq/leaseq/internal/mns"
)

// A storedMeter holds the queues to Config.MaxStoredBytes. Adding up all the
// queues is too slow for every send, so it does that only when a running upper bound reaches the limit.
type storedMeter struct {
	bound    atomic.Int64
	counting sync.Mutex
}

// messageOverhead is at least what a queue counts for a message besides its text.
const messageOverhead = 512

// checkRoom returns an error unless there is room for n more messages with that many bytes of text.
func (s *Server) checkRoom(n, text int) error {
	m, more := &s.stored, int64(n*messageOverhead+text)
	if m.bound.Add(more) <= s.cfg.MaxStoredBytes {
		return nil
	}
	m.counting.Lock()
	defer m.counting.Unlock()
	stored := s.MemoryUse()
	if m.bound.Store(stored + more); stored+more > s.cfg.MaxStoredBytes {
		return mns.Errorf(mns.TooManyRequests, "the server's messages take %d bytes of memory, and its limit is %d; delete some, or raise the limit", stored, s.cfg.MaxStoredBytes)
	}
	return nil
}

// MemoryUse returns the bytes that count towards [Config.MaxStoredBytes].
func (s *Server) MemoryUse() int64 { return s.registry.memoryUse() + s.topics.memoryUse() }
