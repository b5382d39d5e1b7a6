package leaseqtest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
)

// brokenRules runs every rule on a wrapped queue and returns the failures. It uses
// time.Sleep in a synctest bubble, as a test of a live service would in real time.
func brokenRules(t *testing.T, s Subject, wrap func(leaseq.Interface[string]) leaseq.Interface[string]) []string {
	var failures []string
	for _, r := range contract {
		synctest.Test(t, func(t *testing.T) {
			q, err := leaseq.New[string](leaseq.Config{})
			noError(t, err)
			defer q.Close()
			s.Queue, s.Advance = wrap(q), time.Sleep
			if failure := failureOf(t, func(t testing.TB) { r.check(newTrial(t, s)) }); failure != "" {
				failures = append(failures, r.name+": "+failure)
			}
		})
	}
	return failures
}

// A flawed queue has the one flaw that it names, or none if that is "".
type flawed struct {
	leaseq.Interface[string]
	flaw string
}

func (q flawed) Send(ctx context.Context, body string, opts ...leaseq.SendOption) (leaseq.Sent, error) {
	switch q.flaw {
	case "trims bodies":
		body = strings.TrimSpace(body)
	case "ignores priority":
		opts = append(slices.Clip(opts), leaseq.WithPriority(8))
	case "ignores delivery times":
		opts = append(slices.Clip(opts), leaseq.WithDelay(0))
	case "ignores groups":
		opts = append(slices.Clip(opts), leaseq.WithGroup(""))
	case "ignores dedup keys":
		opts = append(slices.Clip(opts), leaseq.WithDedupKey(""))
	case "ignores coalesce keys":
		opts = append(slices.Clip(opts), leaseq.WithCoalesceKey(""))
	case "keeps only the last option":
		opts = opts[max(0, len(opts)-1):]
	case "ignores its context":
		ctx = context.WithoutCancel(ctx)
	}
	return q.Interface.Send(ctx, body, opts...)
}

func (q flawed) Receive(ctx context.Context, opts ...leaseq.ReceiveOption) (delivery, error) {
	switch q.flaw {
	case "never waits":
		opts = append(slices.Clip(opts), leaseq.WithWait(0))
	case "has a short default lease":
		opts = append([]leaseq.ReceiveOption{leaseq.WithVisibility(time.Second)}, opts...)
	case "ends leases early":
		opts = append(slices.Clip(opts), leaseq.WithVisibility(1999*time.Millisecond))
	}
	d, err := q.Interface.Receive(ctx, opts...)
	if q.flaw == "leaves State unset" {
		d.State = 0
	}
	return d, err
}

func (q flawed) SendBatch(ctx context.Context, msgs []leaseq.Outgoing[string]) ([]leaseq.Sent, error) {
	sent, err := q.Interface.SendBatch(ctx, msgs)
	if q.flaw == "drops invalid entries" && err != nil && len(msgs) == 2 {
		return q.Interface.SendBatch(ctx, msgs[:1])
	}
	return sent, err
}

func (q flawed) ReceiveBatch(ctx context.Context, n int, opts ...leaseq.ReceiveOption) ([]delivery, error) {
	if q.flaw == "ignores a batch's visibility" {
		opts = append(slices.Clip(opts), leaseq.WithVisibility(time.Minute))
	}
	return q.Interface.ReceiveBatch(ctx, n, opts...)
}

func (q flawed) PeekBatch(ctx context.Context, n int) ([]leaseq.Message[string], error) {
	if q.flaw == "peeks at too many" {
		n++
	}
	return q.Interface.PeekBatch(ctx, n)
}

func (q flawed) Delete(ctx context.Context, r leaseq.Receipt) error {
	if q.flaw == "drops work at shutdown" && ctx.Err() != nil {
		return ctx.Err()
	}
	if q.flaw == "deletes nothing" {
		return errOf(q.ChangeVisibility(ctx, r, time.Second))
	}
	err := q.Interface.Delete(ctx, r)
	if q.flaw == "accepts stale receipts" && errors.Is(err, leaseq.ErrStaleReceipt) {
		return nil
	}
	return err
}

func TestTheContractCatchesEachFlaw(t *testing.T) {
	for flaw, rule := range map[string]string{
		"":                             "",
		"trims bodies":                 "a message arrives as it was sent",
		"ignores priority":             "messages arrive by priority",
		"ignores its context":          "a context that has ended",
		"ignores delivery times":       "a message with a delivery time",
		"ignores groups":               "a group is honoured",
		"ignores dedup keys":           "a dedup key is honoured",
		"ignores coalesce keys":        "a coalesce key is honoured",
		"keeps only the last option":   "a second WithAttributes",
		"leaves State unset":           "a peeked message is Active",
		"has a short default lease":    "a lease lasts 30 s",
		"drops invalid entries":        "one invalid entry",
		"ignores a batch's visibility": "ReceiveBatch gives complete messages",
		"peeks at too many":            "PeekBatch gives at most n",
		"drops work at shutdown":       "calls with a receipt succeed",
		"never waits":                  "a Send wakes a blocked Receive",
		"ends leases early":            "a received message is hidden until its lease ends",
		"deletes nothing":              "a deleted message never returns",
		"accepts stale receipts":       "a lapsed receipt is stale",
	} {
		failures := brokenRules(t, Subject{}, func(q leaseq.Interface[string]) leaseq.Interface[string] { return flawed{q, flaw} })
		caught := slices.ContainsFunc(failures, func(f string) bool { return strings.HasPrefix(f, rule) })
		if caught != (flaw != "") {
			t.Errorf("with the flaw %q, want the rule %q broken; the failures are %q", flaw, rule, failures)
		}
	}
}

// A remote queue has network latency, and the hosted service's shortest visibility of 1 s.
type remote struct{ leaseq.Interface[string] }

const oneWay = 80 * time.Millisecond

func (q remote) Receive(ctx context.Context, opts ...leaseq.ReceiveOption) (delivery, error) {
	time.Sleep(oneWay)
	defer time.Sleep(oneWay)
	return q.Interface.Receive(ctx, opts...)
}

func (q remote) ChangeVisibility(ctx context.Context, r leaseq.Receipt, d time.Duration) (leaseq.Lease, error) {
	time.Sleep(oneWay)
	defer time.Sleep(oneWay)
	if d == 0 {
		d = time.Second
	}
	return q.Interface.ChangeVisibility(ctx, r, d)
}

func TestSlackAllowsForTheLatencyOfAService(t *testing.T) {
	wrap := func(q leaseq.Interface[string]) leaseq.Interface[string] { return remote{q} }
	if failures := brokenRules(t, Subject{Slack: time.Second, BestEffortOrder: true}, wrap); len(failures) > 0 {
		t.Errorf("with slack, the failures are %q", failures)
	}
	if len(brokenRules(t, Subject{}, wrap)) == 0 {
		t.Error("without slack, no rule failed")
	}
}
