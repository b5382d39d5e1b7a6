package mnsserver

import (
	"cmp"
	"strings"

	"github.com/leaseq/leaseq/internal/mns"
)

// A page is the part of a list that a request asks for.
type page[T any] struct {
	items      []T
	nextMarker string // the name of the first item on the next page, so it stays valid when items come and go
	withMeta   bool
}

// pageOf reads a list's headers, and reserves the memory for its reply. The items are in the order of their names.
func pageOf[T any](x *exchange, items []T, nameOf func(T) string) (p page[T], _ error) {
	size, errSize := x.header(mns.HeaderRetNumber).number(mns.PageRange, mns.PageRange.Max)
	withMeta, errMeta := x.header(mns.HeaderWithMeta).flag()
	if err := cmp.Or(errSize, errMeta); err != nil {
		return p, err
	}
	prefix, marker := x.header(mns.HeaderPrefix).value, x.header(mns.HeaderMarker).value
	for _, item := range items {
		name := nameOf(item)
		if name < marker || !strings.HasPrefix(name, prefix) {
			continue
		}
		if len(p.items) == size {
			p.nextMarker = name
			break
		}
		p.items = append(p.items, item)
	}
	const entryBytes = 4096
	p.withMeta = withMeta
	return p, x.reserve(len(p.items) * entryBytes)
}

// entryURL returns the URL of an entry of the list that the request asks for.
func (x *exchange) entryURL(name string) string { return x.baseURL() + x.resourcePath() + "/" + name }
