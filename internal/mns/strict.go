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

// Limits on a document. The deepest valid document nests 5 elements. The largest, a full page of
// queues with their attributes, has 14,002.
const (
	maxDepth    = 16
	maxElements = 20_000
)

// A strictReader passes tokens from encoding/xml's tokenizer to its unmarshaller. It enforces
// the limits above, and rejects input that encoding/xml would silently misread. That package
// drops markup inside a string, keeps only one of a repeated element, ignores a second root,
// reads an empty number as 0, and replaces a reference to a UTF-16 surrogate with U+FFFD.
type strictReader struct {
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
func (r *strictReader) Token() (xml.Token, error) {
	from := r.source.InputOffset()
	token, err := r.source.RawToken()
	if err != nil {
		return nil, err
	}
	switch t := token.(type) {
	case xml.CharData:
		if len(r.path) == 0 && len(bytes.TrimSpace(t)) > 0 {
			return nil, r.malformed("there is text outside the root element")
		}
		raw := r.data[from:r.source.InputOffset()]
		r.empty = r.empty && len(t) == 0
		if r.verbatim && bytes.ContainsRune(t, '\uFFFD') && refersToSurrogate(raw) {
			return nil, r.malformed(r.last + " refers to a UTF-16 surrogate; write the character itself, or one reference to it")
		}
		if r.verbatim && bytes.IndexByte(raw, '\r') >= 0 {
			return withCarriageReturns(raw)
		}
		return token, nil
	case xml.EndElement:
		if r.empty && slices.Contains(numericElements, r.last) {
			return nil, Errorf(InvalidArgument, "%s is empty; give it a whole number, or leave it out", r.last)
		}
		r.path = r.path[:max(0, len(r.path)-1)]
		r.verbatim, r.empty = false, false
		return token, nil
	case xml.Directive:
		return nil, r.malformed("a DOCTYPE or other directive is not allowed")
	}
	if r.verbatim {
		return nil, r.malformed(r.last + " holds markup; escape it or wrap it in CDATA")
	}
	if start, ok := token.(xml.StartElement); ok {
		if err := r.open(start.Name.Local); err != nil {
			return nil, err
		}
	}
	return token, nil
}

func (r *strictReader) open(name string) error {
	var parent string
	if len(r.path) > 0 {
		parent = r.path[len(r.path)-1]
	}
	switch {
	case len(r.path) == 0 && r.elements > 0:
		return r.malformed("there is a second root element")
	case len(r.path) == maxDepth:
		return Errorf(MalformedXML, "elements are nested more than %d deep", maxDepth)
	case r.elements == maxElements:
		return Errorf(MalformedXML, "there are more than %d elements", maxElements)
	case name == "MessageBody" && r.hasBody:
		return r.malformed("a Message has a second MessageBody")
	case slices.Contains(numericElements, parent):
		return Errorf(InvalidArgument, "%s holds markup; give it a whole number", parent)
	case name == "Value" && r.hasValue && strings.HasSuffix(parent, "PropertyValue"):
		return r.malformed("a property has a second Value")
	case name == "Message" && slices.Contains(r.path, "Message"):
		return r.malformed("a Message holds another; a batch's root is Messages")
	}
	r.path = append(r.path, name)
	r.elements++
	r.last, r.empty = name, true
	r.verbatim = name == "MessageBody" || name == "Value" || name == "MessageGroupId"
	r.hasBody = name == "MessageBody" || r.hasBody && name != "Message"
	r.hasValue = name == "Value" || r.hasValue && !strings.HasSuffix(name, "PropertyValue")
	return nil
}

// numericElements lists the request elements for which an absent number means something other
// than 0.
var numericElements = []string{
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

func (r *strictReader) malformed(problem string) error {
	line, _ := r.source.InputPos()
	return Errorf(MalformedXML, "line %d: %.200s", line, problem)
}
