package load

import (
	"encoding/binary"
	"strings"
)

// A body is its ticket, as 16 letters from a to p, and then the run's filler. The
// letters are the low and then the high halves of the ticket's bytes, which takes
// a few instructions; package hex or base64 would cost a tenth of a queue's cycle.
const (
	ticketSize = 16
	lowHalves  = 0x0F0F0F0F0F0F0F0F
	eightAs    = 0x6161616161616161
)

func newFiller(bodySize int) string {
	const letters = "abcdefghijklmnopqrstuvwxyz"
	return strings.Repeat(letters, bodySize/len(letters)+1)[:bodySize-ticketSize]
}

// A press makes bodies. It cuts small ones from a shared sheet, so that the
// allocations that a run reports are the queue's.
type press struct {
	filler string
	sheet  strings.Builder
}

func (p *press) body(t ticket) string {
	const sheetSize = 4096
	if size := ticketSize + len(p.filler); p.sheet.Cap()-p.sheet.Len() < size {
		p.sheet.Reset()
		p.sheet.Grow(max(size, sheetSize))
	}
	var text [ticketSize]byte
	bits := t.number<<producerBits | uint64(t.producer)
	binary.LittleEndian.PutUint64(text[:], bits&lowHalves+eightAs)
	binary.LittleEndian.PutUint64(text[8:], bits>>4&lowHalves+eightAs)
	start := p.sheet.Len()
	p.sheet.Write(text[:])
	p.sheet.WriteString(p.filler)
	return p.sheet.String()[start:]
}

// ticketOf reports false for a body that no press with this filler made.
func ticketOf(body, filler string) (ticket, bool) {
	if len(body) < ticketSize || body[ticketSize:] != filler {
		return ticket{}, false
	}
	low := binary.LittleEndian.Uint64([]byte(body[:8])) - eightAs
	high := binary.LittleEndian.Uint64([]byte(body[8:ticketSize])) - eightAs
	bits := high<<4 | low
	t := ticket{producer: int(bits % (1 << producerBits)), number: bits >> producerBits}
	return t, (low|high)&^lowHalves == 0 && t.number != 0
}
