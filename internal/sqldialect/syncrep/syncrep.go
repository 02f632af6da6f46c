// Package syncrep makes sure that a failover of PostgreSQL cannot take back what
// a session has seen.
//
// A commit is hidden from other sessions while it waits for its synchronous
// standbys. But it becomes visible without them if the wait is cancelled, its
// session is ended or the server restarts, and no query tells such a commit from
// the others. Standbys get the write-ahead log in order, though. So when a later
// commit on the same server has waited to the end, they have all that was
// visible before it.
//
// To use that, read, run [Await] in the same transaction, commit, and then call
// [Check]. The transaction is what ties the read and the commit to one server.
package syncrep

import (
	"cmp"
	"context"
	"database/sql"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

// EmitMessage is a write for [Await] that needs no table. Every role may run it,
// unless an administrator has revoked that.
const EmitMessage = `PERFORM pg_logical_emit_message(true, 'tejime', '')`

// Await returns a statement that makes its transaction's commit wait for the
// synchronous standbys. On a server that names none, it does nothing.
//
// Only a transaction that has written to the log waits. write is PL/pgSQL that
// does so. It is rolled back at once, so it holds no lock during the wait, and
// change capture does not see it.
func Await(write string) string {
	return `DO $await$ BEGIN
		IF current_setting('synchronous_standby_names') = '' THEN RETURN; END IF;
		SET LOCAL synchronous_commit = on;
		SET LOCAL client_min_messages = warning;
		BEGIN
			` + write + `;
			RAISE SQLSTATE 'TJ000';
		EXCEPTION WHEN SQLSTATE 'TJ000' THEN
		END;
	END $await$`
}

// ErrCancelled means that a commit is on the primary, and perhaps nowhere else.
var ErrCancelled = errors.New("a commit's wait for the synchronous standby was cancelled; check that the standby is up and connected")

// cancelledKey marks a connection in its CustomData.
const cancelledKey = "tejime.syncrep.cancelled"

// Watch prepares connections for [Check]. PostgreSQL reports a commit whose wait
// was cancelled as a success, with a warning that only a notice handler gets,
// and only if client_min_messages lets warnings through.
func Watch(config *pgconn.Config) {
	config.OnNotice = func(conn *pgconn.PgConn, notice *pgconn.Notice) {
		// The warning has no code of its own, and its text is translated.
		if notice.Routine == "SyncRepWaitForLSN" {
			conn.CustomData()[cancelledKey] = true
		}
	}
}

// Check returns [ErrCancelled] if a wait on conn was cancelled since the last Check.
func Check(conn *pgconn.PgConn) error {
	if _, cancelled := conn.CustomData()[cancelledKey]; !cancelled {
		return nil
	}
	delete(conn.CustomData(), cancelledKey)
	return ErrCancelled
}

// WithConn lends use one of the pool's connections, for what database/sql cannot say.
// It fails if a wait for the standbys was cancelled meanwhile.
func WithConn(ctx context.Context, pool *sql.DB, use func(*pgx.Conn) error) error {
	conn, err := pool.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Raw(func(raw any) error {
		lent := raw.(*stdlib.Conn).Conn()
		_ = Check(lent.PgConn()) // This forgets a wait that was cancelled before.
		failure := use(lent)
		return cmp.Or(failure, Check(lent.PgConn()))
	})
}
