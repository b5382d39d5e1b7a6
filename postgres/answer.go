package postgres

import (
	"cmp"
	"errors"
	"math"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/rules"
)

// answerLocked hands a reply to the calls of its round. A call that it does not finish is parked, or else is tried again at once.
func (q *combiner) answerLocked(r *round, got *reply) {
	q.orphans = q.orphans[r.orphans:]
	s := got.state
	change, message, batch := r.orphans, 0, 0 // indexes into the reply
	for _, c := range r.calls {
		c.inRound, c.parked, c.state = false, false, s
		switch {
		case len(c.deletes) > 0:
			r.answerDelete(c, got)
		case len(c.changes) > 0:
			r.answerChanges(c, got.changeOutcomes[change:], got.refused[change:])
			change += len(c.changes)
		case len(c.sends) > 0:
			q.answerSendLocked(c, r, got, message, batch)
			message, batch = message+len(c.sends), batch+1
		case c.receive.limit > 0, s.behind:
		case c.awaits == 0 || s.has(c.awaits):
			c.finish(nil)
		default:
			c.parked = true
		}
	}
	for i, receivers := range r.receivers {
		if i < len(got.leased) {
			q.releaseLocked(r.leaseToken, answerReceivers(receivers, got.leased[i], got.metSuspects[i], s))
		} else {
			answerReceivers(receivers, nil, false, s)
		}
	}
	q.reviewWaitersLocked(s)
}

func (r *round) answerDelete(c *call, got *reply) {
	c.deleted = make([]deleteOutcome, len(c.deletes))
	for i, receipt := range c.deletes {
		outcome := &got.deleteOutcomes[r.deleteIndex[receipt]]
		c.deleted[i], *outcome = *outcome, staleReceipt // for any later call with the same receipt
	}
	if c.receive.limit == 0 || c.deleted[0] != deleted || c.gone {
		c.finish(nil)
	}
}

func (r *round) answerChanges(c *call, outcomes []string, refused [][]byte) {
	if outcomes[0] == "later" {
		return
	}
	for i := range c.changes {
		c.changes[i].outcome, c.changes[i].refused = outcomes[i], refused[i]
	}
	c.token = r.newToken
	c.finish(nil)
}

// answerSendLocked takes the indexes of c's first message and of its batch.
func (q *combiner) answerSendLocked(c *call, r *round, got *reply, first, batch int) {
	s := got.state
	switch {
	case got.seqs == nil:
		return
	case got.needs != nil && got.needs[batch] > 0:
		c.need = int(got.needs[batch])
		if c.parked = c.awaits == someRoom; !c.parked {
			c.finish(cmp.Or(c.checkCouldFit(s), rules.NoRoom(int(s.maxMessages), s.stored(), q.waitingLocked(someRoom))))
		}
		return
	}
	c.sent = make([]leaseq.Sent, len(c.sends))
	for i := range c.sent {
		seq, holder := got.seqs[first+i], got.seqs[first+i]
		if got.holders != nil {
			holder = got.holders[first+i]
		}
		c.sent[i] = leaseq.Sent{ID: handle{q.id, holder}.id(), Duplicate: holder != seq}
		if holder == seq && c.sends[i].isDelayedAt(s.now) {
			c.sent[i].Receipt = handle{r.newToken, seq}.receipt()
		}
	}
	c.finish(nil)
}

func (c *call) checkCouldFit(s *state) error {
	if s.maxMessages == 0 {
		return nil
	}
	return rules.CheckCouldFit(c.need, int(s.maxMessages), s.stats.Dead)
}

// answerReceivers shares out the rows of one lease statement, first come, first served. It returns those that nobody wants any more.
func answerReceivers(receivers []*call, rows []leasedRow, metSuspect bool, s *state) (unwanted []leasedRow) {
	for _, c := range receivers {
		switch n := min(c.receive.limit, len(rows)); {
		case c.finished:
		case c.gone:
			c.finish(nil)
		case n > 0:
			c.leased, rows = rows[:n:n], rows[n:]
			c.finish(nil)
		case metSuspect:
			c.finish(leaseq.ErrSuspect)
		case len(c.deletes) > 0:
			c.finish(leaseq.ErrEmpty)
		case s.behind || s.has(aMessage) && c.receive.suspects != onlySuspects: // a bound on the round has kept it from being served
		default:
			c.parked = true
		}
	}
	return rows
}

// releaseLocked hands back leases that were won for callers who have gone.
func (q *combiner) releaseLocked(token int64, rows []leasedRow) {
	if len(rows) == 0 {
		return
	}
	c := &call{mustGoOn: true, done: make(chan struct{})}
	for i := range rows {
		c.changes = append(c.changes, change{verb: verbRelease, target: handle{token, rows[i].seq}})
	}
	q.calls = append(q.calls, c)
}

// reviewWaitersLocked looks at the parked calls, some of which were not in the round, in the light of its state.
func (q *combiner) reviewWaitersLocked(s *state) {
	firstSender := true
	for _, c := range q.calls {
		switch {
		case !c.parked || c.finished || c.withdrawn != nil:
		case s.behind, c.awaits == aMessage && s.has(aMessage):
			q.noticed = math.MaxInt64
		case c.awaits != someRoom:
		case c.checkCouldFit(s) != nil:
			c.finish(c.checkCouldFit(s))
		case firstSender:
			if firstSender = false; c.need <= s.room() {
				q.noticed = math.MaxInt64
			}
		}
	}
}

// failLocked ends the calls of a round that has failed. Those that wait for the queue to drain go on through a transient error.
func (q *combiner) failLocked(r *round, failure *roundError) {
	if failure.mayHaveCommitted && r.leases > 0 {
		q.orphans = append(q.orphans, r.leaseToken)
	}
	isFatal := errors.Is(failure.err, leaseq.ErrDenied) || errors.Is(failure.err, leaseq.ErrQueueNotFound) || errors.Is(failure.err, leaseq.ErrClosed)
	for _, c := range r.calls {
		switch c.inRound = false; {
		case c.awaits&(drained|empty) != 0 && !isFatal:
			c.parked = true
		case failure.mayHaveCommitted && c.mayChangeQueue():
			c.finish(outcomeUnknown(failure.err))
		default:
			c.finish(failure.err)
		}
	}
}

// waitingLocked returns how many calls are parked for a condition.
func (q *combiner) waitingLocked(c condition) (n int) {
	for _, call := range q.calls {
		if call.parked && !call.finished && call.awaits == c {
			n++
		}
	}
	return n
}
