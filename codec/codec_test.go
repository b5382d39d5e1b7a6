package codec_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/leaseq/leaseq/codec"
)

func roundTrip[T any](t *testing.T, c codec.Codec[T], body T, want string) {
	t.Helper()
	data, err := c.Encode(body)
	if err != nil || string(data) != want {
		t.Fatalf("Encode(%v) = %q, %v; want %q", body, data, err, want)
	}
	got, err := c.Decode(data)
	if err != nil || !reflect.DeepEqual(got, body) {
		t.Fatalf("Decode(%q) = %v, %v; want %v", data, got, err, body)
	}
}

func TestEachCodecReadsWhatItWrites(t *testing.T) {
	roundTrip(t, codec.String(), "", "")
	roundTrip(t, codec.String(), "\xff\x00é", "\xff\x00é")
	roundTrip(t, codec.Bytes(), []byte{0, 255}, "\x00\xff")
	roundTrip(t, codec.JSON[map[string]int](), map[string]int{"n": 1}, `{"n":1}`)
	roundTrip(t, codec.JSON[*int](), nil, "null")
	roundTrip(t, codec.Base64(codec.String()), "", "")
	roundTrip(t, codec.Base64(codec.String()), "\xfb\xff", "+/8=")
}

func TestJSONUsesMethodsWithPointerReceivers(t *testing.T) {
	roundTrip(t, codec.JSON[big.Int](), *big.NewInt(42), "42")
}

func TestBytesSharesNoMemory(t *testing.T) {
	for _, convert := range []func([]byte) ([]byte, error){codec.Bytes().Encode, codec.Bytes().Decode} {
		in := []byte("kept")
		out, _ := convert(in)
		if clear(in); !bytes.Equal(out, []byte("kept")) {
			t.Errorf("the result changed to %q with its argument", out)
		}
	}
}

func TestBase64SkipsLineBreaks(t *testing.T) {
	line := strings.Repeat("YWFh", 19)
	for _, text := range []string{line + "YQ==", line + "\nYQ==\n", line + "\r\nYQ==\r\n", line + "YQ=\n="} {
		if got, err := codec.Base64(codec.String()).Decode([]byte(text)); err != nil || got != strings.Repeat("a", 58) {
			t.Errorf("Decode(%q) = %q, %v", text, got, err)
		}
	}
}

func TestBase64ReportsItsOwnErrorsAndTheInnerCodecs(t *testing.T) {
	c := codec.Base64(codec.JSON[float64]())
	if _, err := c.Decode([]byte("plain text")); err == nil || !strings.Contains(err.Error(), "not Base64") {
		t.Errorf("plain text gave %v", err)
	}
	if _, err := c.Decode([]byte("YWFh")); err == nil {
		t.Error("text that is not JSON was decoded")
	}
	if _, err := c.Encode(math.NaN()); err == nil {
		t.Error("NaN was encoded")
	}
}

func ExampleBase64() {
	type Order struct{ ID int }
	c := codec.Base64(codec.JSON[Order]())
	text, _ := c.Encode(Order{ID: 7})
	order, _ := c.Decode(text)
	fmt.Printf("%s %+v\n", text, order)
	// Output: eyJJRCI6N30= {ID:7}
}

func TestJSONRefusesABodyThatWouldComeBackWithAnotherValue(t *testing.T) {
	type job struct {
		ID   int64
		Text string
		Raw  json.RawMessage
		Args any
	}
	for want, body := range map[string]job{
		`the body["Args"]["id"] is 7241998877665544331`: {Args: map[string]any{"id": int64(7241998877665544331)}},
		`["Args"][1] is -9007199254740993`:              {Args: []int64{1, -(1<<53 + 1)}},
		`["Args"]["ID"] is 9223372036854775807`:         {Args: job{ID: math.MaxInt64}},
		"0.12345678901234567891":                        {Args: json.Number("0.12345678901234567891")},
		`["Text"] is not valid UTF-8`:                   {Text: "cut in \xe4\xb8"},
		`a key of the body["Args"]`:                     {Args: map[string]int{"\xff": 1}},
	} {
		if _, err := codec.Base64(codec.JSON[job]()).Encode(body); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want one with %s", err, want)
		}
	}
	for _, body := range []job{
		{ID: math.MaxInt64, Args: []any{7, int64(1) << 60, math.Pi, 1e21, uint64(1e19), float32(0.1), time.Now(), "7241998877665544331"}},
		{Text: "\uFFFD and \\ufffd", Raw: json.RawMessage(`["\ufffd", 7241998877665544331]`)},
	} {
		if _, err := codec.JSON[job]().Encode(body); err != nil {
			t.Errorf("a body that survives gave %v", err)
		}
	}
}
