package worker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/worker"
)

type (
	message  = leaseq.Message[string]
	delivery = leaseq.Delivery[string]
	handler  = func(context.Context, message) error
)

var errBoom = errors.New("boom")

// A rig is a queue and a worker in a bubble.
type rig struct {
	*testing.T
	q     *leaseq.Queue[string]
	clock clock.Clock
	epoch time.Time

	stop context.CancelFunc
	done chan error

	mu   sync.Mutex
	runs []string // "body@time" for each start of a handler
	log  bytes.Buffer
}

// inBubble runs a test on the bubble's own time.
func inBubble(t *testing.T, cfg leaseq.Config, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newRig(t, cfg)) })
}

// onBothClocks runs a test on the bubble's own time, and again on a mock clock.
func onBothClocks(t *testing.T, cfg leaseq.Config, test func(*rig)) {
	t.Helper()
	t.Run("synctest", func(t *testing.T) { inBubble(t, cfg, test) })
	t.Run("mock", func(t *testing.T) {
		cfg.Clock = clock.NewMock()
		inBubble(t, cfg, test)
	})
}

func newRig(t *testing.T, cfg leaseq.Config) *rig {
	q, err := leaseq.New[string](cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = q.Close() })
	c := q.Config().Clock
	return &rig{T: t, q: q, clock: c, epoch: c.Now()}
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

// run starts a worker on q, which is the rig's queue or a wrapper of it.
func (r *rig) run(q leaseq.Interface[string], cfg worker.Config, handle handler) {
	cfg.Logger = slog.New(slog.NewTextHandler(r, nil))
	r.launch(func(ctx context.Context) error {
		return worker.Run(ctx, q, func(ctx context.Context, m message) error {
			r.noteRun(m)
			return handle(ctx, m)
		}, cfg)
	})
}

// runBatch is run for RunBatch. It notes each batch as its bodies, run together.
func (r *rig) runBatch(q leaseq.Interface[string], cfg worker.BatchConfig, handle worker.BatchHandler[string]) {
	cfg.Logger = slog.New(slog.NewTextHandler(r, nil))
	r.launch(func(ctx context.Context) error {
		return worker.RunBatch(ctx, q, func(ctx context.Context, ms []message) error {
			r.noteRun(ms...)
			return handle(ctx, ms)
		}, cfg)
	})
}

func (r *rig) launch(run func(context.Context) error) {
	ctx, stop := context.WithCancel(r.Context())
	done := make(chan error, 1)
	r.stop, r.done = stop, done
	var running sync.WaitGroup
	running.Go(func() { done <- run(ctx) })
	r.Cleanup(running.Wait)
	synctest.Wait()
}

