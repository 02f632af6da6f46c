package database

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/resource"
	"github.com/tejime/tejime/internal/sqldialect"
	"github.com/tejime/tejime/internal/txn"
	"github.com/tejime/tejime/internal/wire"
)

// The numbers of XA's errors.
const (
	errorNoSuchXID      = 1397 // also for a branch that another session still has
	errorNoRecoverAdmin = 1401
	errorRolledBack     = 1402
)

const (
	// detachGrace lets a closing session hand its branch over. The session frees
	// its xid and its named lock before InnoDB lets go of the transaction, and an
	// XA COMMIT in between answers OK, commits nothing and strands the branch.
	detachGrace = 500 * time.Millisecond
	// longestLockWait is the most seconds that lock_wait_timeout takes.
	longestLockWait = 365 * 24 * 60 * 60
)

// mysql is MySQL or MariaDB. The session that prepares a branch also finishes
// it, and holds a lock named after the xid until then. That tells the
// coordinator, with no privilege, when the session is done or gone.
type mysql struct {
	markers
	listing *sharedQuery[[]string] // of the cluster's prepared branches
}

func newMySQL(markers markers) mysql {
	m := mysql{markers: markers}
	m.listing = share(func(ctx context.Context) ([]string, error) { return m.Prepared(ctx, txn.XIDPrefix(m.cluster)) })
	return m
}

func (mysql) SessionFinishes() bool { return true }

func (m mysql) Check(ctx context.Context) (id resource.Identity, err error) {
	var version string
	var readOnly bool
	var flush int
	// A UUID ends in the host's hardware address, which tells like-named containers apart.
	err = m.db.Pool().QueryRow(ctx, "SELECT CONCAT_WS(':', @@hostname, @@port, @@datadir, RIGHT(UUID(), 12)), DATABASE(), "+
		"@@version, @@read_only NOT IN ('0', 'OFF'), @@innodb_flush_log_at_trx_commit").Scan(&id.Server, &id.Database, &version, &readOnly, &flush)
	if err != nil {
		return resource.Identity{}, m.classify(err)
	}
	id.SharedListing = true
	if id.Version, err = checkVersion(version); err != nil {
		return id, err
	}
	if readOnly {
		return id, setupErrorf("the server is read-only; point the resource at the primary")
	}
	const flushFix = "run SET GLOBAL innodb_flush_log_at_trx_commit = 1, and set it in the server's configuration too"
	switch flush {
	case 0:
		return id, setupErrorf("innodb_flush_log_at_trx_commit is 0, so a crash of the server can lose prepared and committed branches; %s", flushFix)
	case 2:
		id.Warning = "innodb_flush_log_at_trx_commit is 2, so a power cut can lose prepared and committed branches; " + flushFix
	}
	if _, err := m.Prepared(ctx, ""); err != nil {
		return id, err
	}
	return id, m.checkTables(ctx)
}

// checkVersion refuses a server that forgets prepared branches, or lacks CHECK or SKIP LOCKED.
func checkVersion(version string) (string, error) {
	product, oldest := "MySQL", []int{8, 0, 16}
	if strings.Contains(version, "MariaDB") {
		product, oldest = "MariaDB", []int{10, 6, 0}
	}
	number, _, _ := strings.Cut(version, "-")
	found := make([]int, 3)
	if _, err := fmt.Sscanf(number, "%d.%d.%d", &found[0], &found[1], &found[2]); err != nil || slices.Compare(found, oldest) < 0 {
		return product + " " + number, setupErrorf("%s %s is too old for 2PC; upgrade to %d.%d.%d or later", product, number, oldest[0], oldest[1], oldest[2])
	}
	return product + " " + number, nil
}

func (m mysql) Statements(xid string, began instant.Instant, lockWait time.Duration) *wire.SQL {
	name, seconds := literal(xid), min(int64((lockWait+time.Second-1)/time.Second), longestLockWait)
	enter := fmt.Sprintf("SET @tejime_row_wait = @@SESSION.innodb_lock_wait_timeout, @tejime_table_wait = @@SESSION.lock_wait_timeout, "+
		"@tejime_lock = GET_LOCK(%s, 0), SESSION innodb_lock_wait_timeout = %d, SESSION lock_wait_timeout = %[2]d", name, seconds)
	leave := "SET SESSION innodb_lock_wait_timeout = @tejime_row_wait, SESSION lock_wait_timeout = @tejime_table_wait, " +
		"@tejime_row_wait = NULL, @tejime_table_wait = NULL, @tejime_lock = IF(RELEASE_LOCK(" + name + "), NULL, NULL)"
	return &wire.SQL{
		// The lock on the horizon keeps a purge out until the marker is written.
		Begin:    []string{enter, "XA START " + name, m.insert(xid, began) + sqldialect.MySQL.ForShare()},
		Prepare:  []string{"XA END " + name, "XA PREPARE " + name},
		Abandon:  []string{"XA END " + name, "XA ROLLBACK " + name, leave},
		Commit:   []string{"XA COMMIT " + name, leave},
		Rollback: []string{"XA ROLLBACK " + name, leave},
	}
}

