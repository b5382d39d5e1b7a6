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

// Decode reads data into the first of docs whose root element it has, in any
// namespace or none, and returns that one. It ignores unknown elements. The
// error is MalformedXML, or InvalidArgument for a value of the wrong type.
func Decode(data []byte, docs ...Document) (Document, error) {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	g := &guard{data: data, source: xml.NewDecoder(bytes.NewReader(data))}
	g.source.CharsetReader = func(name string, _ io.Reader) (io.Reader, error) {
		return nil, g.malformed(fmt.Sprintf("the encoding is declared as %.20q; it must be UTF-8", name))
	}
	d := xml.NewTokenDecoder(g)
	var doc Document
	for {
		token, err := d.Token()
		if errors.Is(err, io.EOF) && doc != nil {
			return doc, nil
		}
		if err != nil {
			return nil, g.explain(err)
		}
		start, ok := token.(xml.StartElement)
		if !ok {
			continue
		}
		if doc, err = choose(docs, start.Name.Local); err != nil {
			return nil, err
		}
		if err := d.DecodeElement(doc, &start); err != nil {
			return nil, g.explain(err)
		}
	}
}

func choose(docs []Document, root string) (Document, error) {
	for _, doc := range docs {
		if doc.root() == root {
			return doc, nil
		}
	}
	roots := make([]string, len(docs))
	for i, doc := range docs {
		roots[i] = doc.root()
	}
	return nil, Errorf(MalformedXML, "the root element is %.64q; expected %s", root, strings.Join(roots, " or "))
}

// explain turns an error from encoding/xml into an *Error.
func (g *guard) explain(err error) error {
	var (
		ours   *Error
		syntax *xml.SyntaxError
		number *strconv.NumError
	)
	switch {
	case errors.As(err, &ours):
		return ours
	case errors.As(err, &number):
		return Errorf(InvalidArgument, "%.64s is %.40q; it must be a whole number in its range", g.last, number.Num)
	case errors.Is(err, errNotBool):
		return Errorf(InvalidArgument, "%.64s: %v", g.last, err)
	case errors.As(err, &syntax):
		return g.malformed(syntax.Msg)
	case errors.Is(err, io.EOF):
		return Errorf(MalformedXML, "there is no root element")
	default:
		return g.malformed(err.Error())
	}
}
