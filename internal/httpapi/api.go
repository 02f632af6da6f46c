// Package httpapi serves the HTTP API, version 1. openapi.json describes it.
package httpapi

import (
	"log/slog"
	"net/http"

	"github.com/tejime/tejime/internal/clock"
	"github.com/tejime/tejime/internal/cluster"
	"github.com/tejime/tejime/internal/engine"
	"github.com/tejime/tejime/internal/peer"
	"github.com/tejime/tejime/internal/snapshot"
	"github.com/tejime/tejime/internal/store"
	"github.com/tejime/tejime/internal/txn"
	"github.com/tejime/tejime/internal/wire"
)

// Config is what the API serves.
type Config struct {
	ClusterID string
	Address   string // this node's, as its peers know it
	StoreKind string

	Engine    *engine.Engine
	Cluster   *cluster.Node
	Store     store.Partitions
	Clock     *clock.Node
	Snapshots *snapshot.Service
	Resources Resources
	Peers     *peer.Client

	// Ready says why the node cannot commit, if it cannot.
	Ready   func() error
	Metrics http.Handler
	// Served hears of each reply, by the pattern of its route.
	Served func(route string, status int)
	Logger *slog.Logger
}

// Resources are the databases that can take part in 2PC.
type Resources interface {
	// Check says why a name cannot be used, if it cannot.
	Check(name string) error
	// Statements is a view.Statements.
	Statements(t *txn.Transaction, branch int) *wire.SQL
}

// An API is an http.Handler.
type API struct {
	config Config
	routes []route
}

// New returns the API's handler.
func New(config Config) *API {
	a := &API{config: config}
	waits := []string{"wait", "until"}
	filters := []string{"status", "mode", "attention", "label", "since", "until", "limit", "cursor"}
	a.routes = []route{
		newRoute("POST /v1/sagas", a.start(txn.Saga), waits...),
		newRoute("POST /v1/tcc", a.start(txn.TCC), waits...),
		newRoute("POST /v1/2pc", a.start(txn.TwoPC), waits...),
		newRoute("GET /v1/transactions", a.list, filters...),
		newRoute("GET /v1/transactions/{id}", a.show, waits...),
		newRoute("GET /v1/transactions/{id}/history", a.history),
		newRoute("POST /v1/transactions/{id}/branches", a.addBranch, waits...),
		newRoute("POST /v1/transactions/{id}/commit", a.commit, waits...),
		newRoute("POST /v1/transactions/{id}/abort", a.abort, waits...),
		newRoute("POST /v1/transactions/{id}/retry", a.retry, waits...),
		newRoute("POST /v1/transactions/{id}/branches/{name}/result", a.report, waits...),
		newRoute("POST /v1/transactions/{id}/branches/{name}/resolve", a.resolve, waits...),
		newRoute("POST /v1/snapshots", a.openSnapshot),
		newRoute("DELETE /v1/snapshots/{id}", a.releaseSnapshot),
		newRoute("GET /v1/time", a.time),
		newRoute("GET /v1/time/status", a.timeStatus),
		newRoute("GET /v1/horizon", a.horizon),
		newRoute("GET /v1/cluster", a.cluster),
		newRoute("GET /healthz", a.alive),
		newRoute("GET /readyz", a.ready),
		newRoute("GET /metrics", a.metrics),
		newRoute("GET /openapi.json", a.describe),
	}
	return a
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{w: w, r: r, status: http.StatusOK}
	route, err := a.match(x)
	if err == nil {
		err = x.read(route)
	}
	if err == nil {
		err = route.serve(x)
	}
	if err != nil {
		a.fail(x, err)
	}
	a.config.Served(route.pattern, x.status)
}
