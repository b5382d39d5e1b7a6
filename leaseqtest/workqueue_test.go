package leaseqtest

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
)

type memoryQueue = leaseq.Queue[string]

// failureInBubble runs a rule on a wrapped queue that has no mock clock, as a database
// would run it in real time. It returns the rule's failure, or "" if it passes.
func failureInBubble(t *testing.T, r workRule, slack time.Duration, wrap func(*memoryQueue) WorkQueue[string]) (failure string) {
	synctest.Test(t, func(t *testing.T) {
		q, err := leaseq.New[string](r.config)
		noError(t, err)
		defer q.Close()
		s := Subject{Queue: wrap(q), Advance: time.Sleep, Slack: slack}
		failure = failureOf(t, func(t testing.TB) { r.run(t, s) })
	})
	return failure
}

// A flawedWorkQueue has the one flaw that it names, or none if that is "".
type flawedWorkQueue struct {
	*memoryQueue
	flaw string
}

func newFlawedWorkQueue(t *testing.T, q *memoryQueue, flaw string) flawedWorkQueue {
	cfg := q.Config()
	switch flaw {
	case "allows an extra attempt":
		cfg.MaxDequeueCount++
	case "holds one message too many":
		cfg.MaxMessages++
	case "has no dedup window":
		cfg.DedupWindow = 0
	case "holds dedup keys too long":
		cfg.DedupWindow *= 2
	case "expires messages early":
		cfg.Retention /= 2
	case "never expires messages":
		cfg.Retention = 0
	}
	noError(t, q.Reconfigure(cfg))
	return flawedWorkQueue{q, flaw}
}

// valueless is a context that has lost its values.
type valueless struct{ context.Context }

func (valueless) Value(any) any { return nil }

func (q flawedWorkQueue) Send(ctx context.Context, body string, opts ...leaseq.SendOption) (leaseq.Sent, error) {
	var s leaseq.SendSettings
	s.Apply(opts...)
	opts = slices.Clip(opts)
	switch q.flaw {
	case "ignores groups":
		opts = append(opts, leaseq.WithGroup(""))
	case "treats a coalesce key as a dedup key":
		opts = append(opts, leaseq.WithCoalesceKey(""), leaseq.WithDedupKey(s.CoalesceKey))
	case "never waits for room":
		opts = append(opts, leaseq.FailIfFull())
	case "ignores HandlerContext":
		ctx = valueless{ctx}
	case "ignores HandlerContext with FailIfFull":
		if s.FailIfFull {
			ctx = valueless{ctx}
		}
	case "does not merge attributes":
		opts = opts[max(0, len(opts)-1):]
	}
	return q.memoryQueue.Send(ctx, body, opts...)
}

func (q flawedWorkQueue) Receive(ctx context.Context, opts ...leaseq.ReceiveOption) (delivery, error) {
	if q.flaw == "delivers suspects" {
		opts = slices.DeleteFunc(slices.Clone(opts), func(o leaseq.ReceiveOption) bool { return o == leaseq.RefuseSuspects() })
	}
	return q.memoryQueue.Receive(ctx, opts...)
}

func (q flawedWorkQueue) Delete(ctx context.Context, r leaseq.Receipt) error {
	err := q.memoryQueue.Delete(ctx, r)
	if q.flaw == "does not tell the holder of a Cancel" && errors.Is(err, leaseq.ErrCancelled) {
		return leaseq.ErrStaleReceipt
	}
	return err
}

func (q flawedWorkQueue) Retry(ctx context.Context, r leaseq.Receipt, d time.Duration, reason string) error {
	switch q.flaw {
	case "retries by extending the lease":
		return errOf(q.ChangeVisibility(ctx, r, d))
	case "forgets the reason":
		reason = ""
	case "caps the retry delay":
		d = min(d, 12*time.Hour)
	case "does not count a retry":
		return q.memoryQueue.Snooze(ctx, r, d)
	case "restarts retention on a retry":
		leased := slices.Collect(q.Messages(leaseq.Inactive))
		return errors.Join(q.Release(ctx, r), q.Reschedule(ctx, leased[0].ID, time.Now().Add(d)))
	}
	return q.memoryQueue.Retry(ctx, r, d, reason)
}

