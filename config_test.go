package leaseq_test

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
)

const (
	week    = 7 * 24 * time.Hour
	forever = time.Duration(math.MaxInt64)
)

func text(n int) string { return strings.Repeat("x", n) }

func manyAttributes(n int) map[string]string {
	attributes := map[string]string{}
	for i := range n {
		attributes[strconv.Itoa(i)] = ""
	}
	return attributes
}

func TestBadInputNamesTheValueAndTheRangeAndChangesNothing(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		sent := must(q.SendBatch(ctx, batchOf("leased active")))
		receipt := receive(q).Receipt
		before := q.Stats()
		with := func(opt leaseq.SendOption) error { return errOf(q.Send(ctx, "x", opt)) }
		attribute := func(name, value string) error { return with(leaseq.WithAttributes(map[string]string{name: value})) }

		for _, c := range []struct {
			err  error
			want string
		}{
			{with(leaseq.WithPriority(0)), "priority is 0; it must be from 1 to 16"},
			{with(leaseq.WithPriority(17)), "priority is 17; it must be from 1 to 16"},
			{with(leaseq.WithPriority(264)), "priority is 264"},
			{with(leaseq.WithDelay(-1)), "delay is -1ns; it must be from 0s to 168h"},
			{with(leaseq.WithDelay(week + 1)), "delay is 168h0m0.000000001s"},
			{with(leaseq.WithDeliveryTime(time.Now().Add(week + time.Hour))), "169h0m0s ahead; the limit is 168h"},
			{with(leaseq.WithDeliveryTime(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))), "9999-01-01"},
			{with(leaseq.WithGroup(text(1025))), "group's size in bytes is 1025; it must be from 0 to 1024"},
			{with(leaseq.WithDedupKey(text(1025))), "key's size in bytes is 1025"},
			{with(leaseq.WithCoalesceKey(text(1025))), "coalesce key's size in bytes is 1025"},
			{with(leaseq.WithAttributes(manyAttributes(51))), "attributes is 51; it must be from 0 to 50"},
			{attribute("", "v"), "name's size in bytes is 0; it must be from 1 to 256"},
			{attribute(text(257), "v"), "name's size in bytes is 257"},
			{attribute("a\n", text(4097)), `4097; it must be from 0 to 4096 (attribute "a\n")`},
			{errOf(q.Send(ctx, text(65537))), "65537; it must be from 0 to 65536"},
			{errOf(q.SendBatch(ctx, nil)), "batch size is 0; it must be from 1 to 16"},
			{errOf(q.SendBatch(ctx, batchOf(strings.Repeat("m ", 17)))), "batch size is 17"},
			{errOf(q.SendBatch(ctx, batchOf(text(65536)+" y"))), "bodies in bytes is 65537"},
			{errOf(q.SendBatch(ctx, append(batchOf("ok"), batchOf("bad", leaseq.WithPriority(-1))...))), "index 1"},
			{errOf(q.ReceiveBatch(ctx, 0)), "batch size is 0"},
			{errOf(q.ReceiveBatch(ctx, math.MaxInt)), "from 1 to 16"},
			{errOf(q.PeekBatch(ctx, -1)), "batch size is -1"},
			{errOf(q.PeekBatch(ctx, 17)), "batch size is 17"},
			{q.DeleteBatch(ctx, nil), "batch size is 0"},
			{q.DeleteBatch(ctx, make([]leaseq.Receipt, 17)), "batch size is 17"},
			{errOf(q.Receive(ctx, leaseq.WithWait(-time.Second))), "wait is -1s; it must be 0 or more"},
			{errOf(q.Receive(ctx, leaseq.WithVisibility(0))), "timeout is 0s; it must be from 1ns to 12h"},
			{errOf(q.Receive(ctx, leaseq.WithVisibility(13*time.Hour))), "timeout is 13h"},
			{errOf(q.ChangeVisibility(ctx, receipt, -1)), "timeout is -1ns; it must be from 0s to 12h"},
			{errOf(q.ChangeVisibility(ctx, receipt, 12*time.Hour+1)), "from 0s to 12h"},
			{q.Reschedule(ctx, sent[1].ID, time.Now().Add(week+1)), "the limit is 168h"},
		} {
			wantErr(t, c.err, leaseq.ErrInvalidArgument, c.want)
		}
		equal(t, q.Stats(), before)
		check(t, q.Delete(ctx, receipt))
	})
}

func TestValuesAtTheLimitsAreAccepted(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		attributes := manyAttributes(49)
		attributes[text(256)] = text(4096)
		send(q, text(65536), leaseq.WithAttributes(attributes), leaseq.WithGroup(text(1024)), leaseq.WithDedupKey(text(1024)))
		send(q, "", leaseq.WithDelay(week), leaseq.SendOption{})
		d := receive(q, leaseq.WithVisibility(12*time.Hour), leaseq.ReceiveOption{})
		equal(t, len(d.Attributes), 50)
		wantCounts(t, q, 0, 1, 1, 0)
	})
}

