package shop

import (
	"context"
	"database/sql"
	"net/http"

	"github.com/tejime/tejime/participant"
)

const shippingTables = `
CREATE TABLE IF NOT EXISTS routes (address TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS parcels (
	id       INTEGER PRIMARY KEY,
	order_id TEXT NOT NULL,
	address  TEXT NOT NULL
)`

type parcel struct {
	Number int64 `json:"parcel"`
}

// Shipping returns the shipping service.
func Shipping(ctx context.Context, d *Database) (http.Handler, error) {
	if _, err := d.SQL.ExecContext(ctx, shippingTables); err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /ship", participant.Saga(d.barrier, ship, nil))
	return mux, nil
}

func ship(ctx context.Context, tx *sql.Tx, _ participant.Call, order Order) (p parcel, err error) {
	var served bool
	if err := tx.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM routes WHERE address = ?)`, order.Address).Scan(&served); err != nil {
		return p, err
	}
	if !served {
		return p, participant.Refuse("no carrier goes to %s", order.Address)
	}
	err = tx.QueryRowContext(ctx, `INSERT INTO parcels (order_id, address) VALUES (?, ?) RETURNING id`, order.ID, order.Address).Scan(&p.Number)
	return p, err
}