func (q flawedWorkQueue) Snooze(ctx context.Context, r leaseq.Receipt, d time.Duration) error {
	if q.flaw == "counts a snooze" {
		return q.Retry(ctx, r, d, "")
	}
	return q.memoryQueue.Snooze(ctx, r, d)
}

func (q flawedWorkQueue) DeadLetter(ctx context.Context, r leaseq.Receipt, reason string) error {
	if q.flaw == "drops dead letters" {
		return q.Delete(ctx, r)
	}
	return q.memoryQueue.DeadLetter(ctx, r, reason)
}

func (q flawedWorkQueue) Counts(ctx context.Context) (leaseq.Stats, error) {
	stats, err := q.memoryQueue.Counts(ctx)
	switch q.flaw {
	case "takes OldestActive from the first message":
		if m, err := q.Peek(ctx); err == nil && m.Body == "due later" {
			stats.OldestActive = 0
		}
	case "leaves duplicates out of the totals":
		stats.Totals.Duplicates = 0
	case "leaves deletes out of the totals":
		stats.Totals.Deleted = 0
	}
	return stats, err
}

func (q flawedWorkQueue) Get(ctx context.Context, id leaseq.ID) (leaseq.Message[string], error) {
	m, err := q.memoryQueue.Get(ctx, id)
	if q.flaw == "does not note a lapse" && strings.Contains(m.LastError, "lapsed") {
		m.LastError = ""
	}
	return m, err
}

func (q flawedWorkQueue) List(ctx context.Context, s leaseq.State, cursor string, n int) ([]leaseq.Message[string], string, error) {
	if q.flaw != "uses an offset as its cursor" {
		return q.memoryQueue.List(ctx, s, cursor, n)
	}
	all := slices.Collect(q.Messages(s))
	offset, _ := strconv.Atoi(cursor) // "" is 0
	if offset+n >= len(all) {
		return all[min(offset, len(all)):], "", nil
	}
	return all[offset : offset+n], strconv.Itoa(offset + n), nil
}

func (q flawedWorkQueue) Remove(ctx context.Context, id leaseq.ID) error {
	if q.flaw == "removes leased messages" {
		return q.Cancel(ctx, id)
	}
	return q.memoryQueue.Remove(ctx, id)
}

func (q flawedWorkQueue) Cancel(ctx context.Context, id leaseq.ID) error {
	switch q.flaw {
	case "cannot cancel a leased message":
		return q.Remove(ctx, id)
	case "frees the group of a cancelled message at once":
		blocked := slices.Collect(q.Messages(leaseq.Delayed))[0]
		return errors.Join(q.memoryQueue.Cancel(ctx, id), q.Remove(ctx, blocked.ID), errOf(q.Send(ctx, blocked.Body)))
	}
	return q.memoryQueue.Cancel(ctx, id)
}

func (q flawedWorkQueue) Reschedule(ctx context.Context, id leaseq.ID, at time.Time) error {
	if q.flaw == "reschedules to now" {
		at = time.Now()
	}
	return q.memoryQueue.Reschedule(ctx, id, at)
}

func (q flawedWorkQueue) Redrive(ctx context.Context, id leaseq.ID) error {
	if q.flaw == "redrives by sending again" {
		m, err := q.Get(ctx, id)
		return errors.Join(err, q.Remove(ctx, id), errOf(q.Send(ctx, m.Body, leaseq.WithDedupKey(m.DedupKey))))
	}
	return q.memoryQueue.Redrive(ctx, id)
}

func (q flawedWorkQueue) RedriveAll(ctx context.Context) (int, error) {
	if q.flaw == "redrives only the first" {
		return 1, q.Redrive(ctx, slices.Collect(q.Messages(leaseq.Dead))[0].ID)
	}
	return q.memoryQueue.RedriveAll(ctx)
}

func (q flawedWorkQueue) Purge(ctx context.Context) error {
	if q.flaw != "purges only Active messages" {
		return q.memoryQueue.Purge(ctx)
	}
	var err error
	for m := range q.Messages(leaseq.Active) {
		err = errors.Join(err, q.Remove(ctx, m.ID))
	}
	return err
}

