package durable

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/storage"
)

// Report says what [Check] or [Salvage] has found in a file.
type Report struct {
	Version int // of the file's format
	// Config is the one that the queue last ran with, apart from its Clock and OnEvent.
	// It is zero for a file of format version 1, which does not record it.
	Config leaseq.Config

	Messages  int         // intact messages
	Lost      []leaseq.ID // messages that cannot be read
	Missing   int         // further messages that the queue's totals show to be lost, and whose IDs are unknown
	Revived   int         // how many of the intact messages had been deleted, by those totals
	Uncertain bool        // the queue's last totals are lost, so more messages may be lost or revived than the report knows of
	Damage    []string    // what is wrong with the file, apart from the lost messages; empty if nothing is
}

// Damaged reports whether anything is wrong with the file.
func (r Report) Damaged() bool { return len(r.Lost)+r.Missing+r.Revived+len(r.Damage) > 0 }

// String returns the report as lines for a person to read.
func (r Report) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "format version: %d\nintact messages: %d\nlost messages: %d", r.Version, r.Messages, len(r.Lost)+r.Missing)
	if r.Uncertain {
		text.WriteString(" or more; the total is unknown, and deleted ones may be back")
	}
	text.WriteByte('\n')
	for _, id := range r.Lost {
		fmt.Fprintf(&text, "lost: %s\n", id)
	}
	if r.Missing > 0 {
		fmt.Fprintf(&text, "lost: %d whose IDs are unknown\n", r.Missing)
	}
	if r.Revived > 0 {
		fmt.Fprintf(&text, "revived: %d that had been deleted\n", r.Revived)
	}
	for _, damage := range r.Damage {
		fmt.Fprintf(&text, "damage: %s\n", damage)
	}
	return text.String()
}

// Check reads a whole queue file, and changes nothing. If the file is damaged, the error wraps
// [ErrDamaged], and the report says what [Salvage] would rescue. It needs no codec. A file that a
// queue has open gives [ErrLocked], and the other errors are those of [Open].
func Check(path string) (Report, error) {
	r, err := rescue(path, func(s *salvager) error {
		_, err := s.copyTo(nil)
		if err == nil && s.report.Damaged() {
			err = explainDamage(s.firstDamage)
		}
		return err
	})
	if err != nil {
		err = fmt.Errorf("durable: check %s: %w", path, err)
	}
	return r, err
}

// Salvage copies every intact message of the file from to a new file, and reports what was lost.
// It leaves from as it is, and refuses to replace a file that is not empty.
//
// A message whose latest status is lost goes back to an earlier one, so it may be delivered again.
// Each group goes on from its earliest message that is left.
func Salvage(from, to string) (Report, error) {
	r, err := rescue(from, func(s *salvager) error { return writeNewCopy(context.Background(), s, to) })
	if err != nil {
		err = fmt.Errorf("durable: salvage %s to %s: %w", from, to, err)
	}
	return r, err
}

// rescue reads the file at path under a shared lock, and calls use.
func rescue(path string, use func(*salvager) error) (Report, error) {
	f, err := openForReading(path)
	if err != nil {
		return Report{}, err
	}
	defer f.Close()
	c, err := readContents(f)
	if err != nil {
		return Report{}, err
	}
	s, err := newSalvager(c)
	if err == nil {
		err = use(s)
	}
	return s.report, err
}

// salvager is a source that passes over what cannot be read, and mends what that leaves.
type salvager struct {
	contents    *contents
	firstDamage error
	report      Report

	hasHead   map[string]bool // the groups that have been seen
	holdsKey  map[uint64]bool // the messages that hold a dedup key
	lastSeq   uint64
	lastEvent int64 // the latest send time
}

func newSalvager(c *contents) (*salvager, error) {
	s := &salvager{contents: c, firstDamage: c.firstDamage(), hasHead: map[string]bool{}, holdsKey: map[uint64]bool{}}
	s.report = Report{Version: c.version, Config: configOf(&c.header.Config), Damage: c.damage}
	s.report.Uncertain = s.firstDamage != nil && (c.totalsAreOld || c.header.QueueID == 0)
	if s.firstDamage == nil {
		if s.firstDamage = c.validate(); s.firstDamage != nil {
			if !errors.Is(s.firstDamage, storage.ErrInvalid) && !errors.Is(s.firstDamage, ErrDamaged) {
				return s, s.firstDamage
			}
			s.report.Damage = []string{s.firstDamage.Error()}
		}
	}
	return s, nil
}

