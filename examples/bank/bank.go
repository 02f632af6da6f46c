package main

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tejime/tejime"
	"github.com/tejime/tejime/sqldb"
	"github.com/tejime/tejime/sqldb/pgxdb"
)

var errOverdrawn = errors.New("an account would be overdrawn")

// A bank keeps checking accounts in PostgreSQL and savings accounts in MariaDB.
type bank struct {
	checking tejime.Resource[pgx.Tx]
	savings  tejime.Resource[*tejime.Conn]
	both     *tejime.Databases

	postgres *pgxpool.Pool
	mariadb  *sql.DB
}

func newBank(ctx context.Context, client *tejime.Client, postgres *pgxpool.Pool, mariadb *sql.DB) (*bank, error) {
	db, err := sqldb.New(ctx, mariadb)
	if err != nil {
		return nil, err
	}
	checking := tejime.PgxResource("checking", pgxdb.New(postgres))
	savings := tejime.SQLResource("savings", db)
	both := client.Databases(checking, savings)

	return &bank{checking, savings, both, postgres, mariadb}, errors.Join(pgxdb.New(postgres).CreateTables(ctx), db.CreateTables(ctx))
}

// save moves an amount from a customer's checking account to their savings, or
// back if it is negative.
func (b *bank) save(ctx context.Context, customer int, amount int64) error {
	for {
		transfer := tejime.TwoPC{ID: tejime.NewID(), Timeout: 5 * time.Second}
		_, err := b.both.Transact(ctx, transfer, func(ctx context.Context, tx *tejime.DatabaseTx) error {
			debit, err := b.checking.In(tx).Exec(ctx,
				"UPDATE bank_account SET balance = balance - $1 WHERE id = $2 AND balance >= $1", amount, customer)
			if err != nil {
				return err
			}
			credit, err := b.savings.In(tx).ExecContext(ctx,
				"UPDATE bank_account SET balance = balance + ? WHERE id = ? AND balance + ? >= 0", amount, customer, amount)
			if err != nil {
				return err
			}
			if credited, _ := credit.RowsAffected(); credited == 0 || debit.RowsAffected() == 0 {
				return errOverdrawn // rolls both back
			}
			return nil
		})
		if !errors.Is(err, tejime.ErrRetryable) {
			return err
		}
	}
}

const sumOfBalances = "SELECT SUM(balance) FROM bank_account"

// plainTotal can catch a transfer that has committed in one database and not
// yet in the other, at any isolation level.
func (b *bank) plainTotal(ctx context.Context) (int64, error) {
	var checking, savings int64
	err := errors.Join(
		b.postgres.QueryRow(ctx, sumOfBalances).Scan(&checking),
		b.mariadb.QueryRowContext(ctx, sumOfBalances).Scan(&savings))
	return checking + savings, err
}

// snapshotTotal runs the same queries as of one instant.
func (b *bank) snapshotTotal(ctx context.Context) (int64, error) {
	var checking, savings int64
	err := b.both.Snapshot(ctx, func(ctx context.Context, s *tejime.Snapshot) error {
		return errors.Join(
			b.checking.In(s).QueryRow(ctx, sumOfBalances).Scan(&checking),
			b.savings.In(s).QueryRowContext(ctx, sumOfBalances).Scan(&savings))
	})
	return checking + savings, err
}
