package relay

import (
	"errors"
	"testing"

	"github.com/tejime/tejime/internal/test/testenv"
)

const insertEvent = "INSERT INTO tejime_outbox (topic, payload) VALUES ('events', '{}')"

// readEvents opens the table until the test ends, and returns its events.
func readEvents(t *testing.T, url string) (*Table, []row) {
	t.Helper()
	table, err := Open(url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(table.Close)
	rows, err := table.insertedAfter(t.Context(), 0, maxPage)
	if err != nil {
		t.Fatal(err)
	}
	return table, rows
}

// deleteAround reads the table's events, calls meanwhile, and deletes what it read.
func deleteAround(t *testing.T, url string, meanwhile func()) {
	t.Helper()
	table, rows := readEvents(t, url)
	var sent []*row
	for i := range rows {
		sent = append(sent, &rows[i])
	}
	meanwhile()
	if err := table.delete(t.Context(), sent); err != nil {
		t.Fatal(err)
	}
}

func TestDeleteSparesANewEventAtAnOldPosition(t *testing.T) {
	t.Parallel()
	testenv.EachDialect(t, func(t *testing.T, db *testenv.Database) {
		db.CreateTables(t)
		db.Exec(t, insertEvent)
		db.Exec(t, insertEvent)
		deleteAround(t, db.URL, func() { db.Exec(t, "UPDATE tejime_outbox SET id = 'new' WHERE seq = 1") })
		if all, spared := db.Int(t, "SELECT COUNT(*) FROM tejime_outbox"), db.Int(t, "SELECT COUNT(*) FROM tejime_outbox WHERE id = 'new'"); all != 1 || spared != 1 {
			t.Errorf("%d events are left, and %d of them are the new one", all, spared)
		}
	})
}

func TestDeleteOnMySQLWaitsForNoOpenTransaction(t *testing.T) {
	t.Parallel()
	db := testenv.MySQL(t)
	db.CreateTables(t)
	db.Exec(t, insertEvent)
	open, err := db.SQL.BeginTx(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer open.Rollback() //nolint:errcheck // it was never meant to commit
	if _, err := open.Exec(insertEvent); err != nil {
		t.Fatal(err)
	}
	db.Exec(t, insertEvent)
	deleteAround(t, db.URL+"?innodb_lock_wait_timeout=1", func() {}) // so that any wait fails
	if n := db.Int(t, "SELECT COUNT(*) FROM tejime_outbox"); n != 0 {
		t.Errorf("%d events are left", n)
	}
}

func TestTheWaitForStandbysVouchesOnlyForEventsOfItsOwnServer(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.CreateTables(t)
	db.Exec(t, insertEvent)
	db.Exec(t, insertEvent)
	table, rows := readEvents(t, db.URL)
	for _, step := range []struct {
		change string
		want   error
	}{
		{"DELETE FROM tejime_outbox_lease", errGone},
		{"INSERT INTO tejime_outbox_lease (singleton, holder, expires_ms) VALUES (1, '', 0)", nil},
		{"UPDATE tejime_outbox SET id = 'new' WHERE seq = 2", errGone},
	} {
		db.Exec(t, step.change)
		if err := table.awaitStandbys(t.Context(), []*lane{{rows: rows}}); !errors.Is(err, step.want) {
			t.Errorf("after %s: got %v, want %v", step.change, err, step.want)
		}
	}
}
