package worker_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/worker"
)

func TestAFailingJobBacksOffThenDiesWithItsLastErrorWhileOthersFlow(t *testing.T) {
	onBothClocks(t, leaseq.Config{MaxDequeueCount: 12}, func(r *rig) {
		var starts []time.Duration
		r.run(r.q, worker.Config{}, func(_ context.Context, m message) error {
			if m.Body == "good" {
				return nil
			}
			starts = append(starts, r.elapsed())
			return fmt.Errorf("failure %d", m.DequeueCount)
		})
		r.send("bad")
		r.send("good")
		r.want(counts{delayed: 1, deleted: 1})
		r.advance(time.Hour)

		if got := r.only(leaseq.Dead).DeadReason; got != "failure 12" || len(starts) != 12 {
			r.Fatalf("dead of %q after %d runs, want failure 12 after 12", got, len(starts))
		}
		jittered := false
		for i := range 11 {
			gap, full := starts[i+1]-starts[i], min(time.Second<<i, 5*time.Minute)
			if gap > full || gap < full*3/4 {
				r.Errorf("delay %d is %v, want up to a quarter less than %v", i+1, gap, full)
			}
			jittered = jittered || gap != full
		}
		if !jittered {
			r.Error("no delay had jitter")
		}
		r.wantLogged("level=WARN", `attempt=1 error="failure 1" delay=`, "level=ERROR", "dead=true")
	})
}

func TestRetryingLaterHoldsNoHandler(t *testing.T) {
	onBothClocks(t, leaseq.Config{}, func(r *rig) {
		var again leaseq.ID
		r.run(r.q, worker.Config{}, func(_ context.Context, m message) error {
			if m.Body == "A" && m.DequeueCount == 1 {
				return fmt.Errorf("wrapped: %w", worker.RetryAfter(time.Minute, errBoom))
			}
			again = m.ID
			return nil
		})
		a := r.send("A")
		r.send("B")
		r.advance(time.Hour)
		r.wantRuns("A@0s", "B@0s", "A@1m0s")
		if again != a {
			r.Errorf("A came back as %v, want %v", again, a)
		}
	})
}

func TestAGroupWaitsThroughTheRetriesOfItsHead(t *testing.T) {
	onBothClocks(t, leaseq.Config{MaxDequeueCount: 3}, func(r *rig) {
		r.run(r.q, worker.Config{Concurrency: 4, Backoff: constant(time.Second)}, func(ctx context.Context, m message) error {
			if m.Body == "A1" {
				return errors.Join(r.work(time.Second)(ctx, m), errBoom)
			}
			return nil
		})
		r.send("A1", leaseq.WithGroup("A"))
		r.send("A2", leaseq.WithGroup("A"))
		r.send("B1", leaseq.WithGroup("B"))
		r.advance(time.Minute)
		r.wantRuns("A1@0s", "B1@0s", "A1@2s", "A1@4s", "A2@5s")
		r.want(counts{dead: 1, deleted: 2})
	})
}

const nilDereference = "panic: runtime error: invalid memory address or nil pointer dereference"

func TestTheLastAttemptDiesAtOnceHoweverItFails(t *testing.T) {
	for reason, handle := range map[string]handler{
		"boom":                              failWith(errBoom),
		"retry after 1h0m0s":                failWith(worker.RetryAfter(time.Hour, nil)),
		"permanent failure":                 failWith(worker.Permanent(nil)),
		nilDereference:                      failWith((*fs.PathError)(nil)),
		"panic: oops":                       func(context.Context, message) error { panic("oops") },
		"the handler called runtime.Goexit": func(context.Context, message) error { runtime.Goexit(); return nil },
	} {
		t.Run(reason, func(t *testing.T) {
			inBubble(t, leaseq.Config{MaxDequeueCount: 1}, func(r *rig) {
				r.run(r.q, worker.Config{}, handle)
				r.send("first")
				if got := r.only(leaseq.Dead).DeadReason; got != reason {
					r.Errorf("the reason is %q", got)
				}
				r.send("the only handler is still there")
				r.want(counts{dead: 2})
				r.wantCleanStop()
			})
		})
	}
}

func TestAnErrorOfAnyLengthOrEncodingCanBeADeadLettersReason(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.run(r.q, worker.Config{}, failWith(worker.Permanent(errors.New("start \xff"+strings.Repeat("é", 1<<20)))))
		r.send("m")
		if got := r.only(leaseq.Dead).DeadReason; !strings.HasPrefix(got, "start") {
			r.Errorf("the reason is %.20q", got)
		}
	})
}

func TestTheAllowanceIsTheQueuesPresentOne(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 1}, func(r *rig) {
		r.run(r.q, worker.Config{}, failWith(errBoom))
		if err := r.q.Reconfigure(leaseq.Config{MaxDequeueCount: 2}); err != nil {
			r.Fatal(err)
		}
		r.send("m")
		r.want(counts{delayed: 1})
	})
}

