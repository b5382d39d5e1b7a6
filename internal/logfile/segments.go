package logfile

import (
	"cmp"
	"errors"
	"io"

	"github.com/leaseq/leaseq/internal/index"
)

// The file is three blocks and then slots of one size. The first block is the caller's
// preamble, and the other two are superblocks.
//
// The log is a stream of bytes, cut into numbered segments. Each segment lies in any slot,
// with a label at both ends that gives its number. An offset counts the bytes of the
// stream from its beginning, so it is never used twice.
const (
	PreambleSize = 4096
	firstSlot    = 3 * PreambleSize
	slotSize     = 32 << 10
	labelSize    = 20 // the salt, the segment's number, and a checksum
	segmentData  = slotSize - 2*labelSize
)

func slotOffset(slot int64) int64 { return firstSlot + slot*slotSize }

// segments maps the log onto the file.
type segments struct {
	dev   Device
	slots int64 // in the file

	slotOf    index.Map[int64, int64] // by segment: its slot plus 1, or 0 if the segment is not in the file
	freeSlots index.Set
	first     int64 // the oldest segment that is in use
	head      int64 // the offset of the log's end

	// A salt is random, and each opening of the file has its own. A commit that a crash tore may
	// have left frames in a slot but no label, and the next commit would use the same slot and offsets.
	headSalt uint64 // of the segment that the log ends in
	newSalt  uint64 // for the segments that follow
}

// ReadAt reads from the log. A segment that is not in the file reads as zeros, which fail their checksum.
func (s *segments) ReadAt(p []byte, offset int64) (int, error) {
	return len(p), s.read(s.dev, p, offset)
}

func (s *segments) read(from io.ReaderAt, p []byte, offset int64) (err error) {
	for len(p) > 0 {
		piece, n := p[:min(int64(len(p)), segmentData-offset%segmentData)], 0
		if slot := s.slotOf.Get(offset/segmentData) - 1; slot >= 0 {
			var readErr error
			if n, readErr = from.ReadAt(piece, slotOffset(slot)+labelSize+offset%segmentData); !errors.Is(readErr, io.EOF) {
				err = cmp.Or(err, readErr)
			}
		}
		clear(piece[n:])
		p, offset = p[len(piece):], offset+int64(len(piece))
	}
	return err
}

// free returns how many bytes can be appended without growing the file.
func (s *segments) free() int64 { return (s.first+s.slots)*segmentData - s.head }

// append adds p, for which there must be room, to the log. It takes the lowest free slots, so that the end of the file empties.
func (s *segments) append(p []byte) error {
	for len(p) > 0 {
		segment, within := s.head/segmentData, s.head%segmentData
		if within == 0 {
			slot := s.freeSlots.Min()
			s.freeSlots.Remove(slot)
			s.slotOf.Set(segment, int64(slot)+1)
			s.headSalt = s.newSalt
			if err := s.writeLabels(int64(slot), label(s.newSalt, segment)); err != nil {
				return err
			}
		}
		piece := p[:min(int64(len(p)), segmentData-within)]
		if _, err := s.dev.WriteAt(piece, slotOffset(s.slotOf.Get(segment)-1)+labelSize+within); err != nil {
			return err
		}
		p, s.head = p[len(piece):], s.head+int64(len(piece))
	}
	return nil
}

// trim frees the slots of the segments that end before start.
func (s *segments) trim(start int64) {
	for ; s.first < start/segmentData; s.first++ {
		s.freeSlots.Add(uint64(s.slotOf.Get(s.first) - 1))
		s.slotOf.Delete(s.first)
	}
}

// saltAt returns the salt for a frame that is to be appended at offset.
func (s *segments) saltAt(offset int64) uint64 {
	if offset/segmentData*segmentData < s.head {
		return s.headSalt
	}
	return s.newSalt
}

func label(salt uint64, segment int64) []byte {
	b := le.AppendUint64(le.AppendUint64(make([]byte, 0, labelSize), salt), uint64(segment))
	return le.AppendUint32(b, Checksum(b))
}

var labelOffsets = [2]int64{0, slotSize - labelSize}

func (s *segments) writeLabels(slot int64, label []byte) error {
	for _, within := range labelOffsets {
		if _, err := s.dev.WriteAt(label, slotOffset(slot)+within); err != nil {
			return err
		}
	}
	return nil
}

// readLabels returns the segment in a slot, if one of its labels is intact. If a power cut has left
// them different, the slot was being reused, and the later segment counts.
func readLabels(dev Device, slot int64) (salt uint64, segment int64, ok bool) {
	var b [labelSize]byte
	for _, within := range labelOffsets {
		if n, _ := dev.ReadAt(b[:], slotOffset(slot)+within); n < labelSize || le.Uint32(b[16:]) != Checksum(b[:16]) {
			continue // if the log needs this segment, the scan reports the gap
		}
		if number := int64(le.Uint64(b[8:])); number >= segment && number < maxSegment {
			salt, segment, ok = le.Uint64(b[:]), number, true
		}
	}
	return salt, segment, ok
}

// maxSegment keeps offsets from overflowing.
const maxSegment = 1 << 46

// superblock says how far the log is known to go. The two copies are written in turn, so one can always be torn.
type superblock struct {
	start  int64 // nothing before this offset is live
	synced int64 // everything before this offset was on disk, so a flaw there is damage and not a torn write
}

const (
	magic          = "leaseq log\n\x00"
	superblockSize = len(magic) + 4 + 2*8 + 4
)

func (b superblock) bytes() []byte {
	p := le.AppendUint32([]byte(magic), Version)
	for _, n := range []uint64{uint64(b.start), uint64(b.synced)} {
		p = le.AppendUint64(p, n)
	}
	return le.AppendUint32(p, Checksum(p))
}

func superblockOffset(copyIndex int) int64 { return int64(1+copyIndex) * PreambleSize }

// readSuperblock returns the version 0 if the copy is not intact.
func readSuperblock(dev Device, copyIndex int) (b superblock, version uint32) {
	var p [superblockSize]byte
	n, _ := dev.ReadAt(p[:], superblockOffset(copyIndex))
	if fields := p[len(magic):]; n == len(p) && string(p[:len(magic)]) == magic && le.Uint32(fields[20:]) == Checksum(p[:len(p)-4]) {
		return superblock{int64(le.Uint64(fields[4:])), int64(le.Uint64(fields[12:]))}, le.Uint32(fields)
	}
	return b, 0
}
