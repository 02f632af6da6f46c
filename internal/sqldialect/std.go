package sqldialect

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
)

// Std adapts a database/sql pool.
func Std(db *sql.DB, dialect Dialect) DB[*sql.Tx] {
	return New[*sql.Tx](stdDriver{stdQuerier{db, dialect}, db})
}

// On returns the Querier that runs statements on a user's connection.
func (d Dialect) On(conn *sql.Conn) Querier { return stdQuerier{conn, d} }

// stdSession is what *sql.DB, *sql.Conn and *sql.Tx share.
type stdSession interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

type stdQuerier struct {
	session stdSession
	dialect Dialect
}

func (q stdQuerier) Dialect() Dialect { return q.dialect }

func (q stdQuerier) bind(query string, args []any) string {
	if len(args) == 0 {
		return query
	}
	return q.dialect.Rebind(query)
}

func (q stdQuerier) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	result, err := q.session.ExecContext(ctx, q.bind(query, args), args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (q stdQuerier) QueryRow(ctx context.Context, query string, args ...any) Row {
	return q.session.QueryRowContext(ctx, q.bind(query, args), args...)
}

func (q stdQuerier) Each(ctx context.Context, visit func(Row) error, query string, args ...any) error {
	rows, err := q.session.QueryContext(ctx, q.bind(query, args), args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	return cmp.Or(VisitRows(rows, visit), rows.Err())
}

type stdDriver struct {
	stdQuerier
	db *sql.DB
}

func (d stdDriver) In(tx *sql.Tx) Querier { return stdQuerier{tx, d.dialect} }

func (d stdDriver) Begin(ctx context.Context, options sql.TxOptions) (*sql.Tx, error) {
	return d.db.BeginTx(ctx, &options)
}

func (stdDriver) Commit(_ context.Context, tx *sql.Tx) error   { return tx.Commit() }
func (stdDriver) Rollback(_ context.Context, tx *sql.Tx) error { return tx.Rollback() }

func (d stdDriver) Pin(ctx context.Context) (Conn[*sql.Tx], error) {
	conn, err := d.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	return stdConn{stdQuerier{conn, d.dialect}, conn}, nil
}

type stdConn struct {
	stdQuerier
	conn *sql.Conn
}

func (c stdConn) Begin(ctx context.Context, options sql.TxOptions) (*sql.Tx, error) {
	return c.conn.BeginTx(ctx, &options)
}

func (c stdConn) Release() { _ = c.conn.Close() }

// Discard reports a bad connection, the only way to have database/sql close one.
func (c stdConn) Discard() { _ = c.conn.Raw(func(any) error { return driver.ErrBadConn }) }