func TestAPanicIsRetriedAndLoggedWithItsStack(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.run(r.q, worker.Config{Backoff: constant(time.Second)}, func(_ context.Context, m message) error {
			if m.DequeueCount == 1 {
				panic("oops\n\x1b[2J")
			}
			return nil
		})
		r.send("m")
		r.advance(time.Minute)
		r.wantRuns("m@0s", "m@1s")
		r.wantLogged("level=ERROR", `panic: oops\n\x1b[2J`, "outcome_test.go")
	})
}

func TestPermanentSkipsTheRemainingAttempts(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(r *rig) {
		r.run(r.q, worker.Config{}, failWith(fmt.Errorf("parse: %w", worker.Permanent(errBoom))))
		r.send("m")
		if got := r.only(leaseq.Dead).DeadReason; got != "parse: boom" {
			r.Errorf("the reason is %q", got)
		}
	})
}

// unsupported is a wrapper whose inner queue lacks the optional interfaces.
type unsupported struct{ bare }

func (unsupported) Config() leaseq.Config                         { return leaseq.Config{} }
func (unsupported) Release(context.Context, leaseq.Receipt) error { return errors.ErrUnsupported }
func (unsupported) Retry(context.Context, leaseq.Receipt, time.Duration, string) error {
	return errors.ErrUnsupported
}
func (unsupported) Snooze(context.Context, leaseq.Receipt, time.Duration) error {
	return errors.ErrUnsupported
}
func (unsupported) DeadLetter(context.Context, leaseq.Receipt, string) error {
	return errors.ErrUnsupported
}

// withoutOptionalInterfaces runs a test for both ways in which a queue can lack them.
func withoutOptionalInterfaces(t *testing.T, test func(*rig, leaseq.Interface[string])) {
	t.Run("absent", func(t *testing.T) {
		inBubble(t, leaseq.Config{}, func(r *rig) { test(r, bare{r.q}) })
	})
	t.Run("unsupported", func(t *testing.T) {
		inBubble(t, leaseq.Config{}, func(r *rig) { test(r, unsupported{bare{r.q}}) })
	})
}

func TestWithoutDeadLettersAPermanentFailureIsLoggedAndKept(t *testing.T) {
	withoutOptionalInterfaces(t, func(r *rig, q leaseq.Interface[string]) {
		r.run(q, worker.Config{Backoff: constant(0)}, failWith(worker.Permanent(errBoom)))
		r.send("m")
		r.advance(time.Minute)
		r.wantRuns("m@0s", "m@30s", "m@1m0s")
		r.want(counts{inactive: 1})
		r.wantLogged("level=ERROR", "keeps the message", "error=boom")
	})
}

func TestNoLimitAppliesToARetryDelay(t *testing.T) {
	for asked, want := range map[time.Duration]string{-time.Second: "m@0s", 0: "m@0s", 72 * time.Hour: "m@72h0m0s", math.MaxInt64: ""} {
		for source, failure := range map[string]error{"Backoff": errBoom, "RetryAfter": worker.RetryAfter(asked, errBoom)} {
			t.Run(fmt.Sprint(source, " ", asked), func(t *testing.T) {
				inBubble(t, leaseq.Config{}, func(r *rig) {
					r.run(r.q, worker.Config{Backoff: constant(asked)}, func(_ context.Context, m message) error {
						if m.DequeueCount == 1 {
							return failure
						}
						return nil
					})
					r.send("m")
					r.advance(100 * time.Hour)
					r.wantRuns(strings.Fields("m@0s " + want)...)
				})
			})
		}
	}
}

func TestRetryAfterAndPermanentWrapTheirError(t *testing.T) {
	for _, err := range []error{worker.RetryAfter(time.Second, fs.ErrNotExist), worker.Permanent(fs.ErrNotExist)} {
		if !errors.Is(err, fs.ErrNotExist) || err.Error() != fs.ErrNotExist.Error() {
			t.Errorf("%v does not stand for %v", err, fs.ErrNotExist)
		}
	}
}

func TestDeleteIsRetriedThroughTransientErrors(t *testing.T) {
	for name, h := range map[string]hook{
		"errors":       firstCalls(5, refuse(errBoom)),
		"a hang":       firstCalls(1, hang),
		"a lost reply": firstCalls(1, loseReply),
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, leaseq.Config{}, func(r *rig) {
				r.run(remote{Queue: r.q, onDelete: h}, worker.Config{}, succeed)
				r.send("m")
				r.advance(time.Hour)
				r.wantRuns("m@0s")
				r.want(counts{deleted: 1})
				r.wantCleanStop()
			})
		})
	}
}

func TestADeleteThatKeepsFailingIsGivenUpWithTheLease(t *testing.T) {
	inBubble(t, leaseq.Config{MaxDequeueCount: 2}, func(r *rig) {
		r.run(remote{Queue: r.q, onDelete: refuse(errBoom)}, worker.Config{}, succeed)
		r.send("m")
		r.advance(2 * time.Minute)
		r.want(counts{dead: 1}) // so the only handler was free for the second delivery
		r.wantLogged("cannot delete a message; it may be delivered again")
	})
}
