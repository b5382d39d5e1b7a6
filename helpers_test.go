package leaseq_test

import (
	"context"
	"errors"
	"iter"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
)

var (
	ctx    = context.Background()
	noWait = leaseq.WithWait(0)
)

type queue = leaseq.Queue[string]

func newQueue(tb testing.TB, cfg leaseq.Config) *queue {
	q := must(leaseq.New[string](cfg))
	tb.Cleanup(func() { check(tb, q.Close()) })
	return q
}

// inBubble runs test on a new queue, where time.Sleep moves the clock at no cost.
func inBubble(t *testing.T, cfg leaseq.Config, test func(t *testing.T, q *queue)) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t, cfg)
		test(t, q)
		check(t, q.CheckInvariants())
	})
}

func must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

func errOf[V any](_ V, err error) error { return err }

func check(tb testing.TB, err error) {
	if err != nil {
		tb.Helper()
		tb.Fatal(err)
	}
}

// wantErr requires an error that wraps want and mentions each of the phrases.
func wantErr(t *testing.T, got, want error, phrases ...string) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("the error is %v, want %v", got, want)
	}
	for _, phrase := range phrases {
		if !strings.Contains(got.Error(), phrase) {
			t.Fatalf("%q does not mention %q", got, phrase)
		}
	}
}

func equal[V comparable](t *testing.T, got, want V) {
	t.Helper()
	if got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func sameTime(t *testing.T, got, want time.Time) {
	t.Helper()
	equal(t, got.UTC(), want.UTC())
}

// wantCounts requires the numbers of Active, Inactive, Delayed and Dead messages.
func wantCounts(t *testing.T, q *queue, want ...int) {
	t.Helper()
	s := q.Stats()
	equal(t, [4]int{s.Active, s.Inactive, s.Delayed, s.Dead}, [4]int(want))
}

func send(q *queue, body string, opts ...leaseq.SendOption) leaseq.Sent {
	return must(q.Send(ctx, body, opts...))
}

func receive(q *queue, opts ...leaseq.ReceiveOption) leaseq.Delivery[string] {
	return must(q.Receive(ctx, append(opts, noWait)...))
}

// batchOf makes a batch of one message for each word.
func batchOf(words string, opts ...leaseq.SendOption) (batch []leaseq.Outgoing[string]) {
	for word := range strings.FieldsSeq(words) {
		batch = append(batch, leaseq.Outgoing[string]{Body: word, Options: opts})
	}
	return batch
}

func bodies(messages iter.Seq[leaseq.Message[string]]) string {
	var words []string
	for m := range messages {
		words = append(words, m.Body)
	}
	return strings.Join(words, " ")
}

func peekAll(q *queue) string {
	messages, _ := q.PeekBatch(ctx, 16)
	return bodies(slices.Values(messages))
}

// pending is a call that runs on its own goroutine in a bubble.
type pending[V any] struct {
	done  atomic.Bool
	value V
	err   error
	at    time.Time
}

// begin starts call, and lets it run until it returns or blocks.
func begin[V any](call func() (V, error)) *pending[V] {
	p := &pending[V]{}
	go func() {
		p.value, p.err = call()
		p.at = time.Now()
		p.done.Store(true)
	}()
	synctest.Wait()
	return p
}

func beginReceive(ctx context.Context, q *queue, opts ...leaseq.ReceiveOption) *pending[leaseq.Delivery[string]] {
	return begin(func() (leaseq.Delivery[string], error) { return q.Receive(ctx, opts...) })
}

func beginSend(ctx context.Context, q *queue, words string) *pending[[]leaseq.Sent] {
	return begin(func() ([]leaseq.Sent, error) { return q.SendBatch(ctx, batchOf(words)) })
}

func (p *pending[V]) wantBlocked(t *testing.T) {
	t.Helper()
	if synctest.Wait(); p.done.Load() {
		t.Fatalf("the call returned %+v, %v; want it blocked", p.value, p.err)
	}
}

func (p *pending[V]) wantDone(t *testing.T, err error, phrases ...string) V {
	t.Helper()
	if synctest.Wait(); !p.done.Load() {
		t.Fatal("the call is still blocked")
	}
	wantErr(t, p.err, err, phrases...)
	return p.value
}

func awaitReceivers(q *queue, n int) {
	for q.Stats().Waiting < n {
		runtime.Gosched()
	}
}

func heapInUse() int64 {
	runtime.GC()
	runtime.GC() // the second empties sync.Pools
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// manualClock is a clock whose timers never fire, as if they were all late.
type manualClock struct {
	*clock.Mock

	elapsed atomic.Int64
}

func newManualClock() *manualClock { return &manualClock{Mock: clock.NewMock()} }

func (c *manualClock) jump(d time.Duration) { c.elapsed.Add(int64(d)) }
func (c *manualClock) Now() time.Time       { return time.Unix(0, c.elapsed.Load()) }
func (c *manualClock) Since(t time.Time) time.Duration {
	return time.Duration(c.elapsed.Load() - t.UnixNano())
}

func beginDrain(ctx context.Context, q *queue) *pending[struct{}] {
	return begin(func() (struct{}, error) { return struct{}{}, q.Drain(ctx) })
}

// oneInEachState sends a message, named and keyed after it, into each state.
func oneInEachState(t *testing.T, q *queue) map[leaseq.State]leaseq.ID {
	ids := map[leaseq.State]leaseq.ID{}
	for _, state := range []leaseq.State{leaseq.Dead, leaseq.Inactive, leaseq.Active, leaseq.Delayed} {
		opts := []leaseq.SendOption{leaseq.WithDedupKey(state.String())}
		if state == leaseq.Delayed {
			opts = append(opts, leaseq.WithDelay(time.Hour))
		}
		ids[state] = send(q, state.String(), opts...).ID
	}
	check(t, q.DeadLetter(ctx, receive(q).Receipt, "bad"))
	receive(q)
	return ids
}

func get(q *queue, id leaseq.ID) leaseq.Message[string] { return must(q.Get(ctx, id)) }
