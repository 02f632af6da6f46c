// Package sqldb hands a database to the Tejime libraries.
//
// Each library takes a [DB], and from then on speaks in your own transaction
// type: *sql.Tx for a DB from [New], pgx.Tx for one from pgxdb.New. PostgreSQL,
// MySQL, MariaDB and SQLite are supported. This package imports no driver.
package sqldb

import (
	"context"
	"database/sql"
	"errors"

	"github.com/tejime/tejime/internal/sqldialect"
)

// A DB is a connection pool whose transactions have the type Tx. It is cheap
// to copy and safe for concurrent use. Closing the pool is up to its owner.
type DB[Tx any] sqldialect.DB[Tx]

// New adapts a database/sql pool. It knows the common drivers, and asks the
// database what it is only when the driver is another or is wrapped.
func New(ctx context.Context, pool *sql.DB) (DB[*sql.Tx], error) {
	if pool == nil {
		return DB[*sql.Tx]{}, errors.New("sqldb.New: the *sql.DB is nil")
	}
	dialect, err := sqldialect.Detect(ctx, pool)
	if err != nil {
		return DB[*sql.Tx]{}, err
	}
	return DB[*sql.Tx](sqldialect.Std(pool, dialect)), nil
}

// CreateTables creates the tables of all the libraries, as the output of
// "tejime schema" does. Every instance of a service may call it at each start.
func (db DB[Tx]) CreateTables(ctx context.Context) error {
	return sqldialect.DB[Tx](db).CreateTables(ctx)
}

// Transact runs work in a transaction, and commits unless it fails or panics.
// While the error is [Retryable] it starts again, for up to about half a minute.
func (db DB[Tx]) Transact(ctx context.Context, work func(tx Tx) error) error {
	return sqldialect.DB[Tx](db).Transact(ctx, sql.TxOptions{}, work)
}

// Retryable reports whether err is a deadlock, a serialization failure or a
// busy SQLite database: the transaction may succeed if it is run again.
func Retryable(err error) bool { return sqldialect.Retryable(err) }
