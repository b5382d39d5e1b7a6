package logfile

import (
	"cmp"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
)

// File is a log that is open for writing. It is safe for concurrent use.
type File struct {
	// Reserve compares these two without a lock.
	reserved atomic.Int64 // bytes promised to callers
	headroom atomic.Int64 // bytes that can be promised without growing the file

	// writeMu is held for each commit, and each step of upkeep. It guards the fields below.
	writeMu    sync.Mutex
	root       []byte
	start      int64 // the offset at which the live part of the log starts
	superblock superblock
	older      int   // the copy of the superblock to write next
	changed    bool  // there has been a commit since the file was opened
	err        error // from a failed write or sync, after which nothing more is written
	upkeep

	// Changing the index or the segments takes mu as well, so a reader needs only mu.
	mu   sync.RWMutex
	live liveSet
	segments
}

var errClosed = errors.New("the log is closed")

// IsBlank reports whether dev is empty, or holds only what an interrupted Create has left.
func IsBlank(dev Device, preamble []byte) (bool, error) {
	size, err := dev.Size()
	if err != nil || size != firstSlot {
		return size == 0, err
	}
	got := make([]byte, firstSlot)
	_, err = dev.ReadAt(got, 0)
	_, version0 := readSuperblock(dev, 0)
	_, version1 := readSuperblock(dev, 1)
	isPartOfNew := slices.EqualFunc(got, newFile(preamble), func(g, w byte) bool { return g == w || g == 0 })
	return err == nil && version0+version1 == 0 && isPartOfNew, err
}

func newFile(preamble []byte) []byte {
	blocks := make([]byte, firstSlot)
	copy(blocks, preamble)
	copy(blocks[superblockOffset(0):], superblock{}.bytes())
	copy(blocks[superblockOffset(1):], superblock{}.bytes())
	return blocks
}

// Create makes a blank device an empty log. The file begins with preamble, which is never read.
func Create(dev Device, preamble []byte) error {
	// The size is made safe first, so that IsBlank can tell this from a log that was cut short.
	if err := dev.Truncate(firstSlot); err != nil {
		return err
	}
	if err := dev.Sync(); err != nil {
		return err
	}
	if _, err := dev.WriteAt(newFile(preamble), 0); err != nil {
		return err
	}
	return dev.Sync()
}

// Open makes a scanned file, which must have no damage, ready for writing. Do not use s afterward.
// Open writes nothing to a file that was closed properly.
func Open(s *Scanned) (*File, error) {
	f := &File{root: s.Root, start: s.start, superblock: s.superblock, older: s.older, live: s.live, segments: s.segments}
	f.first, f.headSalt, f.newSalt = f.start/segmentData, s.salts[f.head/segmentData], rand.Uint64()
	end := (f.head + segmentData - 1) / segmentData
	if s.torn || f.head != f.superblock.synced || len(s.numbers) > 0 && s.numbers[len(s.numbers)-1] >= end {
		if err := f.recover(s); err != nil {
			return nil, err
		}
	}
	used := make([]bool, f.slots+1)
	for _, segment := range s.numbers {
		if segment < f.first || segment >= end {
			f.slotOf.Delete(segment)
		} else {
			used[f.slotOf.Get(segment)-1] = true
		}
	}
	for slot := range f.slots {
		if !used[slot] {
			f.freeSlots.Add(uint64(slot))
		}
	}
	f.updateHeadroom()
	return f, nil
}

// recover erases what follows the last commit, so that no part of a torn one can be taken for
// a later frame. It also writes the last commit again: after a failed sync, the kernel may show
// data that it will never put on the disk.
func (f *File) recover(s *Scanned) error {
	data := make([]byte, segmentData)
	for _, segment := range s.numbers {
		slot, kept := f.slotOf.Get(segment)-1, f.head-segment*segmentData
		var err error
		switch {
		case segment < s.lastBegin/segmentData || slot >= f.slots:
		case kept <= 0:
			_, err = f.dev.WriteAt(make([]byte, slotSize), slotOffset(slot))
		default:
			if _, err = f.ReadAt(data, segment*segmentData); err == nil {
				clear(data[min(kept, segmentData):])
				_, err = f.dev.WriteAt(slices.Concat(label(s.salts[segment], segment), data, label(s.salts[segment], segment)), slotOffset(slot))
			}
		}
		if err != nil {
			return err
		}
	}
	return f.dev.Sync()
}

// Has reports whether there is a record with the given key.
func (f *File) Has(t Table, key uint64) bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	_, ok := f.live.Get(t, key)
	return ok
}

