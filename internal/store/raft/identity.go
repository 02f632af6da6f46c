package raft

import (
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
)

// Names in the log's values.
const (
	idKey      = "member"
	addressKey = "address"
	clusterKey = "cluster"
	startsKey  = "starts"
)

// An identity is who a folder is, and whose.
type identity struct {
	log    *logStore
	id     string
	starts uint64

	mu     sync.Mutex
	joined string // the cluster's id; once set, for good
}

func newID() string { return rand.Text()[:16] }

// loadIdentity makes one for a new folder, and counts this start. A member keeps
// its address, so that a copy of its folder cannot pass for it elsewhere.
func loadIdentity(log *logStore, dir, address string) (*identity, error) {
	id, idErr := log.Get([]byte(idKey))
	known, addressErr := log.Get([]byte(addressKey))
	cluster, clusterErr := log.Get([]byte(clusterKey))
	starts, startsErr := log.GetUint64([]byte(startsKey))
	if err := errors.Join(idErr, addressErr, clusterErr, startsErr); err != nil {
		return nil, log.folder.Fail(err)
	}
	switch moved := string(known) != address; {
	case moved && cluster != nil:
		return nil, fmt.Errorf("the data folder %s belongs to the member at %s, not %s; start the node with that address, or empty the folder, start it, and run: tejime cluster replace %[2]s %[3]s", dir, known, address)
	case moved:
		id = []byte(newID())
	}
	self := &identity{log: log, id: string(id), starts: starts + 1, joined: string(cluster)}
	return self, log.folder.Guard(func() error {
		return errors.Join(
			log.Set([]byte(idKey), id),
			log.Set([]byte(addressKey), []byte(address)),
			log.SetUint64([]byte(startsKey), self.starts),
		)
	})
}

// cluster returns "" while the node is in none.
func (i *identity) cluster() string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.joined
}

// join binds a new node to a cluster, and refuses any other from then on.
func (i *identity) join(cluster string) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	switch {
	case cluster == "", i.joined != "" && i.joined != cluster:
		return errOtherCluster
	case i.joined == cluster:
		return nil
	}
	err := i.log.Set([]byte(clusterKey), []byte(cluster))
	if err == nil {
		i.joined = cluster
	}
	return err
}
