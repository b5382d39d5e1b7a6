package leaseqtest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
)

// WorkQueue is the methods that [WorkQueueConformance] requires of a queue.
type WorkQueue[T any] interface {
	leaseq.Interface[T]
	leaseq.Releaser
	leaseq.Retrier
	leaseq.DeadLetterer
	leaseq.Admin[T]
}

// WorkQueueConformance tests what a queue of jobs promises beyond [Conformance]:
// retries, dead letters, dedup and coalesce keys, groups, capacity, retention and
// [leaseq.Admin]. A queue should pass both suites.
//
// Each rule is a subtest that is named for what it requires. It calls open for a
// [Subject] whose Queue is an empty [WorkQueue] with the configuration cfg. The rules
// set only MaxDequeueCount, MaxMessages, DedupWindow and Retention, and open may add
// a Clock. To run the rules in parallel, open calls t.Parallel.
//
// The Subject's Slack may be at most 1 s. The rules use the queue from one process and
// rely on its order, so BestEffortOrder must be false. The rules for Drain and WaitEmpty
// are skipped if the queue lacks those methods.
func WorkQueueConformance(t *testing.T, open func(t *testing.T, cfg leaseq.Config) Subject) {
	t.Helper()
	for _, r := range workContract {
		t.Run(r.name, func(t *testing.T) { r.run(t, open(t, r.config)) })
	}
}

// A workRule is one sentence of the work-queue contract, and the configuration that it needs.
type workRule struct {
	name   string
	config leaseq.Config
	check  func(*workTrial)
}

var workContract = slices.Concat(
	retryRules, deadLetterRules, keyRules, groupRules, capacityRules, retentionRules, adminRules, drainRules)

const (
	// period is the DedupWindow or Retention of the rules that need one. It cannot depend on
	// the slack, which is known only once the queue is open. So the slack has a limit.
	period       = 12 * time.Second
	maxWorkSlack = time.Second

	// longTime is a lease or a delay that outlasts any rule.
	longTime = time.Hour
)

// run checks the rule, and then that the totals account for every message that it sent.
func (r workRule) run(tb testing.TB, s Subject) {
	tb.Helper()
	q, ok := s.Queue.(WorkQueue[string])
	if !ok {
		tb.Fatalf("leaseqtest.WorkQueueConformance: %T does not implement leaseqtest.WorkQueue[string]", s.Queue)
	}
	if s.Slack > maxWorkSlack || s.BestEffortOrder {
		tb.Fatalf("leaseqtest.WorkQueueConformance: a Subject needs a Slack of at most %v, and no BestEffortOrder", maxWorkSlack)
	}
	t := &workTrial{newTrial(tb, s), q}
	r.check(t)

	c := t.counts()
	stored, gone := c.Active+c.Inactive+c.Delayed+c.Dead, c.Totals.Deleted+c.Totals.Removed+c.Totals.Expired
	equal(t, "the number stored, deleted, removed or expired", uint64(stored)+gone, c.Totals.Sent)
}

// A workTrial is a trial of a WorkQueue.
type workTrial struct {
	*trial
	q WorkQueue[string]
}

// take expects the next message to have the body want, and leases it for the rest of the rule.
func (t *workTrial) take(want string) delivery {
	t.Helper()
	d, err := t.q.Receive(t.ctx, t.shortWait(), leaseq.WithVisibility(longTime))
	t.ok("Receive of "+quote(want), err)
	equal(t, "the next body", d.Body, want)
	return d
}

// finish takes and deletes a message for each body, in order.
func (t *workTrial) finish(bodies ...string) {
	t.Helper()
	for _, body := range bodies {
		t.delete(t.take(body))
	}
}

// sendLeased sends a message and takes it. No Active message may be ahead of it.
func (t *workTrial) sendLeased(body string, opts ...leaseq.SendOption) delivery {
	t.Helper()
	t.send(body, opts...)
	return t.take(body)
}

// sendDead is sendLeased followed by DeadLetter.
func (t *workTrial) sendDead(body string, opts ...leaseq.SendOption) leaseq.ID {
	t.Helper()
	d := t.sendLeased(body, opts...)
	t.deadLetter(d)
	return d.ID
}

// sendOneOfEach fills an empty queue with one message in each state. The body of each is
// the name of its state. It returns their IDs, and the receipt of the Inactive one.
func (t *workTrial) sendOneOfEach() (map[leaseq.State]leaseq.ID, leaseq.Receipt) {
	t.Helper()
	dead := t.sendDead(leaseq.Dead.String())
	leased := t.sendLeased(leaseq.Inactive.String())
	return map[leaseq.State]leaseq.ID{
		leaseq.Dead:     dead,
		leaseq.Inactive: leased.ID,
		leaseq.Delayed:  t.send(leaseq.Delayed.String(), leaseq.WithDelay(longTime)).ID,
		leaseq.Active:   t.send(leaseq.Active.String()).ID,
	}, leased.Receipt
}

func (t *workTrial) delete(d delivery) {
	t.Helper()
	t.ok("Delete", t.q.Delete(t.ctx, d.Receipt))
}

func (t *workTrial) retry(d delivery, delay time.Duration, reason string) {
	t.Helper()
	t.ok("Retry", t.q.Retry(t.ctx, d.Receipt, delay, reason))
}

func (t *workTrial) snooze(d delivery, delay time.Duration) {
	t.Helper()
	t.ok("Snooze", t.q.Snooze(t.ctx, d.Receipt, delay))
}

func (t *workTrial) deadLetter(d delivery) {
	t.Helper()
	t.ok("DeadLetter", t.q.DeadLetter(t.ctx, d.Receipt, "fatal"))
}

// lapse makes a lease run out now.
func (t *workTrial) lapse(d delivery) {
	t.Helper()
	t.ok("ChangeVisibility to 0", errOf(t.q.ChangeVisibility(t.ctx, d.Receipt, 0)))
}

func (t *workTrial) redrive(id leaseq.ID) {
	t.Helper()
	t.ok("Redrive", t.q.Redrive(t.ctx, id))
}

// expectState returns a message, which must be in the state want.
func (t *workTrial) expectState(id leaseq.ID, want leaseq.State) leaseq.Message[string] {
	t.Helper()
	m, err := t.q.Get(t.ctx, id)
	t.ok(fmt.Sprintf("Get of a message that should be %v", want), err)
	equal(t, "the state of "+quote(m.Body), m.State, want)
	return m
}

func (t *workTrial) expectGone(id leaseq.ID) {
	t.Helper()
	t.fails("Get of a message that should be gone", errOf(t.q.Get(t.ctx, id)), leaseq.ErrNotFound)
}

func (t *workTrial) counts() leaseq.Stats {
	t.Helper()
	stats, err := t.q.Counts(t.ctx)
	t.ok("Counts", err)
	return stats
}

func (t *workTrial) expectCounts(want Counts) {
	t.Helper()
	equal(t, "the number in each state", countsOf(t.counts()), want)
}

func (t *workTrial) expectTotals(want leaseq.Totals) {
	t.Helper()
	if got := t.counts().Totals; got != want {
		t.Fatalf("the totals are %+v, want %+v", got, want)
	}
}

// expectBlocked expects a call not to return, though it has had the slack in which to do so.
func (t *workTrial) expectBlocked(c *blockedCall, when string) {
	t.Helper()
	if c.endsWithin(blockCheck + t.Slack) {
		t.Fatalf("%s, %s returned with the error %v; want it still blocked", when, c.method, c.err)
	}
}