func (q flawedWorkQueue) Resume(ctx context.Context) error {
	if q.flaw == "stays paused" {
		return nil
	}
	return q.memoryQueue.Resume(ctx)
}

func (q flawedWorkQueue) Drain(ctx context.Context) error {
	if q.flaw == "waits for delayed sends in Drain" {
		return q.WaitEmpty(ctx)
	}
	return q.memoryQueue.Drain(ctx)
}

func (q flawedWorkQueue) WaitEmpty(ctx context.Context) error {
	if q.flaw == "skips delayed sends in WaitEmpty" {
		return q.Drain(ctx)
	}
	return q.memoryQueue.WaitEmpty(ctx)
}

func TestTheWorkQueueContractCatchesEachFlaw(t *testing.T) {
	for flaw, name := range map[string]string{
		"retries by extending the lease":                 "Retry makes a message Delayed",
		"forgets the reason":                             "Retry makes a message Delayed",
		"does not count a retry":                         "a retried message comes back",
		"does not merge attributes":                      "a retried message comes back",
		"caps the retry delay":                           "Retry and Snooze accept any delay",
		"allows an extra attempt":                        "Retry after the last attempt",
		"counts a snooze":                                "Snooze on the last attempt",
		"does not note a lapse":                          "a lapse replaces LastError",
		"delivers suspects":                              "RefuseSuspects refuses",
		"drops dead letters":                             "DeadLetter keeps a message",
		"redrives only the first":                        "RedriveAll redrives",
		"redrives by sending again":                      "Redrive loses neither message",
		"has no dedup window":                            "a deleted message holds its dedup key",
		"holds dedup keys too long":                      "a Dead message holds its dedup key",
		"treats a coalesce key as a dedup key":           "a receive frees a coalesce key",
		"leaves duplicates out of the totals":            "concurrent sends with one key",
		"leaves deletes out of the totals":               "a group holds up no message",
		"ignores groups":                                 "a message stays at the head of its group",
		"frees the group of a cancelled message at once": "the group of a cancelled message waits until its holder",
		"holds one message too many":                     "messages in every state count",
		"never waits for room":                           "a send to a full queue waits",
		"ignores HandlerContext":                         "a send from a handler goes over",
		"ignores HandlerContext with FailIfFull":         "a send from a handler with FailIfFull",
		"expires messages early":                         "retention starts when a delay ends",
		"never expires messages":                         "Retention drops a message",
		"restarts retention on a retry":                  "Retry and Snooze do not restart retention",
		"takes OldestActive from the first message":      "OldestActive is",
		"uses an offset as its cursor":                   "a cursor stays valid",
		"removes leased messages":                        "Remove drops any message",
		"cannot cancel a leased message":                 "Cancel drops a message",
		"does not tell the holder of a Cancel":           "the holder of a cancelled message",
		"reschedules to now":                             "Reschedule delays an Active message",
		"purges only Active messages":                    "Purge drops every message",
		"stays paused":                                   "Pause holds back deliveries",
		"waits for delayed sends in Drain":               "Drain does not wait",
		"skips delayed sends in WaitEmpty":               "WaitEmpty waits for delayed sends",
	} {
		i := slices.IndexFunc(workContract, func(r workRule) bool { return strings.HasPrefix(r.name, name) })
		if i < 0 {
			t.Fatalf("no rule begins with %q", name)
		}
		failure := func(flaw string, slack time.Duration) string {
			return failureInBubble(t, workContract[i], slack, func(q *memoryQueue) WorkQueue[string] { return newFlawedWorkQueue(t, q, flaw) })
		}
		for _, slack := range []time.Duration{0, maxWorkSlack} {
			if got := failure("", slack); got != "" {
				t.Errorf("with a slack of %v, the rule %q fails a queue that has no flaw: %s", slack, name, got)
			}
			if failure(flaw, slack) == "" {
				t.Errorf("with a slack of %v, the rule %q passes a queue that %s", slack, name, flaw)
			}
		}
	}
}

// A slowWorkQueue takes time to reach and to answer, as a database does.
// It has neither Config nor the optional Drain and WaitEmpty.
type slowWorkQueue struct{ WorkQueue[string] }

