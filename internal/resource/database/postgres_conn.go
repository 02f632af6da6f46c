package database

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/tejime/tejime/internal/sqldialect/syncrep"
)

// anyRow is a row that always exists, for [awaitStandbys].
const anyRow = "tejime_horizon LIMIT 1"

// awaitStandbys returns a statement that makes its transaction wait for the
// synchronous standbys, by briefly locking what it selects from. If that has no
// row, the transaction does not wait.
func awaitStandbys(from string) string {
	return syncrep.Await("PERFORM FROM " + from + " FOR KEY SHARE")
}

// listReplicated is list for a query whose answer must outlast a failover. It
// returns once the standbys have all that the query saw, if lockFrom has a row.
func (p postgres) listReplicated(ctx context.Context, query, lockFrom string) (values []string, err error) {
	// One string is one transaction, so it runs on one server even behind a pooler.
	script := "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; " + query + "; " + awaitStandbys(lockFrom)
	err = syncrep.WithConn(ctx, p.pool, func(conn *pgx.Conn) error {
		results, err := conn.PgConn().Exec(ctx, script).ReadAll()
		if err != nil {
			return err
		}
		for _, row := range results[1].Rows {
			values = append(values, string(row[0]))
		}
		return nil
	})
	return values, err
}

// runReplicated is inOneSession, and returns once the standbys have what the
// statements did. A COMMIT PREPARED does not show that by itself, since the
// session's settings can skip its wait, or hide that the wait was cancelled.
func (p postgres) runReplicated(ctx context.Context, statements ...string) error {
	return p.inOneSession(ctx, append(statements, awaitStandbys(anyRow))...)
}

// inOneSession runs each statement in a transaction of its own, even after one
// has failed. It sends them all at once, since a pooler keeps a client on one
// session for as long as a reply is due.
func (p postgres) inOneSession(ctx context.Context, statements ...string) error {
	return syncrep.WithConn(ctx, p.pool, func(conn *pgx.Conn) error {
		pipeline := conn.PgConn().StartPipeline(ctx)
		for _, statement := range statements {
			pipeline.SendQueryParams(statement, nil, nil, nil, nil)
			pipeline.SendPipelineSync()
		}
		failure := pipeline.Flush()
		return cmp.Or(failure, pipeline.Close())
	})
}
