// Package ram reads the policies of Alibaba Cloud's Resource Access Management, and decides requests to MNS by them.
package ram

import (
	"slices"
	"strings"
)

// A Policy is statements, whose order does not matter. Several policies together are the list of all their statements.
type Policy []statement

type statement struct {
	denies             bool
	actions, resources matcher // the actions are in lower case
	overTLS, overPlain bool    // the requests that it applies to
}

// A matcher takes the texts that match any of its patterns or, if it is negated, none.
type matcher struct {
	patterns []string
	negated  bool
}

// A Request is what a policy decides on.
type Request struct {
	Actions  []string // in lower case; a statement about any of them applies
	Resource string
	OverTLS  bool
}

// Allows reports whether some statement allows r, and none denies it.
func (p Policy) Allows(r Request) bool { return p.has(false, &r) && !p.Denies(r) }

// Denies reports whether some statement denies r.
func (p Policy) Denies(r Request) bool { return p.has(true, &r) }

func (p Policy) has(denial bool, r *Request) bool {
	return slices.ContainsFunc(p, func(s statement) bool {
		return s.denies == denial && (r.OverTLS && s.overTLS || !r.OverTLS && s.overPlain) && s.actions.takes(r.Actions...) && s.resources.takes(r.Resource)
	})
}

func (m matcher) takes(texts ...string) bool {
	return m.negated != slices.ContainsFunc(m.patterns, func(pattern string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return matches(pattern, text) })
	})
}

// matches takes * for any run of bytes and ? for any one. Unlike in path.Match, they cross slashes, and nothing else is special.
func matches(pattern, text string) bool {
	first, rest, hasStar := strings.Cut(pattern, "*")
	if len(text) < len(first) || !fits(first, text[:len(first)]) {
		return false
	}
	if text = text[len(first):]; !hasStar {
		return text == ""
	}
	for { // each middle part takes the earliest place that fits, which leaves the most for the rest
		part, after, isMiddle := strings.Cut(rest, "*")
		if !isMiddle {
			return len(text) >= len(part) && fits(part, text[len(text)-len(part):])
		}
		for len(text) >= len(part) && !fits(part, text[:len(part)]) {
			text = text[1:]
		}
		if len(text) < len(part) {
			return false
		}
		text, rest = text[len(part):], after
	}
}

// fits compares two strings of one length.
func fits(part, text string) bool {
	for i := range len(part) {
		if part[i] != text[i] && part[i] != '?' {
			return false
		}
	}
	return true
}
