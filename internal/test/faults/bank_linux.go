package faults

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/tejime/tejime"
	"github.com/tejime/tejime/internal/sqldialect"
	"github.com/tejime/tejime/internal/sqldialect/dburl"
	"github.com/tejime/tejime/internal/test/faults/history"
	"github.com/tejime/tejime/sqldb"
)

// A side is one database of the bank. Statements have their values written in,
// all integers, so that one text serves both dialects.
type side struct {
	name     string
	dialect  sqldialect.Dialect
	pool     *sql.DB
	db       sqldb.DB[*sql.Tx]
	resource tejime.Resource[*tejime.Conn]
}

type bank [history.Sides]*side

// A querier is a pool, a local transaction, a branch or a snapshot.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// newBank does not connect.
func newBank(t *testing.T, s *site) (b bank) {
	for i, name := range sideNames() {
		pool, dialect, err := dburl.Open(s.applicationURL(name))
		must(t, err)
		pool.SetMaxOpenConns(64)
		pool.SetMaxIdleConns(16)
		db := sqldb.DB[*sql.Tx](sqldialect.Std(pool, dialect))
		b[i] = &side{name, dialect, pool, db, tejime.SQLResource(name, db)}
	}
	return b
}

func sideNames() [history.Sides]string {
	return [...]string{history.Checking: checking, history.Savings: savings}
}

func (b bank) ping(ctx context.Context) error {
	return errors.Join(b[history.Checking].pool.PingContext(ctx), b[history.Savings].pool.PingContext(ctx))
}

