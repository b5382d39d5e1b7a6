package leaseq

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/leaseq/leaseq/internal/index"
	"github.com/leaseq/leaseq/internal/journal"
)

func init() {
	journal.AttachHook = func(queue, j any) error {
		return queue.(interface{ attach(j any) error }).attach(j)
	}
}

// A crash can lose messages whose IDs a Peek had already shown, so each start skips
// more numbers than one batch could hold. It skips a random number more, so that
// a restored backup does not repeat the IDs of the file that it replaces.
const (
	leastSeqGap  = 1 << 26
	randomSeqGap = 1 << 32
)

// attach implements [journal.Attach].
func (q *Queue[T]) attach(j any) error {
	m := &mirror[T]{journal: j.(journal.Journal[T]), committer: journal.NewCommitter(q.commitNext), gathering: 1}
	r := &restorer[T]{queue: q, timeline: q.unixOriginLocked(), leastSkew: math.MinInt64, openGroups: map[string]bool{}}
	if err := m.journal.Load(r); err != nil {
		return err
	}
	m.timeline, m.leastSkew = r.timeline, r.leastSkew
	q.mirror, q.store.changes, q.store.listened = m, &changeLog{}, true
	// The first call catches up on the time spent closed. Doing it here would run
	// OnEvent, which may use the queue, before the caller has it.
	return q.awaitBatch(m.gathering)
}

// restorer implements [journal.Restorer] on a queue that nobody else can reach yet.
type restorer[T any] struct {
	queue      *Queue[T]
	timeline   origin
	leastSkew  int64
	header     journal.Header
	lastSeq    uint64
	openGroups map[string]bool // groups of which only blocked messages have been seen
}

func (r *restorer[T]) Header(h journal.Header) error {
	if h.QueueID == 0 || h.NextSeq == 0 || h.NextSeq >= 1<<seqBits-2*randomSeqGap {
		return fmt.Errorf("the header has queue ID %d and next number %d", h.QueueID, h.NextSeq)
	}
	s := &r.queue.store
	r.header, r.queue.id, s.nextSeq = h, h.QueueID, h.NextSeq+leastSeqGap+rand.Uint64N(randomSeqGap)
	if r.timeline -= origin(h.Skew); r.timeline < origin(h.Time) {
		// The wall clock has gone back, and says nothing of the time spent closed. Nor may it
		// be stored, or the next start would count its correction and expire everything.
		r.timeline, r.leastSkew = origin(h.Time), h.Skew
	}
	s.now = r.timeline.instant(h.Time)
	totals := Totals(h.Totals)
	for kind, counter := range totals.byKind() {
		if counter != nil {
			s.totals[kind] = *counter
		}
	}
	return nil
}

func (r *restorer[T]) Message(m *journal.Message, body T) error {
	s := &r.queue.store
	if m.Seq <= r.lastSeq || m.Seq >= r.header.NextSeq || m.Place == nowhere || m.Place > blocked || m.Dequeues < 0 ||
		m.Priority < bestPriority || m.Priority > worstPriority || m.Place == blocked && m.Group == "" {
		return fmt.Errorf("message %d is out of order, or has an impossible state or priority", m.Seq)
	}
	r.lastSeq = m.Seq
	e := s.entries.Append(m.Seq)
	e.body = body
	e.record = record{
		enqueued: r.timeline.instant(m.Enqueued), due: r.timeline.instant(m.Due), visible: r.timeline.instant(m.Visible),
		firstDequeued: r.timeline.instant(m.FirstDequeued), token: m.Token, dequeues: m.Dequeues, priority: m.Priority,
	}
	to := m.Place
	if (to == delayed || to == inactive) && e.visible <= s.now { // that was counted and announced before
		to = active
	}
	if len(m.Attributes) > 0 || m.Group != "" || m.DedupKey != "" || m.Place == dead {
		e.extras = &extras{attributes: m.Attributes, groupKey: m.Group, dedupKey: m.DedupKey, deadReason: m.DeadReason}
		s.holdKey(m.Seq, &e.record)
	}
	s.move(m.Seq, &e.record, to)
	if m.Group != "" && m.Place != dead {
		return r.rejoinGroup(m.Seq, &e.record)
	}
	return nil
}

// rejoinGroup gives the turn to the one member that is not blocked, which need not come first.
func (r *restorer[T]) rejoinGroup(seq uint64, rec *record) error {
	r.queue.store.joinGroup(seq, rec)
	g, key := rec.group(), rec.extras.groupKey
	switch first := g.turn == seq; {
	case first && rec.place == blocked:
		r.openGroups[key] = true
	case first || rec.place == blocked:
	case r.openGroups[key]:
		delete(r.openGroups, key)
		g.behind.Remove(seq)
		g.behind.Add(g.turn)
		g.turn = seq
	default:
		return fmt.Errorf("two messages have the turn in group %q", key)
	}
	return nil
}

func (r *restorer[T]) Key(k journal.Key) error {
	s := &r.queue.store
	if k.Key == "" || k.Seq == 0 || k.Seq >= r.header.NextSeq {
		return fmt.Errorf("the dedup key %q of message %d is impossible", k.Key, k.Seq)
	}
	s.linger(index.Mark[string]{Value: k.Key, At: r.timeline.instant(k.Enqueued), Rank: k.Seq})
	return nil
}

func (r *restorer[T]) Done() error {
	for key := range r.openGroups {
		return fmt.Errorf("no message has the turn in group %q", key)
	}
	return nil
}
