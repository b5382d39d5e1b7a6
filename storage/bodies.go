package storage

import (
	"bytes"
	"errors"
	"fmt"
)

// Codec converts bodies of type T. It has the methods of codec.Codec.
type Codec[T any] interface {
	Encode(body T) ([]byte, error)
	Decode(data []byte) (T, error)
}

// MaxBodySize is the most bytes in an encoded body.
const MaxBodySize = 128 << 20

// Encode is [Encode] with the journal's codec.
func (j *Journal[T]) Encode(body T) ([]byte, error) { return Encode(j.codec, body) }

// Encode returns the stored form of a body. It decodes that too, so that a body which could
// never be delivered fails its send. The codec shares no memory with the result, and its panics become errors.
func Encode[T any](codec Codec[T], body T) (data []byte, err error) {
	defer catchCodecPanic(&err)
	if data, err = codec.Encode(body); err != nil {
		return nil, err
	}
	if len(data) > MaxBodySize {
		return nil, fmt.Errorf("it encodes to %d bytes; the limit is %d", len(data), MaxBodySize)
	}
	data = bytes.Clone(data)
	if _, err = decode(codec, append([]byte{}, data...)); err != nil {
		return nil, fmt.Errorf("it encodes, but does not decode again: %w", err)
	}
	return data, nil
}

// Decode returns the body that has the stored form data, or an [ErrUnreadableBody]. The codec's panics become errors.
func Decode[T any](codec Codec[T], data []byte) (body T, err error) {
	if body, err = decode(codec, data); err != nil {
		err = fmt.Errorf("%w: %w", ErrUnreadableBody, err)
	}
	return body, err
}

func decode[T any](codec Codec[T], data []byte) (body T, err error) {
	defer catchCodecPanic(&err)
	return codec.Decode(data)
}

func catchCodecPanic(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("the codec panicked: %v", p)
	}
}

// ReadBody returns a message's body, decoded afresh. If the codec refuses it, data is its stored
// form. found is false if the message has gone meanwhile. The caller must not hold the queue's lock.
func (j *Journal[T]) ReadBody(seq uint64) (body T, data []byte, found bool, err error) {
	if data, found = j.bodyInMemory(seq); found {
		data = append([]byte{}, data...)
	} else {
		if data, err = j.engine.ReadBody(seq); err != nil {
			return body, nil, !errors.Is(err, ErrNoBody), err
		}
	}
	body, err = Decode(j.codec, data)
	return body, data, true, err
}

// maxRecentSize is the most bytes of committed bodies that a journal keeps. A queue whose
// consumers keep up delivers the bodies of its last commit, and then need not read them back.
const maxRecentSize = 8 << 10

// bodyInMemory returns a body that is recent, or that the engine may not have yet.
func (j *Journal[T]) bodyInMemory(seq uint64) (data []byte, found bool) {
	if seq < j.committedSeqs.Load() {
		return j.recent.Load().get(seq)
	}
	j.state.Lock()
	defer j.state.Unlock()
	if data, found = j.bodies.get(seq); found {
		return data, true
	}
	return j.writing.Load().get(seq)
}

// newBodies is the encoded bodies of consecutive messages.
type newBodies struct {
	firstSeq uint64
	data     [][]byte
	size     int // of the data and its slices, in bytes
}

func (b *newBodies) get(seq uint64) (data []byte, found bool) {
	if b == nil || seq < b.firstSeq || seq-b.firstSeq >= uint64(len(b.data)) {
		return nil, false
	}
	return b.data[seq-b.firstSeq], true
}
