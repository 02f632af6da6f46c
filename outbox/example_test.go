package outbox_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"net/http"

	_ "modernc.org/sqlite"

	"github.com/tejime/tejime"
	"github.com/tejime/tejime/outbox"
	"github.com/tejime/tejime/sqldb"
)

func placeOrder(ctx context.Context, db sqldb.DB[*sql.Tx], events *outbox.Outbox[*sql.Tx], id string) error {
	return db.Transact(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, "INSERT INTO orders (id) VALUES ($1)", id); err != nil {
			return err
		}
		_, err := events.Add(ctx, tx, outbox.Event{Topic: "order.placed", OrderingKey: id, Payload: []byte(`{"yen":4800}`)})
		return err
	})
}

func startOrder(ctx context.Context, tx *sql.Tx, events *outbox.Outbox[*sql.Tx], id, payments string) error {
	return events.AddSaga(ctx, tx, tejime.Saga{ID: id, Steps: []tejime.Step{
		{Name: "charge", Action: tejime.Post(payments + "/charge"), Compensate: tejime.Post(payments + "/refund")},
	}})
}

func billing(db sqldb.DB[*sql.Tx], signingKey string) (http.Handler, error) {
	inbox, err := outbox.NewInbox(db, outbox.InboxConfig{Consumer: "billing"})
	if err != nil {
		return nil, err
	}
	verifier, err := outbox.NewVerifier(signingKey)
	if err != nil {
		return nil, err
	}
	return inbox.Webhook(verifier, func(ctx context.Context, tx *sql.Tx, event outbox.Delivery) error {
		var order struct{ Yen int }
		if err := json.Unmarshal(event.Payload, &order); err != nil {
			return outbox.Refuse("not an order: %w", err) // the event's own fault, so the relay parks it
		}
		_, err := tx.ExecContext(ctx, "INSERT INTO invoices (id, yen) VALUES ($1, $2)", event.OrderingKey, order.Yen)
		return err
	}), nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const shopTables = "CREATE TABLE orders (id TEXT); CREATE TABLE invoices (id TEXT, yen INTEGER)"

func openShop(ctx context.Context) (*sql.DB, sqldb.DB[*sql.Tx]) {
	pool := must(sql.Open("sqlite", ":memory:"))
	pool.SetMaxOpenConns(1) // each connection would have a database of its own
	must(pool.Exec(shopTables))
	db := must(sqldb.New(ctx, pool))
	return pool, must(db, db.CreateTables(ctx))
}

func printWaiting(pool *sql.DB) {
	var topic, payload string
	if err := pool.QueryRow("SELECT topic, payload FROM tejime_outbox").Scan(&topic, &payload); err != nil {
		panic(err)
	}
	fmt.Println(topic, payload)
}

func ExampleOutbox_Add() {
	ctx := context.Background()
	pool, db := openShop(ctx)
	defer pool.Close()

	if err := placeOrder(ctx, db, outbox.New(db), "order-1042"); err != nil {
		panic(err)
	}
	printWaiting(pool)
	// Output: order.placed {"yen":4800}
}

func ExampleOutbox_AddSaga() {
	ctx := context.Background()
	pool, db := openShop(ctx)
	defer pool.Close()

	if err := db.Transact(ctx, func(tx *sql.Tx) error { return startOrder(ctx, tx, outbox.New(db), "order-1042", "http://pay") }); err != nil {
		panic(err)
	}
	printWaiting(pool)
	// Output: tejime.saga {"id":"order-1042","steps":[{"name":"charge","action":{"url":"http://pay/charge"},"compensate":{"url":"http://pay/refund"}}]}
}

func ExampleInbox_Once() {
	ctx := context.Background()
	pool, db := openShop(ctx)
	defer pool.Close()
	inbox := must(outbox.NewInbox(db, outbox.InboxConfig{Consumer: "billing"}))

	for range 2 { // a broker delivers the event twice
		fmt.Println(inbox.Once(ctx, "the event's CloudEvents id", func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, "INSERT INTO invoices (id, yen) VALUES ('order-1042', 4800)")
			return err
		}))
	}
	// Output:
	// true <nil>
	// false <nil>
}
