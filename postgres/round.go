package postgres

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/rules"
)

const roundSQL = `CALL leaseq.round($1::bigint, $2::integer, $3::bigint, $4::bigint, $5::bigint[], $6::bigint[],
	$7::text[], $8::bigint[], $9::bigint[], $10::bigint[], $11::bytea[],
	$12::integer[], $13::integer[], $14::bigint[], $15::bigint[], $16::smallint[], $17::bytea[], $18::bytea[], $19::bytea[], $20::bytea[], $21::bytea[],
	$22::bigint, $23::integer[], $24::bigint[], $25::text[], $26::integer[], NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)`

const (
	// A round takes no more calls for a step that has this many rows, or for its sends if they have this many bytes.
	maxRoundRows  = 1000
	maxRoundBytes = 8 << 20

	// A round that takes longer has lost its connection, since the server gives up on the lock after 10 s.
	roundTimeout    = 15 * time.Second
	timeoutPerMiB   = time.Second // of sends
	overhaulTimeout = time.Hour   // for a change that visits every message
)

// A round is the arguments of one call of the procedure round, and the calls that they are for.
type round struct {
	queueID, newToken, leaseToken int64
	awaited                       condition
	calls                         []*call
	cohort                        *cohort
	orphans                       int // how many of the combiner's come first among the changes
	bytes                         int
	isOverhaul                    bool

	deleteSeqs, deleteTokens []int64
	deleteIndex              map[handle]int // a receipt is given only once
	deleteLeases             []int32        // for each delete, the entry of leaseCounts (from 1) that has its receive, or 0

	verbs                             []string
	changeSeqs, changeTokens, numbers []int64
	reasons                           [][]byte

	batchSizes, batchFlags                                 []int32
	delays, unixTimes                                      []int64
	priorities                                             []int16
	groups, dedupKeys, coalesceKeys, attributeSets, bodies [][]byte

	receivers    [][]*call // for each of the following
	leaseCounts  []int32
	visibilities []int64
	suspects     []string
	leases       int
}

// newRoundLocked takes as many calls as fit, in order of arrival.
func (q *combiner) newRoundLocked() *round {
	r := &round{queueID: q.id, newToken: int64(rules.NewNonce()), leaseToken: int64(rules.NewNonce()), orphans: len(q.orphans)}
	r.cohort = &cohort{awake: make(chan struct{})}
	for _, token := range q.orphans {
		r.addChange(&change{verb: "release orphans", target: handle{nonce: token}})
	}
	// Parked sends go in order, while they seem to fit. After a notice the state is out of date, so the first is tried in any case.
	s := q.state.Load()
	room, tryFirst, sendersWait := s.room(), q.noticed > s.version, false
	q.noticed = 0
	for _, c := range q.calls {
		if c.awaits != someRoom || c.parked { // the server sees to a send that it refuses
			r.awaited |= c.awaits
		}
		flags := c.flags
		switch {
		case c.awaits == someRoom && c.parked:
			sendersWait = sendersWait || c.need > room && !tryFirst || !r.fits(c)
			if room, tryFirst = room-c.need, false; sendersWait {
				continue
			}
		case !r.fits(c):
			continue
		case sendersWait:
			flags |= behindOthers
		}
		r.add(c, flags)
	}
	if q.client.pollInterval > 0 {
		r.awaited = 0
	}
	return r
}

func (r *round) fits(c *call) bool {
	switch {
	case len(c.deletes) > 0:
		return len(r.deleteSeqs) < maxRoundRows
	case len(c.changes) > 0:
		return len(r.verbs)-r.orphans < maxRoundRows
	case len(c.sends) > 0:
		return len(r.bodies) < maxRoundRows && r.bytes < maxRoundBytes
	}
	return c.receive.limit == 0 || r.leases < maxRoundRows
}

func (r *round) add(c *call, flags sendFlags) {
	c.inRound, c.cohort, r.calls = true, r.cohort, append(r.calls, c)
	firstDelete := len(r.deleteSeqs)
	for _, receipt := range c.deletes {
		if r.deleteIndex == nil {
			r.deleteIndex = map[handle]int{}
		}
		if _, given := r.deleteIndex[receipt]; !given {
			r.deleteIndex[receipt] = len(r.deleteSeqs)
			r.deleteSeqs, r.deleteTokens = append(r.deleteSeqs, receipt.seq), append(r.deleteTokens, receipt.nonce)
			r.deleteLeases = append(r.deleteLeases, 0)
		}
	}
	for i := range c.changes {
		r.addChange(&c.changes[i])
	}
	if len(c.sends) > 0 {
		r.batchSizes, r.batchFlags = append(r.batchSizes, int32(len(c.sends))), append(r.batchFlags, flags)
	}
	for i := range c.sends {
		r.addSend(&c.sends[i])
	}
	switch {
	case c.receive.limit == 0 || c.gone:
	case len(c.deletes) == 0:
		r.addReceiver(c)
	case len(r.deleteSeqs) > firstDelete: // or else an earlier call uses up the receipt
		r.addReceiver(c)
		r.deleteLeases[firstDelete] = int32(len(r.receivers))
	}
}

func (r *round) addChange(c *change) {
	r.verbs, r.numbers, r.reasons = append(r.verbs, c.verb), append(r.numbers, c.number), append(r.reasons, c.reason)
	r.changeSeqs, r.changeTokens = append(r.changeSeqs, c.target.seq), append(r.changeTokens, c.target.nonce)
	r.isOverhaul = r.isOverhaul || c.verb == verbPurge || c.verb == verbRetention || c.verb == verbDedupWindow
}

