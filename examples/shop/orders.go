package shop

import (
	"context"
	"database/sql"
	"net/http"

	"github.com/tejime/tejime/participant"
)

const orderTables = `
CREATE TABLE IF NOT EXISTS prices (sku TEXT PRIMARY KEY, yen INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS orders (
	number   INTEGER PRIMARY KEY AUTOINCREMENT,
	id       TEXT GENERATED ALWAYS AS ('order-' || number) STORED UNIQUE,
	customer TEXT NOT NULL,
	sku      TEXT NOT NULL,
	quantity INTEGER NOT NULL,
	yen      INTEGER NOT NULL,
	address  TEXT NOT NULL,
	status   TEXT NOT NULL DEFAULT 'placed' -- then accepted, then completed or cancelled
);
CREATE INDEX IF NOT EXISTS orders_by_status ON orders (status)`

// Orders returns the order service, whose POST /checkout is the shop's front door.
func Orders(ctx context.Context, d *Database, services Services) (http.Handler, error) {
	if _, err := d.SQL.ExecContext(ctx, orderTables); err != nil {
		return nil, err
	}
	checkout, err := newCheckout(d, services)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /checkout", checkout)
	// The order's row comes from checkout and not from accept, so it has to be
	// cancelled even if accept never ran. That is what a cleanup is for.
	mux.Handle("POST /accept", participant.Saga(d.barrier, accept, nil).WithCleanup(cancel))
	mux.Handle("POST /complete", participant.Saga(d.barrier, lastStep(complete), nil))
	mux.Handle("POST /sale", participant.TCC(d.barrier, accept, complete, nil).WithCleanup(cancel))
	return mux, nil
}

func accept(ctx context.Context, tx *sql.Tx, _ participant.Call, order Order) (nothing, error) {
	return nothing{}, setStatus(ctx, tx, order, "accepted")
}

func complete(ctx context.Context, tx *sql.Tx, _ participant.Call, order Order, _ nothing) error {
	return setStatus(ctx, tx, order, "completed")
}

func cancel(ctx context.Context, tx *sql.Tx, _ participant.Call, order Order) error {
	return setStatus(ctx, tx, order, "cancelled")
}

func setStatus(ctx context.Context, tx *sql.Tx, order Order, status string) error {
	_, err := tx.ExecContext(ctx, `UPDATE orders SET status = ? WHERE id = ?`, status, order.ID)
	return err
}
