package mns

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"strconv"
	"strings"
)

// Limits on a document. The deepest real one nests 5 elements, and the largest,
// a full page of queues with their attributes, has 14,002.
const (
	MaxDepth    = 16
	MaxElements = 20_000
)

// Decode reads data into the first of docs whose root element it has, in any
// namespace or none, and returns that one. It ignores unknown elements. The
// error is MalformedXML, or InvalidArgument for a value of the wrong type.
func Decode(data []byte, docs ...Document) (Document, error) {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	g := &guard{data: data, source: xml.NewDecoder(bytes.NewReader(data))}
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

// A guard stands between encoding/xml's tokenizer and its unmarshaller. It
// enforces the limits, and stops the unmarshaller from dropping users' text,
// which it does to markup inside a string, a repeated element and a second root.
type guard struct {
	data     []byte
	source   *xml.Decoder
	depth    int
	elements int
	last     string // the name of the element that was opened last
	verbatim bool   // inside an element that holds a user's text
	hasBody  bool   // the current Message has had its MessageBody
}

// Token implements xml.TokenReader.
func (g *guard) Token() (xml.Token, error) {
	from := g.source.InputOffset()
	token, err := g.source.RawToken()
	if err != nil {
		return nil, err
	}
	switch t := token.(type) {
	case xml.CharData:
		if g.depth == 0 && len(bytes.TrimSpace(t)) > 0 {
			return nil, g.malformed("there is text outside the root element")
		}
		if raw := g.data[from:g.source.InputOffset()]; g.verbatim && bytes.IndexByte(raw, '\r') >= 0 {
			return withCarriageReturns(raw)
		}
		return token, nil
	case xml.EndElement:
		g.depth--
		g.verbatim = false
		return token, nil
	case xml.Directive:
		return nil, g.malformed("a DOCTYPE or other directive is not allowed")
	}
	if g.verbatim {
		return nil, g.malformed(g.last + " holds markup; escape it or wrap it in CDATA")
	}
	if start, ok := token.(xml.StartElement); ok {
		if err := g.open(start.Name.Local); err != nil {
			return nil, err
		}
	}
	return token, nil
}

func (g *guard) open(name string) error {
	switch {
	case g.depth == 0 && g.elements > 0:
		return g.malformed("there is a second root element")
	case g.depth == MaxDepth:
		return Errorf(MalformedXML, "elements are nested more than %d deep", MaxDepth)
	case g.elements == MaxElements:
		return Errorf(MalformedXML, "there are more than %d elements", MaxElements)
	case name == "MessageBody" && g.hasBody:
		return g.malformed("a Message has a second MessageBody")
	}
	g.depth++
	g.elements++
	g.last = name
	g.verbatim = name == "MessageBody" || name == "Value" || name == "MessageGroupId"
	g.hasBody = name == "MessageBody" || g.hasBody && name != "Message"
	return nil
}

// withCarriageReturns reads one run of text again, keeping the CRs that an XML
// parser turns into LFs. The Node SDK, for one, sends them unescaped.
func withCarriageReturns(raw []byte) (xml.Token, error) {
	if text, ok := bytes.CutPrefix(raw, []byte("<![CDATA[")); ok {
		return xml.CharData(bytes.TrimSuffix(text, []byte("]]>"))), nil
	}
	escaped := bytes.ReplaceAll(raw, []byte("\r"), []byte("&#13;"))
	return xml.NewDecoder(bytes.NewReader(escaped)).RawToken()
}

func (g *guard) malformed(problem string) error {
	line, _ := g.source.InputPos()
	return Errorf(MalformedXML, "line %d: %.200s", line, problem)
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
