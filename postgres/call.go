package postgres

import (
	"time"

	"github.com/leaseq/leaseq"
)

// A call is what one caller asks of a round. It has the arguments of one step, except that a
// delete can come with a receive, and a call that only wants the state has none.
// The combiner's lock guards it from submit until done is closed.
type call struct {
	deletes []handle
	changes []change
	sends   []unsent
	flags   sendFlags
	receive receiveRequest

	awaits    condition // if not 0, the call waits for this in place of failing
	mustGoOn  bool      // it takes a receipt, so the end of its context does not withdraw it
	withdrawn error     // the error of its context, if that ended during a round
	gone      bool      // its caller has stopped waiting
	parked    bool      // it has been tried, and waits for its condition
	inRound   bool
	cohort    *cohort // of the round that it is in, or that has finished it
	need      int     // the room that a parked send waits for

	done     chan struct{}
	finished bool
	err      error
	state    *state
	deleted  []deleteOutcome
	sent     []leaseq.Sent
	leased   []leasedRow
	token    int64 // for the new receipt of a change
}

type deleteOutcome = int32

// The outcomes of the function delete.
const (
	deleted deleteOutcome = iota
	staleReceipt
	wasCancelled
)

// A change is a call of the function change, and its outcome.
type change struct {
	verb    string
	target  handle // a receipt; or with a nonce of 0, a message's seq
	number  int64  // a duration or a Unix time in microseconds, or the value of a setting
	reason  []byte
	outcome string
	refused packedRow // the message's row, if the outcome is "refused"
}

// unsent is a message that has been checked and encoded. Bytes that it lacks are nil, and so null.
type unsent struct {
	delay, unixTime                                int64 // in microseconds; it is due at the later of the two
	priority                                       int16
	group, dedupKey, coalesceKey, attributes, body []byte
}

func (u *unsent) isDelayedAt(now time.Time) bool { return u.delay > 0 || u.unixTime > now.UnixMicro() }

// sendFlags are those of the function admit.
type sendFlags = int32

const (
	failIfFull sendFlags = 1 << iota
	fromHandler
	behindOthers
)

type receiveRequest struct {
	limit int
	leaseTerms
}

// Receives with the same terms are served by one statement.
type leaseTerms struct {
	visibility int64  // in microseconds
	suspects   string // as in the function lease
}

const (
	anySuspects    = "any"
	refuseSuspects = "refuse"
	onlySuspects   = "only"
)

// mayChangeQueue reports whether the caller needs to know if a failed round took effect. A lease that
// nobody heard of is released, so a receive does not count.
func (c *call) mayChangeQueue() bool { return len(c.deletes)+len(c.changes)+len(c.sends) > 0 }

func (c *call) finish(err error) {
	c.finished, c.err = true, err
	close(c.done)
}
