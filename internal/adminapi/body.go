package adminapi

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"unicode/utf8"

	"github.com/leaseq/leaseq/internal/human"
)

// Body is a message's body, or the start of it.
type Body struct {
	Format Format `json:"format"`
	Size   int    `json:"size"` // of the whole body, in bytes
	Cut    bool   `json:"cut,omitempty"`
	Text   string `json:"text,omitempty"`
	Base64 []byte `json:"base64,omitempty"` // in place of Text, if the format is Binary
	Note   string `json:"note,omitempty"`   // why the body is hidden, or why the queue's codec cannot read it
}

// Format is what a body looks like.
type Format string

// The formats.
const (
	JSON   Format = "json"
	Text   Format = "text"
	Binary Format = "binary"
	Hidden Format = "hidden"
)

// NewBody returns the first limit bytes of data.
func NewBody(data []byte, limit int) Body {
	b := Body{Format: Text, Size: len(data), Cut: len(data) > limit}
	start := data[:min(limit, len(data))]
	for back := 1; b.Cut && back < utf8.UTFMax && len(start) > 0 && !utf8.RuneStart(data[len(start)]); back++ {
		start = start[:len(start)-1]
	}
	if !utf8.Valid(start) || bytes.IndexByte(start, 0) >= 0 {
		b.Format, b.Base64 = Binary, bytes.Clone(data[:min(limit, len(data))])
		return b
	}
	if b.Text = string(start); json.Valid(start) && !b.Cut {
		b.Format = JSON
	}
	return b
}

// Preview returns the start of the body as one line of about size bytes.
func (b Body) Preview(size int) string {
	switch b.Format {
	case Hidden:
		return "(hidden)"
	case Binary:
		return human.Cut(hex.EncodeToString(b.Base64[:min(size, len(b.Base64))]), size)
	}
	return human.Line(human.Cut(b.Text, size))
}

// LaidOut returns the body for reading: JSON indented, and binary as a hex dump.
func (b Body) LaidOut() string {
	if b.Format == Binary {
		return hex.Dump(b.Base64)
	}
	var indented bytes.Buffer
	if b.Format == JSON && isShallow(b.Text) && json.Indent(&indented, []byte(b.Text), "", "  ") == nil {
		return human.Lines(indented.String())
	}
	return human.Lines(b.Text)
}

// isShallow reports whether JSON is nested so little that indenting it takes linear space.
func isShallow(text string) bool {
	const maxDepth = 32
	depth, inString := 0, false
	for i := 0; i < len(text) && depth <= maxDepth; i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return depth <= maxDepth
}
