//go:build unix

package mnsserver

import (
	"errors"
	"net"
	"syscall"
)

// peerClosed asks the kernel whether the peer has closed conn. The other signs come too late:
// net/http notices only a moment afterwards, and the first write to a closed peer succeeds.
func peerClosed(conn net.Conn) (closed bool) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return true
	}
	err = raw.Control(func(fd uintptr) {
		n, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK) // Go's sockets do not block
		closed = err == nil && n == 0 || errors.Is(err, syscall.ECONNRESET)
	})
	return closed || err != nil
}
