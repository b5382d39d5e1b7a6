package storage

import (
	"encoding/binary"
)

// Attributes is a message's attributes in one string, which takes a fraction of the memory of a map.
// It is their count, and then each name and value after its length, with the numbers as uvarints.
// It is empty if there are none.
type Attributes string

// PackAttributes copies the names and values of m.
func PackAttributes(m map[string]string) Attributes {
	if len(m) == 0 {
		return ""
	}
	packed := binary.AppendUvarint(make([]byte, 0, 256), uint64(len(m)))
	for name, value := range m {
		packed = append(binary.AppendUvarint(packed, uint64(len(name))), name...)
		packed = append(binary.AppendUvarint(packed, uint64(len(value))), value...)
	}
	return Attributes(packed)
}

// Map returns the attributes in a new map, or nil if there are none. They must be well formed.
func (a Attributes) Map() map[string]string {
	if a == "" {
		return nil
	}
	rest := string(a)
	number := func() int {
		n, size := binary.Uvarint([]byte(rest[:min(len(rest), binary.MaxVarintLen64)]))
		rest = rest[size:]
		return int(n)
	}
	text := func() (s string) {
		size := number()
		s, rest = rest[:size], rest[size:]
		return s
	}
	count := number()
	m := make(map[string]string, count)
	for range count {
		name := text()
		m[name] = text()
	}
	return m
}
