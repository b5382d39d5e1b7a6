package logfile

import (
	"fmt"
	"slices"
)

// The file always has room for its live records, the spare bytes that they asked for, and
// enough besides to copy the oldest of them to the end of the log. So even on a full disk, the
// space of dead records can be reused, and any commit that the spare bytes cover can be made.

// Cost returns the bytes to reserve for a record with a value of the given size.
func Cost(size int, spare uint16) int64 {
	cost := headerSize + int64(size) + int64(spare)
	if size >= segmentData {
		cost += int64(size) // room to copy it
	}
	return cost + cost/copyShare
}

// copyShare is the fraction of the live bytes that is kept free to copy records into.
const copyShare = 64

// copyRoom returns the free bytes that compaction needs, if the log also held a value of the size extra.
func (f *File) copyRoom(extra int64) int64 {
	return max(f.live.largest(), extra) + f.live.bytes/copyShare + 2*segmentData
}

// required returns the size of log that the file must be able to hold, apart from reservations.
func (f *File) required() int64 { return f.live.bytes + f.live.spare + f.copyRoom(0) + 3*segmentData }

func (f *File) updateHeadroom() { f.headroom.Store(f.slots*segmentData - f.required()) }

// Reserve makes sure that records which cost n bytes can be committed, and grows the file if need
// be. An error means that it could not grow, and does the file no harm. After a Reserve that
// succeeds, call Unreserve once the records are committed or are no longer wanted.
func (f *File) Reserve(n int64) error {
	if f.reserved.Add(n) <= f.headroom.Load() {
		return nil
	}
	f.reserved.Add(-n) // or it would count against smaller reservations while this one waits
	f.writeMu.Lock()
	defer f.writeMu.Unlock()
	missing := f.reserved.Add(n) - f.headroom.Load()
	if missing <= 0 || f.err != nil { // the commit reports that
		return nil
	}
	// A record that has used its spare bytes still asks for them, so commits can
	// leave far more missing than n. No one send makes up for all of that.
	err := f.grow(min(missing, max(n, 1)))
	if err != nil {
		f.reserved.Add(-n)
	}
	f.scheduleUpkeep()
	return err
}

// Unreserve undoes Reserve.
func (f *File) Unreserve(n int64) { f.reserved.Add(-n) }

// maxGrowthAhead is the most slots that the file grows by beyond what is needed. They are synced
// with the next commit, which must stay quick.
const maxGrowthAhead = 64

var zeros [8 * slotSize]byte

// grow adds room for at least n bytes of log. It writes zeros, because a hole would take no
// space yet, and because a sync is fastest if the blocks have been written before.
func (f *File) grow(n int64) (err error) {
	needed := f.slots + (n+segmentData-1)/segmentData
	before, size, wanted := f.slots, slotOffset(f.slots), slotOffset(needed+min(f.slots/8, maxGrowthAhead))
	for size < wanted && err == nil {
		var written int
		written, err = f.dev.WriteAt(zeros[:min(int64(len(zeros)), wanted-size)], size)
		size += int64(written)
	}
	if slots := (size - firstSlot) / slotSize; slots >= needed {
		f.slots = slots
	}
	if err != nil {
		_ = f.dev.Truncate(slotOffset(f.slots)) // it only gives back what is of no use
	}
	if f.slots == before {
		return fmt.Errorf("the file cannot grow: %w", err)
	}
	for slot := before; slot < f.slots; slot++ {
		f.freeSlots.Add(uint64(slot))
	}
	f.updateHeadroom()
	return nil
}

// makeRoom makes sure that b can be appended, and that compaction can still work afterward.
// It grows the file if it can, and otherwise compacts it.
func (f *File) makeRoom(b *Batch, root []byte) error {
	size := int64(b.Len()) + commitSize(root)
	f.peak = max(f.peak, f.wanted()+size)
	missing := func() int64 { return size + f.copyRoom(b.largest) - f.free() }
	if missing() <= 0 {
		return nil
	}
	growErr := f.grow(missing())
	if growErr == nil {
		return nil
	}
	snapshots := f.snapshots
	f.snapshots = 0 // a commit comes before a backup
	defer func() { f.snapshots = snapshots }()
	f.trimLocked()
	for end := f.head; missing() > 0 && f.start < end; {
		if !f.compact(false) {
			break
		}
	}
	if f.err == nil && f.free() < size {
		return growErr
	}
	return f.err
}

// Commits wait for a step of compaction, so it copies at most this much.
const (
	compactionStep    = 1 << 20 // bytes, unless one record is larger
	compactionRecords = 4096    // each takes a read of its own
)

// compact copies the oldest live records to the end of the log, so that their segments can be
// reused. With newSegment, it first pads the log to the end of its segment. It returns false if it has failed or has no room.
func (f *File) compact(newSegment bool) bool {
	var b Batch
	b.Reset(int(min(f.live.bytes, compactionStep)) + segmentData)
	if newSegment {
		b.add(header{kind: kindPadding}, zeros[:segmentData-f.head%segmentData])
	}
	room, copied := f.free()-commitSize(f.root), 0
	for p := range f.live.byAge.all {
		at, live := f.live.locate(p)
		if !live {
			continue
		}
		start, end := len(b.frames), len(b.frames)+headerSize+int(at.Size)
		if int64(end) > room && copied == 0 {
			return false
		}
		if int64(end) > min(room, compactionStep) && copied > 0 || copied == compactionRecords {
			break
		}
		// The checksum is copied too, so a value that has rotted is still known to be wrong.
		b.frames, copied = slices.Grow(b.frames, end-start)[:end], copied+1
		(&header{kindPut, p.table, at.spare, at.Size, p.key, at.Sum}).put(b.frames[start:])
		if _, f.err = f.ReadAt(b.frames[start+headerSize:], at.Offset); f.err != nil {
			return false
		}
	}
	if int64(b.Len()) > room {
		return false
	}
	f.commitLocked(&b)
	return f.err == nil
}
