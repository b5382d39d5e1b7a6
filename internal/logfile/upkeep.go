package logfile

import (
	"runtime"
	"time"
)

// upkeep is the state of the work that a File does in the background: compacting a log that is mostly
// dead, and shrinking a file that is mostly free. A goroutine runs only while there is such work.
// It takes writeMu for one short step at a time, so commits go on.
type upkeep struct {
	snapshots int // while there are any, no space is reused

	running     bool
	shrinkTimer *time.Timer // set while the file is oversized, and not yet being shrunk
	peak        int64       // the largest size of log that was wanted since the timer was set
	shrinkLaps  int         // how many more times shrinking may start to copy the whole log; 0 if it is not shrinking
	lapEnd      int64       // the offset at which the present lap is over
}

const (
	// shrinkDelay is how long a file must stay oversized. Otherwise each burst would grow it and shrink it again.
	shrinkDelay = 500 * time.Millisecond
	// truncationStep is the most slots that one step cuts off, since freeing blocks takes time.
	truncationStep = 128
)

// wanted returns the size of log that the file should hold: what it requires, and as much dead data as is live.
func (f *File) wanted() int64 { return f.required() + f.reserved.Load() + f.live.bytes }

func (f *File) isOversized() bool { return f.slots*segmentData > 2*max(f.peak, f.wanted()) }

func (f *File) isMostlyDead() bool { return f.head-f.start > 2*f.live.bytes+2*segmentData }

// scheduleUpkeep starts whatever work is due. The caller holds writeMu.
func (f *File) scheduleUpkeep() {
	if f.err != nil || f.snapshots > 0 || f.running {
		return
	}
	if f.shrinkLaps > 0 || f.isMostlyDead() {
		f.running = true
		go f.runUpkeep()
	} else if f.shrinkTimer == nil && f.slots*segmentData > 2*f.wanted() {
		f.peak, f.shrinkTimer = 0, time.AfterFunc(shrinkDelay, f.onShrinkTimer)
	}
}

func (f *File) onShrinkTimer() {
	f.writeMu.Lock()
	defer f.writeMu.Unlock()
	f.shrinkTimer = nil
	f.startShrinking()
	f.scheduleUpkeep()
}

func (f *File) stopUpkeep() {
	if f.shrinkTimer != nil {
		f.shrinkTimer.Stop()
	}
}

func (f *File) runUpkeep() {
	for more := true; more; runtime.Gosched() { // so that a waiting commit gets the lock
		f.writeMu.Lock()
		more = f.err == nil && f.snapshots == 0 && (f.shrinkStep() || f.isMostlyDead() && f.compact(false))
		if f.running = more; !more && !f.isMostlyDead() { // if it is still, there is no room, and the next commit tries again
			f.scheduleUpkeep()
		}
		f.writeMu.Unlock()
	}
}

// startShrinking allows two laps. The first may find the low slots full of dead records, but leaves them free for the second.
func (f *File) startShrinking() {
	if f.isOversized() {
		f.shrinkLaps, f.lapEnd = 2, f.head
	}
}

func (f *File) shrinkFully() {
	f.peak = 0
	for f.startShrinking(); f.err == nil && f.snapshots == 0; {
		if !f.shrinkStep() {
			return
		}
	}
}

// shrinkStep cuts free slots off the end of the file, or moves records out of the way.
// It reports whether there is more to do.
func (f *File) shrinkStep() (more bool) {
	target := max(f.peak, f.wanted())/segmentData + 1
	switch {
	case f.shrinkLaps == 0 || f.slots <= target:
	case f.isFree(f.slots-1) && f.free() >= f.copyRoom(0)+segmentData:
		more = f.truncate(target)
	default:
		if f.start >= f.lapEnd {
			f.shrinkLaps, f.lapEnd = f.shrinkLaps-1, f.head
		}
		more = f.shrinkLaps > 0 && f.compact(f.slotOf.Get(f.head/segmentData) > target)
	}
	if !more {
		f.shrinkLaps = 0
	}
	return more
}

func (f *File) isFree(slot int64) bool {
	for range f.freeSlots.From(uint64(slot)) {
		return true // slot is the last, so no other can be found
	}
	return false
}

// truncate cuts off free slots, down to target at the most. It returns false if it could not.
func (f *File) truncate(target int64) bool {
	before := f.slots
	for f.slots > max(target, before-truncationStep) && f.isFree(f.slots-1) && f.free() >= f.copyRoom(0)+segmentData {
		f.slots--
		f.freeSlots.Remove(uint64(f.slots))
	}
	// This lowers headroom before it reads reserved, and Reserve raises reserved before
	// it reads headroom. So no room is cut off that has been promised.
	f.updateHeadroom()
	if f.reserved.Load() <= f.headroom.Load() && f.dev.Truncate(slotOffset(f.slots)) == nil {
		return true
	}
	for ; f.slots < before; f.slots++ {
		f.freeSlots.Add(uint64(f.slots))
	}
	f.updateHeadroom()
	return false
}
