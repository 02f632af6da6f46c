//go:build !unix

package plain

import "net"

// canPeek is false where a socket cannot be read without waiting.
const canPeek = false

func nothingToRead(net.Conn) bool { return false }
