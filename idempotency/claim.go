package idempotency

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/tejime/tejime/internal/sqldialect"
	"github.com/tejime/tejime/internal/wire"
)

// A claim is an attempt at an operation.
//
// What keeps a second attempt from taking effect is the table's primary key.
// The locks in this file only let it learn that without waiting. They belong to
// the connection that does the work, so a holder cannot lose its claim and keep
// its transaction, and nothing is left to expire after a crash.
type claim struct {
	scope, key string
	digest     string
	name       [sha256.Size]byte // of scope and key, for locks
}

func newClaim(op Operation) (claim, error) {
	if err := cmp.Or(sqldialect.CheckName("scope", op.Scope), sqldialect.CheckName("key", op.Key)); err != nil {
		return claim{}, fmt.Errorf("idempotency: %w", err)
	}
	return claim{
		scope: op.Scope, key: op.Key, digest: wire.Digest(op.Request),
		name: sha256.Sum256([]byte("tejime_idempotency\x00" + op.Scope + "\x00" + op.Key)),
	}, nil
}

// lockTransaction takes the claim's lock until tx ends, where there is such a lock.
func (c claim) lockTransaction(ctx context.Context, tx sqldialect.Querier) error {
	if tx.Dialect() != sqldialect.Postgres {
		return nil
	}
	return tryLock(ctx, tx, "SELECT pg_try_advisory_xact_lock(?)", int64(binary.BigEndian.Uint64(c.name[:])))
}

// sessionLock is the name of the claim's lock on MySQL, where all of a server's
// databases share such names.
func (c claim) sessionLock() string {
	return fmt.Sprintf("SHA2(CONCAT(DATABASE(), '%x'), 256)", c.name)
}

func tryLock(ctx context.Context, q sqldialect.Querier, query string, args ...any) error {
	var granted bool
	if err := q.QueryRow(ctx, query, args...).Scan(&granted); err != nil {
		return fmt.Errorf("idempotency: lock the key: %w", err)
	}
	if !granted {
		return ErrInFlight
	}
	return nil
}

// transactClaimed runs work in a transaction that the server ends if this
// process falls silent, as when it is frozen or its host is cut off.
func (k *Keys[Tx]) transactClaimed(ctx context.Context, c claim, work func(Tx) error) error {
	options := sql.TxOptions{Isolation: k.config.Isolation}
	patience := int(math.Ceil(k.config.Timeout.Seconds()))
	if k.db.Dialect() == sqldialect.MySQL {
		return k.transactOnMySQL(ctx, c, options, patience, work)
	}
	return k.db.TransactOnce(ctx, options, func(tx Tx) error {
		if k.db.Dialect() == sqldialect.Postgres {
			if _, err := k.db.In(tx).Exec(ctx, fmt.Sprintf("SET LOCAL idle_in_transaction_session_timeout = '%ds'", patience)); err != nil {
				return err
			}
		}
		return work(tx)
	})
}

// transactOnMySQL needs a connection to itself, since MySQL's named locks and
// its idle limit outlast a transaction.
func (k *Keys[Tx]) transactOnMySQL(ctx context.Context, c claim, options sql.TxOptions, patience int, work func(Tx) error) error {
	conn, err := k.db.Driver().Pin(ctx)
	if err != nil {
		return err
	}
	defer func() {
		_, err := conn.Exec(ctx, "SET SESSION wait_timeout = @tejime_wait_timeout, @tejime_wait_timeout = RELEASE_LOCK("+c.sessionLock()+")")
		if err != nil {
			conn.Discard() // which also frees the lock
		}
		conn.Release()
	}()
	if _, err := conn.Exec(ctx, fmt.Sprintf("SET @tejime_wait_timeout = @@SESSION.wait_timeout, SESSION wait_timeout = %d", patience)); err != nil {
		return err
	}
	if err := tryLock(ctx, conn, "SELECT GET_LOCK("+c.sessionLock()+", 0)"); err != nil {
		return err
	}
	return k.db.TransactOn(ctx, conn, options, work)
}
