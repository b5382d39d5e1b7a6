package mnsserver

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/leaseq/leaseq/internal/mns"
)

const (
	maxRequestBytes = 4 << 20 // a full batch with every property at its limit is 3.6 MB
	maxParameters   = 32
)

var errTooLarge = mns.Errorf(mns.InvalidArgument, "the request's body is longer than the limit of %d bytes", maxRequestBytes)

// readBody returns the body of r, checked against its Content-MD5.
func readBody(w http.ResponseWriter, r *http.Request) (body []byte, err error) {
	if r.ContentLength > maxRequestBytes {
		return nil, errTooLarge
	}
	if r.Body != nil && r.Body != http.NoBody {
		body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	}
	if err == nil {
		return body, mns.CheckContentMD5(r.Header.Get("Content-Md5"), body)
	}
	if tooLarge := new(http.MaxBytesError); errors.As(err, &tooLarge) {
		return nil, errTooLarge
	}
	return nil, mns.Errorf(mns.InvalidArgument, "the request's body could not be read: %v", err)
}

// A query holds the parameters of a URL. It differs from url.Values in two ways. Names match
// case-insensitively, and a "+" is not decoded as a space, because SDKs do not escape receipt
// handles.
type query []parameter

// A parameter is a value from the query or from a header.
type parameter struct {
	name, value string
	present     bool
}

func parseQuery(raw string) (query, error) {
	var q query
	for pair := range strings.SplitSeq(raw, "&") {
		if pair == "" {
			continue
		}
		if len(q) == maxParameters {
			return nil, mns.Errorf(mns.InvalidQueryString, "the query has more than %d parameters", maxParameters)
		}
		name, escaped, _ := strings.Cut(pair, "=")
		value, err := url.PathUnescape(escaped)
		if err != nil {
			return nil, mns.Errorf(mns.InvalidQueryString, "parameter %.64q: %v", name, err)
		}
		if earlier := q.get(name); earlier.present && earlier.value != value {
			return nil, mns.Errorf(mns.InvalidQueryString, "parameter %.64q has two values", name)
		}
		q = append(q, parameter{name, value, true})
	}
	return q, nil
}

func (q query) get(name string) parameter {
	for _, p := range q {
		if strings.EqualFold(p.name, name) {
			return p
		}
	}
	return parameter{name: name}
}

func (x *exchange) header(name string) parameter {
	value := x.r.Header.Get(name)
	return parameter{name, value, value != ""}
}

// number returns the value of p, which must be within limits, or fallback if p is absent.
func (p parameter) number(limits mns.Range, fallback int) (int, error) {
	if !p.present {
		return fallback, nil
	}
	n, err := strconv.Atoi(strings.TrimSpace(p.value))
	if err != nil {
		return 0, mns.Errorf(mns.InvalidArgument, "%s is %.40q; it must be a whole number from %d to %d", p.name, p.value, limits.Min, limits.Max)
	}
	return n, limits.Check(p.name, n)
}

// flag returns the value of p, or false if p is absent.
func (p parameter) flag() (bool, error) {
	if !p.present {
		return false, nil
	}
	var b mns.Bool
	if err := b.UnmarshalText([]byte(p.value)); err != nil {
		return false, mns.Errorf(mns.InvalidArgument, "%s: %v", p.name, err)
	}
	return bool(b), nil
}
