// Package codec turns message bodies into bytes and back, for queues that keep
// them in a file or send them over a network.
package codec

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
)

// Codec converts bodies of type T. Its methods may be called concurrently.
//
// Neither method may change its argument. Either may return memory that it shares
// with its argument, so a caller that goes on to reuse one must copy the other.
// The codecs of this package share none.
type Codec[T any] interface {
	// Encode returns bytes from which Decode can rebuild body.
	Encode(body T) ([]byte, error)
	// Decode returns the body that data holds.
	Decode(data []byte) (T, error)
}

// String returns a codec that stores a string's bytes as they are, valid UTF-8 or not.
func String() Codec[string] { return stringCodec{} }

type stringCodec struct{}

func (stringCodec) Encode(body string) ([]byte, error) { return []byte(body), nil }
func (stringCodec) Decode(data []byte) (string, error) { return string(data), nil }

// Bytes returns a codec that copies bytes as they are. It does not tell nil from empty.
func Bytes() Codec[[]byte] { return bytesCodec{} }

type bytesCodec struct{}

func (bytesCodec) Encode(body []byte) ([]byte, error) { return bytes.Clone(body), nil }
func (bytesCodec) Decode(data []byte) ([]byte, error) { return bytes.Clone(data), nil }

// JSON returns a codec that follows the rules of [encoding/json]: unexported fields are left
// out, and unknown ones are ignored. It refuses to encode a body that would be decoded with another
// value: a string that is not valid UTF-8, or a number in an interface that a float64 cannot hold.
func JSON[T any]() Codec[T] { return jsonCodec[T]{} }

type jsonCodec[T any] struct{}

func (jsonCodec[T]) Encode(body T) ([]byte, error) {
	// Through a pointer, so that a MarshalJSON method on *T is used, as its UnmarshalJSON will be.
	data, err := json.Marshal(&body)
	if err == nil {
		err = checkLossless[T](data)
	}
	if err != nil {
		return nil, err
	}
	return data, nil
}

func (jsonCodec[T]) Decode(data []byte) (T, error) {
	var body T
	err := json.Unmarshal(data, &body)
	return body, err
}

// Base64 returns a codec that writes inner's bytes as standard, padded Base64, which
// the Java, Python and PHP SDKs of MNS send and expect by default. It skips line breaks
// when it reads.
func Base64[T any](inner Codec[T]) Codec[T] { return base64Codec[T]{inner} }

type base64Codec[T any] struct{ inner Codec[T] }

func (c base64Codec[T]) Encode(body T) ([]byte, error) {
	data, err := c.inner.Encode(body)
	if err != nil {
		return nil, err
	}
	return base64.StdEncoding.AppendEncode(nil, data), nil
}

func (c base64Codec[T]) Decode(text []byte) (T, error) {
	data, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		var none T
		return none, fmt.Errorf("codec: the body is not Base64: %w", err)
	}
	return c.inner.Decode(data)
}
