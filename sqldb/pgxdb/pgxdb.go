// Package pgxdb hands a pgx pool to the Tejime libraries, which then take and
// give pgx.Tx. It is the only public package that imports pgx.
package pgxdb

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tejime/tejime/internal/sqldialect"
	"github.com/tejime/tejime/sqldb"
)

// New adapts a pool. It does not connect.
func New(pool *pgxpool.Pool) sqldb.DB[pgx.Tx] {
	return sqldb.DB[pgx.Tx](sqldialect.New[pgx.Tx](driver{querier{pool}, pool}))
}

// A session is what a pool, a connection and a transaction share.
type session interface {
	Exec(ctx context.Context, query string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, query string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, query string, args ...any) pgx.Row
}

type querier struct{ session session }

func (querier) Dialect() sqldialect.Dialect { return sqldialect.Postgres }

func bind(query string, args []any) string {
	if len(args) == 0 {
		return query
	}
	return sqldialect.Postgres.Rebind(query)
}

func (q querier) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	tag, err := q.session.Exec(ctx, bind(query, args), args...)
	return tag.RowsAffected(), err
}

func (q querier) QueryRow(ctx context.Context, query string, args ...any) sqldialect.Row {
	return q.session.QueryRow(ctx, bind(query, args), args...)
}

func (q querier) Each(ctx context.Context, visit func(sqldialect.Row) error, query string, args ...any) error {
	rows, err := q.session.Query(ctx, bind(query, args), args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	return cmp.Or(sqldialect.VisitRows(rows, visit), rows.Err())
}

type driver struct {
	querier
	pool *pgxpool.Pool
}

func (driver) In(tx pgx.Tx) sqldialect.Querier { return querier{tx} }

func (d driver) Begin(ctx context.Context, options sql.TxOptions) (pgx.Tx, error) {
	return begin(ctx, d.pool.BeginTx, options)
}

func (driver) Commit(ctx context.Context, tx pgx.Tx) error { return tx.Commit(ctx) }

// cleanupTimeout bounds what must be done even though its context has ended.
const cleanupTimeout = 5 * time.Second

func (driver) Rollback(ctx context.Context, tx pgx.Tx) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	return tx.Rollback(ctx)
}

func (d driver) Pin(ctx context.Context) (sqldialect.Conn[pgx.Tx], error) {
	pooled, err := d.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return &conn{querier: querier{pooled}, pooled: pooled}, nil
}

type conn struct {
	querier
	pooled *pgxpool.Conn
	end    sync.Once
}

func (c *conn) Begin(ctx context.Context, options sql.TxOptions) (pgx.Tx, error) {
	return begin(ctx, c.pooled.BeginTx, options)
}

func (c *conn) Release() { c.end.Do(c.pooled.Release) }

func (c *conn) Discard() {
	c.end.Do(func() {
		ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
		defer cancel()
		_ = c.pooled.Hijack().Close(ctx) // the socket is closed in any case
	})
}

func begin(ctx context.Context, beginTx func(context.Context, pgx.TxOptions) (pgx.Tx, error), options sql.TxOptions) (pgx.Tx, error) {
	var converted pgx.TxOptions
	switch options.Isolation {
	case sql.LevelDefault:
	case sql.LevelReadUncommitted, sql.LevelReadCommitted:
		converted.IsoLevel = pgx.ReadCommitted
	case sql.LevelRepeatableRead, sql.LevelSnapshot:
		converted.IsoLevel = pgx.RepeatableRead
	case sql.LevelSerializable:
		converted.IsoLevel = pgx.Serializable
	default:
		return nil, fmt.Errorf("PostgreSQL has no isolation level %q", options.Isolation)
	}
	if options.ReadOnly {
		converted.AccessMode = pgx.ReadOnly
	}
	return beginTx(ctx, converted)
}
