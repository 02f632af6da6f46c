package resource_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tejime/tejime"
	"github.com/tejime/tejime/internal/sqldialect"
)

// This is the manual's table: which of its locks does a branch keep once it is prepared?
func TestDocsLocksOfAPreparedBranch(t *testing.T) {
	t.Parallel()
	b, _ := newBank(t)
	const (
		read, readAbsent = "SELECT id FROM account WHERE id = 1", "SELECT id FROM account WHERE id = 1000"
		write, insert    = "UPDATE account SET tags = tags + 1 WHERE id = 1", "INSERT INTO account VALUES (1000, 0, 0)"
	)
	isMariaDB := b.my.Int(t, "SELECT @@version LIKE '%MariaDB%'") == 1
	for _, c := range []struct {
		resource, level, work, rival string
		blocks                       bool
	}{
		{"pg", "READ COMMITTED", write, write, true},
		{"pg", "READ COMMITTED", read + " FOR UPDATE", write, true},
		{"pg", "READ COMMITTED", read + " FOR SHARE", write, true},
		{"pg", "SERIALIZABLE", read, write, false},
		{"pg", "SERIALIZABLE", readAbsent + " FOR UPDATE", insert, false},
		{"my", "READ COMMITTED", write, write, true},
		{"my", "READ COMMITTED", read + " FOR UPDATE", write, true},
		{"my", "REPEATABLE READ", read + " LOCK IN SHARE MODE", write, !isMariaDB},
		{"my", "REPEATABLE READ", read, write, false},
		{"my", "SERIALIZABLE", read, write, true},
		{"my", "READ COMMITTED", readAbsent + " FOR UPDATE", insert, false},
		{"my", "REPEATABLE READ", readAbsent + " FOR UPDATE", insert, !isMariaDB},
		{"my", "SERIALIZABLE", readAbsent, insert, true},
	} {
		t.Run(fmt.Sprint(c.resource, " ", c.level, " ", c.work), func(t *testing.T) {
			tx, state := b.open(t, eager(tejime.NewID()), c.resource)
			branch := state.Branch(c.resource)
			branch.SQL.Begin = slices.Insert(branch.SQL.Begin, 1, "SET TRANSACTION ISOLATION LEVEL "+c.level)
			holder := newWorker(t, b.db(c.resource)).prepare(branch, c.work)

			impatient := map[string]string{"pg": "SET lock_timeout = 100", "my": "SET innodb_lock_wait_timeout = 0"}[c.resource]
			rival := newWorker(t, b.db(c.resource)).run(impatient, "BEGIN")
			if err := rival.try(c.rival); (sqldialect.Classify(err) == sqldialect.LockTimeout) != c.blocks || !c.blocks && err != nil {
				t.Errorf("the rival got %v, and blocks is %v", err, c.blocks)
			}
			rival.run("ROLLBACK")
			_, err := tx.Abort(t.Context(), "")
			must(t, err)
			holder.run(branch.SQL.Rollback...)
			eventually(t, "it has aborted", func() bool { return b.get(t, tx.ID()).Status.Finished() })
		})
	}
}
