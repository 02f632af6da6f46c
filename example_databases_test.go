package tejime_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tejime/tejime"
	"github.com/tejime/tejime/sqldb"
	"github.com/tejime/tejime/sqldb/pgxdb"
)

// openResource opens the database that the coordinator has under this name.
func openResource(name, driver, dsn string) tejime.Resource[*tejime.Conn] {
	pool, err := sql.Open(driver, dsn)
	if err != nil {
		panic(err)
	}
	db, err := sqldb.New(context.Background(), pool)
	if err != nil {
		panic(err)
	}
	return tejime.SQLResource(name, db)
}

func ExampleDatabases_Transact() {
	client, ctx := connect(os.Getenv("COORDINATOR")), context.Background()
	checking := openResource("checking", "pgx", os.Getenv("CHECKING"))
	savings := openResource("savings", "mysql", os.Getenv("SAVINGS"))
	both := client.Databases(checking, savings)

	move := func(ctx context.Context, tx *tejime.DatabaseTx) error {
		if _, err := checking.In(tx).ExecContext(ctx, "UPDATE account SET balance = balance - $1 WHERE id = 1", 30); err != nil {
			return err // rolls both back
		}
		_, err := savings.In(tx).ExecContext(ctx, "UPDATE account SET balance = balance + ? WHERE id = 1", 30)
		return err
	}
	for run := 1; run <= 5; run++ {
		// After a crash these ids come out the same, so the money moves once.
		definition := tejime.TwoPC{ID: fmt.Sprint("transfer-81-", run), Timeout: 30 * time.Second}
		transfer, err := both.Transact(ctx, definition, move)
		if errors.Is(err, tejime.ErrRetryable) {
			continue
		}
		if err != nil {
			panic(err)
		}
		fmt.Println(transfer.Status)
		break
	}
}

func ExampleDatabases_Join() {
	client, ctx := connect(os.Getenv("COORDINATOR")), context.Background()
	checking := openResource("checking", "pgx", os.Getenv("CHECKING"))
	savings := openResource("savings", "mysql", os.Getenv("SAVINGS"))

	// This would be a handler in the service that owns the savings.
	deposit := func(ctx context.Context, transactionID string, amount int) error {
		return client.Databases(savings).Join(ctx, transactionID, "deposit", func(ctx context.Context, tx *tejime.DatabaseTx) error {
			_, err := savings.In(tx).ExecContext(ctx, "UPDATE account SET balance = balance + ? WHERE id = 1", amount)
			return err
		})
	}

	transfer, err := client.Databases(checking).Transact(ctx, tejime.TwoPC{ID: "transfer-82"}, func(ctx context.Context, tx *tejime.DatabaseTx) error {
		if _, err := checking.In(tx).ExecContext(ctx, "UPDATE account SET balance = balance - $1 WHERE id = 1", 5); err != nil {
			return err
		}
		return deposit(ctx, tx.ID(), 5)
	})
	if err != nil {
		panic(err)
	}
	for _, branch := range transfer.Branches {
		fmt.Println(branch.Name, branch.Status)
	}
}

func ExampleDatabases_Snapshot() {
	client, ctx := connect(os.Getenv("COORDINATOR")), context.Background()
	checking := openResource("checking", "pgx", os.Getenv("CHECKING"))
	savings := openResource("savings", "mysql", os.Getenv("SAVINGS"))

	// No transfer is seen to have left one database and not reached the other.
	var inChecking, inSavings int
	err := client.Databases(checking, savings).Snapshot(ctx, func(ctx context.Context, s *tejime.Snapshot) error {
		const sum = "SELECT SUM(balance) FROM account"
		return errors.Join(
			checking.In(s).QueryRowContext(ctx, sum).Scan(&inChecking),
			savings.In(s).QueryRowContext(ctx, sum).Scan(&inSavings))
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(inChecking, "+", inSavings)
}

func ExamplePgxResource() {
	client, ctx := connect(os.Getenv("COORDINATOR")), context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("CHECKING"))
	if err != nil {
		panic(err)
	}
	defer pool.Close()
	checking := tejime.PgxResource("checking", pgxdb.New(pool)).WithIsolation(sql.LevelSerializable)

	var level string
	_, err = client.Databases(checking).Transact(ctx, tejime.TwoPC{ID: tejime.NewID()}, func(ctx context.Context, tx *tejime.DatabaseTx) error {
		return checking.In(tx).QueryRow(ctx, "SHOW transaction_isolation").Scan(&level) // on a pgx.Tx
	})
	fmt.Println(level, err)
}
