package idempotency_test

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	_ "modernc.org/sqlite"

	"github.com/tejime/tejime/idempotency"
	"github.com/tejime/tejime/sqldb"
)

func routes(ctx context.Context, pool *sql.DB) (http.Handler, error) {
	db, err := sqldb.New(ctx, pool) // or pgxdb.New(pgxPool), and the handler gets a pgx.Tx
	if err != nil {
		return nil, err
	}
	keys, err := idempotency.New(db, idempotency.Config{})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /charges", keys.Handler(idempotency.Route{Scope: accountOf}, charge))
	return mux, nil
}

func charge(w http.ResponseWriter, r *http.Request, tx *sql.Tx) {
	var left int
	err := tx.QueryRowContext(r.Context(),
		"UPDATE accounts SET yen = yen - 600 WHERE name = $1 RETURNING yen", accountOf(r)).Scan(&left)
	switch {
	case err != nil:
		http.Error(w, "try again", http.StatusInternalServerError) // undone, and the key is free
	case left < 0:
		http.Error(w, "not enough money", http.StatusPaymentRequired) // undone, and remembered
	default:
		fmt.Fprintln(w, left, "yen left") // committed, and remembered
	}
}

// accountOf stands in for your authentication.
func accountOf(*http.Request) string { return "alice" }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func openBank(ctx context.Context) (*sql.DB, sqldb.DB[*sql.Tx]) {
	pool := must(sql.Open("sqlite", ":memory:"))
	pool.SetMaxOpenConns(1) // each connection would have a database of its own
	must(pool.Exec("CREATE TABLE accounts AS SELECT 'alice' AS name, 1000 AS yen"))
	db := must(sqldb.New(ctx, pool))
	return pool, must(db, db.CreateTables(ctx))
}

func ExampleKeys_Handler() {
	pool, _ := openBank(context.Background())
	defer pool.Close()
	handler := must(routes(context.Background(), pool))

	for _, key := range []string{"first", "first", "second"} {
		r, w := httptest.NewRequest(http.MethodPost, "/charges", strings.NewReader("{}")), httptest.NewRecorder()
		r.Header.Set("Idempotency-Key", key)
		handler.ServeHTTP(w, r)
		fmt.Printf("%d replayed=%q %s", w.Code, w.Header().Get(idempotency.HeaderReplayed), w.Body)
	}
	// Output:
	// 200 replayed="" 400 yen left
	// 200 replayed="true" 400 yen left
	// 402 replayed="" not enough money
}

func payBonus(ctx context.Context, keys *idempotency.Keys[*sql.Tx], account string) (idempotency.Result, error) {
	op := idempotency.Operation{Scope: account, Key: "bonus-2026-12", Request: []byte("500 yen")}
	return keys.Do(ctx, op, func(ctx context.Context, tx *sql.Tx) (result idempotency.Result, err error) {
		err = tx.QueryRowContext(ctx,
			"UPDATE accounts SET yen = yen + 500 WHERE name = $1 RETURNING yen", account).Scan(&result.Body)
		return result, err
	})
}

func ExampleKeys_Do() {
	ctx := context.Background()
	pool, db := openBank(ctx)
	defer pool.Close()
	keys := must(idempotency.New(db, idempotency.Config{}))

	for range 2 {
		result := must(payBonus(ctx, keys, "alice"))
		fmt.Println(string(result.Body), result.Replayed)
	}
	// Output:
	// 1500 false
	// 1500 true
}
