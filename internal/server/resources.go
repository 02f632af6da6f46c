package server

import (
	"context"
	"fmt"

	"github.com/tejime/tejime/internal/txn"
	"github.com/tejime/tejime/internal/wire"
)

// noResources is the set of databases of a node that was given none.
type noResources struct{}

func (noResources) Check(name string) error { return fmt.Errorf("there is no resource %.128q", name) }

func (noResources) Statements(*txn.Transaction, int) *wire.SQL { return nil }

func (r noResources) Call(_ context.Context, t *txn.Transaction, call txn.Call) txn.Reply {
	return txn.Reply{Verdict: txn.ReplyBarred, Detail: r.Check(t.Branches[call.Branch].Resource).Error()}
}
