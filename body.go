package leaseq

import (
	"bytes"
	"maps"
	"reflect"
)

// bodyKind says whether bodies of type T have a size, and whether they are copied.
// It goes by the underlying type, so that json.RawMessage is a byte slice.
type bodyKind[T any] struct{ sized, copied bool }

func kindOfBody[T any]() bodyKind[T] {
	t := reflect.TypeFor[T]()
	isBytes := t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
	return bodyKind[T]{sized: isBytes || t.Kind() == reflect.String, copied: isBytes}
}

// size returns the bytes that count against the limits.
func (k bodyKind[T]) size(body *T) int {
	if s, ok := any(body).(*string); ok {
		return len(*s)
	}
	if !k.sized {
		return 0
	}
	return reflect.ValueOf(body).Elem().Len()
}

// detach replaces a body and attributes with copies that share no memory with them.
// Stored ones never change, so they can be copied outside the lock.
func (k bodyKind[T]) detach(body *T, attributes *map[string]string) {
	if k.copied {
		cloneBytes(body)
	}
	if *attributes != nil {
		*attributes = maps.Clone(*attributes)
	}
}

func cloneBytes[T any](body *T) {
	if b, ok := any(body).(*[]byte); ok {
		*b = bytes.Clone(*b)
		return
	}
	named := *body // reflection moves this copy to the heap, and not the caller's variable
	v := reflect.ValueOf(&named).Elem()
	v.SetBytes(bytes.Clone(v.Bytes()))
	*body = named
}
