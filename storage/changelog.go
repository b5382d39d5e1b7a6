package storage

import (
	"cmp"
	"slices"
)

// ChangeLog collects what a queue has changed since its last commit began. It holds
// sequence numbers and not states, so many changes to one message cost one write.
//
// The queue's lock guards it. The methods that a queue in memory calls do nothing on a nil log.
type ChangeLog struct {
	dirty   bool // something has changed that no caller is waiting for yet
	purged  bool
	touched []uint64
	bodies  newBodies
	keys    []keyChange
}

type keyChange struct {
	Key
	added bool
}

// Touch notes that a message was added, changed or removed.
func (c *ChangeLog) Touch(seq uint64) {
	if c != nil {
		c.dirty = true
		c.touched = append(c.touched, seq)
	}
}

// TouchHeader notes that the header has changed.
func (c *ChangeLog) TouchHeader() {
	if c != nil {
		c.dirty = true
	}
}

// AddBody keeps the encoded body of the newest message.
func (c *ChangeLog) AddBody(seq uint64, data []byte) {
	if len(c.bodies.data) == 0 {
		c.bodies.firstSeq = seq
	}
	const sliceSize = 24
	c.bodies.data, c.bodies.size = append(c.bodies.data, data), c.bodies.size+sliceSize+len(data)
}

// AddKey notes a new [Key].
func (c *ChangeLog) AddKey(k Key) {
	if c != nil {
		c.keys = append(c.keys, keyChange{k, true})
	}
}

// maxUncommittedKeys keeps the ends of many windows from all going into one caller's commit.
const maxUncommittedKeys = 1024

// RemoveKey notes that a [Key] is free. That needs no commit of its own: either the
// window has ended, which the next start can work out, or a message has changed too.
func (c *ChangeLog) RemoveKey(seq uint64) {
	if c != nil {
		c.keys = append(c.keys, keyChange{Key: Key{Seq: seq}})
		c.dirty = c.dirty || len(c.keys) > maxUncommittedKeys
	}
}

// Purge notes that every message and key is gone.
func (c *ChangeLog) Purge() {
	if c != nil {
		*c = ChangeLog{dirty: true, purged: true}
	}
}

// Dirty reports whether there are changes that no caller is waiting for.
func (c *ChangeLog) Dirty() bool { return c != nil && c.dirty }

// take empties the log, and returns the net change. lookUp gives a message's present state, if it is stored.
func (c *ChangeLog) take(h Header, lookUp func(seq uint64) (Message, bool)) *ChangeSet {
	set := &ChangeSet{Header: h, Purged: c.purged, Added: make([]Added, 0, len(c.bodies.data))}
	firstNew := h.NextSeq - uint64(len(c.bodies.data))
	slices.Sort(c.touched)
	for _, seq := range slices.Compact(c.touched) {
		switch m, stored := lookUp(seq); {
		case !stored && seq >= firstNew: // it came and went between two commits
		case !stored:
			set.Removed = append(set.Removed, seq)
		case seq >= firstNew:
			set.Added = append(set.Added, Added{m, c.bodies.data[seq-firstNew]})
		default:
			if set.Changed == nil {
				set.Changed = make([]Status, 0, min(len(c.touched), 64))
			}
			set.Changed = append(set.Changed, m.Status)
		}
	}
	set.KeysAdded, set.KeysRemoved = netKeyChanges(c.keys)
	*c = ChangeLog{touched: make([]uint64, 0, min(len(c.touched), 64))} // the next commit is likely to be like this one
	return set
}

// netKeyChanges relies on the changes to one key alternating: each pair cancels out, and an odd one remains.
func netKeyChanges(changes []keyChange) (added []Key, removed []uint64) {
	slices.SortStableFunc(changes, func(a, b keyChange) int { return cmp.Compare(a.Seq, b.Seq) })
	for i := 0; i < len(changes); i++ {
		switch change := changes[i]; {
		case i+1 < len(changes) && changes[i+1].Seq == change.Seq:
			i++
		case change.added:
			added = append(added, change.Key)
		default:
			removed = append(removed, change.Seq)
		}
	}
	return added, removed
}
