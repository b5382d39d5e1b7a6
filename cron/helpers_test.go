package cron_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/cron"
	"github.com/leaseq/leaseq/durable"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

const day = 24 * time.Hour

// origin is when every synctest bubble starts.
var origin = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

type (
	entry = cron.Entry[string]
	queue = leaseq.Queue[string]
)

var errTransient = errors.New("connection reset")

func hourly(name string, opts ...leaseq.SendOption) entry {
	return entry{Name: name, Spec: "@hourly", Body: name, Options: opts}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// until lets time pass until d after the origin, and everything come to rest.
func until(d time.Duration) {
	time.Sleep(time.Until(origin.Add(d)))
	synctest.Wait()
}

func newQueue(t testing.TB, cfg leaseq.Config) *queue {
	t.Helper()
	q, err := leaseq.New[string](cfg)
	check(t, err)
	t.Cleanup(func() { q.Close() })
	return q
}

func openDurable(t testing.TB, path string) *queue {
	t.Helper()
	q, err := durable.Open(path, codec.String(), leaseq.Config{})
	check(t, err)
	t.Cleanup(func() { q.Close() })
	return q
}

// background calls run on a goroutine, until stop is called or the test ends.
func background(t testing.TB, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var done sync.WaitGroup
	done.Go(func() { run(ctx) })
	stop = func() { cancel(); done.Wait() }
	t.Cleanup(stop)
	return stop
}

func start(t testing.TB, q leaseq.Interface[string], entries ...entry) (stop func()) {
	return background(t, func(ctx context.Context) {
		if err := cron.Run(ctx, q, entries...); err != nil {
			t.Errorf("Run: %v", err)
		}
	})
}

// A recorder notes each delivery as "body tick", with the tick counted from the origin.
// If the delivery was not within a second after the tick, " at time" follows.
type recorder struct {
	mu   sync.Mutex
	runs []string
}

func record(t testing.TB, q *queue) *recorder {
	r := new(recorder)
	r.consume(t, q)
	return r
}

func (r *recorder) consume(t testing.TB, q *queue) (stop func()) {
	return background(t, func(ctx context.Context) {
		for {
			d, err := q.Receive(ctx)
			if err != nil {
				return
			}
			run := d.Body
			if _, tick, ok := cron.Tick(d.Message); ok {
				run += " " + short(tick)
				if late := time.Since(tick); late < 0 || late > time.Second {
					run += " at " + short(time.Now().Truncate(time.Second))
				}
			}
			r.mu.Lock()
			r.runs = append(r.runs, run)
			r.mu.Unlock()
			_ = q.Delete(ctx, d.Receipt) // a test may have purged or closed the queue
		}
	})
}

// short writes a time as 2d3h4m5s after the origin, without the parts that are zero.
func short(t time.Time) (text string) {
	d := t.Sub(origin)
	for i, unit := range []time.Duration{day, time.Hour, time.Minute, time.Second} {
		if d >= unit {
			text += fmt.Sprintf("%d%c", d/unit, "dhms"[i])
		}
		d %= unit
	}
	return text
}

func (r *recorder) take() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	runs := r.runs
	r.runs = nil
	return runs
}

// want checks the deliveries since the last check, in any order.
func (r *recorder) want(t testing.TB, want ...string) {
	t.Helper()
	got := r.take()
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Fatalf("by %s the runs were %q, want %q", short(time.Now()), got, want)
	}
}

func wantStored(t testing.TB, q *queue, want int) {
	t.Helper()
	if s := q.Stats(); s.Active+s.Inactive+s.Delayed+s.Dead != want {
		t.Fatalf("the queue holds %+v, want %d messages", s, want)
	}
}

// offsetClock is the real clock with an offset to its time of day, which can be stepped.
type offsetClock struct {
	clock.Clock
	offset atomic.Int64
}

func newOffsetClock(d time.Duration) *offsetClock {
	c := &offsetClock{Clock: clock.New()}
	c.offset.Store(int64(d))
	return c
}

func (c *offsetClock) Now() time.Time { return time.Now().Add(time.Duration(c.offset.Load())) }

// remote is one replica's view of a shared queue: it has a clock of its own, and its calls can go wrong.
type remote struct {
	*queue
	clock  clock.Clock
	around func(ctx context.Context, method string, call func() error) error
}

func (r remote) Config() leaseq.Config {
	cfg := r.queue.Config()
	if r.clock != nil {
		cfg.Clock = r.clock
	}
	return cfg
}

func (r remote) do(ctx context.Context, method string, call func() error) error {
	if r.around == nil {
		return call()
	}
	return r.around(ctx, method, call)
}

func (r remote) Send(ctx context.Context, body string, opts ...leaseq.SendOption) (sent leaseq.Sent, err error) {
	if err := r.do(ctx, "Send", func() error { sent, err = r.queue.Send(ctx, body, opts...); return err }); err != nil {
		return leaseq.Sent{}, err
	}
	return sent, nil
}

func (r remote) Get(ctx context.Context, id leaseq.ID) (m leaseq.Message[string], err error) {
	if err := r.do(ctx, "Get", func() error { m, err = r.queue.Get(ctx, id); return err }); err != nil {
		return leaseq.Message[string]{}, err
	}
	m.EnqueueTime, m.VisibleTime = m.EnqueueTime.Truncate(time.Microsecond), m.VisibleTime.Truncate(time.Microsecond)
	return m, nil
}

func (r remote) List(ctx context.Context, s leaseq.State, cursor string, n int) (page []leaseq.Message[string], next string, err error) {
	if err := r.do(ctx, "List", func() error { page, next, err = r.queue.List(ctx, s, cursor, n); return err }); err != nil {
		return nil, "", err
	}
	return page, next, nil
}

func (r remote) Remove(ctx context.Context, id leaseq.ID) error {
	return r.do(ctx, "Remove", func() error { return r.queue.Remove(ctx, id) })
}

func (r remote) Reschedule(ctx context.Context, id leaseq.ID, t time.Time) error {
	return r.do(ctx, "Reschedule", func() error { return r.queue.Reschedule(ctx, id, t) })
}
