package mns

import (
	"encoding/base64"
	"regexp"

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

var decimal = regexp.MustCompile(`^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$`)

// Admits reports whether t is a known type and value is valid for it.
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
	case p.Name == "" || len(p.Name) > limits.AttributeName || !onlyAlphanumericOr("_-.", p.Name):
		return Errorf(InvalidArgument, "property name %.64q must be 1 to %d letters, digits, '_', '-' or '.'", p.Name, limits.AttributeName)
	case len(p.Value) > limits.AttributeValue:
		return Errorf(InvalidArgument, "the value of property %q is %d bytes long; the limit is %d", p.Name, len(p.Value), limits.AttributeValue)
	case !p.Type.Admits(p.Value):
		return Errorf(InvalidArgument, "property %q has type %.20q and value %.40q; it must be a STRING, a decimal NUMBER, a BOOLEAN or base64 BINARY", p.Name, p.Type, p.Value)
	}
	return nil
}
