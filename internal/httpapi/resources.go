package httpapi

import (
	"github.com/tejime/tejime/internal/txn"
	"github.com/tejime/tejime/internal/wire"
)

// Resources are the databases that can take part in 2PC.
type Resources interface {
	// Check says why a name cannot be used, if it cannot.
	Check(name string) error
	// Statements is a view.Statements.
	Statements(t *txn.Transaction, branch int) *wire.SQL
}

func (a *API) resourceRoutes() []route { return nil }
