package shop

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/tejime/tejime/idempotency"
	"github.com/tejime/tejime/outbox"
)

// CustomerHeader names who is checking out. It stands in for a real shop's login.
const CustomerHeader = "Shop-Customer"

// MaxQuantity is the most that one order may be for.
const MaxQuantity = 100

// A Cart is the body of POST /checkout.
type Cart struct {
	SKU      string `json:"sku"`
	Quantity int64  `json:"quantity"`
	// Address is empty for a sale at the counter.
	Address string `json:"address,omitempty"`
}

// A checkout places orders. The idempotency key, the order and the request to
// start its transaction are rows of one local commit. So a customer who clicks
// twice gets one order, no order lacks its transaction, and the shop takes
// orders while the coordinator is down.
type checkout struct {
	services Services
	outbox   *outbox.Outbox[*sql.Tx]
}

func newCheckout(d *Database, services Services) (http.Handler, error) {
	keys, err := idempotency.New(d.db, idempotency.Config{Logger: d.logger})
	if err != nil {
		return nil, err
	}
	c := checkout{services: services, outbox: outbox.New(d.db)}
	return keys.Handler(idempotency.Route{Scope: customer}, func(w http.ResponseWriter, r *http.Request, tx *sql.Tx) {
		var cart Cart
		if err := json.NewDecoder(r.Body).Decode(&cart); err != nil || cart.Quantity < 1 || cart.Quantity > MaxQuantity {
			http.Error(w, fmt.Sprintf(`send JSON with "sku" and a "quantity" of 1 to %d`, MaxQuantity), http.StatusBadRequest)
			return
		}
		switch order, err := c.place(r.Context(), tx, customer(r), cart); {
		case errors.Is(err, errNotSold):
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		case err != nil:
			d.logger.Error("checkout failed", "error", err)
			http.Error(w, "try again with the same Idempotency-Key", http.StatusInternalServerError)
		default:
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusAccepted)
			_ = json.NewEncoder(w).Encode(order) // w is a buffer until the commit
		}
	}), nil
}

func customer(r *http.Request) string { return r.Header.Get(CustomerHeader) }

var errNotSold = errors.New("the shop does not sell that")

func (c checkout) place(ctx context.Context, tx *sql.Tx, customer string, cart Cart) (Order, error) {
	order := Order{Customer: customer, SKU: cart.SKU, Quantity: cart.Quantity, Address: cart.Address}
	err := tx.QueryRowContext(ctx, `
		INSERT INTO orders (customer, sku, quantity, yen, address)
		SELECT ?1, sku, ?2, yen * ?2, ?3 FROM prices WHERE sku = ?4
		RETURNING id, yen`, customer, cart.Quantity, cart.Address, cart.SKU).Scan(&order.ID, &order.Yen)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return order, errNotSold
	case err != nil:
		return order, err
	case order.Address == "":
		return order, c.outbox.AddTCC(ctx, tx, c.services.counterSale(order))
	}
	return order, c.outbox.AddSaga(ctx, tx, c.services.delivery(order))
}
