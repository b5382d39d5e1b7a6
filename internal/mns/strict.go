package mns

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// Limits on a document. The deepest valid document nests 5 elements. The largest, a full page of
// queues with their attributes, has 14,002.
const (
	maxDepth    = 16
	maxElements = 20_000
	maxChildren = 1100 // of one element
	maxTagBytes = 4096 // the tokenizer makes a large value of each attribute, before it returns the tag

	maxRequestText = 1 << 20 // a body at its limit with every byte escaped takes less than half
)

// A tokenInput is a reader that stops at a limit, so that the tokenizer cannot collect a huge token.
type tokenInput struct {
	data        []byte
	read, limit int
}

var errLongToken = errors.New("the token is too long")

func (in *tokenInput) ReadByte() (byte, error) {
	switch {
	case in.read >= len(in.data):
		return 0, io.EOF
	case in.read > in.limit: // the tokenizer looks one byte ahead
		return 0, errLongToken
	}
	in.read++
	return in.data[in.read-1], nil
}

// Read is never called, because encoding/xml prefers ReadByte.
func (*tokenInput) Read([]byte) (int, error) { return 0, errors.ErrUnsupported }

// A strictReader passes tokens from encoding/xml's tokenizer to its unmarshaller. It enforces
// the limits above, and rejects input that encoding/xml would silently misread. That package
// drops markup inside a string, keeps only one of a repeated element, ignores a second root,
// reads an empty number as 0, and replaces a reference to a UTF-16 surrogate with U+FFFD.
type strictReader struct {
	input    tokenInput
	maxText  int
	skipped  int               // the bytes that simpleText has kept from the tokenizer
	children [maxDepth + 1]int // how many each open element has had, after the document itself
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
	if text, ok := r.simpleText(); ok {
		return text, nil
	}
	from := r.offset()
	token, err := r.rawToken(from)
	if err != nil {
		return nil, err
	}
	switch t := token.(type) {
	case xml.CharData:
		if len(r.path) == 0 && len(bytes.TrimSpace(t)) > 0 {
			return nil, r.malformed("there is text outside the root element")
		}
		raw := r.input.data[from:r.offset()]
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

func (r *strictReader) offset() int { return int(r.source.InputOffset()) + r.skipped }

// simpleText reads a user's text without the tokenizer, which takes several calls for each byte. It
// applies right after a start tag, and leaves whatever is unusual or wrong to the tokenizer.
func (r *strictReader) simpleText() (xml.CharData, bool) {
	if !r.verbatim || !r.empty || r.input.read != r.offset() || bytes.HasSuffix(r.input.data[:r.input.read], []byte("/>")) {
		return nil, false
	}
	raw, _, isClosed := bytes.Cut(r.input.data[r.input.read:], []byte("<"))
	if !isClosed || len(raw) == 0 || len(raw) > r.maxText {
		return nil, false
	}
	text, ok := unescapeSimple(raw)
	if ok {
		r.input.read, r.skipped, r.empty = r.input.read+len(raw), r.skipped+len(raw), false
	}
	return text, ok
}

func (r *strictReader) rawToken(from int) (xml.Token, error) {
	rest := r.input.data[from:]
	isTag := len(rest) > 1 && rest[0] == '<' && rest[1] != '!'
	if r.input.limit = from + r.maxText; isTag {
		r.input.limit = from + maxTagBytes
	}
	token, err := r.source.RawToken()
	switch {
	case r.input.read <= r.input.limit && !errors.Is(err, errLongToken):
		return token, err
	case isTag:
		return nil, r.malformed(fmt.Sprintf("a tag is longer than %d bytes", maxTagBytes))
	case r.offset()-from > r.maxText || err != nil: // the tokenizer would return what it has of a text
		return nil, Errorf(InvalidArgument, "the text of %.64s is longer than %d bytes", r.last, r.maxText)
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
	case r.children[len(r.path)] == maxChildren:
		return Errorf(MalformedXML, "%.64s holds more than %d elements", parent, maxChildren)
	case name == "MessageBody" && r.hasBody:
		return r.malformed("a Message has a second MessageBody")
	case slices.Contains(numericElements, parent):
		return Errorf(InvalidArgument, "%s holds markup; give it a whole number", parent)
	case name == "Value" && r.hasValue && strings.HasSuffix(parent, "PropertyValue"):
		return r.malformed("a property has a second Value")
	case name == "Message" && slices.Contains(r.path, "Message"):
		return r.malformed("a Message holds another; a batch's root is Messages")
	}
	r.children[len(r.path)]++
	r.path = append(r.path, name)
	r.children[len(r.path)] = 0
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

// surrogateReference matches a reference to U+D800 to U+DFFF, which are 55296 to 57343.
var surrogateReference = regexp.MustCompile(`&#(x0*[dD][89a-fA-F][[:xdigit:]]{2}|0*(5529[6-9]|55[3-9]\d\d|56\d{3}|57[0-2]\d\d|573[0-3]\d|5734[0-3]));`)

func refersToSurrogate(raw []byte) bool {
	return !bytes.HasPrefix(raw, []byte("<![CDATA[")) && surrogateReference.Match(raw)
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
	line := 1 + bytes.Count(r.input.data[:r.offset()], []byte("\n"))
	return Errorf(MalformedXML, "line %d: %.200s", line, problem)
}
