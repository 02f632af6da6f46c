package relay

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/tejime/tejime/internal/sched"
	"github.com/tejime/tejime/internal/sqldialect"
	"github.com/tejime/tejime/internal/sqldialect/syncrep"
)

// PostgreSQL can show a commit that its synchronous standby lacks; package syncrep
// says when. An event of such a commit must not go out, or a failover would leave
// an event with no cause.

// hasStandbys is an expression for whether this server's commits wait for a standby.
// Operators set synchronous_commit to local to work on while theirs is away.
func (t *Table) hasStandbys() string {
	if t.dialect != sqldialect.Postgres {
		return "FALSE"
	}
	return "current_setting('synchronous_standby_names') <> '' AND current_setting('synchronous_commit') <> 'local'"
}

// start runs a lane as soon as no failover can take back its events.
func (d *dispatcher) start(l *lane) {
	if l.rows[0].needsStandbys {
		d.unreplicated <- l
		return
	}
	d.standbys.worked() // The database may have stopped naming any.
	go d.drive(l)
}

// startReplicated works until its queue is closed. The lanes that arrive during
// one wait for the standbys share the next.
func (d *dispatcher) startReplicated() {
	for first := range d.unreplicated {
		lanes := []*lane{first}
		for range len(d.unreplicated) {
			lanes = append(lanes, <-d.unreplicated)
		}
		err := d.table.awaitStandbys(d.term, lanes)
		d.observeStandbys(err)
		for _, l := range lanes {
			if err == nil {
				go d.drive(l)
			} else {
				l.more = false // The next sweep finds what is left of them.
				d.finished <- l
			}
		}
	}
}

// observeStandbys notes how a wait went, and rests after a failure.
func (d *dispatcher) observeStandbys(err error) {
	switch {
	case d.term.Err() != nil:
		return
	case err == nil, errors.Is(err, errGone):
		d.standbys.worked()
		return
	case errors.Is(err, context.DeadlineExceeded):
		d.standbys.failed(fmt.Errorf("no commit was confirmed in %v; check that the standby is up and connected", statementTimeout))
	default:
		d.standbys.failed(err)
	}
	sched.Pause(d.term, d.config.RetryInitial)
}

// countEvents finds none without the lease's row, since awaitLease would then not wait.
const countEvents = `SELECT COUNT(*) FROM tejime_outbox
	WHERE (seq, id) IN (SELECT * FROM unnest(CAST($1 AS BIGINT[]), CAST($2 AS TEXT[])))
	AND EXISTS (SELECT FROM tejime_outbox_lease)`

var awaitLease = syncrep.Await("PERFORM FROM tejime_outbox_lease FOR KEY SHARE")

// awaitStandbys returns once the standbys have the lanes' events. It looks for the
// events again, since the server that waits may not be the one that showed them.
func (t *Table) awaitStandbys(ctx context.Context, lanes []*lane) error {
	var seqs []int64
	var ids []string
	for _, l := range lanes {
		for _, r := range l.rows {
			seqs, ids = append(seqs, r.seq), append(ids, r.ID)
		}
	}
	var found int
	var batch pgx.Batch // It is one transaction, and so runs on one server even behind a pooler.
	batch.Queue(countEvents, seqs, ids).QueryRow(func(row pgx.Row) error { return row.Scan(&found) })
	batch.Queue(awaitLease)
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	err := syncrep.WithConn(ctx, t.pool, func(conn *pgx.Conn) error { return conn.SendBatch(ctx, &batch).Close() })
	if err == nil && found < len(seqs) {
		return errGone
	}
	return err
}
