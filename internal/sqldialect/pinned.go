package sqldialect

import (
	"context"
	"database/sql"
)

// TransactOn is TransactOnce on a pinned connection.
func (db DB[Tx]) TransactOn(ctx context.Context, conn Conn[Tx], options sql.TxOptions, work func(Tx) error) error {
	return db.transactOn(ctx, conn.Begin, options, work)
}

// On returns the Querier that runs statements on a user's connection.
func (d Dialect) On(conn *sql.Conn) Querier { return stdQuerier{conn, d} }
