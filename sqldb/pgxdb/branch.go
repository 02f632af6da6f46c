package pgxdb

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// BeginWith implements sqldialect.Scripted. pgx reads the command tag of end, so
// Commit fails where PREPARE TRANSACTION has silently rolled back.
func (c *conn) BeginWith(ctx context.Context, begin, end string) (pgx.Tx, error) {
	return c.pooled.BeginTx(ctx, pgx.TxOptions{BeginQuery: begin, CommitQuery: end})
}