func configOf(c *storage.Config) leaseq.Config {
	return leaseq.Config{
		VisibilityTimeout: c.VisibilityTimeout, Delay: c.Delay, PollingWait: c.PollingWait, Retention: c.Retention,
		DedupWindow: c.DedupWindow, MaxMessages: c.MaxMessages, MaxDequeueCount: c.MaxDequeueCount, Limits: leaseq.Limits(c.Limits),
	}
}

// copyTo fills in the report. With a nil w it does only that.
func (s *salvager) copyTo(w *copyWriter) (h storage.Header, err error) {
	c := s.contents
	if w != nil {
		w.changes.Header = c.header
	}
	var m storage.Message
	for seq, at := range c.All(messageTable) {
		body, err := c.readMessage(&m, seq, at)
		if err == nil && c.readStatus(&m) != nil {
			s.report.Damage = append(s.report.Damage, c.describeLoss(statusTable, seq))
		}
		switch {
		case err == nil && m.Check() == nil:
			if s.mend(&m) && w != nil {
				if err := w.Message(&m, body); err != nil {
					return h, err
				}
			}
		case c.header.QueueID == 0:
			s.report.Missing++
		default:
			id, _ := leaseq.ParseID(c.idText(seq)) // it is hex digits
			s.report.Lost = append(s.report.Lost, id)
		}
	}
	for seq, at := range c.All(keyTable) {
		if k, err := c.readKey(seq, at); err != nil || k.Key == "" {
			s.report.Damage = append(s.report.Damage, c.describeLoss(keyTable, seq))
		} else if !s.holdsKey[seq] && w != nil {
			s.lastSeq = max(s.lastSeq, seq)
			if err := w.Key(k); err != nil {
				return h, err
			}
		}
	}
	if h = s.mendHeader(); s.firstDamage != nil && !s.report.Damaged() {
		s.report.Damage = []string{s.firstDamage.Error()}
	}
	return h, nil
}

// mend counts a message and reports whether to keep it. In a damaged file a group may have lost its
// head or have two, so it makes the earliest message the head.
func (s *salvager) mend(m *storage.Message) (keep bool) {
	if m.Place == storage.Cancelled {
		return s.firstDamage == nil
	}
	s.report.Messages++
	s.lastSeq = m.Seq
	s.lastEvent = max(s.lastEvent, m.Enqueued)
	if m.DedupKey != "" && m.Flags&storage.DedupKeyReleased == 0 {
		s.holdsKey[m.Seq] = true
	}
	if s.firstDamage == nil || m.Group == "" || m.Place == storage.Dead {
		return true
	}
	switch {
	case s.hasHead[m.Group] && m.Place == storage.Inactive:
		m.Place, m.Token = storage.Blocked, 0
	case s.hasHead[m.Group]:
		m.Place = storage.Blocked
	case m.Place != storage.Blocked:
	case m.Flags&storage.OnWallClock != 0:
		m.Place = storage.Scheduled
	default: // it could not be received until now, so its retention starts now
		m.Visible = max(m.Visible, s.contents.header.Time)
		m.Place, m.Due, m.RetryOffset, m.Flags = storage.Delayed, m.Visible, 0, m.Flags&^storage.Retrying
	}
	s.hasHead[m.Group] = true
	return true
}

// mendHeader returns a header that agrees with the messages that were kept. It counts the others as removed.
func (s *salvager) mendHeader() storage.Header {
	h, r := s.contents.header, &s.report
	if h.QueueID == 0 && s.lastSeq == 0 {
		return h
	}
	if h.QueueID == 0 { // no header is left, so no downtime can be counted
		h = storage.Header{QueueID: rand.Uint64() | 1, Time: s.lastEvent, ClockOffset: time.Now().UnixNano() - s.lastEvent}
		h.Totals.Sent = uint64(r.Messages + r.Missing)
	}
	h.NextSeq = max(h.NextSeq, s.lastSeq+1)
	if lost := int(h.Totals.Stored()) - r.Messages; lost >= 0 {
		h.Totals.Removed += uint64(lost)
		r.Missing = max(0, lost-len(r.Lost))
	} else {
		h.Totals.Sent += uint64(-lost)
		if !r.Uncertain { // otherwise they may have been sent later
			r.Revived = -lost
		}
	}
	return h
}
