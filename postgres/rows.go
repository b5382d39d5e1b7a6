package postgres

import (
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/rules"
)

// A record reads the columns of a row that record_send has packed, in order. A null gives the zero value.
// New has checked the schema's version, so the columns are the expected ones.
type record struct{ columns pgtype.CompositeBinaryScanner }

func newRecord(packed []byte) record { return record{*pgtype.NewCompositeBinaryScanner(nil, packed)} }

func (r *record) bytes() []byte {
	if !r.columns.Next() {
		return nil
	}
	return r.columns.Bytes()
}

// int reads a column of any integer type, or a boolean. Only a bigint can be negative here.
func (r *record) int() (n int64) {
	for _, b := range r.bytes() {
		n = n<<8 | int64(b)
	}
	return n
}

func (r *record) bool() bool { return r.int() != 0 }

// postgresEpoch is the Unix time, in microseconds, from which the server counts.
const postgresEpoch = 946_684_800_000_000

// endOfTime stands for 'infinity'.
var endOfTime = time.UnixMicro(math.MaxInt64)

func (r *record) time() time.Time {
	switch micros := r.int(); micros {
	case 0, math.MinInt64:
		return time.Time{}
	case math.MaxInt64:
		return endOfTime
	default:
		return time.UnixMicro(micros + postgresEpoch)
	}
}

// settings is the part of a queue's configuration that the database keeps, and so that all processes share.
type settings struct {
	maxMessages, maxAttempts, retention, dedupWindow int64 // the last two in microseconds
}

// state is a row of the table states, as a round left it.
type state struct {
	version int64
	now     time.Time
	settings
	stats      leaseq.Stats // without OldestActive and the waiters
	cancelled  int
	nextChange time.Time
	alarm      time.Time
	behind     bool
	watchers   condition
}

func parseState(packed []byte) *state {
	r, s := newRecord(packed), new(state)
	_, s.version, s.now = r.int(), r.int(), r.time()
	s.settings = settings{r.int(), r.int(), r.int(), r.int()}
	n, t := &s.stats, &s.stats.Totals
	for _, count := range []*int{&n.Active, &n.Inactive, &s.cancelled, &n.Delayed, &n.Blocked, &n.Dead, &n.Retrying} {
		*count = int(r.int())
	}
	n.Delayed += n.Blocked
	for _, total := range []*uint64{
		&t.Sent, &t.Duplicates, &t.Received, &t.Lapsed, &t.Released, &t.Deleted,
		&t.DeadLettered, &t.Redriven, &t.Removed, &t.Expired, &t.Retried, &t.Snoozed,
	} {
		*total = uint64(r.int())
	}
	s.nextChange = slices.MinFunc([]time.Time{r.time(), r.time(), r.time()}, time.Time.Compare)
	s.alarm, n.Paused, s.behind, s.watchers = r.time(), r.bool(), r.bool(), condition(r.int())
	return s
}

func (s *state) stored() int {
	return s.stats.Active + s.stats.Inactive + s.stats.Delayed + s.stats.Dead
}

// room returns how many more messages fit.
func (s *state) room() int {
	if s.maxMessages == 0 {
		return math.MaxInt
	}
	return int(s.maxMessages) - s.stored()
}

// A condition is something that a call can wait for. The values are those of wake_watchers.
type condition int32

const (
	aMessage condition = 1 << iota
	someRoom
	drained
	empty
	aNoticeFromSendTx // which only the server sets
)

// has reports whether a condition holds, apart from someRoom, which depends on the send.
func (s *state) has(c condition) bool {
	switch n := &s.stats; c {
	case aMessage:
		return n.Active > 0 && !n.Paused
	case drained:
		return n.Active+n.Inactive+n.Retrying == 0 && (s.cancelled == 0 || n.Blocked == 0)
	default:
		return s.stored() == n.Dead
	}
}

// The values of the type place.
const (
	placeActive    = "active"
	placeLeased    = "leased"
	placeCancelled = "cancelled"
	placeDelayed   = "delayed"
	placeBlocked   = "blocked"
	placeDead      = "dead"
)

// The function pack leaves out the place "leased".
var stateOfPlace = map[string]leaseq.State{
	placeActive: leaseq.Active, "": leaseq.Inactive, placeDelayed: leaseq.Delayed, placeBlocked: leaseq.Delayed, placeDead: leaseq.Dead,
}

// A packedRow is a result of the function pack. Its bytes are its own.
type packedRow []byte

// order returns the message's place in the receive order.
func (p packedRow) order() (priority, seq int64) {
	r := newRecord(p)
	seq = r.int()
	return r.int(), seq
}

// row is a message as the client reads it.
type row struct {
	seq, token        int64
	sentAt, firstAt   time.Time
	visibleAt         time.Time // the end of its lease or delay
	state             leaseq.State
	blocked, retrying bool
	attempts          int
	priority          int
	lapsed            bool

	group, dedupKey, coalesceKey, reason, attributes, body []byte
}

func (p packedRow) unpack() (m row) {
	r := newRecord(p)
	m.seq, m.priority, m.token = r.int(), int(r.int()), r.int()
	m.sentAt, m.firstAt, m.visibleAt = r.time(), r.time(), r.time()
	place := r.bytes()
	m.state, m.blocked = stateOfPlace[string(place)], string(place) == placeBlocked
	m.attempts, m.lapsed, m.retrying = int(r.int()), r.bool(), r.bool()
	m.group, m.dedupKey, m.coalesceKey, m.reason, m.attributes, m.body = r.bytes(), r.bytes(), r.bytes(), r.bytes(), r.bytes(), r.bytes()
	return m
}

// A handle is the inside of an ID or a receipt, which have the form that a leaseq.Queue gives them.
type handle struct {
	nonce int64 // never 0: the queue's ID, or a token
	seq   int64
}

func (h handle) id() (id leaseq.ID) {
	text := rules.FormatHandle(uint64(h.nonce), uint64(h.seq))
	_ = id.UnmarshalText(text[:]) // hex digits are always an ID
	return id
}

func (h handle) receipt() (r leaseq.Receipt) {
	text := rules.FormatHandle(uint64(h.nonce), uint64(h.seq))
	_ = r.UnmarshalText(text[:])
	return r
}

// parseHandle returns a nonce of 0 for text in any other form.
func parseHandle(text string) handle {
	nonce, seq := rules.ParseHandle([]byte(text))
	return handle{int64(nonce), int64(seq)}
}

// micros rounds up, so that nothing ends early.
func micros(d time.Duration) int64 {
	if d%time.Microsecond != 0 {
		return d.Microseconds() + 1
	}
	return d.Microseconds()
}

func fromMicros(n int64) time.Duration {
	return time.Duration(min(n, math.MaxInt64/1000)) * time.Microsecond
}

// unixMicros is micros for a time of day. The server could not hold every time of the distant past.
func unixMicros(t time.Time) int64 {
	if t.Unix() < 0 {
		return 0
	}
	return t.Add(time.Microsecond - 1).UnixMicro()
}
