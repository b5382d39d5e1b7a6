//go:build !unix

package mnsserver

import "net"

// hungUp cannot tell here, so only the request's context says that a client has left.
func hungUp(net.Conn) bool { return false }
