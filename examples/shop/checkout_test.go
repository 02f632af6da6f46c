package shop_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tejime/tejime/examples/shop"
)

// The demo's tests run the whole shop. This one needs no coordinator, just as
// the checkout does not.
func TestCheckoutPlacesOneOrderForEachKey(t *testing.T) {
	db, err := shop.Open(t.Context(), filepath.Join(t.TempDir(), "the orders #1.db"), "a key for the shop's tests", slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer db.SQL.Close()
	const unused = "http://shop.invalid"
	orders, err := shop.Orders(t.Context(), db, shop.Services{Orders: unused, Stock: unused, Payment: unused, Shipping: unused})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := db.SQL.Exec(`INSERT INTO prices VALUES ('sencha', 1200)`); err != nil {
		t.Fatal(err)
	}

	const cart = `{"sku": "sencha", "quantity": 2, "address": "Kyoto"}`
	for _, test := range []struct {
		customer, key, body string
		status              int
		want                string
	}{
		{"Aiko", "a", cart, http.StatusAccepted, `{"id":"order-1","customer":"Aiko","sku":"sencha","quantity":2,"yen":2400`},
		{"Aiko", "a", cart, http.StatusAccepted, "order-1"},
		{"Dana", "a", cart, http.StatusAccepted, "order-2"},
		{"Aiko", "a", `{"sku": "sencha", "quantity": 3}`, http.StatusUnprocessableEntity, "different request"},
		{"Aiko", "b", `{"sku": "coffee", "quantity": 1}`, http.StatusUnprocessableEntity, "does not sell"},
		{"Aiko", "c", `{"sku": "sencha", "quantity": -1}`, http.StatusBadRequest, "quantity"},
	} {
		request, reply := httptest.NewRequest(http.MethodPost, "/checkout", strings.NewReader(test.body)), httptest.NewRecorder()
		request.Header.Set(shop.CustomerHeader, test.customer)
		request.Header.Set("Idempotency-Key", test.key)
		if orders.ServeHTTP(reply, request); reply.Code != test.status || !strings.Contains(reply.Body.String(), test.want) {
			t.Errorf("%+v: got %d %s", test, reply.Code, reply.Body)
		}
	}
	var placed, starts int
	err = db.SQL.QueryRow(`SELECT (SELECT count(*) FROM orders), (SELECT count(*) FROM tejime_outbox)`).Scan(&placed, &starts)
	if err != nil || placed != 2 || starts != 2 {
		t.Errorf("%d orders and %d sagas to start, %v; want 2 of each", placed, starts, err)
	}
}
