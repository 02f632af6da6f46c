package server

import (
	"context"
	"fmt"

	"github.com/tejime/tejime/internal/txn"
	"github.com/tejime/tejime/internal/wire"
)

// resources is the set of databases of a node that was given none.
type resources struct{}

func (resources) Check(name string) error { return fmt.Errorf("there is no resource %.128q", name) }

func (resources) Statements(*txn.Transaction, int) *wire.SQL { return nil }

func (r resources) Call(_ context.Context, t *txn.Transaction, call txn.Call) txn.Reply {
	return txn.Reply{Verdict: txn.ReplyBarred, Detail: r.Check(t.Branches[call.Branch].Resource).Error()}
}

func (n *Node) openResources() error { return nil }

func (n *Node) watchResources() {}
