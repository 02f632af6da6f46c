// Package relay moves events from a database's outbox to a sink.
//
// A row is deleted once its sink has acknowledged it, and the relay keeps no
// other position, so a crash at any point can only repeat events. The parts:
//
//	lease       picks the one relay that works while others stand by
//	dispatcher  sweeps the table key by key, and starts a lane for each once the standbys have its events
//	lane        sends one key's events, each after the one before was acknowledged
//	retryPolicy tells an outage from a poison event
//	deleter     removes acknowledged rows in batches
//
// Every read is a plain one and every write names its rows by primary key, so
// the relay never waits for a transaction that is inserting events.
package relay

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tejime/tejime/internal/relay/sink"
	"github.com/tejime/tejime/internal/sched"
	"github.com/tejime/tejime/internal/wire/signature"
)

type relay struct {
	config  Config
	name    string // in the lease
	log     *slog.Logger
	metrics *metrics
	policy  retryPolicy
	large   *semaphore.Weighted

	table       *Table
	database    *health
	standbys    *health // apart from database's, whose reads work without them
	sink        *destination
	coordinator *destination // sink, unless the Config names another
}

// Run relays events until ctx ends, and then returns nil. It rides out outages,
// also at the start: an error means a bad Config or tables that do not fit.
func Run(ctx context.Context, config Config) error {
	config = config.withDefaults()
	if err := config.Check(); err != nil {
		return err
	}
	r := newRelay(config)
	defer r.close()
	if err := r.open(); err != nil {
		return err
	}
	if err := config.Registerer.Register(r.metrics); err != nil {
		return fmt.Errorf("registering the relay's metrics: %w", err)
	}
	defer config.Registerer.Unregister(r.metrics)
	if err := r.awaitTables(ctx); err != nil {
		return err
	}
	var counting sync.WaitGroup
	counting.Go(func() { r.takeCensus(ctx) })
	r.lead(ctx)
	counting.Wait()
	return nil
}

func newRelay(config Config) *relay {
	m := newMetrics()
	database := newHealth("database", config.Logger, m.up)
	return &relay{
		config: config, name: rand.Text(), log: config.Logger, metrics: m,
		policy:   retryPolicy{min: config.RetryInitial, max: config.RetryMax, parkAfter: config.ParkAfter},
		large:    semaphore.NewWeighted(largeBytesInFlight),
		database: database,
		standbys: &health{name: "wait for the database's standby", log: config.Logger, up: database.up},
	}
}

func (r *relay) open() (err error) {
	options := sink.Options{Token: r.config.SinkToken, Concurrency: r.config.Concurrency}
	if r.config.SigningKey != "" {
		key, err := signature.NewKey(r.config.SigningKey)
		if err != nil {
			return err
		}
		options.Key = &key
	}
	if r.table, err = Open(r.config.Source); err != nil {
		return err
	}
	if r.sink, err = r.openDestination("sink", r.config.Sink, r.config.SinkTLS, options); err != nil {
		return err
	}
	r.coordinator = r.sink
	if r.config.Coordinator == "" {
		return nil
	}
	options.Token = r.config.CoordinatorToken
	r.coordinator, err = r.openDestination("coordinator", r.config.Coordinator, r.config.CoordinatorTLS, options)
	return err
}

func (r *relay) openDestination(name, url string, files TLSFiles, options sink.Options) (_ *destination, err error) {
	if options.TLS, err = files.Load(r.log); err != nil {
		return nil, fmt.Errorf("the %s's TLS: %w", name, err)
	}
	s, err := sink.Open(url, options)
	if err != nil {
		return nil, err
	}
	return &destination{Sink: s, health: newHealth(name, r.log, r.metrics.up), slots: make(chan struct{}, options.Concurrency)}, nil
}

func (r *relay) close() {
	if r.coordinator != nil && r.coordinator != r.sink {
		r.coordinator.Close()
	}
	if r.sink != nil {
		r.sink.Close()
	}
	if r.table != nil {
		r.table.Close()
	}
}

func (r *relay) destinationOf(topic string) *destination {
	if sink.CoordinatorRoute(topic) != "" {
		return r.coordinator
	}
	return r.sink
}

// awaitTables waits until the database answers, and fails if its tables do not fit.
func (r *relay) awaitTables(ctx context.Context) error {
	for rest := time.Duration(0); sched.Pause(ctx, rest); rest = r.config.RetryInitial {
		err := r.table.Check(ctx)
		if !errors.Is(err, errUnreachable) && ctx.Err() == nil {
			return err
		}
		r.observeDatabase(ctx, err)
	}
	return nil
}

// observeDatabase notes how a statement went, unless ctx cut it short.
func (r *relay) observeDatabase(ctx context.Context, err error) {
	if err == nil {
		r.database.worked()
	} else if ctx.Err() == nil {
		r.database.failed(err)
	}
}
