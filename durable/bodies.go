package durable

import (
	"bytes"
	"fmt"

	"github.com/leaseq/leaseq/codec"
)

// maxBodySize is in encoded bytes. A 32-bit bbolt cannot address a record of twice this.
const maxBodySize = 128 << 20

// bodies keeps a user's codec from harming the queue or its file. The codec never
// shares memory with either, and its panics become errors.
type bodies[T any] struct{ codec codec.Codec[T] }

// Encode also decodes. One body that cannot be read would stop the file from opening,
// and what a codec loses should show at the first Receive, not after a restart.
func (b bodies[T]) Encode(body T) (data []byte, stored T, err error) {
	defer catchCodecPanic(&err)
	if data, err = b.codec.Encode(body); err != nil {
		return nil, stored, err
	}
	if len(data) > maxBodySize {
		return nil, stored, fmt.Errorf("it encodes to %d bytes; the limit is %d", len(data), maxBodySize)
	}
	data = bytes.Clone(data)
	if stored, err = b.decode(data); err != nil {
		return nil, stored, fmt.Errorf("it encodes, but does not decode again: %w", err)
	}
	return data, stored, nil
}

func (b bodies[T]) decode(data []byte) (body T, err error) {
	defer catchCodecPanic(&err)
	return b.codec.Decode(append([]byte{}, data...))
}

func catchCodecPanic(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("the codec panicked: %v", p)
	}
}
