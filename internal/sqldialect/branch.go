package sqldialect

import (
	"context"
	"database/sql"
	"fmt"
)

// A Scripted is a Conn whose transactions can begin and end with statements
// other than BEGIN and COMMIT, as a 2PC branch does.
type Scripted[Tx any] interface {
	// BeginWith runs begin, and returns a transaction whose Commit runs end.
	BeginWith(ctx context.Context, begin, end string) (Tx, error)
}

// StdConn returns the connection behind a pinned one of database/sql, whose own
// transactions cannot be scripted.
func StdConn(conn Conn[*sql.Tx]) (*sql.Conn, error) {
	std, ok := conn.(stdConn)
	if !ok {
		return nil, fmt.Errorf("%T is not a connection of database/sql", conn)
	}
	return std.conn, nil
}
