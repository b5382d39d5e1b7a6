package mns

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Decode decodes data into the first of docs whose root element matches, and returns that
// document. It accepts any namespace or none, and ignores unknown elements. Its error has the
// code MalformedXML, or InvalidArgument for a value of the wrong type.
func Decode(data []byte, docs ...Document) (Document, error) { return decode(data, len(data), docs) }

// DecodeRequest is [Decode] with a limit on each run of text, so that it takes at most [RequestMemory].
func DecodeRequest(data []byte, docs ...Readable) (Readable, error) {
	return decode(data, maxRequestText, docs)
}

// RequestMemory returns the most bytes that a request's body of that size takes at once, with its decoding.
func RequestMemory(size int) int { return 4*size + 8*min(size, maxRequestText) }

func decode[D Readable](data []byte, maxText int, docs []D) (doc D, _ error) {
	r := &strictReader{input: tokenInput{data: bytes.TrimPrefix(data, []byte("\uFEFF"))}, maxText: maxText}
	r.source = xml.NewDecoder(&r.input)
	r.source.CharsetReader = func(name string, _ io.Reader) (io.Reader, error) {
		return nil, r.malformed(fmt.Sprintf("the encoding is declared as %.20q; it must be UTF-8", name))
	}
	d := xml.NewTokenDecoder(r)
	for found := false; ; {
		token, err := d.Token()
		if errors.Is(err, io.EOF) && found {
			return doc, nil
		}
		if err != nil {
			return doc, r.toError(err)
		}
		start, ok := token.(xml.StartElement)
		if !ok {
			continue
		}
		if doc, err = documentWithRoot(docs, start.Name.Local); err != nil {
			return doc, err
		}
		found = true
		if err := d.DecodeElement(doc, &start); err != nil {
			return doc, r.toError(err)
		}
	}
}

func documentWithRoot[D Readable](docs []D, root string) (none D, _ error) {
	for _, doc := range docs {
		if doc.root() == root {
			return doc, nil
		}
	}
	roots := make([]string, len(docs))
	for i, doc := range docs {
		roots[i] = doc.root()
	}
	return none, Errorf(MalformedXML, "the root element is %.64q; expected %s", root, strings.Join(roots, " or "))
}

// toError converts an error from encoding/xml to an *Error.
func (r *strictReader) toError(err error) error {
	var (
		mnsErr *Error
		syntax *xml.SyntaxError
		number *strconv.NumError
	)
	switch {
	case errors.As(err, &mnsErr):
		return mnsErr
	case errors.As(err, &number):
		return Errorf(InvalidArgument, "%.64s is %.40q; it must be a whole number in its range", r.last, number.Num)
	case errors.Is(err, errNotBool):
		return Errorf(InvalidArgument, "%.64s: %v", r.last, err)
	case errors.As(err, &syntax):
		return r.malformed(syntax.Msg)
	case errors.Is(err, io.EOF):
		return Errorf(MalformedXML, "there is no root element")
	default:
		return r.malformed(err.Error())
	}
}