// Read returns a record's value. It reads through from, which is the file's device or
// another handle on the same file, so that it still works after Close.
func (f *File) Read(from io.ReaderAt, t Table, key uint64) ([]byte, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	at, ok := f.live.Get(t, key)
	if !ok {
		return nil, ErrNotFound
	}
	value := make([]byte, at.Size)
	if err := f.read(from, value, at.Offset); err != nil {
		return nil, err
	}
	if Checksum(value) != at.Sum {
		return nil, ErrChecksum
	}
	return value, nil
}

// Commit makes the changes of b, and replaces the root record, atomically and with one sync.
// It uses b up. After an error, the file must be closed.
func (f *File) Commit(b *Batch, root []byte) error {
	f.writeMu.Lock()
	defer f.writeMu.Unlock()
	if f.err == nil {
		f.err = f.makeRoom(b, root)
	}
	if f.err == nil {
		f.root, f.changed = append(f.root[:0], root...), true
		f.commitLocked(b)
		f.scheduleUpkeep()
	}
	return f.err
}

// commitLocked appends b, for which there must be room, and a commit frame. It leaves any error in f.err.
func (f *File) commitLocked(b *Batch) {
	previous, previousEnd := f.start, f.head
	if f.err = f.appendLocked(b); f.err != nil {
		return
	}
	// A segment that vanished with the end of the file would look as if it had never been written.
	// So the superblock follows the log into each new one. It can share this commit's sync,
	// because it speaks only of the commit before.
	if (previousEnd-1)/segmentData > (f.superblock.synced-1)/segmentData || f.superblock.synced == 0 && previousEnd > 0 {
		f.err = f.writeSuperblock(previous, previousEnd)
	}
	if f.err == nil {
		f.err = f.dev.Sync()
	}
	if f.err == nil {
		f.trimLocked()
	}
}

func (f *File) appendLocked(b *Batch) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i := 0; i < len(b.frames); {
		h, offset := parseHeader(b.frames[i:]), f.head+int64(i)
		seal(b.frames[i:], f.saltAt(offset), offset)
		f.live.apply(&h, offset+headerSize, false)
		i += headerSize + int(h.size)
	}
	last := len(b.frames)
	f.start = f.live.oldest(f.head + int64(last))
	b.appendCommit(f.head, f.start, f.root)
	seal(b.frames[last:], f.saltAt(f.head+int64(last)), f.head+int64(last))
	return f.append(b.frames)
}

// trimLocked frees the segments before the start of the log, unless a snapshot may need them.
func (f *File) trimLocked() {
	if f.snapshots == 0 {
		f.mu.Lock()
		f.trim(f.start)
		f.mu.Unlock()
	}
	f.updateHeadroom()
}

func (f *File) writeSuperblock(start, synced int64) error {
	f.superblock = superblock{start, synced}
	_, err := f.dev.WriteAt(f.superblock.bytes(), superblockOffset(f.older))
	f.older = 1 - f.older
	return err
}

// Snapshot returns the records as of the last commit. Until release is called, their space is not
// reused. The exception is on a full disk, where commits come first: the view's reads may then give [ErrSnapshotLost].
func (f *File) Snapshot() (v *View, release func(), err error) {
	f.writeMu.Lock()
	defer f.writeMu.Unlock()
	if f.err != nil {
		return nil, nil, f.err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.snapshots++
	return &View{Index: f.live.snapshot(), Root: slices.Clone(f.root), Source: lockedReader{f}}, func() {
		f.writeMu.Lock()
		defer f.writeMu.Unlock()
		if f.snapshots--; f.err == nil {
			f.trimLocked()
			f.scheduleUpkeep()
		}
	}, nil
}

type lockedReader struct{ f *File }

func (r lockedReader) ReadAt(p []byte, offset int64) (int, error) {
	r.f.mu.RLock()
	defer r.f.mu.RUnlock()
	if offset/segmentData < r.f.first {
		return 0, ErrSnapshotLost
	}
	return r.f.ReadAt(p, offset)
}

// Close shrinks the file if most of it is free, and records where the log ends. It does not close the device.
// It returns the error of any write that has failed, whether or not Commit has returned it.
func (f *File) Close() error {
	f.writeMu.Lock()
	defer f.writeMu.Unlock()
	f.stopUpkeep()
	if f.err == nil && f.changed {
		f.finishLocked()
	}
	err := f.err
	f.err = cmp.Or(err, errClosed)
	return err
}

func (f *File) finishLocked() {
	f.shrinkFully()
	var b Batch
	if b.appendManifest(&f.live.Index); f.err == nil && f.makeRoom(&b, f.root) == nil { // the manifest is only a help
		f.commitLocked(&b)
	}
	for range 2 {
		if f.err == nil {
			f.err = f.writeSuperblock(f.start, f.head)
		}
		if f.err == nil {
			f.err = f.dev.Sync()
		}
	}
}
