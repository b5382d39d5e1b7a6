// Package strictjson reads JSON that people write, and in which a mistake must not pass unnoticed.
package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Decode is [json.Unmarshal], but refuses a field that is unknown or repeated, and skips a byte order mark.
// Its errors begin with the line and the column, and quote no value, since that may be a secret.
func Decode[V any](text []byte, into *V) error {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	at := func(offset int64, format string, args ...any) error {
		before := text[:offset]
		line, column := bytes.Count(before, []byte("\n"))+1, len(bytes.Runes(before[bytes.LastIndexByte(before, '\n')+1:]))
		return fmt.Errorf("line %d, column %d: %s", line, column, fmt.Sprintf(format, args...))
	}
	for i, r := range string(text) { // package json would put U+FFFD in place of such a byte
		if r == utf8.RuneError && !bytes.HasPrefix(text[i:], []byte("\uFFFD")) {
			return at(int64(i+1), "the text is not UTF-8")
		}
	}
	var syntax *json.SyntaxError
	if errors.As(json.Unmarshal(text, new(json.RawMessage)), &syntax) {
		return at(syntax.Offset, "%v", syntax)
	}
	names := nameOffsets{}
	if repeated, offset := names.collect(json.NewDecoder(bytes.NewReader(text))); offset > 0 {
		return at(offset, "the field %q is repeated", repeated)
	}

	var wrongType *json.UnmarshalTypeError
	unknown, err := decodeKnown(text, into)
	switch {
	case errors.As(err, &wrongType):
		kind, _, _ := strings.Cut(wrongType.Value, " ")
		if wrongType.Field == "" {
			return at(wrongType.Offset, "the top level cannot be a JSON %s", kind)
		}
		return at(wrongType.Offset, "%q cannot be a JSON %s", wrongType.Field, kind)
	case unknown == "":
		return err
	}
	// Package json reports the first unknown field, but not where it is. It is the last use of that name at which a new name would be reported.
	for _, offset := range slices.Backward(names[unknown]) {
		if found, _ := decodeKnown(slices.Concat(text[:offset], []byte("?"), text[offset:]), new(V)); found == "?"+unknown {
			return at(offset, "the field %q is unknown", unknown)
		}
	}
	return err
}

func decodeKnown[V any](text []byte, into *V) (unknownField string, _ error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err != nil {
		unknownField, _ = strconv.Unquote(strings.TrimPrefix(err.Error(), "json: unknown field "))
	}
	return unknownField, err
}

// nameOffsets has the places of each field's name.
type nameOffsets map[string][]int64

// collect reads one valid value, and stops at a name that its object has had already, in any case.
func (n nameOffsets) collect(d *json.Decoder) (repeated string, offset int64) {
	d.UseNumber()
	opening, _ := d.Token() // the text has been checked
	if _, isNested := opening.(json.Delim); !isNested {
		return "", 0
	}
	for seen := map[string]bool{}; d.More(); {
		if opening == json.Delim('{') {
			token, _ := d.Token()
			name, _ := token.(string)
			start := d.InputOffset() - int64(len(name)) - 1
			if seen[strings.ToLower(name)] {
				return name, start
			}
			seen[strings.ToLower(name)] = true
			n[name] = append(n[name], start)
		}
		if repeated, offset = n.collect(d); offset > 0 {
			return repeated, offset
		}
	}
	_, _ = d.Token()
	return "", 0
}
