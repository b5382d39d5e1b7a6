package mns

import (
	"bytes"
	"encoding/xml"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
)

// Limits on a document. The deepest real one nests 5 elements, and the largest,
// a full page of queues with their attributes, has 14,002.
const (
	maxDepth    = 16
	maxElements = 20_000
)

// A guard stands between encoding/xml's tokenizer and its unmarshaller. It
// enforces the limits, and stops the two from misreading a document: they drop markup
// inside a string, a repeated element and a second root, read an empty number as 0,
// and replace a reference to a surrogate.
type guard struct {
	data     []byte
	source   *xml.Decoder
	path     []string // the names of the open elements
	elements int
	last     string // the name of the element that was opened last
	verbatim bool   // inside an element that holds a user's text
	empty    bool   // the element that was opened last has had no text
	hasBody  bool   // the current Message has had its MessageBody
	hasValue bool   // the current property has had its Value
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
		if len(g.path) == 0 && len(bytes.TrimSpace(t)) > 0 {
			return nil, g.malformed("there is text outside the root element")
		}
		raw := g.data[from:g.source.InputOffset()]
		g.empty = g.empty && len(t) == 0
		if g.verbatim && bytes.ContainsRune(t, '\uFFFD') && refersToSurrogate(raw) {
			return nil, g.malformed(g.last + " refers to a UTF-16 surrogate; write the character itself, or one reference to it")
		}
		if g.verbatim && bytes.IndexByte(raw, '\r') >= 0 {
			return withCarriageReturns(raw)
		}
		return token, nil
	case xml.EndElement:
		if g.empty && slices.Contains(numbers, g.last) {
			return nil, Errorf(InvalidArgument, "%s is empty; give it a whole number, or leave it out", g.last)
		}
		g.path = g.path[:max(0, len(g.path)-1)]
		g.verbatim, g.empty = false, false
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
	var parent string
	if len(g.path) > 0 {
		parent = g.path[len(g.path)-1]
	}
	switch {
	case len(g.path) == 0 && g.elements > 0:
		return g.malformed("there is a second root element")
	case len(g.path) == maxDepth:
		return Errorf(MalformedXML, "elements are nested more than %d deep", maxDepth)
	case g.elements == maxElements:
		return Errorf(MalformedXML, "there are more than %d elements", maxElements)
	case name == "MessageBody" && g.hasBody:
		return g.malformed("a Message has a second MessageBody")
	case slices.Contains(numbers, parent):
		return Errorf(InvalidArgument, "%s holds markup; give it a whole number", parent)
	case name == "Value" && g.hasValue && strings.HasSuffix(parent, "PropertyValue"):
		return g.malformed("a property has a second Value")
	case name == "Message" && slices.Contains(g.path, "Message"):
		return g.malformed("a Message holds another; a batch's root is Messages")
	}
	g.path = append(g.path, name)
	g.elements++
	g.last, g.empty = name, true
	g.verbatim = name == "MessageBody" || name == "Value" || name == "MessageGroupId"
	g.hasBody = name == "MessageBody" || g.hasBody && name != "Message"
	g.hasValue = name == "Value" || g.hasValue && !strings.HasSuffix(name, "PropertyValue")
	return nil
}

// numbers is the elements of requests where an absent number differs from 0.
var numbers = []string{
	"DelaySeconds", "Priority", "MaximumMessageSize", "MessageRetentionPeriod", "VisibilityTimeout", "PollingWaitSeconds",
}

var characterReference = regexp.MustCompile(`&#(x?)([0-9a-fA-F]+);`)

func refersToSurrogate(raw []byte) bool {
	if bytes.HasPrefix(raw, []byte("<![CDATA[")) {
		return false
	}
	return slices.ContainsFunc(characterReference.FindAllSubmatch(raw, -1), func(match [][]byte) bool {
		base := 10
		if len(match[1]) > 0 {
			base = 16
		}
		n, _ := strconv.ParseInt(string(match[2]), base, 32) // the tokenizer has accepted it
		return utf16.IsSurrogate(rune(n))
	})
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
