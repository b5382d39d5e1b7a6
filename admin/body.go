package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"

	"github.com/leaseq/leaseq"
)

// content is a body as bytes.
type content struct {
	data   []byte
	hidden bool
	note   string // why it is hidden, or what is wrong with it
}

// A bodyType turns bodies of type T into bytes and back.
type bodyType[T any] struct {
	isRaw       bool // a string or a byte slice, which is its own bytes; any other goes through JSON
	hideAll     bool
	hideRunning bool
}

func newBodyType[T any](hide, inMemory bool) bodyType[T] {
	t := reflect.TypeFor[T]()
	_, readsJSON := any(new(T)).(json.Unmarshaler)
	return bodyType[T]{
		isRaw:   !readsJSON && (t.Kind() == reflect.String || t.Kind() == reflect.Slice && t.Elem() == reflect.TypeFor[byte]()),
		hideAll: hide,
		// A handler should leave its body alone. But if one writes to a map while it is read here, the process ends.
		hideRunning: inMemory && mayHoldMap(t, map[reflect.Type]bool{}),
	}
}

func mayHoldMap(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return mayHoldMap(t.Elem(), seen)
	case reflect.Struct:
		for i := range t.NumField() {
			if mayHoldMap(t.Field(i).Type, seen) {
				return true
			}
		}
	}
	return t.Kind() == reflect.Map || t.Kind() == reflect.Interface
}

func (b bodyType[T]) read(m *leaseq.Message[T]) content {
	switch {
	case b.hideAll:
		return content{hidden: true, note: "This dashboard hides bodies."}
	case b.hideRunning && m.State == leaseq.Inactive:
		return content{hidden: true, note: "Its handler shares this body, and may be changing it."}
	case m.DecodeError != nil:
		return content{data: []byte(m.DecodeError.Raw), note: "The queue cannot read this body: " + m.DecodeError.Err.Error()}
	}
	data, err := b.encode(&m.Body)
	if err != nil {
		return content{hidden: true, note: "This body cannot be shown: " + err.Error()}
	}
	return content{data: data}
}

func (b bodyType[T]) encode(body *T) (_ []byte, err error) {
	if v := reflect.ValueOf(body).Elem(); b.isRaw && v.Kind() == reflect.String {
		return []byte(v.String()), nil
	} else if b.isRaw {
		return v.Bytes(), nil
	}
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("its MarshalJSON panicked: %v", p)
		}
	}()
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(body)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}

// example returns the JSON of the zero body, or "" if bodies are not JSON.
func (b bodyType[T]) example() string {
	data, _ := b.encode(new(T))
	return string(data)
}

func (b bodyType[T]) parse(text []byte) (body T, err error) {
	if v := reflect.ValueOf(&body).Elem(); b.isRaw && v.Kind() == reflect.String {
		v.SetString(string(text))
	} else if b.isRaw {
		v.SetBytes(text)
	} else if err := decodeStrictly(bytes.NewReader(text), &body); err != nil {
		return body, invalid("the body must be JSON for the type %v: %w", v.Type(), err)
	}
	return body, nil
}

// decodeStrictly refuses a misspelt field, which would otherwise be dropped without a word.
func decodeStrictly[V any](r io.Reader, into *V) error {
	decoder := json.NewDecoder(r)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); errors.Is(err, io.EOF) {
		return errEmptyJSON
	} else if err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("there is more after the first value")
	}
	return nil
}

var errEmptyJSON = errors.New("it is empty")
