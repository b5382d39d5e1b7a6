package logfile

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
)

// A frame is one entry of the log: a header, and then a value of header.size bytes.
type header struct {
	kind  kind
	table Table
	spare uint16 // bytes to keep free for as long as the record lives
	size  uint32
	key   uint64
	sum   uint32 // of the value
}

const headerSize = 23

type kind uint8

const (
	kindPut      kind = iota + 1
	kindDelete        // has no value
	kindClear         // deletes every record
	kindCommit        // its key is the offset at which the commit began; see appendCommit
	kindPadding       // fills the rest of a segment
	kindManifest      // lists the keys of table 0; see appendManifest
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	le         = binary.LittleEndian
)

// Checksum returns the CRC-32C of data.
func Checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// put writes all of h but its check, which seal adds.
func (h *header) put(b []byte) {
	b[4] = byte(h.kind)<<4 | byte(h.table)
	le.PutUint16(b[5:], h.spare)
	le.PutUint32(b[7:], h.size)
	le.PutUint64(b[11:], h.key)
	le.PutUint32(b[19:], h.sum)
}

func parseHeader(b []byte) header {
	return header{kind(b[4] >> 4), Table(b[4] & 0x0F), le.Uint16(b[5:]), le.Uint32(b[7:]), le.Uint64(b[11:]), le.Uint32(b[19:])}
}

// headerCheck ties a header to its offset in the log, and to the salt of the segment in which it begins.
// So neither an old frame in a reused slot nor a frame inside a value can pass for a new one.
func headerCheck(b []byte, salt uint64, offset int64) uint32 {
	const multiplier = 0x9E3779B97F4A7C15 // spreads the offset over the top 32 bits
	return crc32.Update(uint32((salt+uint64(offset))*multiplier>>32), castagnoli, b[4:headerSize])
}

func seal(b []byte, salt uint64, offset int64) { le.PutUint32(b, headerCheck(b, salt, offset)) }

func isSealed(b []byte, salt uint64, offset int64) bool {
	k := kind(b[4] >> 4)
	return k >= kindPut && k <= kindManifest && b[4]&0x0F < Tables && le.Uint32(b[7:]) <= MaxValueSize &&
		le.Uint32(b) == headerCheck(b, salt, offset)
}

// MaxValueSize is the most bytes in a record's value.
const MaxValueSize = 256 << 20

// Batch is the changes of one commit. The zero Batch is empty.
type Batch struct {
	frames  []byte
	largest int64 // the size of its largest value
}

// Put adds a record, or replaces it. Its value is the parts, joined. For as long as the
// record lives, the file keeps spare more bytes allocated, for later changes that concern it.
func (b *Batch) Put(t Table, key uint64, spare uint16, parts ...[]byte) {
	b.add(header{kind: kindPut, table: t, spare: spare, key: key}, parts...)
}

// Delete deletes a record.
func (b *Batch) Delete(t Table, key uint64) { b.add(header{kind: kindDelete, table: t, key: key}) }

// Clear deletes every record.
func (b *Batch) Clear() { b.add(header{kind: kindClear}) }

// Len returns the bytes that the batch will take in the log.
func (b *Batch) Len() int { return len(b.frames) }

// Reset empties the batch, and makes room in it for about size bytes.
func (b *Batch) Reset(size int) { *b = Batch{frames: slices.Grow(b.frames[:0], size)} }

func (b *Batch) add(h header, parts ...[]byte) {
	start := len(b.frames)
	b.frames = append(b.frames, make([]byte, headerSize)...)
	for _, part := range parts {
		b.frames = append(b.frames, part...)
	}
	value := b.frames[start+headerSize:]
	h.size, h.sum = uint32(len(value)), Checksum(value)
	h.put(b.frames[start:])
	b.largest = max(b.largest, int64(h.size))
}

// appendCommit ends a commit that began at the offset begin. Its value is the offset at which
// the live part of the log starts, and then the caller's root record.
func (b *Batch) appendCommit(begin, start int64, root []byte) {
	var field [8]byte
	le.PutUint64(field[:], uint64(start))
	b.add(header{kind: kindCommit, key: uint64(begin)}, field[:], root)
}

func commitSize(root []byte) int64 { return headerSize + 8 + int64(len(root)) }

// appendManifest lists the keys of table 0, as pairs of varints: the distance from the end of
// the previous run of consecutive keys, and the length of the next. The list repeats what
// the log says, so that after damage a reader can name the records that it has lost.
func (b *Batch) appendManifest(x *Index) {
	var list []byte
	var end, runStart, runEnd uint64
	flush := func() {
		if runEnd > runStart {
			list = binary.AppendUvarint(binary.AppendUvarint(list, runStart-end), runEnd-runStart)
			end = runEnd
		}
	}
	for key := range x.All(0) {
		if key != runEnd {
			flush()
			runStart = key
		}
		runEnd = key + 1
	}
	flush()
	b.add(header{kind: kindManifest}, list)
}

// eachInManifest calls f for each key of a manifest, in order.
func eachInManifest(list []byte, f func(key uint64)) {
	for key := uint64(0); len(list) > 0; {
		gap, n := binary.Uvarint(list)
		length, m := binary.Uvarint(list[max(n, 0):])
		if n <= 0 || m <= 0 {
			return
		}
		for key, list = key+gap, list[n+m:]; length > 0; key, length = key+1, length-1 {
			f(key)
		}
	}
}
