package main

const (
	bodySize = 64
	// A body starts with its number, written as letters of four bits each. Letters need no
	// escaping in XML or in forms.
	numberSize = 6
	maxBodies  = 1 << (4 * numberSize)
)

// bodies holds every message's body, made before timing starts. The bodies are overlapping
// slices of one text, so they take up little of the CPU cache that the peer needs.
type bodies struct {
	text string
	raw  []byte
}

func newBodies(n int) bodies {
	raw := make([]byte, n*numberSize+bodySize)
	for i := range raw {
		number, digit := i/numberSize, i%numberSize
		raw[i] = 'a' + byte(number>>(4*digit)&15)
	}
	return bodies{text: string(raw), raw: raw}
}

func (b *bodies) body(number int) string {
	return b.text[number*numberSize:][:bodySize]
}

func (b *bodies) bodyBytes(number int) []byte {
	return b.raw[number*numberSize:][:bodySize:bodySize]
}

// numberOf returns a body's number, or -1 if the body has the wrong length.
func numberOf[B string | []byte](body B) int {
	if len(body) != bodySize {
		return -1
	}
	return int(body[0]-'a') | int(body[1]-'a')<<4 | int(body[2]-'a')<<8 |
		int(body[3]-'a')<<12 | int(body[4]-'a')<<16 | int(body[5]-'a')<<20
}
