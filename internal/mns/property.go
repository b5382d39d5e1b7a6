package mns

import (
	"encoding/base64"
	"encoding/xml"
	"regexp"
)

// Properties is what a message carries beside its body, in both directions.
type Properties struct {
	UserProperties   UserProperties   `xml:",omitempty"`
	SystemProperties SystemProperties `xml:",omitempty"`
	MessageGroupID   string           `xml:"MessageGroupId,omitempty"`
}

// A Property is one named, typed value.
type Property struct {
	Name  string
	Value string
	Type  PropertyType
}

// PropertyType says how to read a Property's value.
type PropertyType string

// The property types. A Binary value is base64.
const (
	String  PropertyType = "STRING"
	Number  PropertyType = "NUMBER"
	Boolean PropertyType = "BOOLEAN"
	Binary  PropertyType = "BINARY"
)

var decimal = regexp.MustCompile(`^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$`)

// Admits reports whether t is a known type and value is one of its values.
func (t PropertyType) Admits(value string) bool {
	switch t {
	case String:
		return true
	case Number:
		return decimal.MatchString(value)
	case Boolean:
		return new(Bool).UnmarshalText([]byte(value)) == nil
	case Binary:
		_, err := base64.StdEncoding.DecodeString(value)
		return err == nil
	default:
		return false
	}
}

// Check returns an InvalidArgument error if p breaks one of the service's rules.
func (p Property) Check() error {
	switch {
	case p.Name == "" || len(p.Name) > MaxPropertyName || !alphanumericOr("_-.", p.Name):
		return Errorf(InvalidArgument, "property name %.64q must be 1 to %d letters, digits, '_', '-' or '.'", p.Name, MaxPropertyName)
	case len(p.Value) > MaxPropertyValue:
		return Errorf(InvalidArgument, "the value of property %q is %d bytes long; the limit is %d", p.Name, len(p.Value), MaxPropertyValue)
	case !p.Type.Admits(p.Value):
		return Errorf(InvalidArgument, "property %q has type %.20q and value %.40q; it must be a STRING, a decimal NUMBER, a BOOLEAN or base64 BINARY", p.Name, p.Type, p.Value)
	}
	return nil
}

// UserProperties and SystemProperties marshal themselves because a tag of the
// form "a>b" writes the outer element even for an empty list.
type (
	// UserProperties is the list of the sender's own properties.
	UserProperties []Property
	// SystemProperties is the list of the properties that the service defines.
	SystemProperties []Property

	userList   struct{ PropertyValue *[]Property }
	systemList struct{ SystemPropertyValue *[]Property }
)

// MarshalXML implements xml.Marshaler.
func (p UserProperties) MarshalXML(e *xml.Encoder, start xml.StartElement) error {
	return e.EncodeElement(userList{(*[]Property)(&p)}, start)
}

// UnmarshalXML implements xml.Unmarshaler.
func (p *UserProperties) UnmarshalXML(d *xml.Decoder, start xml.StartElement) error {
	return d.DecodeElement(&userList{(*[]Property)(p)}, &start)
}

// MarshalXML implements xml.Marshaler.
func (p SystemProperties) MarshalXML(e *xml.Encoder, start xml.StartElement) error {
	return e.EncodeElement(systemList{(*[]Property)(&p)}, start)
}

// UnmarshalXML implements xml.Unmarshaler.
func (p *SystemProperties) UnmarshalXML(d *xml.Decoder, start xml.StartElement) error {
	return d.DecodeElement(&systemList{(*[]Property)(p)}, &start)
}
