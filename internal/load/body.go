package load

import (
	"encoding/base64"
	"encoding/binary"
	"strings"
)

// A body is its ticket in Base64, and then the run's filler.
const (
	ticketBytes = 12
	ticketSize  = ticketBytes / 3 * 4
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
	var (
		raw  [ticketBytes]byte
		text [ticketSize]byte
	)
	binary.LittleEndian.PutUint64(raw[:], t.number)
	binary.LittleEndian.PutUint32(raw[8:], t.producer)
	base64.StdEncoding.Encode(text[:], raw[:])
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
	var raw [ticketBytes]byte
	n, _ := base64.StdEncoding.Decode(raw[:], []byte(body[:ticketSize])) // an error shows in n
	t := ticket{number: binary.LittleEndian.Uint64(raw[:]), producer: binary.LittleEndian.Uint32(raw[8:])}
	return t, n == ticketBytes && t.number != 0
}
