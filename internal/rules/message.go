package rules

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"strings"
)

// The texts for an attempt that ended because its lease ran out.
const (
	LapsedError      = "the lease lapsed: its holder crashed, stalled or gave up"
	LapsedDeadReason = "the last lease that MaxDequeueCount allows has ended"
)

// NewNonce returns 64 random bits that are not all 0. It draws from the runtime's ChaCha8 generator, which the system seeds.
func NewNonce() uint64 {
	for {
		if n := rand.Uint64(); n != 0 {
			return n
		}
	}
}

// BodyKind says whether bodies of type T have a size, and whether they are copied.
// It goes by the underlying type, so that json.RawMessage counts as a byte slice.
type BodyKind[T any] struct{ sized, copied bool }

// KindOfBody returns the BodyKind of T.
func KindOfBody[T any]() BodyKind[T] {
	t := reflect.TypeFor[T]()
	isBytes := t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
	return BodyKind[T]{sized: isBytes || t.Kind() == reflect.String, copied: isBytes}
}

// Size returns the bytes that count against the limits.
func (k BodyKind[T]) Size(body *T) int {
	if s, ok := any(body).(*string); ok {
		return len(*s)
	}
	if !k.sized {
		return 0
	}
	return reflect.ValueOf(body).Elem().Len()
}

// BodyTooLarge refuses a body whose Size is over the limit.
func BodyTooLarge(size, limit int) error {
	return OutOfRange("the body's size in bytes", size, 0, limit)
}

// Unshare replaces a body that is a byte slice with a copy.
func (k BodyKind[T]) Unshare(body *T) {
	if k.copied {
		cloneBytes(body)
	}
}

func cloneBytes[T any](body *T) {
	if b, ok := any(body).(*[]byte); ok {
		*b = bytes.Clone(*b)
		return
	}
	named := *body // so that reflection moves this copy to the heap, and not the caller's variable
	v := reflect.ValueOf(&named).Elem()
	v.SetBytes(bytes.Clone(v.Bytes()))
	*body = named
}

// maxReasonSize is the most bytes that are kept of a LastError or a DeadReason.
const maxReasonSize = 4096

// CopyReason cuts a reason between two characters, and copies it in case it is a slice of something large.
func CopyReason(reason string) string {
	if len(reason) > maxReasonSize {
		reason = strings.ToValidUTF8(reason[:maxReasonSize], "")
	}
	return strings.Clone(reason)
}