func (m mysql) Prepared(ctx context.Context, prefix string) (xids []string, err error) {
	err = m.db.Pool().Each(ctx, func(row sqldialect.Row) error {
		var format, globalLength, qualifierLength int64
		var xid string
		err := row.Scan(&format, &globalLength, &qualifierLength, &xid)
		if format == 1 && qualifierLength == 0 && strings.HasPrefix(xid, prefix) {
			xids = append(xids, xid)
		}
		return err
	}, "XA RECOVER")
	if sqldialect.MySQLNumber(err) == errorNoRecoverAdmin {
		return nil, setupErrorf("the coordinator may not list prepared transactions; run GRANT XA_RECOVER_ADMIN ON *.* TO its user")
	}
	return xids, m.classify(err)
}

func (m mysql) listed(ctx context.Context, xid string) (bool, error) {
	xids, err := m.listing.ask(ctx)
	return slices.Contains(xids, xid), m.classify(err)
}

// Vote also wants the marker, since XA RECOVER lists every database of the server.
func (m mysql) Vote(ctx context.Context, xid string) (bool, error) {
	if listed, err := m.listed(ctx, xid); !listed || err != nil {
		return false, err
	}
	marker, err := m.probe(ctx, xid)
	return marker == resource.MarkerLocked, err
}

func (m mysql) Marker(ctx context.Context, xid string) (resource.Marker, error) {
	// Two probes at once would take each other's lock for the branch's.
	if marker, err := m.markers.Marker(ctx, xid); marker == resource.MarkerCommitted || err != nil {
		return marker, err
	}
	return m.probe(ctx, xid)
}

func (m mysql) probe(ctx context.Context, xid string) (resource.Marker, error) {
	found, err := list(ctx, m.db.Pool(), "SELECT xid FROM tejime_marker WHERE xid = ? FOR UPDATE NOWAIT", xid)
	switch {
	case sqldialect.Classify(err) == sqldialect.LockTimeout:
		return resource.MarkerLocked, nil
	case err != nil || len(found) == 0:
		return resource.MarkerAbsent, m.classify(err)
	}
	return resource.MarkerCommitted, nil
}

func (m mysql) Finish(ctx context.Context, xid string, decision txn.Decision) (resource.Answer, error) {
	// A live session is done in a moment, so this waits a little where the server can.
	var free bool
	if err := m.db.Pool().QueryRow(ctx, "SELECT IF(GET_LOCK(?, 0.05), RELEASE_LOCK(?), 0)", xid, xid).Scan(&free); err != nil {
		return 0, m.classify(err)
	}
	if decision == txn.Commit {
		if !free {
			return resource.Held, nil
		}
		if marker, err := m.markers.Marker(ctx, xid); marker == resource.MarkerCommitted || err != nil {
			return resource.Applied, err
		}
	}
	switch listed, err := m.listed(ctx, xid); {
	case err != nil:
		return 0, err
	case listed && free:
		return m.takeOver(ctx, xid, decision)
	case listed:
		return resource.Held, nil
	case free:
		return resource.Unproven, nil
	}
	return resource.Absent, nil // its session is still at work
}

func (m mysql) takeOver(ctx context.Context, xid string, decision txn.Decision) (resource.Answer, error) {
	select {
	case <-time.After(detachGrace):
	case <-ctx.Done():
		return 0, fmt.Errorf("taking over a branch needs a call_timeout well above %v: %w", detachGrace, ctx.Err())
	}
	statement := "XA ROLLBACK " + literal(xid)
	if decision == txn.Commit {
		statement = "XA COMMIT " + literal(xid)
	}
	_, err := m.db.Pool().Exec(ctx, statement)
	switch sqldialect.MySQLNumber(err) {
	case errorNoSuchXID:
		if listed, err := m.listed(ctx, xid); listed || err != nil {
			return resource.Held, err
		}
		return resource.Unproven, nil
	case errorRolledBack:
		return resource.Unproven, nil
	}
	return resource.Unproven, m.classify(err)
}
