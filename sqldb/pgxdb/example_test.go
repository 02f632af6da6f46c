package pgxdb_test

import (
	"context"
	"fmt"
	"log"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tejime/tejime/participant"
	"github.com/tejime/tejime/sqldb/pgxdb"
)

func ExampleNew() {
	pool, err := pgxpool.New(context.Background(), "postgres://app@127.0.0.1/shop") // it connects on first use
	if err != nil {
		log.Panic(err)
	}
	defer pool.Close()

	barrier, err := participant.New(pgxdb.New(pool), participant.Config{SigningKeys: []string{"not a secret, only an example"}})
	if err != nil {
		log.Panic(err)
	}
	fmt.Printf("%T\n", barrier)
	// Output: *participant.Barrier[github.com/jackc/pgx/v5.Tx]
}
