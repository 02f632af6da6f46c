package sqldb_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	_ "modernc.org/sqlite"

	"github.com/tejime/tejime/sqldb"
)

func Example() {
	ctx := context.Background()
	pool, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		log.Panic(err)
	}
	defer pool.Close()

	db, err := sqldb.New(ctx, pool) // with pgx: db := pgxdb.New(pool)
	if err != nil {
		log.Panic(err)
	}
	if err := db.CreateTables(ctx); err != nil {
		log.Panic(err)
	}

	var rows int
	err = db.Transact(ctx, func(tx *sql.Tx) error {
		return tx.QueryRowContext(ctx, "SELECT COUNT(*) FROM tejime_barrier").Scan(&rows)
	})
	fmt.Println(rows, err)
	// Output: 0 <nil>
}
