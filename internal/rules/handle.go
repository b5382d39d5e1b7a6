package rules

import (
	"encoding/binary"
	"encoding/hex"
)

// HandleText is the text of an ID or a receipt that one of this module's queues has made: two numbers, each as 16 hex digits in upper case.
type HandleText [32]byte

// FormatHandle returns the text for a nonce and a sequence number.
func FormatHandle(nonce, seq uint64) (text HandleText) {
	const digits = "0123456789ABCDEF"
	for i := range 16 {
		text[15-i], text[31-i] = digits[nonce>>(4*i)&15], digits[seq>>(4*i)&15]
	}
	return text
}

// ParseHandle undoes FormatHandle. The nonce is 0 for text in any other form.
func ParseHandle(text []byte) (nonce, seq uint64) {
	var raw [16]byte
	if len(text) != len(HandleText{}) {
		return 0, 0
	}
	_, _ = hex.Decode(raw[:], text) // the comparison covers an error, and lower case too
	nonce, seq = binary.BigEndian.Uint64(raw[:]), binary.BigEndian.Uint64(raw[8:])
	if FormatHandle(nonce, seq) != HandleText(text) {
		return 0, 0
	}
	return nonce, seq
}
