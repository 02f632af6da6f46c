package sqldialect

import (
	"context"
	"fmt"
)

// awaitStandbys writes to the log, since only then does a commit wait. The message
// is rolled back, so that change capture does not see it. A role that may not
// emit one locks a row instead.
//
// Unlike syncrep.Await it runs in the user's transaction, and so leaves their
// synchronous_commit alone unless that is off.
const awaitStandbys = `DO $$ BEGIN
	IF current_setting('synchronous_standby_names') = '' OR pg_is_in_recovery() THEN RETURN; END IF;
	IF current_setting('synchronous_commit') = 'off' THEN SET LOCAL synchronous_commit = on; END IF;
	BEGIN
		PERFORM pg_logical_emit_message(true, 'tejime', '');
		RAISE SQLSTATE 'TJ000';
	EXCEPTION
		WHEN SQLSTATE 'TJ000' THEN NULL;
		WHEN insufficient_privilege THEN PERFORM FROM %s LIMIT 1 FOR KEY SHARE;
	END;
END $$`

// AwaitStandbys makes tx's commit wait until PostgreSQL's synchronous standbys
// have all that tx has read. Call it when an answer rests on a row of table that
// tx found and did not write; package syncrep says why.
func AwaitStandbys(ctx context.Context, tx Querier, table string) error {
	if tx.Dialect() != Postgres {
		return nil
	}
	_, err := tx.Exec(ctx, fmt.Sprintf(awaitStandbys, table))
	return err
}
