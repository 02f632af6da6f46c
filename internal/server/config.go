package server

import (
	"log/slog"
	"time"

	"github.com/tejime/tejime/internal/call"
	"github.com/tejime/tejime/internal/clock"
	"github.com/tejime/tejime/internal/engine"
)

// Config describes a node. Start from [DefaultConfig].
type Config struct {
	// Listen is the HOST:PORT for the API and peers (TCP) and for time (UDP).
	Listen string
	// Advertise is where peers reach this node, if not at Listen.
	Advertise string
	Data      string
	// Store is "embedded", "raft" or a postgres:// URL.
	Store string
	Peers []string

	// Resources are the databases for 2PC, each as NAME=URL.
	Resources []string
	// Relays are outbox relays to run in the node, each as SOURCE-URL,SINK-URL.
	Relays []string

	Retention    time.Duration
	SnapshotHold time.Duration
	Limits       engine.Limits

	SigningKey    string
	ClusterSecret string
	Credentials   []call.Credential

	ClockMaxJump time.Duration
	// Wall replaces the host's wall clock, which cluster time steers toward.
	Wall func() time.Time

	Logger *slog.Logger
}

// DefaultConfig is a lone node on loopback.
func DefaultConfig() Config {
	return Config{
		Listen:       "127.0.0.1:7480",
		Data:         "tejime-data",
		Store:        storeEmbedded,
		Retention:    7 * 24 * time.Hour,
		SnapshotHold: 2 * time.Second,
		Limits:       engine.DefaultLimits(),
		ClockMaxJump: clock.DefaultMaxJump,
		Logger:       slog.New(slog.DiscardHandler),
	}
}
