package logfile

import (
	"fmt"
	"slices"
)

// Scanned is what [Scan] has found in a file.
type Scanned struct {
	View

	// Damage describes the parts of the log that cannot be read, and that may matter. A record
	// that has lost only its value is not among them: its Location says so.
	Damage []string
	// HasSuperblock is false if only the labels of some segments suggest that the file is a log.
	HasSuperblock bool
	// RootIsOld means that the end of the log is lost, so Root is from an earlier commit than the last.
	RootIsOld bool

	segments
	live       liveSet
	numbers    []int64          // of the segments that were found, in order
	salts      map[int64]uint64 // by segment
	superblock superblock
	older      int   // the copy of the superblock to write next
	start      int64 // as in the last commit
	lastBegin  int64 // the offset at which the last commit began
	torn       bool  // there are frames after the last commit
}

// Scan reads and checks a whole file, and changes nothing. It goes on past damage, and keeps every record that it can.
func Scan(dev Device) (*Scanned, error) {
	size, err := dev.Size()
	if err != nil {
		return nil, err
	}
	f := &Scanned{segments: segments{dev: dev, slots: max(size-firstSlot, 0) / slotSize}, salts: map[int64]uint64{}}
	f.Index, f.Source = &f.live.Index, &f.segments
	for i := range 2 {
		switch b, version := readSuperblock(dev, i); {
		case version > Version:
			return nil, fmt.Errorf("%w: it has version %d, and this release reads up to %d", ErrNewerVersion, version, Version)
		case version == Version && (!f.HasSuperblock || b.synced > f.superblock.synced):
			f.superblock, f.older, f.HasSuperblock = b, 1-i, true
		}
	}
	f.findSegments(size)
	if !f.HasSuperblock {
		if len(f.numbers) == 0 {
			return nil, ErrNotLog
		}
		f.Damage = append(f.Damage, "both superblocks are unreadable")
	}
	(&scanner{Scanned: f, confirmed: f.superblock.synced}).run()
	for _, segment := range f.numbers {
		switch offset := segment * segmentData; {
		case f.slotOf.Get(segment) <= f.slots || segment < f.start/segmentData || offset >= f.head:
		case offset >= max(f.lastBegin, f.superblock.synced): // a crash cut the file's growth short, and Open completes the slot
			f.slots++
		default:
			f.Damage = slices.Insert(f.Damage, 0, "it is truncated")
		}
	}
	if size < firstSlot {
		f.Damage = slices.Insert(f.Damage, 0, "it is truncated")
	}
	return f, nil
}

func (f *Scanned) findSegments(size int64) {
	for slot := int64(0); slotOffset(slot) < size; slot++ {
		salt, segment, ok := readLabels(f.dev, slot)
		if ok && segment >= f.superblock.start/segmentData && f.slotOf.Get(segment) == 0 {
			f.slotOf.Set(segment, slot+1)
			f.numbers, f.salts[segment] = append(f.numbers, segment), salt
		}
	}
	slices.Sort(f.numbers)
}

// scanner replays the log. A flaw in the last commit is a torn write, and that commit was never
// acknowledged. A flaw before a later commit is damage. So frames and flaws wait in pending
// until something confirms that they were on disk.
type scanner struct {
	*Scanned

	window    window
	pending   []finding
	confirmed int64 // everything before this offset was on disk
	flawEnd   int64 // the end of the latest flaw of any kind
	gaps      []finding
	rootLost  bool // the last commit frame has lost its value
}

// A finding is a frame, or with kind 0 the start of a gap in which no frame can be read.
type finding struct {
	header
	offset  int64
	end     int64
	damaged bool   // its value is lost
	value   []byte // only of a commit or a manifest
}

func (s *scanner) read(offset int64, size int) []byte {
	const readAhead = 8 * segmentData
	data, err := s.window.read(&s.segments, offset, size, readAhead)
	if err != nil {
		s.Damage = append(s.Damage, err.Error())
	}
	return data
}

func (s *scanner) saltOf(offset int64) uint64 { return s.salts[offset/segmentData] }

func (s *scanner) run() {
	const noCommit = -1
	previousCommitEnd := int64(noCommit)
	for offset := s.superblock.start; ; {
		frame, found := s.nextFrame(offset)
		if !found {
			s.torn = len(s.pending) > 0
			s.pending = append(s.pending, finding{offset: offset, end: s.confirmed})
			s.replayConfirmed()
			s.finish()
			return
		}
		// A commit is synced before the next is written.
		s.confirmed, previousCommitEnd = max(s.confirmed, previousCommitEnd), noCommit
		s.pending = append(s.pending, frame)
		if offset = frame.end; frame.kind == kindCommit {
			begin := min(int64(frame.key), frame.offset)
			s.confirmed, previousCommitEnd = max(s.confirmed, begin), frame.end
			// A commit can free its own first segments, which the next may then overwrite.
			if s.flawEnd <= begin || len(frame.value) >= 8 && s.flawEnd <= int64(le.Uint64(frame.value)) {
				s.confirmed = max(s.confirmed, frame.end)
			}
		}
		s.replayConfirmed()
	}
}

