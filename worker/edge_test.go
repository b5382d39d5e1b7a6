package worker_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/worker"
)

func TestARetryTimeThatHasPassedLeavesTheDelayToTheBackoff(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.run(r.q, worker.Config{Backoff: constant(time.Minute)}, failWith(worker.RetryAfter(-time.Second, errBoom)))
		r.send("a")
		r.advance(time.Minute)
		r.wantRuns("a@0s", "a@1m0s")
	})
}

func TestNoHandlerStartsOnALeaseThatLapsedInsideReceive(t *testing.T) {
	inBubble(t, leaseq.Config{OnEvent: func(e leaseq.Event) {
		if e.Kind == leaseq.EventReceived && e.DequeueCount == 1 {
			time.Sleep(31 * time.Second)
		}
	}}, func(r *rig) {
		r.send("a")
		r.run(r.q, worker.Config{Concurrency: 2}, r.work(time.Minute))
		r.advance(time.Hour)
		r.wantRuns("a@30s")
	})
}

func TestAHandlerThatReturnsTheErrorOfRunsContextUsesUpNoAttempt(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 1}, func(r *rig) {
		r.send("a")
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		err := worker.Run(ctx, r.q, func(context.Context, message) error { <-ctx.Done(); return ctx.Err() }, worker.Config{})
		if s := r.q.Stats(); err != nil || s.Active != 1 {
			r.Errorf("Run gave %v, and left %+v", err, s)
		}
	})
}

type undeletable struct{ leaseq.Interface[string] }

func (undeletable) Delete(context.Context, leaseq.Receipt) error { return errors.ErrUnsupported }

func TestADeleteThatIsUnsupportedIsLogged(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.run(undeletable{r.q}, worker.Config{}, failWith(nil))
		r.send("a")
		if log := r.log.String(); !strings.Contains(log, "cannot delete") {
			r.Errorf("the log is %q", log)
		}
	})
}

func TestAHandlerCancelledForItsLeaseIsNotBlamed(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.run(r.q, worker.Config{}, r.work(time.Hour))
		r.send("a")
		if err := r.q.Purge(r.Context()); err != nil {
			r.Fatal(err)
		}
		r.advance(time.Minute)
		if log := r.log.String(); !strings.Contains(log, "without its lease") || strings.Contains(log, "will retry") {
			r.Errorf("the log is %q", log)
		}
	})
}

func TestAPermanentFailureCountsThoughItIsWhyRunStops(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.send("a")
		ctx, cancel := context.WithCancelCause(r.Context())
		defer cancel(nil)
		err := worker.Run(ctx, r.q, func(context.Context, message) error { cancel(errBoom); return worker.Permanent(errBoom) }, worker.Config{})
		if s := r.q.Stats(); err != nil || s.Dead != 1 {
			r.Errorf("Run gave %v, and left %+v", err, s)
		}
	})
}

func TestASlowOnEventDoesNotLowerTheConcurrency(t *testing.T) {
	inBubble(t, leaseq.Config{OnEvent: func(e leaseq.Event) {
		if e.Kind == leaseq.EventDeleted {
			time.Sleep(time.Second)
		}
	}}, func(r *rig) {
		for range 512 {
			r.send("m")
		}
		r.run(r.q, worker.Config{Concurrency: 256}, func(context.Context, message) error { return nil })
		r.want(counts{deleted: 256, inactive: 256}) // each has taken its next message, and is in OnEvent
	})
}

func TestAHandlersContextCanBePrintedWhileItEnds(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		printed := make(chan string)
		r.run(r.q, worker.Config{}, func(ctx context.Context, _ message) error {
			go func() { printed <- fmt.Sprint(ctx) }()
			return nil
		})
		r.send("m")
		if text := <-printed; !strings.HasSuffix(text, ".WithCancel") {
			r.Errorf("the context prints as %s", text)
		}
	})
}
