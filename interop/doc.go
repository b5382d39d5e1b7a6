// Package interop tests "leaseq serve" with the official Node SDK of MNS.
// The tests need Node, so they are behind a build tag:
//
//	npm ci --prefix interop && go test -tags interop ./interop
package interop
