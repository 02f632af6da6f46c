package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/resource"
	"github.com/tejime/tejime/internal/txn"
	"github.com/tejime/tejime/internal/wire"
)

// The SQLSTATEs of COMMIT PREPARED and ROLLBACK PREPARED.
const (
	stateNoSuchGID     = "42704"
	stateBusy          = "55000" // another session is inside PREPARE or is finishing it
	stateNotOwner      = "42501"
	stateOtherDatabase = "0A000"
)

// The view lists the whole server, but a branch can be finished only from its own database.
const fromPrepared = " FROM pg_prepared_xacts WHERE database = current_database() AND "

type postgres struct {
	markers
	// finishable lists the cluster's branches that the coordinator's role may finish.
	finishable *sharedQuery[[]string]
}

func newPostgres(m markers) postgres {
	return postgres{m, share(func(ctx context.Context) ([]string, error) {
		return list(ctx, m.db.Pool(), "SELECT gid"+fromPrepared+"starts_with(gid, ?) AND pg_has_role(owner, 'MEMBER')", txn.XIDPrefix(m.cluster))
	})}
}

func (postgres) SessionFinishes() bool { return false }

func (p postgres) Check(ctx context.Context) (id resource.Identity, err error) {
	var slots int
	var standby, fsync bool
	err = p.db.Pool().QueryRow(ctx, `SELECT extract(epoch FROM pg_postmaster_start_time())::text || ':' || current_setting('port'),
		current_database()::text, 'PostgreSQL ' || split_part(current_setting('server_version'), ' ', 1),
		current_setting('max_prepared_transactions')::int, pg_is_in_recovery(),
		current_setting('fsync')::bool`).Scan(&id.Server, &id.Database, &id.Version, &slots, &standby, &fsync)
	switch {
	case err != nil:
		return resource.Identity{}, p.classify(err)
	case standby:
		return id, setupErrorf("the server is a standby; point the resource at the primary")
	case slots == 0:
		return id, setupErrorf("max_prepared_transactions is 0; run ALTER SYSTEM SET max_prepared_transactions = 100 " +
			"(or as many as max_connections) and restart PostgreSQL")
	case !fsync:
		id.Warning = "fsync is off, so a power cut can lose prepared and committed branches; set fsync = on"
	}
	return id, p.checkTables(ctx)
}

// Statements reads the horizon without a lock, so a stale branch may slip past
// a purge that runs at the same moment. It cannot commit: only the coordinator
// commits here, and the sweep reads the horizon again.
func (p postgres) Statements(xid string, began instant.Instant, lockWait time.Duration) *wire.SQL {
	return &wire.SQL{
		Begin: []string{
			"BEGIN",
			"SET LOCAL lock_timeout = 1000", // a second worker on this xid waits for the first one's marker
			p.insert(xid, began),
			fmt.Sprintf("SET LOCAL lock_timeout = %d", min(max(lockWait.Milliseconds(), 1), math.MaxInt32)),
		},
		Prepare: []string{"PREPARE TRANSACTION " + literal(xid)},
		Abandon: []string{"ROLLBACK"},
	}
}

func (p postgres) Prepared(ctx context.Context, prefix string) ([]string, error) {
	xids, err := list(ctx, p.db.Pool(), "SELECT gid"+fromPrepared+"starts_with(gid, ?)", prefix)
	return xids, p.classify(err)
}

func (p postgres) Vote(ctx context.Context, xid string) (bool, error) {
	xids, err := p.finishable.ask(ctx)
	if err == nil && !slices.Contains(xids, xid) {
		_, err = p.owner(ctx, xid) // to learn why
	}
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	return err == nil, p.classify(err)
}

// owner returns the role that prepared a branch, if the coordinator may act as it.
func (p postgres) owner(ctx context.Context, xid string) (string, error) {
	var owner, self string
	var member bool
	err := p.db.Pool().QueryRow(ctx, "SELECT owner::text, current_user::text, pg_has_role(owner, 'MEMBER')"+fromPrepared+"gid = ?", xid).Scan(&owner, &self, &member)
	if err == nil && !member {
		err = setupErrorf("the coordinator may not finish a branch that another role prepared; run GRANT %s TO %s",
			pgx.Identifier{owner}.Sanitize(), pgx.Identifier{self}.Sanitize())
	}
	return owner, err
}

func (p postgres) Finish(ctx context.Context, xid string, decision txn.Decision) (resource.Answer, error) {
	statement := "ROLLBACK PREPARED " + literal(xid)
	if decision == txn.Commit {
		statement = "COMMIT PREPARED " + literal(xid)
	}
	_, err := p.db.Pool().Exec(ctx, statement)
	if sqlState(err) == stateNotOwner {
		err = p.asOwner(ctx, xid, statement)
	}
	switch state := sqlState(err); {
	case err == nil:
		return resource.Applied, nil
	case state == stateNoSuchGID:
		return resource.Absent, nil
	case state == stateOtherDatabase, errors.Is(err, sql.ErrNoRows): // the owner is checked before the database
		return p.lookElsewhere(ctx, xid, statement)
	case state == stateBusy:
		return resource.Held, nil
	}
	return 0, p.classify(err)
}

// lookElsewhere calls a branch absent only if no other database of the server
// has it. There it would keep its locks, out of the coordinator's reach.
func (p postgres) lookElsewhere(ctx context.Context, xid, statement string) (resource.Answer, error) {
	names, err := list(ctx, p.db.Pool(), "SELECT database::text FROM pg_prepared_xacts WHERE database <> current_database() AND gid = ?", xid)
	switch {
	case err != nil:
		return 0, p.classify(err)
	case len(names) == 0:
		return resource.Absent, nil
	}
	return 0, setupErrorf("the branch was prepared in another database, %q, and keeps its locks; run %s there, "+
		"and connect the application to the resource's database", names[0], statement)
}

// asOwner runs a statement as a branch's owner: to be a member of it is not enough.
func (p postgres) asOwner(ctx context.Context, xid, statement string) error {
	owner, err := p.owner(ctx, xid)
	if err != nil {
		return err
	}
	conn, err := p.db.Driver().Pin(ctx)
	if err != nil {
		return err
	}
	defer conn.Discard() // unless it has been released
	if _, err = conn.Exec(ctx, "SET ROLE "+pgx.Identifier{owner}.Sanitize()); err == nil {
		_, err = conn.Exec(ctx, statement)
	}
	if _, resetErr := conn.Exec(ctx, "RESET ROLE"); resetErr == nil {
		conn.Release()
	}
	return err
}
