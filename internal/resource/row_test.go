package resource_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/tejime/tejime"
)

func TestARowsFailureIsNotDropped(t *testing.T) {
	t.Parallel()
	b, _ := newBank(t)
	scanIgnoring := func(query string) work {
		return func(ctx context.Context, tx *tejime.DatabaseTx) error {
			row := b.inMy.In(tx).QueryRowContext(ctx, query)
			if row.Err() != nil || row.Scan(new(int)) == nil {
				return errors.New("the query should fail at Scan, and no sooner")
			}
			return nil
		}
	}
	scanLate := func(r tejime.Resource[*tejime.Conn]) work {
		return func(ctx context.Context, tx *tejime.DatabaseTx) error {
			row := r.In(tx).QueryRowContext(ctx, "SELECT id FROM account")
			err := exec(r, "SELECT 1")(ctx, tx)
			_ = row.Scan(new(int))
			return err
		}
	}
	for account, c := range []struct {
		name, failure string
		ending        work
	}{
		{"fails at the first row", "more than 1 row", scanIgnoring("SELECT (SELECT b.id FROM account b WHERE b.id >= a.id) FROM account a ORDER BY a.id")},
		{"fails at a later row", "more than 1 row", scanIgnoring("SELECT (SELECT b.id FROM account b WHERE b.id <= a.id) FROM account a ORDER BY a.id")},
		{"scanned late in pg", "before the rows of the last one were read", scanLate(b.inPG)},
		{"scanned late in my", "before the rows of the last one were read", scanLate(b.inMy)},
		{"finds no row", "", func(ctx context.Context, tx *tejime.DatabaseTx) error {
			if err := b.inMy.In(tx).QueryRowContext(ctx, "SELECT id FROM account WHERE id < 0").Scan(new(int)); !errors.Is(err, sql.ErrNoRows) {
				t.Errorf("got %v, want no rows", err)
			}
			return exec(b.inMy, "SELECT 1")(ctx, tx)
		}},
		{"context ends after the scan", "", func(ctx context.Context, tx *tejime.DatabaseTx) (err error) {
			for i := 0; i < 200 && err == nil; i++ {
				short, cancel := context.WithCancel(ctx)
				err = b.inMy.In(tx).QueryRowContext(short, "SELECT 1").Scan(new(int))
				cancel()
			}
			return err
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := b.both.Transact(t.Context(), eager(c.name), then(b.move(account, 0), c.ending))
			if c.failure == "" {
				must(t, err)
				b.wantMoved(t, account, 30)
			} else {
				wantError(t, err, c.failure)
				b.wantMoved(t, account, 0)
			}
		})
	}
}
