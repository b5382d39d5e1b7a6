package mns

import (
	"bufio"
	"bytes"
	"encoding/xml"
	"fmt"
	"sync"
	"unicode/utf8"
)

// A Document is a pointer to one of this package's request or reply types.
type Document interface {
	root() string // the name of the root element
}

// writers spares each xml.Encoder its own 4 KiB buffer: it adopts a bufio.Writer.
var writers = sync.Pool{New: func() any { return bufio.NewWriter(nil) }}

// Append appends doc to dst as XML, with a prolog and the namespace. A
// character that XML cannot carry becomes U+FFFD, so the caller must first pass
// users' text through [CheckText].
func Append(dst []byte, doc Document) []byte {
	buf := bytes.NewBuffer(append(dst, `<?xml version="1.0" encoding="UTF-8"?>`...))
	w := writers.Get().(*bufio.Writer)
	w.Reset(buf)
	root := xml.StartElement{Name: xml.Name{Space: Namespace, Local: doc.root()}}
	if err := xml.NewEncoder(w).EncodeElement(doc, root); err != nil {
		panic(err) // every Document type marshals, and a Buffer takes every write
	}
	w.Reset(nil)
	writers.Put(w)
	return buf.Bytes()
}

// CheckText returns an error if XML 1.0 cannot carry s, even escaped: that is,
// if s has invalid UTF-8, U+FFFE, U+FFFF, or a C0 control other than tab, LF and CR.
func CheckText(s string) error {
	for i, r := range s {
		switch {
		case r >= ' ' && r < utf8.RuneError, r == '\t', r == '\n', r == '\r', r > 0xFFFF:
		case r != utf8.RuneError:
			return fmt.Errorf("XML cannot carry %U, at byte %d", r, i)
		default:
			if _, size := utf8.DecodeRuneInString(s[i:]); size == 1 {
				return fmt.Errorf("XML cannot carry invalid UTF-8, at byte %d", i)
			}
		}
	}
	return nil
}