// travel delays a request, and returns the function that delays its reply.
func travel() (reply func()) {
	const latency = 15 * time.Millisecond // more than blockCheck, so a blocked call may not have arrived
	time.Sleep(latency)
	return func() { time.Sleep(latency) }
}

func (q slowWorkQueue) Send(ctx context.Context, body string, opts ...leaseq.SendOption) (leaseq.Sent, error) {
	defer travel()()
	return q.WorkQueue.Send(ctx, body, opts...)
}

func (q slowWorkQueue) Receive(ctx context.Context, opts ...leaseq.ReceiveOption) (delivery, error) {
	defer travel()()
	return q.WorkQueue.Receive(ctx, opts...)
}

func (q slowWorkQueue) Delete(ctx context.Context, r leaseq.Receipt) error {
	defer travel()()
	return q.WorkQueue.Delete(ctx, r)
}

func (q slowWorkQueue) ChangeVisibility(ctx context.Context, r leaseq.Receipt, d time.Duration) (leaseq.Lease, error) {
	defer travel()()
	return q.WorkQueue.ChangeVisibility(ctx, r, d)
}

func (q slowWorkQueue) Retry(ctx context.Context, r leaseq.Receipt, d time.Duration, reason string) error {
	defer travel()()
	return q.WorkQueue.Retry(ctx, r, d, reason)
}

func (q slowWorkQueue) Snooze(ctx context.Context, r leaseq.Receipt, d time.Duration) error {
	defer travel()()
	return q.WorkQueue.Snooze(ctx, r, d)
}

func (q slowWorkQueue) DeadLetter(ctx context.Context, r leaseq.Receipt, reason string) error {
	defer travel()()
	return q.WorkQueue.DeadLetter(ctx, r, reason)
}

func (q slowWorkQueue) Counts(ctx context.Context) (leaseq.Stats, error) {
	defer travel()()
	return q.WorkQueue.Counts(ctx)
}

func (q slowWorkQueue) Get(ctx context.Context, id leaseq.ID) (leaseq.Message[string], error) {
	defer travel()()
	return q.WorkQueue.Get(ctx, id)
}

func (q slowWorkQueue) Reschedule(ctx context.Context, id leaseq.ID, at time.Time) error {
	defer travel()()
	return q.WorkQueue.Reschedule(ctx, id, at)
}

func (q slowWorkQueue) Redrive(ctx context.Context, id leaseq.ID) error {
	defer travel()()
	return q.WorkQueue.Redrive(ctx, id)
}

func TestTheWorkQueueRulesHoldInRealTimeWithSlack(t *testing.T) {
	plain := func(q *memoryQueue) WorkQueue[string] { return q }
	slow := func(q *memoryQueue) WorkQueue[string] { return slowWorkQueue{q} }
	failsWithoutSlack := false
	for _, r := range workContract {
		for _, slack := range []time.Duration{250 * time.Millisecond, maxWorkSlack} {
			if failure := failureInBubble(t, r, slack, plain) + failureInBubble(t, r, slack, slow); failure != "" {
				t.Errorf("with a slack of %v, the rule %q fails: %s", slack, r.name, failure)
			}
		}
		failsWithoutSlack = failsWithoutSlack || failureInBubble(t, r, 0, slow) != ""
	}
	if !failsWithoutSlack {
		t.Error("without slack, no rule failed on the slow queue")
	}
}

func TestTheWorkQueueSuiteRefusesASubjectThatItCannotTest(t *testing.T) {
	q, mock := New[string](t, leaseq.Config{})
	for want, s := range map[string]Subject{
		"does not implement leaseqtest.WorkQueue": {Queue: flawed{Interface: q}, Advance: mock.Add},
		"a Slack of at most 1s":                   {Queue: q, Advance: mock.Add, Slack: 2 * time.Second},
		"no BestEffortOrder":                      {Queue: q, Advance: mock.Add, BestEffortOrder: true},
		"an Advance":                              {Queue: q},
	} {
		wantFailure(t, func(t testing.TB) { workContract[0].run(t, s) }, want)
	}
}
