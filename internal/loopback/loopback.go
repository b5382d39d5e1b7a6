// Package loopback tells whether an address is this machine's own.
package loopback

import (
	"net/netip"
	"net/url"
	"strings"
)

// IsHost reports whether host, which may have a port, is "localhost" or a loopback address. It looks up no name.
func IsHost(host string) bool {
	host = (&url.URL{Host: host}).Hostname()
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback() || strings.EqualFold(host, "localhost")
}
