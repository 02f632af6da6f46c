//go:build unix

package plain

import (
	"errors"
	"net"
	"syscall"
)

const canPeek = true

// nothingToRead reports whether the connection is open and silent. It does not
// wait, and it spoils a connection that is not.
func nothingToRead(conn net.Conn) (silent bool) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := socket.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) {
		var one [1]byte
		_, err := syscall.Read(int(fd), one[:])
		silent = errors.Is(err, syscall.EAGAIN)
	}) == nil && silent
}
