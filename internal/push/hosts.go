package push

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// Loopback names this machine, for [ParseHosts].
var Loopback = []string{"127.0.0.0/8", "::1"}

// Hosts are where pushes may go. The zero Hosts allows none.
type Hosts struct {
	networks []netip.Prefix
	names    []string
}

var hostName = regexp.MustCompile(`^([a-z0-9_-]+\.)*[a-z][a-z0-9_-]*$`)

// ParseHosts reads IP addresses, networks in CIDR notation, and host names.
func ParseHosts(entries []string) (h Hosts, _ error) {
	for _, entry := range entries {
		text := normalize(entry)
		if addr, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
			h.networks = append(h.networks, netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen()))
		} else if network, err := netip.ParsePrefix(text); err == nil {
			h.networks = append(h.networks, network)
		} else if hostName.MatchString(text) {
			h.names = append(h.names, text)
		} else {
			return h, fmt.Errorf("%.100q is not an IP address, a network such as 10.0.0.0/8, or a host name; give no scheme, port or wildcard", entry)
		}
	}
	return h, nil
}

func normalize(host string) string {
	return strings.TrimSuffix(strings.ToLower(strings.TrimSpace(host)), ".")
}

func errNotAllowed(host string) error {
	return fmt.Errorf("the server's allowPush does not have the host %.300q", host)
}

// allows reports whether addr is in one of the networks, or is what one of the names stands for now.
func (h Hosts) allows(ctx context.Context, addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	return slices.ContainsFunc(h.networks, func(network netip.Prefix) bool { return network.Contains(addr) }) ||
		slices.ContainsFunc(h.names, func(name string) bool { return slices.Contains(lookUp(ctx, name), addr) })
}

// lookUp returns no addresses if it fails.
func lookUp(ctx context.Context, host string) []netip.Addr {
	addrs, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for i := range addrs {
		addrs[i] = addrs[i].Unmap()
	}
	return addrs
}

// Check returns an error if a push to host would be refused now. Each dial is checked again, since a name's addresses can change.
func (h Hosts) Check(ctx context.Context, host string) error {
	if slices.Contains(h.names, normalize(host)) ||
		len(h.networks)+len(h.names) > 0 && slices.ContainsFunc(lookUp(ctx, host), func(addr netip.Addr) bool { return h.allows(ctx, addr) }) {
		return nil
	}
	return errNotAllowed(host)
}

func (h Hosts) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: timeout}
	if host, _, _ := net.SplitHostPort(address); !slices.Contains(h.names, normalize(host)) { // a second look-up could give other addresses
		dialer.ControlContext = func(ctx context.Context, _, dialled string, _ syscall.RawConn) error {
			if to, err := netip.ParseAddrPort(dialled); err != nil || !h.allows(ctx, to.Addr()) {
				return errNotAllowed(to.Addr().String())
			}
			return nil
		}
	}
	return dialer.DialContext(ctx, network, address)
}
