package cron

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leaseq/leaseq"
)

// concurrency is how many entries are worked on at once. Their calls share syncs and round trips.
const concurrency = 16

// A backoff is the last delay after a failure. Zero means that there has been none.
type backoff time.Duration

func (b *backoff) next() time.Duration {
	d := min(max(2*time.Duration(*b), 100*time.Millisecond), 10*time.Second)
	*b = backoff(d)
	return d
}

// isFatal reports whether the queue will refuse all further calls.
func isFatal(err error) bool {
	return errors.Is(err, leaseq.ErrClosed) || errors.Is(err, leaseq.ErrStorage) || errors.Is(err, leaseq.ErrQueueNotFound) ||
		errors.Is(err, leaseq.ErrDenied) || errors.Is(err, errors.ErrUnsupported)
}

// report ends the Run if err is fatal, and otherwise logs that so many tasks will be retried.
func (r *runner[T]) report(err error, tasks int) {
	switch {
	case r.running.Err() != nil: // a program that is stopping may have closed its queue
	case isFatal(err):
		r.fail(err)
	default:
		slog.WarnContext(r.running, "cron: a call to the queue failed; will try again", "error", err, "failures", tasks)
	}
}

// attempt calls task for each number below n, several at once, until the Run stops.
// It returns the numbers that failed, and logs only one error, since an outage fails them all.
func (r *runner[T]) attempt(n int, task func(i int) error) (failed []int) {
	var (
		workers sync.WaitGroup
		taken   atomic.Int64
		mu      sync.Mutex // guards failed and lastErr
		lastErr error
	)
	for range min(n, concurrency) {
		workers.Go(func() {
			for i := int(taken.Add(1)) - 1; i < n && r.running.Err() == nil; i = int(taken.Add(1)) - 1 {
				if err := task(i); isFatal(err) {
					r.report(err, 1)
				} else if err != nil {
					mu.Lock()
					failed, lastErr = append(failed, i), err
					mu.Unlock()
				}
			}
		})
	}
	workers.Wait()
	if lastErr != nil {
		r.report(lastErr, len(failed))
	}
	return failed
}
