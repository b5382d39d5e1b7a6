package load

import (
	"encoding/binary"
	"strings"
)

// A body is its message's key, written as 16 letters from a to p, followed by the run's filler
// text. The first 8 letters hold the low 4 bits of each of the key's bytes, and the other 8 hold
// the high 4 bits. This encoding takes a few instructions. Package hex or base64 would add a
// tenth to the time of an in-memory send, receive and delete.
const (
	keySize    = 16
	lowNibbles = 0x0F0F0F0F0F0F0F0F
	eightAs    = 0x6161616161616161
)

func newFiller(bodySize int) string {
	const letters = "abcdefghijklmnopqrstuvwxyz"
	return strings.Repeat(letters, bodySize/len(letters)+1)[:bodySize-keySize]
}

// A bodyBuilder makes message bodies. It slices small ones out of a shared chunk of memory, so
// that the allocations that a run reports are almost all the queue's.
type bodyBuilder struct {
	filler string
	chunk  strings.Builder
}

func (b *bodyBuilder) body(key messageKey) string {
	const chunkSize = 4096
	if size := keySize + len(b.filler); b.chunk.Cap()-b.chunk.Len() < size {
		b.chunk.Reset()
		b.chunk.Grow(max(size, chunkSize))
	}
	var text [keySize]byte
	bits := key.number<<producerBits | uint64(key.producer)
	binary.LittleEndian.PutUint64(text[:], bits&lowNibbles+eightAs)
	binary.LittleEndian.PutUint64(text[8:], bits>>4&lowNibbles+eightAs)
	start := b.chunk.Len()
	b.chunk.Write(text[:])
	b.chunk.WriteString(b.filler)
	return b.chunk.String()[start:]
}

// parseKey returns the key in a body. It returns false if no bodyBuilder with this filler could
// have made the body.
func parseKey(body, filler string) (messageKey, bool) {
	if len(body) < keySize || body[keySize:] != filler {
		return messageKey{}, false
	}
	low := binary.LittleEndian.Uint64([]byte(body[:8])) - eightAs
	high := binary.LittleEndian.Uint64([]byte(body[8:keySize])) - eightAs
	bits := high<<4 | low
	key := messageKey{producer: int(bits % (1 << producerBits)), number: bits >> producerBits}
	return key, (low|high)&^lowNibbles == 0 && key.number != 0
}
