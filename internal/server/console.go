package server

import (
	"net/http"

	"github.com/tejime/tejime/internal/console"
)

func (n *Node) newConsole(api http.Handler) http.Handler {
	return console.New(console.Config{
		API: api, Cluster: n.clusterID, Node: n.address, Secret: n.config.ClusterSecret, Logger: n.config.Logger,
	})
}
