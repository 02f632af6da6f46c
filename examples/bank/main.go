// Bank moves money between PostgreSQL and MariaDB while an auditor adds it up,
// with plain reads and through snapshots, and prints how often each was wrong.
//
// It needs an empty database on each server, and a coordinator that knows them:
//
//	tejime serve --resource checking=postgres://localhost/bank --resource savings=mysql://root@localhost/bank
//	go run ./examples/bank --postgres postgres://localhost/bank --mariadb 'root@tcp(localhost)/bank'
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"sync/atomic"

	_ "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/tejime/tejime"
)

const (
	customers      = 20
	openingBalance = 500
	money          = 2 * customers * openingBalance
	tellers        = 3
)

type options struct {
	server, postgres, mariadb string
	audits                    int
}

func main() {
	var o options
	flag.StringVar(&o.server, "server", tejime.DefaultAddress, "the coordinator's `URL`")
	flag.StringVar(&o.postgres, "postgres", "postgres://localhost/bank", "the `URL` of the resource \"checking\"")
	flag.StringVar(&o.mariadb, "mariadb", "root@tcp(localhost)/bank", "the `DSN` of the resource \"savings\"")
	flag.IntVar(&o.audits, "audits", 1000, "how many times to add the money up in each way")
	flag.Parse()
	if err := run(context.Background(), o, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "bank:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, out io.Writer) error {
	client, err := tejime.NewClient(o.server)
	if err != nil {
		return err
	}
	defer client.Close()
	postgres, err := pgxpool.New(ctx, o.postgres)
	if err != nil {
		return err
	}
	defer postgres.Close()
	mariadb, err := sql.Open("mysql", o.mariadb)
	if err != nil {
		return err
	}
	defer mariadb.Close()
	mariadb.SetMaxIdleConns(tellers + 1)

	b, err := newBank(ctx, client, postgres, mariadb)
	if err == nil {
		err = b.openAccounts(ctx)
	}
	if err != nil {
		return err
	}
	return b.trade(ctx, o.audits, out)
}

// openAccounts leaves alone the accounts of an earlier run.
func (b *bank) openAccounts(ctx context.Context) error {
	const create = "CREATE TABLE IF NOT EXISTS bank_account (id INTEGER PRIMARY KEY, balance BIGINT NOT NULL)"
	_, pgErr := b.postgres.Exec(ctx, create)
	_, myErr := b.mariadb.ExecContext(ctx, create)
	for id := 0; id < customers && pgErr == nil && myErr == nil; id++ {
		_, pgErr = b.postgres.Exec(ctx, "INSERT INTO bank_account VALUES ($1, $2) ON CONFLICT DO NOTHING", id, openingBalance)
		_, myErr = b.mariadb.ExecContext(ctx, "INSERT IGNORE INTO bank_account VALUES (?, ?)", id, openingBalance)
	}
	return errors.Join(pgErr, myErr)
}

// trade keeps the tellers busy until the audits are done.
func (b *bank) trade(ctx context.Context, audits int, out io.Writer) error {
	group, ctx := errgroup.WithContext(ctx)
	var transfers atomic.Int64
	var closed atomic.Bool
	for range tellers {
		group.Go(func() error {
			for !closed.Load() {
				amount := (1 + rand.Int64N(100)) * (1 - 2*rand.Int64N(2))
				if err := b.save(ctx, rand.N(customers), amount); err == nil {
					transfers.Add(1)
				} else if !errors.Is(err, errOverdrawn) {
					return err
				}
			}
			return nil
		})
	}
	var plain, snapshot int
	group.Go(func() (err error) {
		defer closed.Store(true)
		for i := 0; i < audits && err == nil; i++ {
			err = errors.Join(countIfWrong(ctx, b.plainTotal, &plain), countIfWrong(ctx, b.snapshotTotal, &snapshot))
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, "%d transfers between PostgreSQL and MariaDB; the total is always %d\n"+
		"plain reads: %d of %d wrong\nsnapshots:   %d of %[4]d wrong\n", transfers.Load(), money, plain, audits, snapshot)
	return err
}

func countIfWrong(ctx context.Context, total func(context.Context) (int64, error), wrong *int) error {
	sum, err := total(ctx)
	if sum != money {
		*wrong++
	}
	return err
}
