package codec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// encoding/json changes two kinds of value without an error. It decodes a number that is held
// in an interface as a float64, which has fewer digits than an int64. And it encodes invalid
// UTF-8 as this escape.
var replacementEscape = []byte(`\ufffd`)

// exactDigits is how many significant digits a float64 always keeps.
const exactDigits = 15

// checkLossless returns an error that names the first value that decoding data as a T would change.
// Few bodies have a long number or that escape, and the others are spared the work.
func checkLossless[T any](data []byte) error {
	replacements := bytes.Count(data, replacementEscape)
	if replacements == 0 && !hasLongNumber(data) {
		return nil
	}
	var decoded T
	if json.Unmarshal(data, &decoded) != nil {
		return nil // the receiver may have another type, and if not it gets an error
	}
	again, err := json.Marshal(&decoded)
	if err != nil {
		return nil // there is nothing to compare with
	}
	// The escape survives where it is the sender's own, as in a json.RawMessage.
	return compare("the body", parse(data), parse(again), replacements > bytes.Count(again, replacementEscape))
}

// hasLongNumber reports whether data has a long run of digits. It skips those that begin a string, as IDs often do.
func hasLongNumber(data []byte) bool {
	run := 0
	for i, c := range data {
		if (c < '0' || c > '9') && c != '.' {
			run = 0
		} else if run++; run > exactDigits && (i < run || data[i-run] != '"') {
			return true
		}
	}
	return false
}

// parse reads JSON that encoding/json has written, and keeps each number's text.
func parse(data []byte) (tree any) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&tree)
	return tree
}

// compare looks only at the values that both trees have, since a type may leave out or add fields on purpose.
func compare(path string, sent, received any, hadInvalidText bool) (err error) {
	switch sent := sent.(type) {
	case json.Number:
		if received, ok := received.(json.Number); ok && !sameNumber(sent, received) {
			return fmt.Errorf("codec: %s is %s, but would be decoded as %s; give it a field of its own type, or send it as a string", path, sent, received)
		}
	case string:
		if hadInvalidText && strings.ContainsRune(sent, '\uFFFD') {
			return fmt.Errorf("codec: %s is not valid UTF-8, and would be decoded as %.64q; use []byte or strings.ToValidUTF8", path, sent)
		}
	case []any:
		received, _ := received.([]any)
		for i := 0; i < min(len(sent), len(received)) && err == nil; i++ {
			err = compare(fmt.Sprintf("%s[%d]", path, i), sent[i], received[i], hadInvalidText)
		}
	case map[string]any:
		received, _ := received.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(sent)) {
			if err = compare("a key of "+path, name, nil, hadInvalidText); err == nil {
				err = compare(fmt.Sprintf("%s[%.64q]", path, name), sent[name], received[name], hadInvalidText)
			}
			if err != nil {
				break
			}
		}
	}
	return err
}

// sameNumber also accepts a float64 that holds the sent number exactly, though it prints with fewer digits.
func sameNumber(sent, received json.Number) bool {
	if sent == received {
		return true
	}
	want, okSent := new(big.Rat).SetString(string(sent))
	got, okReceived := new(big.Rat).SetString(string(received))
	float, err := strconv.ParseFloat(string(received), 64)
	return okSent && okReceived && (want.Cmp(got) == 0 || err == nil && want.Cmp(new(big.Rat).SetFloat64(float)) == 0)
}
