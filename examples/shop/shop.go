// Package shop is a tea shop made of four HTTP services, each with a database of
// its own: orders, stock, payment and shipping. "tejime demo" runs it.
//
// Start with flow.go, which says what an order consists of. The services are
// plain SQL. None of them looks out for repeated or reordered calls, and no
// constraint would stop a second charge: package participant sees to that.
package shop

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite" // registers the driver

	"github.com/tejime/tejime"
	"github.com/tejime/tejime/participant"
	"github.com/tejime/tejime/sqldb"
)

// An Order is the payload of every call.
type Order struct {
	ID       string `json:"id"`
	Customer string `json:"customer"`
	SKU      string `json:"sku"`
	Quantity int64  `json:"quantity"`
	Yen      int64  `json:"yen"`
	// Address is empty for a sale at the counter.
	Address string `json:"address,omitempty"`
}

// nothing is the result of an operation that has none to give.
type nothing = struct{}

// A Database is one service's own.
type Database struct {
	SQL     *sql.DB
	db      sqldb.DB[*sql.Tx]
	barrier *participant.Barrier[*sql.Tx]
	logger  *slog.Logger
}

// Open opens or creates a service's SQLite file. The service will accept calls
// that are signed with signingKey.
func Open(ctx context.Context, path, signingKey string, logger *slog.Logger) (*Database, error) {
	file := url.URL{Path: filepath.ToSlash(path)}
	pool, err := sql.Open("sqlite", "file:"+file.EscapedPath()+"?_txlock=immediate&_pragma=busy_timeout(30000)&_pragma=journal_mode(wal)")
	if err != nil {
		return nil, err
	}
	pool.SetMaxOpenConns(1) // SQLite has one writer, and a queue is faster than its polling
	d := &Database{SQL: pool, logger: logger}
	if d.db, err = sqldb.New(ctx, pool); err == nil {
		err = d.db.CreateTables(ctx)
	}
	if err == nil {
		d.barrier, err = participant.New(d.db, participant.Config{SigningKeys: []string{signingKey}, Logger: logger})
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", path, err), pool.Close())
	}
	return d, nil
}

// Purge keeps deleting the barrier's rows that no call can need, until ctx ends.
func (d *Database) Purge(ctx context.Context, coordinator *tejime.Client) {
	d.barrier.PurgeEvery(ctx, coordinator, time.Minute)
}

// update runs a statement and reports whether it changed any row.
func update(ctx context.Context, tx *sql.Tx, statement string, args ...any) (bool, error) {
	result, err := tx.ExecContext(ctx, statement, args...)
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}