func (r *round) addSend(u *unsent) {
	r.delays, r.unixTimes, r.priorities = append(r.delays, u.delay), append(r.unixTimes, u.unixTime), append(r.priorities, u.priority)
	r.groups, r.dedupKeys, r.coalesceKeys = append(r.groups, u.group), append(r.dedupKeys, u.dedupKey), append(r.coalesceKeys, u.coalesceKey)
	r.attributeSets, r.bodies = append(r.attributeSets, u.attributes), append(r.bodies, u.body)
	r.bytes += len(u.attributes) + len(u.body)
}

func (r *round) addReceiver(c *call) {
	last := len(r.receivers) - 1
	if last < 0 || r.receivers[last][0].receive.leaseTerms != c.receive.leaseTerms {
		last++
		r.receivers, r.leaseCounts = append(r.receivers, nil), append(r.leaseCounts, 0)
		r.visibilities, r.suspects = append(r.visibilities, c.receive.visibility), append(r.suspects, c.receive.suspects)
	}
	r.receivers[last] = append(r.receivers[last], c)
	r.leaseCounts[last] += int32(c.receive.limit)
	r.leases += c.receive.limit
}

// plainSize returns the bytes of the largest message if the function store_plain can store them all, and otherwise 0.
func (r *round) plainSize() (size int) {
	for i, body := range r.bodies {
		if r.delays[i] != 0 || r.unixTimes[i] != 0 || r.groups[i] != nil || r.priorities[i] != r.priorities[0] {
			return 0
		}
		size = max(size, len(body)+len(r.attributeSets[i]), 1)
	}
	return size
}

// orNull returns nil for a column in which no message has a value, so that the server can skip the work for it.
func orNull(column [][]byte) [][]byte {
	if slices.ContainsFunc(column, func(value []byte) bool { return value != nil }) {
		return column
	}
	return nil
}

// A reply is the results of the procedure round.
type reply struct {
	state          *state
	deleteOutcomes []deleteOutcome
	changeOutcomes []string
	refused        [][]byte
	seqs, holders  []int64
	needs          []int32
	leased         [][]leasedRow // for each lease statement that was run
	metSuspects    []bool
}

// A leasedRow is unpacked by its receiver, so that the next round need not wait for that.
type leasedRow struct {
	packedRow
	priority, seq int64
}

// inReceiveOrder splits the rows by statement, and sorts each part.
func inReceiveOrder(packed [][]byte, counts []int32) [][]leasedRow {
	parts := make([][]leasedRow, len(counts))
	for i, n := range counts {
		rows := make([]leasedRow, n)
		for j := range rows {
			rows[j].packedRow = packed[j]
			rows[j].priority, rows[j].seq = rows[j].order()
		}
		slices.SortFunc(rows, func(a, b leasedRow) int {
			return cmp.Or(cmp.Compare(a.priority, b.priority), cmp.Compare(a.seq, b.seq))
		})
		parts[i], packed = rows, packed[n:]
	}
	return parts
}

// A roundError is the failure of a round.
type roundError struct {
	err              error
	mayHaveCommitted bool
}

func (r *round) send(c *Client) (*reply, *roundError) {
	timeout := roundTimeout + time.Duration(r.bytes>>20)*timeoutPerMiB
	if r.isOverhaul {
		timeout = overhaulTimeout
	}
	ctx, cancel := context.WithTimeout(c.lifetime, timeout)
	defer cancel()
	conn, err := c.pool.Acquire(ctx)
	if err != nil {
		return nil, newRoundError(ctx, c, err, false)
	}
	defer conn.Release()

	var got reply
	var state []byte
	var leased [][]byte
	var leasedCounts []int32
	err = conn.QueryRow(ctx, c.roundSQL, r.queueID, int32(r.awaited), r.newToken, r.leaseToken, r.deleteSeqs, r.deleteTokens,
		r.verbs, r.changeSeqs, r.changeTokens, r.numbers, r.reasons,
		r.batchSizes, r.batchFlags, r.delays, r.unixTimes, r.priorities,
		orNull(r.groups), orNull(r.dedupKeys), orNull(r.coalesceKeys), orNull(r.attributeSets), r.bodies, r.plainSize(),
		r.leaseCounts, r.visibilities, r.suspects, r.deleteLeases,
	).Scan(&state, &got.deleteOutcomes, &got.changeOutcomes, &got.refused, &got.seqs, &got.holders, &got.needs, &leased, &leasedCounts, &got.metSuspects)
	if err == nil {
		got.state, got.leased = parseState(state), inReceiveOrder(leased, leasedCounts)
		return &got, nil
	}
	if conn.Conn().IsClosed() || sqlState(err) == codeReadOnly { // after a restart or a failover, the other connections are no better
		c.pool.Reset()
	}
	return nil, newRoundError(ctx, c, err, mayHaveCommitted(err))
}

// newRoundError keeps the errors of the round's own context from passing for those of a caller's.
func newRoundError(ctx context.Context, c *Client, err error, mayHaveCommitted bool) *roundError {
	switch {
	case c.lifetime.Err() != nil:
		return &roundError{leaseq.ErrClosed, mayHaveCommitted}
	case ctx.Err() != nil:
		return &roundError{errNoReply, mayHaveCommitted}
	}
	return &roundError{wrap(err), mayHaveCommitted}
}

var errNoReply = errors.New("postgres: the database did not reply in time")
