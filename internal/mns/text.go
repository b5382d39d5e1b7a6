package mns

import (
	"bytes"
	"encoding/binary"
	"encoding/xml"
	"fmt"
	"strings"
	"unicode/utf8"
	"unsafe"
)

// isPlainByte is true for the bytes that need no check and no escaping in an element's text.
var isPlainByte = func() (table [256]bool) {
	for c := ' '; c < utf8.RuneSelf; c++ {
		table[c] = c != '<' && c != '>' && c != '&'
	}
	return table
}()

// plainPrefixLen returns how many leading bytes of s need neither a check nor an
// escape. For IDs, base64 and most JSON, that is all of them.
func plainPrefixLen(s string) int {
	i := 0
	for i+8 <= len(s) && isPlainWord(binary.LittleEndian.Uint64([]byte(s[i:i+8]))) {
		i += 8
	}
	for i < len(s) && isPlainByte[s[i]] {
		i++
	}
	return i
}

// isPlainWord is isPlainByte for eight bytes. Taking n from an ASCII byte sets its top bit if it is below n.
func isPlainWord(w uint64) bool {
	const each = 0x0101010101010101
	below := func(w, n uint64) uint64 { return w - each*n }
	return (w|below(w, ' ')|below(w^each*'<', 1)|below(w^each*'>', 1)|below(w^each*'&', 1))&(each*0x80) == 0
}

// appendEscaped appends s as XML text. It calls xml.EscapeText only on the runs of bytes that
// need it, for two reasons. That function is slow, and it would expand every quote in a JSON
// body to five bytes that the receiver must decode again.
func appendEscaped(dst []byte, s string) []byte {
	if plainPrefixLen(s) == len(s) {
		return append(dst, s...)
	}
	buf, text := bytes.NewBuffer(dst), []byte(s)
	for from, to := 0, 0; from < len(text); from = to {
		for to < len(text) && isPlainByte[text[to]] == isPlainByte[text[from]] {
			to++
		}
		if isPlainByte[text[from]] {
			buf.Write(text[from:to])
		} else {
			_ = xml.EscapeText(buf, text[from:to]) // a write to a bytes.Buffer cannot fail
		}
	}
	return buf.Bytes()
}

// maxEscapedSize returns an upper bound on the length of s as XML text, if that can carry it.
func maxEscapedSize(s string) int {
	size := len(s)
	for _, escaped := range []string{"<", ">", "&", "\t", "\n", "\r"} {
		size += len("#x9;") * strings.Count(s, escaped)
	}
	return size
}

// CheckText returns an error if XML 1.0 cannot carry s, even escaped: that is,
// if s has invalid UTF-8, U+FFFE, U+FFFF, or a C0 control other than tab, LF and CR.
func CheckText(s string) error {
	skipped := plainPrefixLen(s)
	for i, r := range s[skipped:] {
		switch at := skipped + i; {
		case r >= ' ' && r < utf8.RuneError, r == '\t', r == '\n', r == '\r', r > 0xFFFF:
		case r != utf8.RuneError:
			return fmt.Errorf("XML cannot carry %U, at byte %d", r, at)
		default:
			if _, size := utf8.DecodeRuneInString(s[at:]); size == 1 {
				return fmt.Errorf("XML cannot carry invalid UTF-8, at byte %d", at)
			}
		}
	}
	return nil
}

// commonReferences are those that the SDKs and [Append] write.
var commonReferences = map[string]byte{
	"lt": '<', "gt": '>', "amp": '&', "quot": '"', "apos": '\'',
	"#34": '"', "#39": '\'', "#x9": '\t', "#xA": '\n', "#xD": '\r', "#10": '\n', "#13": '\r',
}

// unescapeSimple returns the text that raw, which has no markup, stands for. It keeps CRs.
// It returns false if raw is not valid, or has a reference that is not a common one.
func unescapeSimple(raw []byte) (text []byte, ok bool) {
	if bytes.Contains(raw, []byte("]]>")) || CheckText(unsafe.String(unsafe.SliceData(raw), len(raw))) != nil {
		return nil, false
	}
	for {
		plain, rest, found := bytes.Cut(raw, []byte("&"))
		switch {
		case !found && text == nil:
			return raw, true
		case !found:
			return append(text, raw...), true
		case text == nil:
			text = make([]byte, 0, len(raw))
		}
		name, rest, isEnded := bytes.Cut(rest, []byte(";"))
		c, isCommon := commonReferences[string(name)]
		if !isEnded || !isCommon {
			return nil, false
		}
		text, raw = append(append(text, plain...), c), rest
	}
}