// open creates the tables. Only accounts have a unique key, which would hide a repeat.
func (s *side) open(ctx context.Context) error {
	statements := []string{
		"CREATE TABLE account (id INTEGER PRIMARY KEY, balance BIGINT NOT NULL, last_transfer BIGINT NOT NULL)",
		"CREATE TABLE effect (operation BIGINT, done INTEGER, confirmed INTEGER, undone INTEGER, amount BIGINT, at_ns BIGINT, padding TEXT)",
		"CREATE TABLE received (operation BIGINT, at_ns BIGINT)",
		"CREATE TABLE placed (operation BIGINT)",
		"CREATE INDEX effect_operation ON effect (operation)",
	}
	for id := range history.AccountsPerSide {
		statements = append(statements, fmt.Sprintf("INSERT INTO account VALUES (%d, %d, 0)", id, history.OpeningBalance))
	}
	for _, statement := range statements {
		if _, err := s.pool.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return s.db.CreateTables(ctx)
}

var errOverdrawn = errors.New("overdrawn")

// book runs one leg of a transfer, and notes in it what it found. The account's
// lock puts the leg's event in order.
func book(ctx context.Context, q querier, id history.ID, leg *history.Leg) error {
	lock := fmt.Sprintf("SELECT balance, last_transfer FROM account WHERE id = %d FOR UPDATE", leg.Account)
	if err := each(ctx, q, lock, func() {}, &leg.Found.Balance, &leg.Found.Last); err != nil {
		return err
	}
	balance := leg.Found.Balance + leg.Amount
	if balance < 0 {
		return errOverdrawn
	}
	update := fmt.Sprintf("UPDATE account SET balance = %d, last_transfer = %d WHERE id = %d", balance, id, leg.Account)
	if _, err := q.ExecContext(ctx, update); err != nil {
		return err
	}
	event := fmt.Sprintf("INSERT INTO tejime_outbox (topic, ordering_key, payload) VALUES ('booked', '%d', '%d')", leg.Account, id)
	if _, err := q.ExecContext(ctx, event); err != nil {
		return err
	}
	return addEffect(ctx, q, id, history.Effect{Done: 1}, leg.Amount)
}

// addEffect pads the row, so that the table soon needs room on a full disk.
func addEffect(ctx context.Context, q querier, id history.ID, e history.Effect, amount int64) error {
	const insert = "INSERT INTO effect VALUES (%d, %d, %d, %d, %d, %d, REPEAT('x', 1500))"
	_, err := q.ExecContext(ctx, fmt.Sprintf(insert, id, e.Done, e.Confirmed, e.Undone, amount, elapsed()))
	return err
}

func readAccounts(ctx context.Context, q querier, into *[history.AccountsPerSide]history.Account) error {
	var id int
	var account history.Account
	return each(ctx, q, "SELECT id, balance, last_transfer FROM account", func() { into[id] = account }, &id, &account.Balance, &account.Last)
}

// misses reports whether a database answers, and has no effect of the operation.
func (b bank) misses(ctx context.Context, id history.ID) bool {
	for _, s := range b {
		var count int
		err := s.pool.QueryRowContext(ctx, fmt.Sprintf("SELECT COUNT(*) FROM effect WHERE operation = %d", id)).Scan(&count)
		if err == nil && count == 0 {
			return true
		}
	}
	return false
}

func (b bank) contents(ctx context.Context) (history.Contents, error) {
	c := history.Contents{Placed: map[history.ID]bool{}}
	var errs []error
	for i, s := range b {
		var id history.ID
		var err error
		c.Books[i], err = readBooks(ctx, s.pool)
		sender := otherSide(i)
		errs = append(errs, err, readAccounts(ctx, s.pool, &c.Bank[i]),
			each(ctx, s.pool, "SELECT operation FROM received ORDER BY at_ns", func() { c.Events[sender] = append(c.Events[sender], id) }, &id),
			each(ctx, s.pool, "SELECT operation FROM placed", func() { c.Placed[id] = true }, &id))
	}
	return c, errors.Join(errs...)
}

func otherSide(i int) int { return history.Sides - 1 - i }

func readBooks(ctx context.Context, q querier) (history.Books, error) {
	const query = "SELECT operation, SUM(done), SUM(confirmed), SUM(undone), SUM(amount), MIN(at_ns), MAX(at_ns) FROM effect GROUP BY operation"
	var id history.ID
	var e history.Entry
	books := history.Books{}
	return books, each(ctx, q, query, func() { books[id] = e }, &id, &e.Done, &e.Confirmed, &e.Undone, &e.Amount, &e.First, &e.Last)
}

// relayed names an event that is still in an outbox, if there is one.
func (b bank) relayed(ctx context.Context) (err error) {
	for _, s := range b {
		var topic, lastError string
		var left error
		note := func() {
			left = fmt.Errorf("the outbox of %s still has an event %s, whose last error is %q", s.name, topic, lastError)
		}
		failure := each(ctx, s.pool, "SELECT topic, last_error FROM tejime_outbox ORDER BY seq LIMIT 1", note, &topic, &lastError)
		err = errors.Join(err, failure, left)
	}
	return err
}

// idle asks the database itself whether anything is prepared or locked. A branch
// that MariaDB has lost track of shows only by its locks.
func (s *side) idle(ctx context.Context) error {
	list := "SELECT 0, 0, 0, gid FROM pg_prepared_xacts"
	if s.dialect == sqldialect.MySQL {
		list = "XA RECOVER"
	}
	var number int
	var xid string
	var prepared []string
	err := each(ctx, s.pool, list, func() { prepared = append(prepared, xid) }, &number, &number, &number, &xid)
	if len(prepared) > 0 {
		return fmt.Errorf("%s has prepared branches: %q", s.name, prepared)
	}
	if err = errors.Join(err, each(ctx, s.pool, "SELECT id FROM account FOR UPDATE NOWAIT", func() {}, &number)); err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}

// each scans every row of a query into columns, and calls visit after each.
func each(ctx context.Context, q querier, query string, visit func(), columns ...any) error {
	rows, err := q.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(columns...); err != nil {
			return err
		}
		visit()
	}
	return rows.Err()
}

func transactionID(id history.ID) string { return strconv.FormatInt(int64(id), 10) }

func parseID(text string) (history.ID, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	return history.ID(id), err
}