func (r *rig) noteRun(ms ...message) {
	var bodies strings.Builder
	for _, m := range ms {
		bodies.WriteString(m.Body)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.runs = append(r.runs, fmt.Sprintf("%s@%v", &bodies, r.elapsed()))
}

// sendEach sends a message for each letter.
func (r *rig) sendEach(letters string) (ids []leaseq.ID) {
	r.Helper()
	for _, letter := range letters {
		ids = append(ids, r.send(string(letter)))
	}
	return ids
}

func (r *rig) elapsed() time.Duration { return r.clock.Since(r.epoch) }

func (r *rig) send(body string, opts ...leaseq.SendOption) leaseq.ID {
	r.Helper()
	sent, err := r.q.Send(r.Context(), body, opts...)
	if err != nil {
		r.Fatal(err)
	}
	synctest.Wait()
	return sent.ID
}

func (r *rig) advance(d time.Duration) {
	synctest.Wait()
	if mock, ok := r.clock.(*clock.Mock); ok {
		mock.Add(d)
	} else {
		time.Sleep(d)
	}
	synctest.Wait()
}

// work is a handler that takes d, and gives up if it is cancelled.
func (r *rig) work(d time.Duration) handler {
	return func(ctx context.Context, _ message) error {
		finished := make(chan struct{}, 2)
		defer r.clock.AfterFunc(d, func() { finished <- struct{}{} }).Stop()
		select {
		case <-finished:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// An ending tells when and why a handler's context ended.
type ending struct {
	at    time.Duration
	cause error
}

// untilCancelled is a handler that waits for its context, and reports the first such ending.
func (r *rig) untilCancelled() (handler, <-chan ending) {
	ended := make(chan ending, 1)
	return func(ctx context.Context, _ message) error {
		<-ctx.Done()
		select {
		case ended <- ending{r.elapsed(), context.Cause(ctx)}:
		default:
		}
		return ctx.Err()
	}, ended
}

func (r *rig) wantEnding(ended <-chan ending, at time.Duration, cause error) {
	r.Helper()
	select {
	case got := <-ended:
		if got.at != at || !errors.Is(got.cause, cause) {
			r.Fatalf("the context ended at %v with %v, want at %v with %v", got.at, got.cause, at, cause)
		}
	default:
		r.Fatal("the handler's context has not ended")
	}
}

func (r *rig) wantCleanStop() {
	r.Helper()
	r.stop()
	if err := <-r.done; err != nil {
		r.Fatalf("Run: %v", err)
	}
}

func (r *rig) wantRuns(want ...string) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.runs, want) {
		r.Fatalf("runs are %v, want %v\n%s", r.runs, want, &r.log)
	}
}

type counts struct{ active, inactive, delayed, dead, deleted int }

func (r *rig) want(want counts) {
	r.Helper()
	s := r.q.Stats()
	if got := (counts{s.Active, s.Inactive, s.Delayed, s.Dead, int(s.Totals.Deleted)}); got != want {
		r.Fatalf("at %v counts are %+v, want %+v\n%s", r.elapsed(), got, want, r.logged())
	}
}

// only returns the one message in a state.
func (r *rig) only(state leaseq.State) message {
	r.Helper()
	ms := slices.Collect(r.q.Messages(state))
	if len(ms) != 1 {
		r.Fatalf("%d messages are %v, want 1\n%s", len(ms), state, r.logged())
	}
	return ms[0]
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *rig) wantLogged(parts ...string) {
	r.Helper()
	for _, part := range parts {
		if !strings.Contains(r.logged(), part) {
			r.Fatalf("the log lacks %q:\n%s", part, r.logged())
		}
	}
}

func succeed(context.Context, message) error { return nil }

func failWith(err error) handler { return func(context.Context, message) error { return err } }

func constant(d time.Duration) func(int) time.Duration {
	return func(int) time.Duration { return d }
}

// bare hides a queue's optional interfaces.
type bare struct{ leaseq.Interface[string] }

// A remote is a queue behind a network: its calls fail if their context has
// ended, and each method can be given a hook.
type remote struct {
	*leaseq.Queue[string]
	onReceive, onDelete, onChange, onRelease hook
}

// A hook stands in for a call, and makes the real one through call if it likes.
type hook func(ctx context.Context, call func() error) error

func (h hook) around(ctx context.Context, call func() error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case h == nil:
		return call()
	}
	return h(ctx, call)
}

// firstCalls applies h to the first n calls.
func firstCalls(n int, h hook) hook {
	left := make(chan struct{}, n)
	return func(ctx context.Context, call func() error) error {
		select {
		case left <- struct{}{}:
			return h(ctx, call)
		default:
			return call()
		}
	}
}

func refuse(err error) hook { return func(context.Context, func() error) error { return err } }

func hang(ctx context.Context, _ func() error) error {
	<-ctx.Done()
	return ctx.Err()
}

func loseReply(_ context.Context, call func() error) error {
	_ = call()
	return errBoom
}

func slowReply(d time.Duration) hook {
	return func(_ context.Context, call func() error) error {
		defer time.Sleep(d)
		return call()
	}
}

func (q remote) Receive(ctx context.Context, opts ...leaseq.ReceiveOption) (delivery, error) {
	var d delivery
	err := q.onReceive.around(ctx, func() (err error) {
		d, err = q.Queue.Receive(ctx, opts...)
		return err
	})
	d.NextVisibleTime = d.NextVisibleTime.Add(time.Hour) // the server's clock is off
	return d, err
}

func (q remote) ChangeVisibility(ctx context.Context, r leaseq.Receipt, d time.Duration) (leaseq.Lease, error) {
	var l leaseq.Lease
	if err := q.onChange.around(ctx, func() (err error) {
		l, err = q.Queue.ChangeVisibility(ctx, r, d)
		return err
	}); err != nil {
		return leaseq.Lease{}, err
	}
	l.NextVisibleTime = l.NextVisibleTime.Add(time.Hour)
	return l, nil
}

func (q remote) Delete(ctx context.Context, r leaseq.Receipt) error {
	return q.onDelete.around(ctx, func() error { return q.Queue.Delete(ctx, r) })
}

func (q remote) Release(ctx context.Context, r leaseq.Receipt) error {
	return q.onRelease.around(ctx, func() error { return q.Queue.Release(ctx, r) })
}
