package server

import (
	"context"
	"errors"

	"github.com/tejime/tejime/internal/httpapi"
	"github.com/tejime/tejime/internal/store"
	"github.com/tejime/tejime/internal/store/pebble"
)

const storeEmbedded = "embedded"

// An openStore is a store, and what a node needs to know about its kind.
type openStore struct {
	store.Store
	kind       string
	full       func() bool
	membership httpapi.Membership // of a Raft store
}

func (s openStore) lone() bool { return s.kind == storeEmbedded }

func (n *Node) openStore(context.Context) error {
	if n.config.Store != storeEmbedded {
		return errors.New(`--store is "embedded", "raft" or a postgres:// URL`)
	}
	opened, err := pebble.Open(n.config.Data, pebble.Options{Logger: n.config.Logger, OnFailure: n.fail})
	if err != nil {
		return err
	}
	n.store = openStore{Store: opened, kind: storeEmbedded, full: opened.Full}
	n.onClose(func() { n.logIfFailed("close the store", n.store.Close()) })
	return nil
}
