package shop

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"

	"github.com/tejime/tejime/participant"
)

const stockTables = `
CREATE TABLE IF NOT EXISTS items (
	sku       TEXT PRIMARY KEY,
	available INTEGER NOT NULL,
	reserved  INTEGER NOT NULL DEFAULT 0,
	consumed  INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE IF NOT EXISTS reservations (
	order_id TEXT NOT NULL,
	state    TEXT NOT NULL -- reserved, then consumed or released
);
CREATE INDEX IF NOT EXISTS reservations_by_order ON reservations (order_id)`

// Stock returns the stock service.
func Stock(ctx context.Context, d *Database) (http.Handler, error) {
	if _, err := d.SQL.ExecContext(ctx, stockTables); err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /reserve", participant.Saga(d.barrier, reserve, release))
	mux.Handle("POST /consume", participant.Saga(d.barrier, lastStep(consume), nil))
	mux.Handle("POST /sale", participant.TCC(d.barrier, reserve, consume, release))
	return mux, nil
}

func reserve(ctx context.Context, tx *sql.Tx, _ participant.Call, order Order) (nothing, error) {
	enough, err := update(ctx, tx, `UPDATE items SET available = available - ?1, reserved = reserved + ?1 WHERE sku = ?2 AND available >= ?1`,
		order.Quantity, order.SKU)
	if err != nil {
		return nothing{}, err
	}
	if !enough {
		return nothing{}, participant.Refuse("%s is sold out", order.SKU)
	}
	_, err = tx.ExecContext(ctx, `INSERT INTO reservations VALUES (?, 'reserved')`, order.ID)
	return nothing{}, err
}

func consume(ctx context.Context, tx *sql.Tx, _ participant.Call, order Order, _ nothing) error {
	return endReservation(ctx, tx, order, "consumed", `UPDATE items SET reserved = reserved - ?1, consumed = consumed + ?1 WHERE sku = ?2`)
}

func release(ctx context.Context, tx *sql.Tx, _ participant.Call, order Order, _ nothing) error {
	return endReservation(ctx, tx, order, "released", `UPDATE items SET reserved = reserved - ?1, available = available + ?1 WHERE sku = ?2`)
}

func endReservation(ctx context.Context, tx *sql.Tx, order Order, state, moveItems string) error {
	if _, err := tx.ExecContext(ctx, moveItems, order.Quantity, order.SKU); err != nil {
		return fmt.Errorf("moving %s: %w", order.SKU, err)
	}
	_, err := tx.ExecContext(ctx, `UPDATE reservations SET state = ? WHERE order_id = ?`, state, order.ID)
	return err
}

// lastStep makes a confirm into a saga's step. It suits those after the pivot,
// which like a confirm cannot refuse.
func lastStep(confirm participant.FinishFunc[*sql.Tx, Order, nothing]) participant.ForwardFunc[*sql.Tx, Order, nothing] {
	return func(ctx context.Context, tx *sql.Tx, call participant.Call, order Order) (nothing, error) {
		return nothing{}, confirm(ctx, tx, call, order, nothing{})
	}
}
