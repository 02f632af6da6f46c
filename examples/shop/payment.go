package shop

import (
	"context"
	"database/sql"
	"net/http"

	"github.com/tejime/tejime/participant"
)

// The accounts that are not a customer's.
const (
	// Till takes what customers pay.
	Till = "(till)"
	// Escrow holds a payment until its sale is decided.
	Escrow = "(escrow)"
)

const paymentTables = `
CREATE TABLE IF NOT EXISTS accounts (
	name TEXT PRIMARY KEY,
	yen  INTEGER NOT NULL
);
INSERT OR IGNORE INTO accounts VALUES ('` + Till + `', 0), ('` + Escrow + `', 0);
CREATE TABLE IF NOT EXISTS charges (
	id       INTEGER PRIMARY KEY,
	order_id TEXT NOT NULL,
	state    TEXT NOT NULL -- held, paid or returned
)`

// A receipt is the result of a charge. Its confirm or undo gets it back.
type receipt struct {
	Charge int64 `json:"charge"`
}

// Payment returns the payment service.
func Payment(ctx context.Context, d *Database) (http.Handler, error) {
	if _, err := d.SQL.ExecContext(ctx, paymentTables); err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /charge", participant.Saga(d.barrier, charge, refund))
	mux.Handle("POST /sale", participant.TCC(d.barrier, hold, capture, void))
	return mux, nil
}

func charge(ctx context.Context, tx *sql.Tx, _ participant.Call, order Order) (receipt, error) {
	return take(ctx, tx, order, Till, "paid")
}

func refund(ctx context.Context, tx *sql.Tx, _ participant.Call, order Order, r receipt) error {
	return pass(ctx, tx, r, order.Yen, Till, order.Customer, "returned")
}

func hold(ctx context.Context, tx *sql.Tx, _ participant.Call, order Order) (receipt, error) {
	return take(ctx, tx, order, Escrow, "held")
}

func capture(ctx context.Context, tx *sql.Tx, _ participant.Call, order Order, r receipt) error {
	return pass(ctx, tx, r, order.Yen, Escrow, Till, "paid")
}

func void(ctx context.Context, tx *sql.Tx, _ participant.Call, order Order, r receipt) error {
	return pass(ctx, tx, r, order.Yen, Escrow, order.Customer, "returned")
}

// take moves the order's price from its customer to an account, as a new charge.
func take(ctx context.Context, tx *sql.Tx, order Order, to, state string) (r receipt, err error) {
	covered, err := update(ctx, tx, `UPDATE accounts SET yen = yen - ?1 WHERE name = ?2 AND yen >= ?1`, order.Yen, order.Customer)
	if err != nil {
		return r, err
	}
	if !covered {
		return r, participant.Refuse("card declined")
	}
	if err := credit(ctx, tx, to, order.Yen); err != nil {
		return r, err
	}
	err = tx.QueryRowContext(ctx, `INSERT INTO charges (order_id, state) VALUES (?, ?) RETURNING id`, order.ID, state).Scan(&r.Charge)
	return r, err
}

// pass moves a charge's money on.
func pass(ctx context.Context, tx *sql.Tx, r receipt, yen int64, from, to, state string) error {
	if err := credit(ctx, tx, from, -yen); err != nil {
		return err
	}
	if err := credit(ctx, tx, to, yen); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, `UPDATE charges SET state = ? WHERE id = ?`, state, r.Charge)
	return err
}

func credit(ctx context.Context, tx *sql.Tx, account string, yen int64) error {
	_, err := tx.ExecContext(ctx, `UPDATE accounts SET yen = yen + ? WHERE name = ?`, yen, account)
	return err
}