// nextFrame returns the first frame at or after from. It notes any gap before that.
func (s *scanner) nextFrame(from int64) (f finding, found bool) {
	f.offset = from
	b := s.read(from, headerSize)
	if !isSealed(b, s.saltOf(from), from) {
		if b = s.repair(b, from); b == nil {
			if f.offset, found = s.search(from + 1); !found {
				return f, false
			}
			b = s.read(f.offset, headerSize)
		}
		s.flawEnd = max(f.offset, from+1)
		s.pending = append(s.pending, finding{offset: from, end: s.flawEnd})
	}
	f.header = parseHeader(b)
	f.end = f.offset + headerSize + int64(f.size)
	value := s.read(f.offset+headerSize, int(f.size))
	if f.damaged = Checksum(value) != f.sum; f.damaged {
		s.flawEnd = f.end
	} else if f.kind == kindCommit || f.kind == kindManifest {
		f.value = slices.Clone(value)
	}
	return f, true
}

// repair returns the header that differs from b in one bit, if there is one.
func (s *scanner) repair(b []byte, offset int64) []byte {
	b = slices.Clone(b)
	for bit := range 8 * headerSize {
		if b[bit/8] ^= 1 << (bit % 8); isSealed(b, s.saltOf(offset), offset) {
			return b
		}
		b[bit/8] ^= 1 << (bit % 8)
	}
	return nil
}

// search returns the first offset, from the given one on, that has a frame's header.
func (s *scanner) search(from int64) (offset int64, found bool) {
	i, _ := slices.BinarySearch(s.numbers, from/segmentData)
	for _, segment := range s.numbers[i:] {
		salt := s.salts[segment]
		for offset = max(from, segment*segmentData); offset < (segment+1)*segmentData; offset++ {
			if isSealed(s.read(offset, headerSize), salt, offset) {
				return offset, true
			}
		}
	}
	return 0, false
}

func (s *scanner) replayConfirmed() {
	n := 0
	for ; n < len(s.pending) && s.pending[n].offset < s.confirmed; n++ {
		switch f := &s.pending[n]; f.kind {
		case 0:
			s.gaps, s.RootIsOld = append(s.gaps, *f), true
		case kindCommit:
			if s.rootLost = len(f.value) < 8; !s.rootLost {
				s.start, s.Root, s.lastBegin = int64(le.Uint64(f.value)), f.value[8:], int64(f.key)
			}
			s.RootIsOld = s.rootLost
		case kindManifest:
			if len(s.gaps) > 0 && !f.damaged {
				s.reconcile(f)
			}
		default:
			s.live.apply(&f.header, f.offset+headerSize, f.damaged)
		}
	}
	if n > 0 {
		s.pending = s.pending[:copy(s.pending, s.pending[n:])]
	}
}

// reconcile makes table 0 agree with a manifest, after a gap that may have held puts or deletes.
func (s *scanner) reconcile(manifest *finding) {
	unlisted := s.live.tables[0].Copy()
	eachInManifest(manifest.value, func(key uint64) {
		if at, ok := unlisted.Delete(key); !ok || at.Offset < s.start {
			s.live.apply(&header{kind: kindPut, key: key}, manifest.offset+headerSize, true)
		}
	})
	for key := range unlisted.Scan {
		s.live.delete(0, key)
	}
}

// finish forgets what lies before the live part of the log. Its slots may have been reused,
// so frames that replaced or deleted those records can be missing, and gaps there are normal.
func (s *scanner) finish() {
	s.head = s.confirmed
	for s.live.oldest(s.start) < s.start {
		s.live.delete(s.live.byAge.first().table, s.live.byAge.first().key)
	}
	for _, gap := range s.gaps {
		if gap.end > s.start {
			s.Damage = append(s.Damage, s.describe(gap))
		}
	}
	if s.rootLost {
		s.Damage = append(s.Damage, "the last commit's header is unreadable")
	}
}

func (s *scanner) describe(gap finding) string {
	from := max(gap.offset, s.start)
	slot := s.slotOf.Get(from/segmentData) - 1
	if slot < 0 {
		return fmt.Sprintf("%d bytes of the log are missing, so the file is truncated or overwritten", gap.end-from)
	}
	return fmt.Sprintf("%d bytes of the log are unreadable, from byte %d of the file", gap.end-from, slotOffset(slot)+labelSize+from%segmentData)
}
