package httpapi

import (
	"context"
	"net/http"

	"github.com/tejime/tejime/internal/access"
	"github.com/tejime/tejime/internal/wire"
)

// Membership is the Raft store's list of nodes.
type Membership interface{}

func (a *API) clusterRoutes() []route {
	return []route{newRoute("GET /v1/cluster", access.Reader, a.cluster)}
}

func (a *API) cluster(x *exchange) error {
	ctx, cancel := context.WithTimeout(x.r.Context(), answerTimeout)
	defer cancel()
	partitions, err := a.config.Store.Partitions(ctx)
	if err != nil {
		return err
	}
	shown := wire.Cluster{
		Cluster: a.config.ClusterID, Store: a.config.StoreKind, Node: a.config.Address,
		TimePrimary: a.config.Clock.Status().Primary,
	}
	owned := map[string]int{}
	for _, p := range partitions {
		shown.Partitions = append(shown.Partitions, wire.Partition{Owner: p.Owner, Epoch: p.Epoch, Horizon: p.Horizon})
		owned[p.Owner]++
	}
	for _, m := range a.config.Cluster.Members() {
		shown.Nodes = append(shown.Nodes, wire.Node{Address: m.Address, Live: m.Live, Partitions: owned[m.Address]})
	}
	return reply(x, http.StatusOK, shown)
}
