package server

import (
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A reader has at least half of writePatience to take each writeChunk.
	writePatience = time.Minute
	writeChunk    = 256 << 10
)

// A boundedListener keeps the open connections under a limit. It closes those
// beyond it at once, so that their clients can turn to another node.
type boundedListener struct {
	net.Listener
	limit  int64
	logger *slog.Logger
	open   atomic.Int64
}

func (l *boundedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if l.open.Load() < l.limit {
			l.open.Add(1)
			return &impatientConn{Conn: conn, release: sync.OnceFunc(func() { l.open.Add(-1) })}, nil
		}
		conn.Close()
		l.logger.Warn("refused a connection, since too many are open; raise --max-connections", "limit", l.limit)
	}
}

// An impatientConn gives up on a reader that has stopped reading. The server's
// own WriteTimeout would also end long waits and long downloads.
type impatientConn struct {
	net.Conn
	release func()

	mu       sync.Mutex
	deadline time.Time // of writes
	imposed  bool      // by the connection's user, whose deadline stands
}

func (c *impatientConn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		c.extendDeadline()
		var n int
		n, err = c.Conn.Write(p[written:min(written+writeChunk, len(p))])
		written += n
	}
	return written, err
}

// extendDeadline seldom touches the timer of a busy connection.
func (c *impatientConn) extendDeadline() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.imposed && time.Until(c.deadline) < writePatience/2 {
		c.deadline = time.Now().Add(writePatience)
		_ = c.Conn.SetWriteDeadline(c.deadline) // if it is closed, the write says so
	}
}

func (c *impatientConn) SetWriteDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t.IsZero() && !c.imposed {
		return nil
	}
	c.deadline, c.imposed = t, !t.IsZero()
	return c.Conn.SetWriteDeadline(t)
}

func (c *impatientConn) SetDeadline(t time.Time) error {
	if err := c.SetReadDeadline(t); err != nil {
		return err
	}
	return c.SetWriteDeadline(t)
}

// CloseWrite lets the server get a 413 across to a client that is still sending.
func (c *impatientConn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}

func (c *impatientConn) Close() error {
	c.release()
	return c.Conn.Close()
}
