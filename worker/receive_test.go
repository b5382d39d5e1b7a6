package worker_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/worker"
)

func TestItLeasesAsManyAsItCanStartAndNoMore(t *testing.T) {
	for _, n := range []int{1, 3, 200} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			inBubble(t, leaseq.Config{}, func(r *rig) {
				r.run(r.q, worker.Config{Concurrency: n}, r.work(time.Minute))
				for burst := range 2 { // the second finds the pool shrunk
					for range 2*n + 1 {
						r.send("m")
					}
					before := burst * (2*n + 1)
					r.want(counts{active: n + 1, inactive: n, deleted: before})
					r.advance(time.Minute)
					r.want(counts{active: 1, inactive: n, deleted: before + n})
					r.advance(time.Hour)
				}
			})
		})
	}
}

func TestIdleHandlersDoNotEachHoldALongPoll(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.run(r.q, worker.Config{Concurrency: math.MaxInt}, r.work(time.Second))
		for range 500 {
			r.send("m")
		}
		r.advance(time.Second)
		r.want(counts{deleted: 500})
		if got := r.q.Stats().Waiting; got < 1 || got > 64 {
			r.Errorf("%d receivers are waiting, want 1 to 64", got)
		}
	})
}

func counting(calls *atomic.Int32, h hook) hook {
	return func(ctx context.Context, call func() error) error {
		calls.Add(1)
		return h.around(ctx, call)
	}
}

func TestAPollingWaitIsNoFailureAndCausesNoSpinning(t *testing.T) {
	onBothClocks(t, leaseq.Config{PollingWait: time.Nanosecond}, func(r *rig) {
		var calls atomic.Int32
		r.run(remote{Queue: r.q, onReceive: counting(&calls, nil)}, worker.Config{}, succeed)
		r.advance(150 * time.Minute)
		r.send("m")
		r.wantRuns("m@2h30m0s")
		if calls.Load() > 4 || r.logged() != "" {
			r.Errorf("%d calls of Receive, and the log has %q", calls.Load(), r.logged())
		}
	})
}

func TestAQueueThatIsEmptyWithoutWaitingCausesNoSpinning(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		var calls atomic.Int32
		r.run(remote{Queue: r.q, onReceive: counting(&calls, refuse(leaseq.ErrEmpty))}, worker.Config{}, succeed)
		r.advance(time.Second)
		if calls.Load() != 11 || r.logged() != "" {
			r.Errorf("%d calls of Receive, want 11; the log has %q", calls.Load(), r.logged())
		}
	})
}

func TestTransientErrorsOfReceiveAreBackedOff(t *testing.T) {
	onBothClocks(t, leaseq.Config{}, func(r *rig) {
		// A timeout inside the client is not the end of Run's context.
		r.run(remote{Queue: r.q, onReceive: firstCalls(10, refuse(context.DeadlineExceeded))}, worker.Config{}, succeed)
		r.send("m")
		r.advance(15 * time.Second)
		r.want(counts{active: 1})
		r.advance(7 * time.Second)
		r.want(counts{deleted: 1})
		r.wantLogged("cannot receive")
	})
}

// undecodable cannot read the body "bad".
type undecodable struct{ *leaseq.Queue[string] }

func (q undecodable) Receive(ctx context.Context, opts ...leaseq.ReceiveOption) (delivery, error) {
	d, err := q.Queue.Receive(ctx, opts...)
	if d.Body == "bad" {
		return delivery{}, &leaseq.DecodeError{ID: d.ID, Lease: d.Lease, DequeueCount: d.DequeueCount, Raw: "a secret", Err: leaseq.ErrInvalidArgument}
	}
	return d, err
}

func TestABodyThatCannotBeDecodedIsAFailedAttempt(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 2}, func(r *rig) {
		bad := r.send("bad")
		r.send("good")
		r.run(undecodable{r.q}, worker.Config{Backoff: constant(time.Minute)}, succeed)
		r.wantRuns("good@0s")
		if m := r.only(leaseq.Delayed); !strings.Contains(m.LastError, "cannot decode") {
			r.Errorf("the error is %q", m.LastError)
		}
		r.advance(time.Minute)
		r.want(counts{dead: 1, deleted: 1})
		r.wantLogged("cannot decode", bad.String())
		if strings.Contains(r.logged(), "a secret") {
			r.Errorf("the body is in the log: %s", r.logged())
		}
	})
}

func TestAFatalErrorOfAnyCallEndsRun(t *testing.T) {
	for _, fatal := range []error{leaseq.ErrClosed, leaseq.ErrQueueNotFound, leaseq.ErrDenied, leaseq.ErrStorage} {
		h := refuse(fmt.Errorf("wrapped: %w", fatal))
		for method, q := range map[string]remote{"Receive": {onReceive: h}, "ChangeVisibility": {onChange: h}, "Delete": {onDelete: h}} {
			t.Run(fmt.Sprint(method, " ", fatal), func(t *testing.T) {
				inBubble(t, leaseq.Config{}, func(r *rig) {
					q.Queue = r.q
					r.send("m")
					r.run(q, worker.Config{}, r.work(time.Minute))
					if err := <-r.done; !errors.Is(err, fatal) {
						r.Errorf("Run gave %v", err)
					}
				})
			})
		}
	}
}

func TestClosingTheQueueCancelsTheHandlersAtOnce(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		handle, ended := r.untilCancelled()
		r.run(r.q, two, handle)
		r.send("m")
		if err := r.q.Close(); err != nil {
			r.Fatal(err)
		}
		if err := <-r.done; !errors.Is(err, leaseq.ErrClosed) {
			r.Errorf("Run gave %v", err)
		}
		r.wantEnding(ended, 0, leaseq.ErrClosed)
	})
}

func TestABadArgumentIsNamedAndNothingIsReceived(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.send("m")
		with := func(cfg worker.Config) error { return worker.Run(r.Context(), r.q, succeed, cfg) }
		for _, c := range []struct {
			want string
			err  error
		}{
			{"Concurrency is -1", with(worker.Config{Concurrency: -1})},
			{"ShutdownGrace is -1s", with(worker.Config{ShutdownGrace: -time.Second})},
			{"VisibilityTimeout is 30ns", with(worker.Config{VisibilityTimeout: 30})},
			{"VisibilityTimeout is 13h", with(worker.Config{VisibilityTimeout: 13 * time.Hour})},
			{"the handler is nil", worker.Run(r.Context(), r.q, nil, worker.Config{})},
			{"the queue is nil", worker.Run(r.Context(), nil, succeed, worker.Config{})},
			{"the queue is nil", worker.Run(r.Context(), (*leaseq.Queue[string])(nil), succeed, worker.Config{})},
			{"receive", worker.Run(r.Context(), remote{Queue: r.q, onReceive: refuse(leaseq.ErrInvalidArgument)}, succeed, worker.Config{})},
		} {
			if !errors.Is(c.err, leaseq.ErrInvalidArgument) || !strings.Contains(c.err.Error(), c.want) {
				r.Errorf("Run gave %v, want ErrInvalidArgument with %q", c.err, c.want)
			}
		}
		r.want(counts{active: 1})
	})
}
