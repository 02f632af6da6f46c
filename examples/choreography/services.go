package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"

	"github.com/tejime/tejime/outbox"
	"github.com/tejime/tejime/sqldb"
)

// An order is the payload of every event.
type order struct {
	ID      int `json:"id"`
	Teapots int `json:"teapots"`
	Yen     int `json:"yen"`
}

// A reaction changes a service's data, and names the event that follows, if any.
type reaction func(ctx context.Context, tx *sql.Tx, o order) (next string, err error)

type service struct {
	name      string
	tables    string
	reactions map[string]reaction // by topic

	pool   *sql.DB
	db     sqldb.DB[*sql.Tx]
	events *outbox.Outbox[*sql.Tx]
}

func newOrders() *service {
	become := func(state string) reaction {
		return func(ctx context.Context, tx *sql.Tx, o order) (string, error) {
			_, err := tx.ExecContext(ctx, "UPDATE orders SET state = ? WHERE id = ?", state, o.ID)
			return "", err
		}
	}
	return &service{name: "orders", tables: "CREATE TABLE orders (id INTEGER PRIMARY KEY, state TEXT)", reactions: map[string]reaction{
		"payment.taken":    become("confirmed"),
		"payment.declined": become("cancelled, payment declined"),
		"stock.short":      become("cancelled, out of stock"),
	}}
}

func newStock() *service {
	return &service{name: "stock", tables: "CREATE TABLE stock AS SELECT 5 AS teapots", reactions: map[string]reaction{
		"order.placed": func(ctx context.Context, tx *sql.Tx, o order) (string, error) {
			return attempt(ctx, tx, "UPDATE stock SET teapots = teapots - ?1 WHERE teapots >= ?1", o.Teapots, "stock.reserved", "stock.short")
		},
		"payment.declined": func(ctx context.Context, tx *sql.Tx, o order) (string, error) { // the compensation
			_, err := tx.ExecContext(ctx, "UPDATE stock SET teapots = teapots + ?", o.Teapots)
			return "", err
		},
	}}
}

func newPayments() *service {
	return &service{name: "payments", tables: "CREATE TABLE wallet AS SELECT 10000 AS yen", reactions: map[string]reaction{
		"stock.reserved": func(ctx context.Context, tx *sql.Tx, o order) (string, error) {
			return attempt(ctx, tx, "UPDATE wallet SET yen = yen - ?1 WHERE yen >= ?1", o.Yen, "payment.taken", "payment.declined")
		},
	}}
}

// attempt returns the topic done if the update changes a row, and else refused.
// A refusal is an event like any other, not an error.
func attempt(ctx context.Context, tx *sql.Tx, update string, amount int, done, refused string) (string, error) {
	result, err := tx.ExecContext(ctx, update, amount)
	if err != nil {
		return "", err
	}
	if changed, err := result.RowsAffected(); changed == 0 {
		return refused, err
	}
	return done, nil
}

// place starts the saga: the order and its event are one commit.
func (s *service) place(ctx context.Context, o order) error {
	return s.db.Transact(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, "INSERT INTO orders VALUES (?, 'placed')", o.ID); err != nil {
			return err
		}
		return s.publish(ctx, tx, "order.placed", o)
	})
}

// handle runs in the inbox's transaction, once per event.
func (s *service) handle(ctx context.Context, tx *sql.Tx, event outbox.Delivery) error {
	var o order
	if err := json.Unmarshal(event.Payload, &o); err != nil {
		return outbox.Refuse("not an order: %w", err)
	}
	next, err := s.reactions[event.Topic](ctx, tx, o)
	if err != nil || next == "" {
		return err
	}
	return s.publish(ctx, tx, next, o)
}

func (s *service) publish(ctx context.Context, tx *sql.Tx, topic string, o order) error {
	payload, err := json.Marshal(o)
	if err == nil {
		_, err = s.events.Add(ctx, tx, outbox.Event{Topic: topic, OrderingKey: fmt.Sprint("order-", o.ID), Payload: payload})
	}
	return err
}
