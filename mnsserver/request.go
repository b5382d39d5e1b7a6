package mnsserver

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/leaseq/leaseq/internal/mns"
)

const (
	maxRequestBytes = 4 << 20 // a full batch with all the properties that fit is 1.2 MB before escaping
	maxHostBytes    = 300     // replies repeat the host, a list of queues 1,000 times
	maxParameters   = 32
)

var errTooLarge = mns.Errorf(mns.InvalidArgument, "the request's body is longer than the limit of %d bytes", maxRequestBytes)

// unknownSizes are the steps in which a body of unknown length is read, each with its own share of the budget.
// No step adds more than mostGrowth to that.
var unknownSizes = []int{1 << 10, 128 << 10, 1 << 20, maxRequestBytes}

// readBody reads the request's body, and checks it against its Content-MD5.
func (x *exchange) readBody() error {
	sizes := unknownSizes
	switch length := x.r.ContentLength; {
	case length > maxRequestBytes:
		return errTooLarge
	case x.r.Body == nil || x.r.Body == http.NoBody:
		return mns.CheckContentMD5(x.r.Header.Get("Content-Md5"), nil)
	case length > 0:
		sizes = []int{int(length)}
	}
	for _, size := range sizes {
		if err := x.reserve(mns.RequestMemory(size)); err != nil {
			return err
		}
		x.body = slices.Grow(x.body, size+1-len(x.body)) // one byte more shows that there is more
		for len(x.body) <= size {
			n, err := x.r.Body.Read(x.body[len(x.body) : size+1])
			x.body = x.body[:len(x.body)+n]
			if err == io.EOF && len(x.body) <= size {
				return mns.CheckContentMD5(x.r.Header.Get("Content-Md5"), x.body)
			} else if err != nil && err != io.EOF {
				return mns.Errorf(mns.InvalidArgument, "the request's body could not be read: %v", err)
			}
		}
	}
	return errTooLarge
}

// decodeOptional decodes the request's body, unless it has none.
func (x *exchange) decodeOptional(doc mns.Readable) (err error) {
	if len(bytes.TrimSpace(x.body)) > 0 {
		_, err = mns.DecodeRequest(x.body, doc)
	}
	return err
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
