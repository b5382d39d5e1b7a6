package mnsserver

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/limits"
	"github.com/leaseq/leaseq/internal/mns"
)

// The reserved attribute names, as the package doc lists them.
const (
	typePrefix     = "mns:type:"
	systemPrefix   = "mns:system:"
	groupAttribute = "mns:group"
)

var systemNames = []string{"traceparent", "tracestate", "baggage", "DLQMessageType", "DLQSourceArn", "DLQOriginMessageId"}

// propertyLimits are the attribute limits of a served queue. They are above the service's, to
// leave room for each property's type, the system properties and the group.
var propertyLimits = leaseq.Limits{
	Attributes:     2*(limits.Attributes+len(systemNames)) + 1,
	AttributeName:  len(typePrefix) + limits.AttributeName,
	AttributeValue: utf8.UTFMax * limits.AttributeValue,
}

// propertiesToAttributes checks a message's properties and returns them as attributes.
func propertiesToAttributes(p mns.Properties) (map[string]string, error) {
	if len(p.UserProperties) == 0 && len(p.SystemProperties) == 0 && p.MessageGroupID == "" {
		return nil, nil
	}
	if n := len(p.UserProperties); n > limits.Attributes {
		return nil, mns.Errorf(mns.InvalidArgument, "there are %d user properties; the limit is %d", n, limits.Attributes)
	}
	if n := len(p.MessageGroupID); n > limits.AttributeValue {
		return nil, mns.Errorf(mns.InvalidArgument, "MessageGroupId is %d bytes long; the limit is %d", n, limits.AttributeValue)
	}
	attributes := make(map[string]string)
	for _, property := range p.UserProperties {
		if err := addProperty(attributes, "", property); err != nil {
			return nil, err
		}
	}
	for _, property := range p.SystemProperties {
		if !slices.Contains(systemNames, strings.TrimSpace(property.Name)) {
			return nil, mns.Errorf(mns.InvalidArgument, "system property %.64q is not one of %s", property.Name, strings.Join(systemNames, ", "))
		}
		if err := addProperty(attributes, systemPrefix, property); err != nil {
			return nil, err
		}
	}
	if p.MessageGroupID != "" {
		attributes[groupAttribute] = p.MessageGroupID
	}
	return attributes, nil
}

func addProperty(attributes map[string]string, prefix string, p mns.Property) error {
	p.Name = strings.TrimSpace(p.Name)
	p.Type = cmp.Or(mns.PropertyType(strings.ToUpper(strings.TrimSpace(string(p.Type)))), mns.String)
	if p.Type != mns.String {
		if prefix == systemPrefix {
			return mns.Errorf(mns.InvalidArgument, "system property %q has type %.20q; it must be a STRING", p.Name, p.Type)
		}
		p.Value = strings.TrimSpace(p.Value) // the SDKs do not trim a value before they parse it
	}
	if err := p.Check(); err != nil {
		return err
	}
	name := prefix + p.Name
	if _, taken := attributes[name]; taken {
		return mns.Errorf(mns.InvalidArgument, "there are two properties named %q", p.Name)
	}
	attributes[name] = p.Value
	if p.Type != mns.String {
		attributes[typePrefix+name] = string(p.Type)
	}
	return nil
}

// attributesToProperties is the inverse of propertiesToAttributes. It sorts the properties by
// name. If Go code has misused a reserved name, that attribute becomes an ordinary STRING
// property.
func attributesToProperties(attributes map[string]string) (p mns.Properties) {
	if len(attributes) == 0 {
		return p
	}
	typeOf := func(name string) (mns.PropertyType, bool) {
		value, exists := attributes[name]
		t := mns.PropertyType(attributes[typePrefix+name])
		return t, exists && t.Admits(value)
	}
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		if subject, ok := strings.CutPrefix(name, typePrefix); ok {
			if _, used := typeOf(subject); used {
				continue
			}
		}
		property := mns.Property{Name: name, Value: attributes[name], Type: mns.String}
		if t, ok := typeOf(name); ok {
			property.Type = t
		}
		switch short, isSystem := strings.CutPrefix(name, systemPrefix); {
		case name == groupAttribute:
			p.MessageGroupID = property.Value
		case isSystem && slices.Contains(systemNames, short):
			property.Name = short
			p.SystemProperties = append(p.SystemProperties, property)
		default:
			p.UserProperties = append(p.UserProperties, property)
		}
	}
	return p
}
