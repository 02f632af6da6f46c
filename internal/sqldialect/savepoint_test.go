package sqldialect

import (
	"context"
	"runtime"
	"testing"
)

// statements notes what is executed, and does nothing.
type statements struct {
	Querier
	seen map[string]bool
}

func (s statements) Exec(_ context.Context, query string, _ ...any) (int64, error) {
	s.seen[query] = true
	return 0, nil
}

func TestSavepointNameIsReusedHoweverRareTheCalls(t *testing.T) {
	var savepoints Savepoints
	tx := statements{seen: map[string]bool{}}
	for range 3 {
		if failure, err := savepoints.Try(t.Context(), tx, func() error { return nil }); failure != nil || err != nil {
			t.Fatal(failure, err)
		}
		runtime.GC()
		runtime.GC()
	}
	if len(tx.seen) != 2 {
		t.Errorf("executed %v", tx.seen)
	}
}
