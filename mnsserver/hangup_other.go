//go:build !unix

package mnsserver

import "net"

// peerClosed is not implemented on this platform, so only the request's context shows that a
// client has disconnected.
func peerClosed(net.Conn) bool { return false }