func TestABadConfigIsRefusedByName(t *testing.T) {
	q := newQueue(t, leaseq.Config{})
	for want, cfg := range map[string]leaseq.Config{
		"VisibilityTimeout is -1s":        {VisibilityTimeout: -time.Second},
		"VisibilityTimeout is 13h":        {VisibilityTimeout: 13 * time.Hour},
		"Delay is 2s; it must be from 0s": {Delay: 2 * time.Second, Limits: leaseq.Limits{Delay: time.Second}},
		"PollingWait is -1ns":             {PollingWait: -1},
		"Retention is -1ns":               {Retention: -1},
		"DedupWindow is -1ns":             {DedupWindow: -1},
		"MaxMessages is -1":               {MaxMessages: -1},
		"MaxDequeueCount is -1":           {MaxDequeueCount: -1},
		"Limits.BatchSize is -1":          {Limits: leaseq.Limits{BatchSize: -1}},
		"Limits.BodySize is -1":           {Limits: leaseq.Limits{BodySize: -1}},
		"Clock":                           {Clock: (*clock.Mock)(nil)},
	} {
		wantErr(t, errOf(leaseq.New[string](cfg)), leaseq.ErrInvalidArgument, want)
		wantErr(t, q.Reconfigure(cfg), leaseq.ErrInvalidArgument, want)
	}
	equal(t, q.Config().VisibilityTimeout, 30*time.Second)
}

func TestDefaultsFollowTheLimitsThatAreSet(t *testing.T) {
	cfg := newQueue(t, leaseq.Config{Limits: leaseq.Limits{BodySize: 1 << 20, VisibilityTimeout: time.Second}}).Config()
	equal(t, cfg.Limits.BatchBytes, 1<<20)
	equal(t, cfg.VisibilityTimeout, time.Second)
}

func TestReconfigureKeepsRunningLeasesAndAppliesRetentionAtOnce(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		send(q, "old")
		time.Sleep(time.Hour)
		send(q, "leased", leaseq.WithPriority(1))
		leased := receive(q)
		cfg := q.Config()
		cfg.VisibilityTimeout, cfg.Retention = time.Second, time.Hour
		check(t, q.Reconfigure(cfg))
		wantCounts(t, q, 0, 1, 0, 0)

		time.Sleep(10 * time.Second)
		check(t, q.Delete(ctx, leased.Receipt))
		send(q, "new")
		sameTime(t, receive(q).NextVisibleTime, time.Now().Add(time.Second))
	})
}

func TestTheClockCannotChange(t *testing.T) {
	mock := clock.NewMock()
	q := newQueue(t, leaseq.Config{Clock: mock})
	wantErr(t, q.Reconfigure(leaseq.Config{Clock: clock.NewMock()}), leaseq.ErrInvalidArgument, "Clock")
	wantErr(t, q.Reconfigure(leaseq.Config{Clock: clock.New()}), leaseq.ErrInvalidArgument, "Clock")
	check(t, q.Reconfigure(leaseq.Config{}))
	equal(t, q.Config().Clock, clock.Clock(mock))

	type uncomparable struct {
		clock.Clock

		_ func()
	}
	q = newQueue(t, leaseq.Config{Clock: uncomparable{Clock: mock}})
	check(t, q.Reconfigure(q.Config()))
}

func TestReconfigureReadsAConfigAsNewDoes(t *testing.T) {
	for _, batchBytes := range []int{0, 100, 65536} {
		cfg := leaseq.Config{Limits: leaseq.Limits{BodySize: 1 << 20, BatchBytes: batchBytes}}
		q := newQueue(t, leaseq.Config{})
		check(t, q.Reconfigure(cfg))
		equal(t, q.Config().Limits, newQueue(t, cfg).Config().Limits)
		equal(t, q.Config().Limits.BatchBytes, cmp.Or(batchBytes, 1<<20))
	}
}

func TestSeveralWithAttributesAreMergedAndTheLastValueWins(t *testing.T) {
	q := newQueue(t, leaseq.Config{Limits: leaseq.Limits{Attributes: 3}})
	callers := map[string]string{"tenant": "a", "traceparent": "old"}
	send(q, "a", leaseq.WithAttributes(callers), leaseq.WithAttributes(map[string]string{"traceparent": "new"}), leaseq.WithAttributes(nil))
	equal(t, fmt.Sprint(receive(q).Attributes, callers), "map[tenant:a traceparent:new] map[tenant:a traceparent:old]")
	wantErr(t, errOf(q.Send(ctx, "a", leaseq.WithAttributes(callers), leaseq.WithAttributes(manyAttributes(2)))), leaseq.ErrInvalidArgument, "attributes is 4")
}
