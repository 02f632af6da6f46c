package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tejime/tejime/internal/cluster"
	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/store"
	"github.com/tejime/tejime/internal/store/pebble"
	"github.com/tejime/tejime/internal/store/postgres"
	"github.com/tejime/tejime/internal/store/raft"
)

// A Place is where a store is, in the terms of "tejime serve".
type Place struct {
	Store   string // "embedded", "raft" or a postgres:// URL
	Data    string
	Address string // of the first Raft node
}

// InPostgres reports whether Store is a database's URL.
func (p Place) InPostgres() bool {
	return strings.HasPrefix(p.Store, "postgres://") || strings.HasPrefix(p.Store, "postgresql://")
}

// Check refuses a place that is not described well enough to restore into.
func (p Place) Check() error {
	switch {
	case p.InPostgres():
		return nil
	case p.Store != "embedded" && p.Store != "raft":
		return errors.New(`--store must be "embedded", "raft" or a postgres:// URL`) // the value may hold a password
	case p.Data == "":
		return errors.New("name a new folder to restore into with --data")
	case p.Store == "raft" && p.Address == "":
		return errors.New("a Raft node keeps its address for good, so give the --listen or --advertise that it will serve with")
	}
	return nil
}

// Open opens a place that has passed Check. A Raft store is a cluster of one.
func (p Place) Open(ctx context.Context) (store.Store, error) {
	switch p.Store {
	case "embedded":
		return pebble.Open(p.Data, pebble.Options{})
	case "raft":
		return raft.Open(p.Data, raft.Options{Address: p.Address, Alone: true})
	default:
		return postgres.Open(ctx, p.Store, postgres.Options{})
	}
}

// Backup returns a backup that is made with no node: of a PostgreSQL store, or
// else of a stopped node's folder, which is free again at the backup's end.
func (p Place) Backup(ctx context.Context) io.ReadCloser {
	from, to := io.Pipe()
	go func() { to.CloseWithError(p.write(ctx, to)) }()
	return from
}

func (p Place) write(ctx context.Context, to io.Writer) error {
	now, replica := instant.Of(time.Now()), filepath.Join(p.Data, "state")
	switch {
	case p.InPostgres():
		database, err := postgres.Open(ctx, p.Store, postgres.Options{})
		if err != nil {
			return err
		}
		defer database.Close()
		if id, err := database.Load(ctx, cluster.IdentityRegister); err != nil || id.Version == 0 {
			return cmp.Or(err, errors.New("no cluster has run on that database; check --store"))
		}
		return Write(ctx, to, database, Header{TakenAt: now, Store: "postgres"})
	case holdsDatabase(p.Data):
		embedded, err := pebble.Open(p.Data, pebble.Options{})
		if err != nil {
			return err
		}
		return errors.Join(Write(ctx, to, embedded, Header{TakenAt: now, Store: "embedded", Stopped: true}), embedded.Close())
	case holdsDatabase(replica):
		member, err := pebble.OpenReplica(replica, pebble.Options{})
		if err != nil {
			return err
		}
		// One member may be behind the others, and behind its own log.
		asItIs := member.Reader(func(context.Context) error { return nil })
		return errors.Join(Write(ctx, to, asItIs, Header{TakenAt: now, Store: "raft"}), member.Close())
	}
	return fmt.Errorf("%s holds no store that this user can read; check --data, or back up through a running node with --server", p.Data)
}

// holdsDatabase keeps a mistyped name from becoming a new store and an empty backup.
func holdsDatabase(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "TEJIME"))
	return err == nil
}
