package mns

import (
	"encoding/base64"
	"strings"
	"unicode/utf8"

	"github.com/leaseq/leaseq/internal/limits"
)

// Properties is the metadata that a message carries besides its body, in both requests and
// replies.
type Properties struct {
	UserProperties   []Property `xml:"UserProperties>PropertyValue"`
	SystemProperties []Property `xml:"SystemProperties>SystemPropertyValue"`
	MessageGroupID   string     `xml:"MessageGroupId"`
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

// Admits reports whether t is a known type and value is valid for it.
func (t PropertyType) Admits(value string) bool {
	switch t {
	case String, Number: // the service does not check a number
		return true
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
	case p.Name == "" || len(p.Name) > limits.AttributeName || !onlyAlphanumericOr("_-.", p.Name):
		return Errorf(InvalidArgument, "property name %.64q must be 1 to %d letters, digits, '_', '-' or '.'", p.Name, limits.AttributeName)
	case strings.Contains("."+p.Name+".", ".."):
		return Errorf(InvalidArgument, "property name %q must not begin or end with '.', or have two in a row", p.Name)
	case utf8.RuneCountInString(p.Value) > limits.AttributeValue:
		return Errorf(InvalidArgument, "the value of property %q has %d characters; the limit is %d", p.Name, utf8.RuneCountInString(p.Value), limits.AttributeValue)
	case !p.Type.Admits(p.Value):
		return Errorf(InvalidArgument, "property %q has type %.20q and value %.40q; it must be a STRING, a NUMBER, a BOOLEAN or base64 BINARY", p.Name, p.Type, p.Value)
	}
	return nil
}

// Size returns the bytes that the properties add to a message's size: those of their names, types and values.
func (p *Properties) Size() (size int) {
	for _, list := range [][]Property{p.UserProperties, p.SystemProperties} {
		for _, property := range list {
			size += len(property.Name) + len(property.Type) + len(property.Value)
		}
	}
	return size
}

// CheckSize returns an InvalidArgument error if m, which has a body, is larger than limit with its properties.
func (m *Outgoing) CheckSize(limit int) error {
	if body, properties := len(*m.MessageBody), m.Size(); properties > 0 && body+properties > limit {
		return Errorf(InvalidArgument, "the body has %d bytes and the properties %d; the limit is %d for both together", body, properties, limit)
	}
	return nil
}
