package participant_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	_ "modernc.org/sqlite"

	"github.com/tejime/tejime/participant"
	"github.com/tejime/tejime/sqldb"
)

type Item struct {
	SKU string `json:"sku"`
	N   int    `json:"n"`
}

type Held struct {
	N int `json:"n"`
}

func reserve(ctx context.Context, tx *sql.Tx, _ participant.Call, item Item) (Held, error) {
	result, err := tx.ExecContext(ctx,
		"UPDATE stock SET free = free - $1, held = held + $1 WHERE sku = $2 AND free >= $1 AND $1 > 0", item.N, item.SKU)
	if err != nil {
		return Held{}, err // the coordinator calls again
	}
	if n, _ := result.RowsAffected(); n == 0 {
		return Held{}, participant.Refuse("cannot reserve %d of %s", item.N, item.SKU) // the transaction aborts
	}
	return Held{item.N}, nil
}

func take(ctx context.Context, tx *sql.Tx, _ participant.Call, item Item, held Held) error {
	_, err := tx.ExecContext(ctx, "UPDATE stock SET held = held - $1 WHERE sku = $2", held.N, item.SKU)
	return err
}

func release(ctx context.Context, tx *sql.Tx, _ participant.Call, item Item, held Held) error {
	_, err := tx.ExecContext(ctx, "UPDATE stock SET free = free + $1, held = held - $1 WHERE sku = $2", held.N, item.SKU)
	return err
}

func stockService(ctx context.Context, pool *sql.DB, key string) (http.Handler, error) {
	db, err := sqldb.New(ctx, pool)
	if err != nil {
		return nil, err
	}
	if err := db.CreateTables(ctx); err != nil {
		return nil, err
	}
	barrier, err := participant.New(db, participant.Config{SigningKeys: []string{key}})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /stock", participant.TCC(barrier, reserve, take, release))
	return mux, nil
}

// A stock service as a TCC branch, called the way a bad network would.
func Example() {
	pool := openStock()
	defer pool.Close()
	service, err := stockService(context.Background(), pool, exampleKey)
	if err != nil {
		log.Panic(err)
	}

	deliver(service, pool, "order-1", "try")
	deliver(service, pool, "order-1", "try") // a repeat
	deliver(service, pool, "order-2", "try") // too few are left
	deliver(service, pool, "order-1", "confirm")
	deliver(service, pool, "order-3", "cancel") // it has overtaken its try
	deliver(service, pool, "order-3", "try")
	// Output:
	// order-1 try: 200; free 1, held 2
	// order-1 try: 200; free 1, held 2
	// order-2 try: 422; free 1, held 2
	// order-1 confirm: 200; free 1, held 0
	// order-3 cancel: 200; free 1, held 0
	// order-3 try: 422; free 1, held 0
}

// A saga's step, in a handler and a transaction of your own.
func ExampleBarrier_DoIn() {
	pool := openStock()
	defer pool.Close()
	db, err := sqldb.New(context.Background(), pool)
	if err != nil {
		log.Panic(err)
	}
	if err := db.CreateTables(context.Background()); err != nil {
		log.Panic(err)
	}
	barrier, err := participant.New(db, participant.Config{SigningKeys: []string{exampleKey}})
	if err != nil {
		log.Panic(err)
	}

	handler := func(w http.ResponseWriter, r *http.Request) {
		call, err := barrier.ReadCall(r)
		if err != nil {
			participant.WriteError(w, err)
			return
		}
		var reply participant.Reply
		err = db.Transact(r.Context(), func(tx *sql.Tx) (err error) {
			add := func(n int) error {
				_, err := tx.ExecContext(r.Context(), "UPDATE stock SET free = free + $1", n)
				return err
			}
			reply, err = barrier.DoIn(r.Context(), tx, call, participant.Work{
				Forward: func() ([]byte, error) { return nil, add(-1) },
				Undo:    func([]byte) error { return add(1) },
			})
			return err
		})
		if err != nil {
			participant.WriteError(w, err)
			return
		}
		reply.Write(w) // only now that it has committed
	}

	for _, op := range []string{"query", "action", "action", "query", "compensate", "compensate"} {
		deliver(http.HandlerFunc(handler), pool, "order-1", op)
	}
	// Output:
	// order-1 query: 404; free 3, held 0
	// order-1 action: 200; free 2, held 0
	// order-1 action: 200; free 2, held 0
	// order-1 query: 200; free 2, held 0
	// order-1 compensate: 200; free 3, held 0
	// order-1 compensate: 200; free 3, held 0
}

func ExampleParseRef() {
	ref, err := participant.ParseRef("tokyo/order%2F7/2026-01-02T03:04:05.000000000Z/stock")
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(ref.Transaction, ref.Branch)
	// Output: order/7 stock
}

const exampleKey = "not a secret, only an example"

func openStock() *sql.DB {
	pool, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		log.Panic(err)
	}
	pool.SetMaxOpenConns(1) // each connection would have a memory of its own
	if _, err := pool.Exec("CREATE TABLE stock (sku TEXT, free INTEGER, held INTEGER); INSERT INTO stock VALUES ('A', 3, 0)"); err != nil {
		log.Panic(err)
	}
	return pool
}

// deliver plays the coordinator, and prints the reply's status and the stock.
func deliver(service http.Handler, pool *sql.DB, id, op string) {
	const body = `{"sku": "A", "n": 2}`
	r := httptest.NewRequest(http.MethodPost, "/stock", strings.NewReader(body))
	r.Header.Set("Tejime-Cluster", "tokyo")
	r.Header.Set("Tejime-Transaction", id)
	r.Header.Set("Tejime-Began", "2026-01-02T03:04:05.000000000Z")
	r.Header.Set("Tejime-Branch", "stock")
	r.Header.Set("Tejime-Op", op)
	if err := participant.Sign(r, []byte(body), exampleKey); err != nil {
		log.Panic(err)
	}
	w := httptest.NewRecorder()
	service.ServeHTTP(w, r)
	var free, held int
	if err := pool.QueryRow("SELECT free, held FROM stock").Scan(&free, &held); err != nil {
		log.Panic(err)
	}
	fmt.Printf("%s %s: %d; free %d, held %d\n", id, op, w.Code, free, held)
}
