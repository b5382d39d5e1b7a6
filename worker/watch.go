package worker

import (
	"errors"
	"log/slog"
	"math"
	"time"

	"github.com/leaseq/leaseq"
)

const (
	never = instant(math.MaxInt64)

	// longRun is how long a handler runs before it is logged, and then between two such entries.
	longRun = time.Hour
)

// A watch is a slot's one timer, which starts the heartbeats of a slow handler and logs a very slow one.
// It may fire early, so it is left running from one message to the next, and a quick handler sets no timer.
type watch struct {
	stopTimer   func() // nil unless the timer is running
	firesAt     instant
	started     instant // when the handler did
	nextWarning instant
}

// watchLocked makes the slot's timer fire no later than t.
func (p *pool[T]) watchLocked(s *slot[T], t instant) {
	if t < s.firesAt || s.stopTimer == nil && t != never {
		p.resetWatchLocked(s, t)
	}
}

// resetWatchLocked is a function of its own so that watchLocked is inlined.
func (p *pool[T]) resetWatchLocked(s *slot[T], t instant) {
	s.stopWatchLocked()
	s.firesAt, s.stopTimer = t, p.at(t, func() { p.onWatch(s) })
}

func (w *watch) stopWatchLocked() {
	if w.stopTimer != nil {
		w.stopTimer()
		w.stopTimer = nil
	}
}

func (p *pool[T]) noteStartLocked(s *slot[T], now instant) {
	s.started, s.nextWarning = now, now+p.warningAfter(0)
}

// warningAfter returns the next running time at which a handler is logged: each full
// hour, and also when it has ignored its timeout for a grace period.
func (p *pool[T]) warningAfter(running time.Duration) time.Duration {
	next := running.Truncate(longRun) + longRun
	if overdue := p.Timeout + p.ShutdownGrace; p.Timeout > 0 && overdue > running {
		return min(next, overdue)
	}
	return next
}

var errStillRunning = errors.New("it has not returned")

const ignoresTimeout = "handler ignores its timeout; it keeps its message until it returns"

// logIfOverdue does for a Policy's timeout what the watch does for the worker's own.
func (p *pool[T]) logIfOverdue(id leaseq.ID, attempt int, timeout time.Duration) (stop func()) {
	if p.Timeout > 0 && p.Timeout <= timeout {
		return noop
	}
	overdue := min(timeout, longestPause) + p.ShutdownGrace
	return p.at(p.now()+overdue, func() {
		p.log(slog.LevelError, &lease{id: id, attempt: attempt}, ignoresTimeout, errStillRunning, "running", overdue.Round(time.Second))
	})
}

// onWatch does what is due for the slot's handler. A spurious call is harmless.
func (p *pool[T]) onWatch(s *slot[T]) {
	s.mu.Lock()
	if s.stopWatchLocked(); s.phase != handling {
		s.mu.Unlock()
		return
	}
	now, next := p.now(), never
	for i := range s.leases {
		switch l := &s.leases[i]; {
		case l.heartbeat != nil:
		case now < p.renewalTime(l.began):
			next = min(next, p.renewalTime(l.began))
		default:
			p.startHeartbeat(l, s.context.cancel)
		}
	}
	first, running, warn := s.leases[0], now-s.started, now >= s.nextWarning
	if warn {
		s.nextWarning = s.started + p.warningAfter(running)
	}
	p.watchLocked(s, min(next, s.nextWarning))
	s.mu.Unlock()

	if !warn {
		return
	}
	level, text := slog.LevelWarn, "handler is taking long"
	if p.Timeout > 0 && running > p.Timeout {
		level, text = slog.LevelError, ignoresTimeout
	}
	p.log(level, &first, text, errStillRunning, "running", running.Round(time.Second))
}
